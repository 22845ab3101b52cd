/* A budget of time that is spent in several stretches. Main thread only. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct event;
struct event_base;

struct allowance {
    void (*on_spent)(struct allowance *allowance);
    struct event *timer;
    int64_t left_ns;  /* before the stretch in hand */
    int64_t since_ns; /* its start; 0 between stretches */
};

/* False when out of memory. */
bool allowance_open(struct allowance *allowance, struct event_base *base, int64_t span_ns,
                    void (*on_spent)(struct allowance *allowance));

/* Also for one that is zeroed, or failed to open. */
void allowance_close(struct allowance *allowance);

/* Begin and end a stretch. Either may be repeated. */
void allowance_spend(struct allowance *allowance);
void allowance_pause(struct allowance *allowance);
