/* Signed calls between daemons. Main thread only; nothing here blocks. */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "base/fault.h"
#include "base/members.h"

#define PEERS_PATH "/v1/peer/"
#define PEERS_MAX_BODY_BYTES ((size_t)16 << 20)

struct event_base;
struct peers;
struct peer_call;
struct peer_request;

/* An address without a port means `default_port`. NULL when out of memory. */
struct peers *peers_new(struct event_base *base, const struct config *config, int default_port);

/* Also drops the kept connections, since the old authorities and allow-list admitted them. */
void peers_set_config(struct peers *peers, const struct config *config);

/* From now on a member's name is called at its address. */
void peers_set_members(struct peers *peers, const struct members *members);

/* Those last set, or none. Lent until the caller returns to the event loop. */
const struct members *peers_members(const struct peers *peers);

/* Cancels the calls that are left. Every request must have had its reply. Takes NULL. */
void peers_free(struct peers *peers);

/* Exactly one of the two is not NULL, and both are lent. The fault is peer_unreachable,
 * peer_unauthorized, peer_incompatible or limit_exceeded. The call is gone by now. */
typedef void peer_reply_fn(json_t *reply, const struct fault *fault, void *arg);

/* Calls `method` on `address` (a member's or another name, IPv4 or [IPv6], with an optional port).
 * `body` is lent. `done` runs once, never before this returns. NULL when out of memory. */
struct peer_call *peers_call(struct peers *peers, const char *address, const char *method,
                             const json_t *body, int64_t timeout_ns, peer_reply_fn *done,
                             void *arg);

/* The same for those who call many hosts at once: only a few such calls begin in each pass of the
 * event loop, and the timeout counts from then. It keeps a reference to `body` until then. */
struct peer_call *peers_call_in_turn(struct peers *peers, const char *address, const char *method,
                                     json_t *body, int64_t timeout_ns, peer_reply_fn *done,
                                     void *arg);

/* Drops a call whose `done` has not run; it then never does. */
void peer_call_cancel(struct peer_call *call);

/* `body` is lent, and its signature has been checked. The handler must call peer_request_reply
 * exactly once, now or later, even if the caller has gone. */
typedef void peer_method_fn(struct peer_request *request, json_t *body, void *arg);

/* `method` is a literal. */
void peers_serve(struct peers *peers, const char *method, peer_method_fn *handler, void *arg);

/* Takes the reference to `reply`, and frees `request`. */
void peer_request_reply(struct peer_request *request, json_t *reply);

/* Random, and new with every start of the daemon. */
const char *peers_instance(const struct peers *peers);
