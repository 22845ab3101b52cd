/* Where the server halves of perftest scripts on this host meet the tests that their clients start.
 * Either may come first, and each meets only one of the other. Main thread only. */
#pragma once

#include <sys/queue.h>

#include "request/request.h"
#include "result/result.h"

/* A server half, or a test that looks for one. Zeroed, it is not waiting. */
struct half {
    TAILQ_ENTRY(half) link;
    struct request_server_half terms;
    json_t *remote;              /* a server half's settings, lent; NULL for a test */
    char test_id[TEST_ID_BYTES]; /* a test's */
    /* It waits no longer. `other` is lent. */
    void (*met)(struct half *half, const struct half *other);
    bool waiting;
};

TAILQ_HEAD(server_halves, half);

/* Whether a server half waits on that port. */
bool server_halves_is_taken(const struct server_halves *halves, int64_t port);

/* Has a filled-in half wait. `met` may run before this returns. */
void server_halves_enter(struct server_halves *halves, struct half *half);

/* Harmless for one that is not waiting. */
void server_halves_leave(struct server_halves *halves, struct half *half);
