/* Asking a sweep's hosts whether they are there, and what ports they have. Main thread only. */
#pragma once

#include <jansson.h>

#include "base/fault.h"
#include "base/hostlist.h"
#include "fleet/host_class.h"
#include "localize/roster.h"

struct peers;
struct rollcall;

/* `fault` is FAULT_NONE when the host answered. */
typedef void rollcall_answer_fn(uint32_t host, enum fault_code fault, void *arg);

/* `names` must outlive it. NULL when out of memory. */
struct rollcall *rollcall_new(struct peers *peers, const struct hostlist *names,
                              rollcall_answer_fn *answered, void *arg);

/* Drops the calls that are left. Takes NULL. */
void rollcall_free(struct rollcall *rollcall);
void rollcall_cancel(struct rollcall *rollcall);

/* Does nothing while the host is being asked. False when out of memory. */
bool rollcall_ask(struct rollcall *rollcall, uint32_t host);
size_t rollcall_pending(const struct rollcall *rollcall);

/* The hosts as each first answered; a second name for one daemon is marked as a duplicate. Call it
 * once, when all have been asked. Lent. */
const struct roster_host *rollcall_close(struct rollcall *rollcall);

/* {name, version}, or NULL when it never answered. Lent. */
json_t *rollcall_identity(const struct rollcall *rollcall, uint32_t host);

/* What its [defaults] give a test. Only for a host that answered. */
struct host_class rollcall_class(const struct rollcall *rollcall, uint32_t host);

/* The error of the last call to the host, or NULL. Lent. */
json_t *rollcall_error(const struct rollcall *rollcall, uint32_t host);
enum fault_code rollcall_fault(const struct rollcall *rollcall, uint32_t host);
