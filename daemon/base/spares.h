/* A pool of idle offload threads, each kept for a moment, since starting a thread costs a short
 * test more than its traffic does. For the loop's own thread only. */
#pragma once

#include "base/offload.h"

struct spares;

/* The arguments are offload_new's, and must outlive it. NULL when out of memory. */
struct spares *spares_new(struct event_base *base, struct mailbox *replies,
                          const char *thread_name);

/* Takes NULL. */
void spares_free(struct spares *spares);

/* A spare offload or a new one, which is the caller's. NULL and errno as from offload_new. */
struct offload *spares_take(struct spares *spares);

/* Takes `offload`, which has no job left, or NULL. */
void spares_give(struct spares *spares, struct offload *offload);
