/* Asking a sweep's hosts whether they are there, and what ports they have. One that does not answer
 * is asked again, at a falling rate, until it does. Main thread only. */
#pragma once

#include <jansson.h>

#include "base/fault.h"
#include "base/hostlist.h"
#include "localize/port_matrix.h"
#include "sweep/agent.h"
#include "sweep/host_class.h"

struct rollcall;

/* `fault` is FAULT_NONE when the host answered. */
typedef void rollcall_answer_fn(uint32_t host, enum fault_code fault, void *arg);

/* `names` must outlive it. `timeout_ns` is how long a host that has answered before is waited for;
 * any other gets a few seconds. NULL when out of memory. */
struct rollcall *rollcall_new(const struct fleet_services *services, const struct hostlist *names,
                              int64_t timeout_ns, rollcall_answer_fn *answered, void *arg);

/* Drops the calls that are left. Takes NULL. */
void rollcall_free(struct rollcall *rollcall);
void rollcall_cancel(struct rollcall *rollcall);

/* At once; and after a pause that grows with the time since the host was first asked. */
void rollcall_ask(struct rollcall *rollcall, uint32_t host);
void rollcall_ask_later(struct rollcall *rollcall, uint32_t host);

/* The next question to the host counts as its first. */
void rollcall_reset(struct rollcall *rollcall, uint32_t host);

/* How many hosts are being asked and are still worth waiting for. */
size_t rollcall_pending(const struct rollcall *rollcall);

/* The hosts as each first answered; a second name for one daemon is marked as a duplicate. Call it
 * once, when all have been asked. Lent; a host that answers later is filled in then. */
const struct roster_host *rollcall_close(struct rollcall *rollcall);

/* {name, version}, or NULL when it never answered. Lent. */
json_t *rollcall_identity(const struct rollcall *rollcall, uint32_t host);

/* What its [defaults] give a test. Only for a host that answered. */
struct host_class rollcall_class(const struct rollcall *rollcall, uint32_t host);

/* The error of the last call to the host, or NULL. Lent. */
json_t *rollcall_error(const struct rollcall *rollcall, uint32_t host);
enum fault_code rollcall_fault(const struct rollcall *rollcall, uint32_t host);
