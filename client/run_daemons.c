#include "run_daemons.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "base/members_json.h"
#include "base/offload.h"
#include "base/text.h"
#include "follow.h"
#include "output.h"
#include "service/temporary.h"

#define TICK_MS 50
#define MAX_NEW_LAUNCHES 32 /* that have not answered, and are younger than NEW_NS */
#define NEW_NS (2 * NS_PER_S)
#define STEP_NS (TEMPORARY_SILENCE_S * NS_PER_S)
#define LOOKUP_NS (3 * NS_PER_S)
#define CANCEL_NS (10 * NS_PER_S) /* for an interrupted command to fetch what was measured */

enum state {
    STATE_WAITING,
    STATE_LAUNCHED,
    STATE_LISTENING,
    STATE_SERVING,
    STATE_FAILED,
};

struct host {
    enum state state;
    int64_t since_ns;           /* in that state */
    struct run_process process; /* unused while the step has its daemon */
    struct address address;     /* as its daemon gave it */
    struct lookup *lookup;      /* of its name */
    char failure[RUN_PROCESS_WORDS_BYTES + 64];
};

struct run_daemons {
    const struct run_launcher *launcher;
    const struct hostlist *names;
    int64_t timeout_ns;
    struct host *hosts;
    struct run_process step; /* srun for all of them */
    bool uses_step;
    struct pollfd *fds;
    int64_t next_beat_ns;
    const struct members *members;
    char *orders;
    pthread_t keeper;
    bool is_kept;
    atomic_bool finished;
};

/* The hosts' processes, and then the step. */
static struct run_process *process_at(struct run_daemons *daemons, size_t i)
{
    return i < daemons->names->count ? &daemons->hosts[i].process : &daemons->step;
}

static void enter(struct host *host, enum state state)
{
    host->state = state;
    host->since_ns = clock_now_ns();
}

static size_t count_in(const struct run_daemons *daemons, enum state state, int64_t younger_ns)
{
    size_t count = 0;
    int64_t now_ns = clock_now_ns();
    for (size_t i = 0; i < daemons->names->count; i++)
        count +=
            daemons->hosts[i].state == state && now_ns - daemons->hosts[i].since_ns < younger_ns;
    return count;
}

static bool any_in(const struct run_daemons *daemons, enum state state)
{
    return count_in(daemons, state, INT64_MAX) > 0;
}

/* Login shells print what they like, even on the daemon's own line. */
static void take_line(struct run_daemons *daemons, char *line)
{
    char *rest = strstr(line, TEMPORARY_MARK);
    const char *words[5] = {0};
    for (size_t i = 0; i < ARRAY_LENGTH(words); i++)
        words[i] = strsep(&rest, " ");
    int index = words[2] ? hostlist_find(daemons->names, words[2]) : -1;
    if (index < 0)
        return;
    struct host *host = &daemons->hosts[index];
    if (host->state == STATE_LISTENING && strcmp(words[1], "serving") == 0)
        enter(host, STATE_SERVING);
    if (host->state != STATE_LAUNCHED || strcmp(words[1], "listening") != 0 || !words[4])
        return;
    struct address named;
    address_parse(daemons->names->names[index], &named);
    if (!address_parse(words[4], &host->address))
        host->address = named;
    host->address.port = (int)strtol(words[3], NULL, 10);
    lookup_free(host->lookup);
    host->lookup = lookup_start(named.host);
    enter(host, STATE_LISTENING);
}

/* Waits for a tick at most. */
static void exchange(struct run_daemons *daemons)
{
    bool beats = clock_now_ns() >= daemons->next_beat_ns;
    if (beats)
        daemons->next_beat_ns = clock_now_ns() + NS_PER_S;
    size_t count = 0;
    for (size_t i = 0; i <= daemons->names->count; i++) {
        if (beats)
            run_process_send(process_at(daemons, i), "\n");
        count += run_process_wants(process_at(daemons, i), daemons->fds + count);
    }
    /* A running command keeps the CPU, which hundreds of silent launchers need not take. */
    if (poll(daemons->fds, count, TICK_MS) == 0 && daemons->is_kept)
        return;
    for (size_t i = 0; i <= daemons->names->count; i++) {
        struct run_process *process = process_at(daemons, i);
        run_process_exchange(process);
        for (char *line; (line = run_process_next_line(process)); free(line))
            take_line(daemons, line);
    }
}

/* Starting. */

static bool step_is_well(const struct run_daemons *daemons)
{
    char words[RUN_PROCESS_WORDS_BYTES];
    run_process_words(&daemons->step, words);
    return !daemons->step.ended && !strstr(words, "srun: error:");
}

/* One step is the least work for Slurm, but one bad node stops or blocks all of it. Then it is
 * given up, and a step for each host shows which node that is, and why. */
static void try_one_step(struct run_daemons *daemons)
{
    if (!run_launcher_start_step(daemons->launcher, daemons->names, &daemons->step))
        return;
    for (size_t i = 0; i < daemons->names->count; i++)
        enter(&daemons->hosts[i], STATE_LAUNCHED);
    while (count_in(daemons, STATE_LAUNCHED, MIN(STEP_NS, daemons->timeout_ns)) > 0 &&
           step_is_well(daemons))
        exchange(daemons);
    daemons->uses_step = !any_in(daemons, STATE_LAUNCHED);
    if (daemons->uses_step)
        return;
    run_process_free(&daemons->step);
    for (size_t i = 0; i < daemons->names->count; i++)
        enter(&daemons->hosts[i], STATE_WAITING);
}

/* Fails the hosts in `state` whose launcher has ended or whose time is up. */
static void give_up_on_some(struct run_daemons *daemons, enum state state)
{
    for (size_t i = 0; i < daemons->names->count; i++) {
        struct host *host = &daemons->hosts[i];
        const struct run_process *process = daemons->uses_step ? &daemons->step : &host->process;
        if (host->state != state ||
            (!process->ended && clock_now_ns() - host->since_ns < daemons->timeout_ns))
            continue;
        char words[RUN_PROCESS_WORDS_BYTES];
        run_process_words(process, words);
        if (!process->ended)
            text_format(host->failure, sizeof host->failure, "no answer within %.3g s%s",
                        clock_seconds(daemons->timeout_ns), *words ? ": " : "");
        text_append(host->failure, sizeof host->failure, "%s", words);
        output_error("%s did not start: %s", daemons->names->names[i], host->failure);
        run_process_free(&host->process);
        enter(host, STATE_FAILED);
    }
}

static void launch_each(struct run_daemons *daemons)
{
    size_t count = daemons->names->count;
    for (size_t next = 0; next < count || any_in(daemons, STATE_LAUNCHED);) {
        for (; next < count && count_in(daemons, STATE_LAUNCHED, NEW_NS) < MAX_NEW_LAUNCHES;
             next++) {
            run_launcher_start(daemons->launcher, daemons->names->names[next],
                               &daemons->hosts[next].process);
            enter(&daemons->hosts[next], STATE_LAUNCHED);
        }
        size_t started = count_in(daemons, STATE_LISTENING, INT64_MAX);
        output_progress((double)started / (double)count, "starting daemons: %zu of %zu", started,
                        count);
        exchange(daemons);
        give_up_on_some(daemons, STATE_LAUNCHED);
    }
    output_progress_clear();
}

/* A host is called by its name where that resolves. */
static void settle_address(struct run_daemons *daemons, size_t index, char *out, size_t size)
{
    const struct host *host = &daemons->hosts[index];
    while (host->lookup && !lookup_answer(host->lookup) &&
           clock_now_ns() - host->since_ns < LOOKUP_NS)
        exchange(daemons);
    const struct lookup_answer *answer = host->lookup ? lookup_answer(host->lookup) : NULL;
    struct address address = host->address;
    if (answer && answer->count > 0)
        address_parse(daemons->names->names[index], &address);
    text_format(out, size, strchr(address.host, ':') ? "[%s]:%d" : "%s:%d", address.host,
                host->address.port);
}

static json_t *describe_hosts(struct run_daemons *daemons)
{
    json_t *hosts = json_array();
    for (size_t i = 0; i < daemons->names->count; i++) {
        const struct host *host = &daemons->hosts[i];
        char address[HOSTLIST_NAME_BYTES];
        bool failed = host->state == STATE_FAILED;
        if (!failed)
            settle_address(daemons, i, address, sizeof address);
        json_array_append_new(hosts, json_pack("{ss ss}", "name", daemons->names->names[i],
                                               failed ? "failure" : "address",
                                               failed ? host->failure : address));
    }
    return hosts;
}

static bool give_orders(struct run_daemons *daemons)
{
    char token[TEXT_MAX_RANDOM_DIGITS + 1];
    text_random_hex(token, sizeof token);
    json_t *orders = json_pack("{ss so}", "token", token, "hosts", describe_hosts(daemons));
    daemons->orders = json_dumps(orders, JSON_COMPACT);
    daemons->members = members_from_json(json_object_get(orders, "hosts"));
    json_decref(orders);
    if (!daemons->orders || !daemons->members || !http_use_only(daemons->members, token))
        return output_error("out of memory");
    for (size_t i = 0; i <= daemons->names->count; i++) {
        run_process_send(process_at(daemons, i), daemons->orders);
        run_process_send(process_at(daemons, i), "\n");
        if (i < daemons->names->count)
            enter(&daemons->hosts[i], daemons->hosts[i].state);
    }
    while (any_in(daemons, STATE_LISTENING)) {
        exchange(daemons);
        give_up_on_some(daemons, STATE_LISTENING);
    }
    return any_in(daemons, STATE_SERVING) || output_error("no host started, so nothing was run");
}

/* Keeping and stopping. */

static void close_inputs(struct run_daemons *daemons)
{
    for (size_t i = 0; i <= daemons->names->count; i++)
        run_process_close_input(process_at(daemons, i));
}

static void *keep_alive(void *arg)
{
    struct run_daemons *daemons = arg;
    int64_t deadline_ns = INT64_MAX;
    while (!daemons->finished && clock_now_ns() < deadline_ns) {
        if (follow_is_interrupted())
            deadline_ns = MIN(deadline_ns, clock_now_ns() + CANCEL_NS);
        exchange(daemons);
    }
    close_inputs(daemons);
    return NULL;
}

/* Signals stay the command's. */
static bool start_keeper(struct run_daemons *daemons)
{
    daemons->is_kept = true;
    int error = offload_spawn(&daemons->keeper, "daemons", keep_alive, daemons);
    if (error)
        daemons->is_kept = false;
    return !error || output_error("cannot start a thread: %s", strerror(error));
}

static void allow_many_files(void)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
}

struct run_daemons *run_daemons_start(const struct run_launcher *launcher,
                                      const struct hostlist *hosts, int64_t timeout_ns)
{
    struct run_daemons *daemons = calloc(1, sizeof *daemons);
    struct host *all = calloc(hosts->count, sizeof *all);
    struct pollfd *fds = calloc(hosts->count + 1, RUN_PROCESS_FDS * sizeof *fds);
    if (!daemons || !all || !fds) {
        free(daemons), free(all), free(fds);
        output_error("out of memory");
        return NULL;
    }
    *daemons = (struct run_daemons){
        .launcher = launcher, .names = hosts, .timeout_ns = timeout_ns, .hosts = all, .fds = fds};
    allow_many_files();
    (void)signal(SIGCHLD, SIG_DFL);
    try_one_step(daemons);
    if (!daemons->uses_step)
        launch_each(daemons);
    if (give_orders(daemons) && start_keeper(daemons))
        return daemons;
    run_daemons_stop(daemons);
    return NULL;
}

static void report_losses(struct run_daemons *daemons)
{
    char words[RUN_PROCESS_WORDS_BYTES];
    for (size_t i = 0; i <= daemons->names->count; i++) {
        const struct run_process *process = process_at(daemons, i);
        bool is_step = process == &daemons->step;
        run_process_words(process, words);
        if (is_step ? !step_is_well(daemons) : process->ended)
            output_error("%s ended early: %s", is_step ? "a daemon" : daemons->names->names[i],
                         words);
    }
}

static void await_launchers(struct run_daemons *daemons, int64_t span_ns)
{
    int64_t deadline_ns = clock_now_ns() + span_ns;
    for (size_t i = 0; i <= daemons->names->count; i++)
        while (run_process_is_running(process_at(daemons, i)) && clock_now_ns() < deadline_ns)
            exchange(daemons);
}

void run_daemons_stop(struct run_daemons *daemons)
{
    size_t count = daemons->names->count;
    (void)fflush(stdout);
    daemons->finished = true;
    if (daemons->is_kept) {
        pthread_join(daemons->keeper, NULL);
        if (!follow_is_interrupted())
            report_losses(daemons);
    }
    daemons->is_kept = false;
    close_inputs(daemons);
    await_launchers(daemons, (TEMPORARY_STOP_S + 1) * NS_PER_S);
    for (size_t i = 0; i <= count; i++)
        if (run_process_is_running(process_at(daemons, i)))
            run_process_signal(process_at(daemons, i), SIGTERM);
    await_launchers(daemons, NS_PER_S / 2);
    for (size_t i = 0; i <= count; i++)
        run_process_free(process_at(daemons, i));
    for (size_t i = 0; i < count; i++)
        lookup_free(daemons->hosts[i].lookup);
    members_unref(daemons->members);
    free(daemons->orders);
    free(daemons->hosts);
    free(daemons->fds);
    free(daemons);
}
