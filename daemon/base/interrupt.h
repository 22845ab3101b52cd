/* Lets one thread cut short the blocking waits of another. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/fault.h"

struct interrupt {
    int fd;
    atomic_bool raised;
};

enum wait_result {
    WAIT_READY,
    WAIT_TIMEOUT,
    WAIT_INTERRUPTED, /* FAULT_CANCELLED was recorded */
};

/* False and errno on failure; interrupt_close is safe even then. */
bool interrupt_open(struct interrupt *interrupt);
void interrupt_close(struct interrupt *interrupt);
void interrupt_raise(struct interrupt *interrupt);
void interrupt_clear(struct interrupt *interrupt);

/* For long loops that do not wait: false and FAULT_CANCELLED once it is raised. */
bool interrupt_check(const struct interrupt *interrupt, struct fault *fault);

/* Waits for poll() `events` on `fd`, which may be -1, until `deadline_ns` by clock_now_ns. */
enum wait_result interrupt_wait(const struct interrupt *interrupt, int fd, short events,
                                int64_t deadline_ns, struct fault *fault);
