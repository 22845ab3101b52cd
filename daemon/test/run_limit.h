/* A budget of time that is spent in several stretches. Main thread only. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct event;
struct event_base;

struct run_limit {
    void (*on_spent)(struct run_limit *run_limit);
    struct event *timer;
    int64_t left_ns;  /* before the stretch in hand */
    int64_t since_ns; /* its start; 0 between stretches */
};

/* False when out of memory. */
bool run_limit_open(struct run_limit *run_limit, struct event_base *base, int64_t span_ns,
                    void (*on_spent)(struct run_limit *run_limit));

/* Also for one that is zeroed, or failed to open. */
void run_limit_close(struct run_limit *run_limit);

/* Begin and end a stretch. Either may be repeated. */
void run_limit_spend(struct run_limit *run_limit);
void run_limit_pause(struct run_limit *run_limit);
