/* One host's part in a test, as the main thread sees it: it takes the initiator's messages, holds
 * the port, and runs its endpoint on a thread, which it gives up whenever the endpoint is closed.
 *
 * A message is {seq, op, args, seen}. An operation takes effect once, when its `seq` is new; a
 * newer one cuts it short. The reply has its `result` or `fault`, or after a while neither, and the
 * initiator then asks again. A message without `seq` only asks for news. Every reply has `seq`,
 * `now_ns`, new `intervals`, and `ended` once something here has ended the test.
 * Once a test runs, messages and replies also have `traffic`, the sides' reports for each other.
 *
 * The operations of a chain (chain.h) share one `seq`, and their results merge. */
#pragma once

#include <jansson.h>

#include "base/spares.h"
#include "request/request.h"
#include "test/pause_detector.h"
#include "test/port_queue.h"
#include "test/traffic_reports.h"

struct path_end;
struct event_base;
struct port_usages;
struct side;

/* What all the sides on a host share; it outlives them. */
struct side_host {
    struct event_base *base;
    struct mailbox *mailbox;
    struct spares *endpoints;
    struct port_queue ports;
    struct port_usages *usages;
    const char *instance;
};

/* Takes the reference to `reply`, which is NULL when out of memory. */
typedef void side_reply_fn(json_t *reply, void *arg);

/* Tickets with the same `holder` share a port. NULL and a fault on failure. */
struct side *side_new(struct side_host *host, const struct config *config,
                      const struct request *request, enum role role, const char *holder,
                      struct fault *fault);

/* `message` is lent, and its `args` must never change. `reply` runs once, perhaps before this
 * returns. */
void side_handle(struct side *side, const json_t *message, side_reply_fn *reply, void *arg);

/* Lent until side_close. */
struct traffic_reports *side_reports(struct side *side);

/* Whether it holds nothing of the device, so that side_close would finish at once. */
bool side_is_halted(const struct side *side);

/* Once it has halted: the port over which it ran RDMA, if any. Lent until side_close. */
const struct path_end *side_used_port(const struct side *side);

/* Lent until side_close. */
struct pause_detector *side_pauses(struct side *side);

/* Tells the initiator, at the next chance, that the test must end. The first cause stands. */
void side_end(struct side *side, const struct fault *cause);

/* Destroys the queue pairs, then releases the port, frees the side and calls `done`, perhaps before
 * this returns. A reply that is still owed is sent first. */
void side_close(struct side *side, void (*done)(void *arg), void *arg);
