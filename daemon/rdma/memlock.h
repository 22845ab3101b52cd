/* How much memory the kernel lets this process register. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/fault.h"

#define MEMLOCK_UNLIMITED (-1)

struct memlock {
    int64_t soft_bytes;
    int64_t hard_bytes;
    bool exempt;           /* the process has CAP_IPC_LOCK, so neither limit applies */
    int64_t allowed_bytes; /* what follows from these */
};

/* Makes CAP_IPC_LOCK effective where it is only permitted, as in the container image. It changes
 * one thread, so call it before starting others. */
void memlock_use_capability(void);

/* Raises the soft limit to the hard one, and returns the limits that then apply. */
struct memlock memlock_raise(void);

/* fault_call for a verb that locks memory. The kernel also counts queues, and a page once for each
 * registration that touches it, so the limit can be met after any check made beforehand. */
bool memlock_fail_call(struct fault *fault, const char *call, int error);
