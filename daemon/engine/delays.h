/* For how long a worker wanted to run and could not. A figure that such delays account for says
 * nothing about the fabric. Only the worker's own thread calls these. */
#pragma once

#include <stdint.h>

struct delays {
    int64_t waited_ns;        /* on the scheduler's run queue; 0 where the kernel does not say */
    int64_t paused_ns;        /* the sum of its long pauses, whatever their cause */
    int64_t paused_second_ns; /* the most in any two consecutive seconds */
};

struct delay_meter {
    struct delays delays;
    int64_t waited_before_ns;
    int64_t due_ns;
    int64_t second;       /* of the latest pause */
    int64_t recent_ns[2]; /* paused in that second, and in the one before */
};

/* For how long this thread has ever been on the run queue. */
int64_t delays_waited_ns(void);

void delay_meter_start(struct delay_meter *meter, int64_t now_ns);

/* The worker runs at `now_ns`, and means to run again within `sleep_ns`. */
void delay_meter_note(struct delay_meter *meter, int64_t now_ns, int64_t sleep_ns);

void delay_meter_stop(struct delay_meter *meter);

/* Keeps the worse of each member in `worst`. */
void delays_merge(struct delays *worst, const struct delays *other);
