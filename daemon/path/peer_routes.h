/* Each host asks its own kernel for the way from its addresses to the other's. The question and the
 * answer cross the peer protocol, and each is a new reference, or NULL when out of memory. */
#pragma once

#include "path/filter.h"

/* Of each host's addresses that the request allows, so many are asked about. */
#define PEER_ROUTES_MAX_ADDRESSES 96

/* As routes_ask. */
typedef bool peer_routes_ask_fn(const struct subnet *from, const char *netdev,
                                struct peer_route *routes, size_t count);

/* What to ask the host of `own`. Empty when none of its addresses is on an interface. */
json_t *peer_routes_question(const struct port_filter *own, const struct port_filter *other);

/* Blocks as `ask` does. */
json_t *peer_routes_answer(const json_t *question, peer_routes_ask_fn *ask);

/* Gives the port list's addresses their `peer_routes`. What is missing or malformed stays unknown.
 */
void peer_routes_apply(struct port_list *port_list, const json_t *answer);

/* NULL when unknown. */
const struct peer_route *peer_routes_find(const struct port_address *from,
                                          const struct port_address *to);
