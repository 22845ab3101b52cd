/* Asking a sweep's hosts whether they are there, and what ports they have. One that does not answer
 * is asked again, at a falling rate, until it does. Main thread only. */
#pragma once

#include "sweep/agent.h"
#include "sweep/protocol.h"

struct discovery;

/* `fault` is FAULT_NONE when the host answered. */
typedef void discovery_answer_fn(uint32_t host, enum fault_code fault, void *arg);

/* `names` must outlive it. `timeout_ns` is how long a host that has answered before is waited for;
 * any other gets a few seconds. NULL when out of memory. */
struct discovery *discovery_new(const struct sweep_services *services, const struct hostlist *names,
                                int64_t timeout_ns, discovery_answer_fn *answered, void *arg);

/* Before the first call: has each hello bring its `details`. */
void discovery_want_details(struct discovery *discovery);

/* Drops the calls that are left. Takes NULL. */
void discovery_free(struct discovery *discovery);
void discovery_cancel(struct discovery *discovery);

/* The first calls the host at once. The second pauses first, for longer the longer the host has
 * been called. */
void discovery_ask(struct discovery *discovery, uint32_t host);
void discovery_ask_later(struct discovery *discovery, uint32_t host);

/* Restarts the host's timeout and pauses with its next call. */
void discovery_reset(struct discovery *discovery, uint32_t host);

/* How many hosts are being asked and are still worth waiting for. */
size_t discovery_pending(const struct discovery *discovery);

/* The hosts as each first answered; a second name for one daemon is marked as a duplicate. Call it
 * once, when all have been asked. Lent; a host that answers later is filled in then. */
const struct port_matrix_host *discovery_close(struct discovery *discovery);

/* Whether the host's first answer lacked a device that may only be slow. Takes NULL. */
bool discovery_awaits_device(const struct discovery *discovery, uint32_t host);

/* The host's first answer, without its ports; NULL when it never answered. Lent. */
const struct hello *discovery_hello(const struct discovery *discovery, uint32_t host);

/* Of the last call to the host; its code is FAULT_NONE unless that failed. Lent. */
const struct fault *discovery_fault(const struct discovery *discovery, uint32_t host);
