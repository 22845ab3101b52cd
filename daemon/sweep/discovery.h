/* Asking a sweep's hosts whether they are there, and what ports they have. One that does not answer
 * is asked again, at a falling rate, until it does. Main thread only. */
#pragma once

#include <jansson.h>

#include "base/fault.h"
#include "base/hostlist.h"
#include "localize/port_matrix.h"
#include "sweep/agent.h"
#include "sweep/host_class.h"

struct discovery;

/* `fault` is FAULT_NONE when the host answered. */
typedef void discovery_answer_fn(uint32_t host, enum fault_code fault, void *arg);

/* `names` must outlive it. `timeout_ns` is how long a host that has answered before is waited for;
 * any other gets a few seconds. NULL when out of memory. */
struct discovery *discovery_new(const struct fleet_services *services, const struct hostlist *names,
                                int64_t timeout_ns, discovery_answer_fn *answered, void *arg);

/* Drops the calls that are left. Takes NULL. */
void discovery_free(struct discovery *discovery);
void discovery_cancel(struct discovery *discovery);

/* At once; and after a pause that grows with the time since the host was first asked. */
void discovery_ask(struct discovery *discovery, uint32_t host);
void discovery_ask_later(struct discovery *discovery, uint32_t host);

/* The next question to the host counts as its first. */
void discovery_reset(struct discovery *discovery, uint32_t host);

/* How many hosts are being asked and are still worth waiting for. */
size_t discovery_pending(const struct discovery *discovery);

/* The hosts as each first answered; a second name for one daemon is marked as a duplicate. Call it
 * once, when all have been asked. Lent; a host that answers later is filled in then. */
const struct port_matrix_host *discovery_close(struct discovery *discovery);

/* {name, version}, or NULL when it never answered. Lent. */
json_t *discovery_identity(const struct discovery *discovery, uint32_t host);

/* What its [defaults] give a test. Only for a host that answered. */
struct host_class discovery_class(const struct discovery *discovery, uint32_t host);

/* The error of the last call to the host, or NULL. Lent. */
json_t *discovery_error(const struct discovery *discovery, uint32_t host);
enum fault_code discovery_fault(const struct discovery *discovery, uint32_t host);
