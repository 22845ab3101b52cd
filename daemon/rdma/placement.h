/* Which CPUs a test's workers run on. */
#pragma once

#include <sched.h>
#include <stdbool.h>

#include "base/fault.h"

struct placement {
    cpu_set_t cpus;
    bool pinned;   /* the CPUs were named, so each worker gets one of them, in turn */
    bool moves;    /* pinned, or not where the choosing thread and its new threads already run */
    bool off_node; /* some are not on the NIC's NUMA node */
};

/* `cpus` is a list such as "0-3,8", or empty for those of `numa_node` (-1: any) that the daemon may
 * use. Naming a CPU that it may not use is `unsupported`. */
bool placement_choose(struct placement *placement, const char *cpus, int numa_node,
                      struct fault *fault);

/* The same for a `node` that was asked for, which must have memory, and CPUs unless some are named.
 * With -1 it is the NIC's. */
bool placement_choose_on(struct placement *placement, const char *cpus, int node, int nic_node,
                         struct fault *fault);

/* Narrows a placement that is not pinned to the list `affinity`, or moves it there if it has none
 * of those CPUs. Then `node`, unless it was asked for, becomes theirs, for the memory to follow. A
 * list without a CPU that the daemon may use changes nothing. */
void placement_confine(struct placement *placement, const char *affinity, int nic_node, int *node);

/* Moves the calling thread to where worker `index` belongs. */
bool placement_enter(const struct placement *placement, unsigned index, struct fault *fault);

/* Lets the calling thread use all of the daemon's CPUs again. */
void placement_leave(void);
