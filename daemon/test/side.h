/* One host's part in a test, as the main thread sees it: it takes the initiator's calls, holds the
 * port, and runs its endpoint on a thread, which it gives up whenever the endpoint is closed. */
#pragma once

#include "base/pause_detector.h"
#include "base/spares.h"
#include "test/protocol.h"
#include "test/server_halves.h"

struct side;

/* What all the sides on a host share; it outlives them. */
struct side_host {
    struct event_base *base;
    struct mailbox *mailbox;
    struct spares endpoints;
    struct port_queue ports;
    struct server_halves halves;
    struct port_usages *usages;
    const char *instance;
};

/* `reply` is lent. */
typedef void side_reply_fn(const struct side_reply *reply, void *arg);

/* Tickets with the same `holder` share a port. NULL and a fault on failure. */
struct side *side_new(struct side_host *host, const struct config *config,
                      const struct request *request, enum role role, const char *holder,
                      struct fault *fault);

/* `call` is lent. `reply` runs once, perhaps before this returns. */
void side_handle(struct side *side, const struct side_call *call, side_reply_fn *reply, void *arg);

/* Lent until side_close. */
struct traffic_reports *side_reports(struct side *side);

/* Once it has halted: the port over which it ran RDMA, if any. Lent until side_close. */
const struct path_end *side_used_port(const struct side *side);

/* Lent until side_close. */
struct pause_detector *side_pauses(struct side *side);

/* Tells the initiator, at the next chance, that the test must end. Only the first cause is told. */
void side_end(struct side *side, const struct fault *cause);

/* Destroys the queue pairs, then releases the port, frees the side and calls `done`, perhaps before
 * this returns. A reply that is still owed is sent first. */
void side_close(struct side *side, void (*done)(void *arg), void *arg);
