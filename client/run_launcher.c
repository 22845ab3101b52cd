#include "run_launcher.h"

#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/address.h"
#include "base/text.h"

#define PLAIN_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-/+"
#define OPTION_BYTES (HOSTLIST_NAME_BYTES + 16)

/* In an installed tree, in a build tree, or else on each host's PATH. */
static void find_daemon(char out[PATH_MAX])
{
    static const char *const places[] = {"sbin", "bin", "daemon"};
    char own[PATH_MAX];
    const char *root = realpath("/proc/self/exe", own) ? dirname(dirname(own)) : NULL;
    for (size_t i = 0; root && i < ARRAY_LENGTH(places); i++)
        if (snprintf(out, PATH_MAX, "%s/%s/rdmabenchd", root, places[i]) < PATH_MAX &&
            access(out, X_OK) == 0)
            return;
    text_copy(out, PATH_MAX, "rdmabenchd");
}

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* srun takes its options from variables too, and those here describe the job's own tasks. */
static bool is_passed_on(const char *variable, bool to_srun)
{
    static const char *const finding_the_job[] = {
        "SLURM_CONF", "SLURM_JOB_ID=", "SLURM_JWT=", "SLURM_CLUSTER", "SLURM_WORKING_CLUSTER="};
    for (size_t i = 0; i < ARRAY_LENGTH(finding_the_job); i++)
        if (starts_with(variable, finding_the_job[i]))
            return true;
    if (to_srun && (starts_with(variable, "SLURM_") || starts_with(variable, "SRUN_")))
        return false;
    return !starts_with(variable, "SSH_CONNECTION=") && !starts_with(variable, "RDMABENCH_TOKEN=");
}

bool run_launcher_open(struct run_launcher *launcher, const char *program, const char *daemon)
{
    const char *job = getenv("SLURM_JOB_ID");
    if (!program && !(job && *job))
        program = "ssh";
    *launcher = (struct run_launcher){.program = program};
    /* A launcher starts in another directory, so a relative path is made whole. */
    if (!daemon)
        find_daemon(launcher->daemon);
    else if (*daemon == '/' || !strchr(daemon, '/') || !realpath(daemon, launcher->daemon))
        (void)snprintf(launcher->daemon, sizeof launcher->daemon, "%s", daemon);

    size_t count = 0;
    while (environ[count])
        count++;
    char **next = launcher->environment = calloc(count + 2, sizeof *next);
    for (size_t i = 0; next && i < count; i++)
        if (is_passed_on(environ[i], !launcher->program))
            *next++ = environ[i];
    /* As a variable, since a Slurm before 20.11 refuses the option and does not need it. */
    if (next && !launcher->program)
        *next = "SLURM_OVERLAP=1";
    return next != NULL;
}

void run_launcher_close(struct run_launcher *launcher)
{
    free(launcher->environment);
}

/* The step shares all that the job has on each node, and outlives the loss of a task or a node. */
static void start_srun(const struct run_launcher *launcher, const char *hosts, size_t count,
                       const char *mode, struct run_process *process)
{
    char tasks[24];
    text_format(tasks, sizeof tasks, "%zu", count);
    // clang-format off
    const char *argv[] = {
        "srun", "--job-name=rdmabenchd", "--nodelist", hosts, "--nodes", tasks, "--ntasks", tasks,
        "--ntasks-per-node=1", "--mem=0", "--cpu-bind=none", "--mpi=none", "--chdir=/", "--quiet",
        "--no-kill", "--kill-on-bad-exit=0", "--wait=0", launcher->daemon, mode, NULL};
    // clang-format on
    run_process_start(process, (char *const *)argv, launcher->environment);
}

/* For the shell on the other side. `out` has room for four times the word, and three more. */
static const char *quote(const char *word, char *out)
{
    if (!word[strspn(word, PLAIN_CHARACTERS)])
        return word;
    char *end = stpcpy(out, "'");
    for (; *word; word++)
        end = stpcpy(end, *word == '\'' ? "'\\''" : (char[]){*word, '\0'});
    stpcpy(end, "'");
    return out;
}

static bool is_ssh(const char *program)
{
    const char *slash = strrchr(program, '/');
    return strcmp(slash ? slash + 1 : program, "ssh") == 0;
}

void run_launcher_start(const struct run_launcher *launcher, const char *host,
                        struct run_process *process)
{
    char mode[OPTION_BYTES];
    text_format(mode, sizeof mode, "--temporary=%s", host);
    if (!launcher->program) {
        start_srun(launcher, host, 1, mode, process);
        return;
    }
    struct address bare;
    char quoted[4 * PATH_MAX + 3];
    address_parse(host, &bare);
    if (*host == '[')
        text_format(mode, sizeof mode, "'--temporary=%s'", host);
    const char *daemon = quote(launcher->daemon, quoted);
    /* Nobody can answer a prompt, a terminal would echo the token, and a banner is no error. */
    // clang-format off
    const char *ssh[] = {
        launcher->program, "-T", "-a", "-x", "-oBatchMode=yes", "-oLogLevel=ERROR",
        "-oClearAllForwardings=yes", bare.host, daemon, mode, NULL};
    // clang-format on
    const char *other[] = {launcher->program, bare.host, daemon, mode, NULL};
    run_process_start(process, (char *const *)(is_ssh(launcher->program) ? ssh : other),
                      launcher->environment);
}

char *run_launcher_join(const struct hostlist *hosts)
{
    char *text = calloc(hosts->count + 1, HOSTLIST_NAME_BYTES);
    char *end = text;
    for (size_t i = 0; text && i < hosts->count; i++)
        end = stpcpy(stpcpy(end, i > 0 ? "," : ""), hosts->names[i]);
    return text;
}

bool run_launcher_start_step(const struct run_launcher *launcher, const struct hostlist *hosts,
                             struct run_process *process)
{
    char *list = launcher->program || hosts->count == 1 ? NULL : run_launcher_join(hosts);
    if (!list)
        return false;
    start_srun(launcher, list, hosts->count, "--temporary", process);
    free(list);
    return true;
}
