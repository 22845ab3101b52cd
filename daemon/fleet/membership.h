/* Keeps the fleet's members up to date with the source that [fleet] names. A source that fails
 * leaves the last good members in force. Main thread only; nothing here blocks. */
#pragma once

#include <jansson.h>

#include "base/members.h"

struct event_base;
struct membership;

/* Runs from the event loop when the members differ from those before, which includes the source's
 * first answer. `members` is lent. */
typedef void membership_changed_fn(const struct members *members, void *arg);

/* NULL when out of memory or descriptors. */
struct membership *membership_new(struct event_base *base, const struct config *config,
                                  membership_changed_fn *changed, void *arg);

/* [fleet] hosts are the members when this returns, with no call of `changed`. With any other source
 * the old members stay until it has answered. */
void membership_set_config(struct membership *membership, const struct config *config);

/* For a config with no [fleet]: these are the members, with no call of `changed`. */
void membership_set_members(struct membership *membership, const struct members *members);

/* Takes NULL. */
void membership_free(struct membership *membership);

/* Never NULL. Lent until the caller returns to the event loop. */
const struct members *membership_current(const struct membership *membership);

/* Why the source is failing, as a clause; NULL while it works. Lent likewise. */
const char *membership_failure(const struct membership *membership);

/* Whether that failure may hide hosts that came or went. One to read their leaves does not. */
bool membership_is_stale(const struct membership *membership);

/* That as an array of findings, as host/findings.h describes them. A new reference. */
json_t *membership_findings(const struct membership *membership);
