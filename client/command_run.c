/* rdmabench run: another command, against daemons that last as long as it does. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/address.h"
#include "base/clock.h"
#include "base/text.h"
#include "coordinator.h"
#include "flags.h"
#include "help.h"
#include "output.h"
#include "reply.h"
#include "run_daemons.h"

#define START_TIMEOUT_S 20.0
#define MAX_START_TIMEOUT_S 3600

struct run {
    struct invocation own;
    struct command command; /* the one to run, whose hosts may be left out */
    struct invocation inner;
    int argc; /* these two are the command's, from its name on */
    char **argv;
    struct hostlist hosts;
    struct hostlist named;   /* by the command */
    struct hostlist peers;   /* by a sweep's --peers, which its HOSTS must leave out */
    struct hostlist flagged; /* by any of a sweep's flags */
    char *list;              /* what became its HOSTS */
    double timeout_s;
};

static bool parse_command(struct run *run)
{
    if (run->argc == 0)
        return output_error("no command to run; for example: rdmabench run --hosts node[1-4] -- "
                            "sweep");
    const struct command *command = command_find(run->argv[0]);
    if (!command || command == &command_run)
        return output_error("run takes a command such as sweep, accept or test, not \"%s\"",
                            run->argv[0]);
    if (command == &command_fleet)
        return output_error("temporary daemons have no mesh to ask; run sweep --kind ping instead");
    run->command = *command;
    if (command == &command_test)
        run->command.min_arguments = 0;
    if (command->run_raw)
        return true;
    if (!flags_parse(&run->command, run->argc - 1, run->argv + 1, &run->inner))
        return false;
    run->inner.command = command;
    if (invocation_flag(&run->inner, "detach"))
        return output_error("the daemons of a run end with it, so --detach would test nothing");
    return !(invocation_flag(&run->inner, "token-file") || invocation_flag(&run->inner, "cacert") ||
             invocation_flag(&run->own, "token-file") || invocation_flag(&run->own, "cacert")) ||
           output_error("a run makes its own token and certificates, so it takes neither "
                        "--token-file nor --cacert");
}

static bool read_timeout(struct run *run)
{
    const char *text = invocation_flag(&run->own, "start-timeout");
    char why[UNITS_WHY_BYTES];
    run->timeout_s = START_TIMEOUT_S;
    return !text ||
           (units_parse(text, UNIT_SECONDS, &run->timeout_s, why) && run->timeout_s > 0 &&
            run->timeout_s <= MAX_START_TIMEOUT_S) ||
           output_error("--start-timeout takes a time up to an hour, such as 60s");
}

static bool takes_host_list(const struct run *run)
{
    return run->inner.command == &command_sweep || run->inner.command == &command_accept;
}

static bool add_hosts(struct hostlist *hosts, const char *text)
{
    return !text || hostlist_add(hosts, text) ||
           output_error("the host list is refused: %s", hosts->error);
}

static bool add_all(struct hostlist *hosts, const struct hostlist *more)
{
    for (size_t i = 0; i < more->count; i++)
        if (!add_hosts(hosts, more->names[i]))
            return false;
    return true;
}

static bool gather_flagged_hosts(struct run *run)
{
    const json_t *body = run->inner.body;
    char *pairs = strdup(reply_text(body, "pairs", ""));
    if (!pairs)
        return output_error("out of memory");
    for (char *sign = pairs; (sign = strchr(sign, '='));)
        *sign = ',';
    bool gathered = add_hosts(&run->peers, reply_text(body, "peers", NULL)) &&
                    add_all(&run->flagged, &run->peers) && add_hosts(&run->flagged, pairs) &&
                    add_hosts(&run->flagged, reply_text(body, "target", NULL)) &&
                    add_hosts(&run->flagged, reply_text(body, "bystanders", NULL));
    free(pairs);
    return gathered;
}

static bool gather_named_hosts(struct run *run)
{
    struct invocation *inner = &run->inner;
    if (inner->command == &command_sweep && !gather_flagged_hosts(run))
        return false;
    if (takes_host_list(run))
        return coordinator_gather_hosts(inner, false, &run->named);
    if (inner->command == &command_test)
        return add_hosts(&run->named, inner->arguments[0]) &&
               add_hosts(&run->named, inner->arguments[1]);
    return !inner->command || strcmp(inner->command->arguments, "[HOST]") != 0 ||
           add_hosts(&run->named, inner->arguments[0]);
}

/* The run's own, or else those that the command names, or else the job's. */
static bool gather_hosts(struct run *run)
{
    struct hostlist *hosts = &run->hosts;
    const json_t *lists = invocation_flags(&run->own, "hosts");
    for (size_t i = 0; i < json_array_size(lists); i++)
        if (!add_hosts(hosts, json_string_value(json_array_get(lists, i))))
            return false;
    if (!coordinator_gather_hosts(&run->own, false, hosts) || !gather_named_hosts(run))
        return false;
    bool given = lists || hosts->count > 0;
    bool needs_list = run->named.count == 0 && !reply_get(run->inner.body, "pairs");
    bool lacks_peer = run->inner.command == &command_check ||
                      (run->inner.command == &command_test && !run->inner.arguments[1]);
    const char *job = needs_list || lacks_peer ? getenv("SLURM_JOB_NODELIST") : NULL;
    if (!given &&
        !(add_all(hosts, &run->named) && add_hosts(hosts, job) && add_all(hosts, &run->flagged)))
        return false;
    return hosts->count > 0 || output_error("no hosts: give --hosts with a list such as "
                                            "node[01-16], or run this inside a Slurm job");
}

static bool check_among(const struct hostlist *named, const struct hostlist *hosts)
{
    for (size_t i = 0; i < named->count; i++)
        if (hostlist_find(hosts, named->names[i]) < 0)
            return output_error("%s is not among the hosts of this run", named->names[i]);
    return true;
}

static bool is_loopback(const char *host)
{
    struct in6_addr ip;
    return strcasecmp(host, "localhost") == 0 ||
           (address_ip_from_text(host, &ip) && address_ip_is_loopback(&ip));
}

static bool check_hosts(const struct run *run)
{
    const char *local = NULL;
    const char *remote = NULL;
    for (size_t i = 0; i < run->hosts.count; i++) {
        const char *name = run->hosts.names[i];
        struct address address;
        if (!address_parse(name, &address) || address.port != ADDRESS_NO_PORT || *name == '-')
            return output_error("\"%s\" is no host for a run: give a name or an address, and leave "
                                "SSH's user and port to ~/.ssh/config",
                                name);
        *(is_loopback(address.host) ? &local : &remote) = name;
    }
    if (local && remote)
        return output_error("%s would call itself for %s: give this host's own name", remote,
                            local);
    return check_among(&run->named, &run->hosts) && check_among(&run->flagged, &run->hosts);
}

static bool fill_in_hosts(struct run *run)
{
    const char **arguments = run->inner.arguments;
    char *const *names = run->hosts.names;
    if (run->inner.command == &command_test) {
        arguments[0] = arguments[0] ? arguments[0] : names[0];
        if (!arguments[1])
            arguments[1] = names[run->hosts.count > 1 && strcasecmp(arguments[0], names[0]) == 0];
    }
    bool has_file = invocation_flag(&run->inner, "hostfile");
    if (!takes_host_list(run) ||
        (!has_file && (arguments[0] || reply_get(run->inner.body, "pairs"))))
        return true;
    /* The file may be standard input, which cannot be read again. */
    json_object_del(run->inner.flags, "hostfile");
    for (size_t i = 0; !has_file && i < run->hosts.count; i++)
        if (hostlist_find(&run->peers, names[i]) < 0 && !add_hosts(&run->named, names[i]))
            return false;
    arguments[0] = run->list = run_launcher_join(&run->named);
    return run->list || output_error("out of memory");
}

/* `srun rdmabench run` starts this once for each task. */
static bool is_spare_task(void)
{
    const char *task = getenv("SLURM_PROCID");
    return getenv("SLURM_STEP_ID") && task && strcmp(task, "0") != 0;
}

/* srun exits with its tasks' highest status, but a script would take 0 for a pass. */
static int skip_as_spare_task(void)
{
    const char *task_pid = getenv("SLURM_TASK_PID");
    if (!task_pid || strtol(task_pid, NULL, 10) != getpid()) {
        output_error("nothing was tested, since only task 0 of a step may run this; run it once, "
                     "from the batch script or salloc's shell");
        return STATUS_USAGE;
    }
    if (text_same(getenv("SLURM_PROCID"), "1"))
        output_error("srun started this once for each task: task 0 runs the command, and the "
                     "others do nothing");
    return STATUS_OK;
}

static int run_with_daemons(struct run *run)
{
    struct run_launcher launcher;
    struct run_daemons *daemons = NULL;
    int status = STATUS_NO_ANSWER;
    unsetenv("RDMABENCH_HOST");
    if (invocation_flag(&run->own, "json") && run->inner.flags)
        json_object_set(run->inner.flags, "json", json_object_get(run->own.flags, "json"));
    if (run_launcher_open(&launcher, invocation_flag(&run->own, "launcher"),
                          invocation_flag(&run->own, "daemon")))
        daemons = run_daemons_start(&launcher, &run->hosts, clock_ns(run->timeout_s));
    else
        output_error("out of memory");
    if (daemons) {
        status = run->command.run_raw ? run->command.run_raw(run->argc, run->argv)
                                      : run->command.run(&run->inner);
        run_daemons_stop(daemons);
    }
    run_launcher_close(&launcher);
    return status;
}

static int parse_and_run(struct run *run, int own_count, char **own_words)
{
    if (!flags_parse(&command_run, own_count, own_words, &run->own))
        return STATUS_USAGE;
    if (invocation_flag(&run->own, "help")) {
        help_command(&command_run);
        return STATUS_OK;
    }
    if (run->own.arguments[0]) {
        output_error("put -- before the command: rdmabench run -- %s", run->own.arguments[0]);
        return STATUS_USAGE;
    }
    if (!parse_command(run))
        return STATUS_USAGE;
    if (invocation_flag(&run->inner, "help")) {
        help_command(run->inner.command);
        return STATUS_OK;
    }
    if (is_spare_task())
        return skip_as_spare_task();
    return read_timeout(run) && gather_hosts(run) && check_hosts(run) && fill_in_hosts(run)
               ? run_with_daemons(run)
               : STATUS_USAGE;
}

static int run_raw(int argc, char **argv)
{
    int end = 1;
    while (end < argc && strcmp(argv[end], "--") != 0)
        end++;
    struct run run = {.argc = end < argc ? argc - end - 1 : 0, .argv = argv + end + 1};
    /* Without the dashes, the command's flags would be refused as this one's. */
    int own_end = 1;
    while (own_end < end && !(end == argc && command_find(argv[own_end - 1]) && own_end > 1))
        own_end++;
    int status = parse_and_run(&run, own_end - 1, argv + 1);
    const struct invocation *invocations[] = {&run.own, &run.inner};
    for (size_t i = 0; i < ARRAY_LENGTH(invocations); i++) {
        json_decref(invocations[i]->flags);
        json_decref(invocations[i]->body);
    }
    hostlist_free(&run.hosts);
    hostlist_free(&run.named);
    hostlist_free(&run.peers);
    hostlist_free(&run.flagged);
    free(run.list);
    return status;
}

static const struct flag flags[] = {
    {"hosts", "LIST",
     "Where to start daemons; by default the hosts that the command names, or else the Slurm "
     "job's"},
    {HOSTFILE_FLAG},
    {"launcher", "PROGRAM", "Call PROGRAM HOST COMMAND..., like ssh, in place of srun or ssh"},
    {"daemon", "PATH", "Where the hosts have rdmabenchd; by default where this one has it"},
    {"start-timeout", "TIME", "Go on without a host that takes longer to start; by default 20s"},
    {0},
};

const struct command command_run = {
    "run", "[--hosts LIST] -- COMMAND", 0, 1, "Run a command on temporary daemons, by srun or SSH",
    flags, .run_raw = run_raw};
