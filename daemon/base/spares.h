/* A pool of idle offload threads, each kept for a moment, since starting a thread costs a short
 * test more than its traffic does. For the loop's own thread only. */
#pragma once

#include "base/offload.h"
#include "base/timer.h"

#define SPARES_MOST 16

struct spares {
    struct mailbox *replies;
    const char *thread_name;
    struct timer linger;
    struct offload *idle[SPARES_MOST];
    size_t count;
};

/* The last two arguments are offload_new's, and must outlive it. */
void spares_init(struct spares *spares, struct event_base *base, struct mailbox *replies,
                 const char *thread_name);

/* Ends the idle threads of a struct spares, which can then be freed. */
void spares_clear(void *arg);

/* A spare offload or a new one, which is the caller's. NULL and errno as from offload_new. */
struct offload *spares_take(struct spares *spares);

/* Takes `offload`, which has no job left, or NULL. */
void spares_give(struct spares *spares, struct offload *offload);
