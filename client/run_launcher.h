/* How a temporary daemon gets onto a host: the command lines of srun, ssh and --launcher. */
#pragma once

#include <limits.h>

#include "base/hostlist.h"
#include "run_process.h"

struct run_launcher {
    const char *program;   /* NULL for srun */
    char daemon[PATH_MAX]; /* its path on the hosts */
    char **environment;
};

/* `program` and `daemon` are the flags', and may be NULL. False when out of memory. */
bool run_launcher_open(struct run_launcher *launcher, const char *program, const char *daemon);
void run_launcher_close(struct run_launcher *launcher);

void run_launcher_start(const struct run_launcher *launcher, const char *host,
                        struct run_process *process);

/* One Slurm step for all `hosts`. False, with nothing started, for any other launcher. */
bool run_launcher_start_step(const struct run_launcher *launcher, const struct hostlist *hosts,
                             struct run_process *process);

/* The names with commas between them, which the caller frees; or NULL. */
char *run_launcher_join(const struct hostlist *hosts);
