/* One ping to a named peer, for /probe and the node check. The first asks the peer which two ports
 * a test would use, and where its endpoint is. The next ones remember that. Main thread only. */
#pragma once

#include "ping/pinger.h"

struct offload;
struct peer_ping;
struct peer_pings;
struct peers;

/* Also serves the peers' calls. Its arguments must outlive it. NULL when out of memory. */
struct peer_pings *peer_pings_new(struct event_base *base, struct offload *offload,
                                  struct peers *peers, struct pinger *pinger);

/* For when the config has changed. */
void peer_pings_forget(struct peer_pings *pings);

/* Once the offload has no jobs left, and the pinger no runs. Takes NULL. */
void peer_pings_free(struct peer_pings *pings);

/* `summary` is lent, or NULL unless the ping passed. The ping is gone by now. */
typedef void peer_ping_fn(const struct test_summary *summary, void *arg);

/* `done` runs once, within `patience_ns` and never before this returns. NULL when the request needs
 * a whole test. */
struct peer_ping *peer_ping_start(struct peer_pings *pings, const struct request *request,
                                  int64_t patience_ns, peer_ping_fn *done, void *arg);

/* Drops a ping whose `done` has not run; it then never does. */
void peer_ping_cancel(struct peer_ping *ping);
