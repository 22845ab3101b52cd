/* The addresses of peers' names, for an event loop. Those who ask for one name share one look-up,
 * so a stuck name holds up no other. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

#include "base/clock.h"
#include "base/lookup.h"

/* An answer is looked up again at this age, and forgotten after this long without use. */
#define RESOLVER_FRESH_NS (30 * NS_PER_S)

struct event_base;
struct resolver;

/* Starts zeroed, and stays in place until `done` runs or it is cancelled. */
struct resolver_wait {
    LIST_ENTRY(resolver_wait) link;
    void (*done)(struct resolver_wait *wait, const struct lookup_answer *answer);
    bool waiting;
};

/* NULL when out of memory. */
struct resolver *resolver_new(struct event_base *base);

/* Abandons its look-ups, for which nobody may still wait. Takes NULL. */
void resolver_free(struct resolver *resolver);

/* The last addresses of a name in use, lent until the next call; or NULL. Old ones serve while they
 * are renewed, so that a name server's failure does not end a running test. */
const struct lookup_answer *resolver_recall(struct resolver *resolver, const char *name,
                                            int64_t now_ns);

/* `wait->done` runs once, never before this returns, and is lent the answer. False and errno when
 * no look-up can start. */
bool resolver_ask(struct resolver *resolver, const char *name, int64_t now_ns,
                  struct resolver_wait *wait);

/* Harmless for one that is not waiting. */
void resolver_cancel(struct resolver_wait *wait);
