/* The routes from one host's addresses to the other's. The initiator makes a question for each
 * host, and each host answers from its own kernel. */
#pragma once

#include "path/filter.h"
#include "rdma/routes.h"

/* The most sources, and the most destinations, that a host is asked about. */
#define PEER_ROUTES_MAX_ADDRESSES 96

struct route_address {
    struct in6_addr ip;
    char netdev[IF_NAMESIZE];  /* of a source */
    struct peer_route *routes; /* from a source, in an answer */
    size_t route_count;
};

/* A question, or an answer, which has only `sources`. Release it with codec_clear. */
struct peer_routes {
    struct route_address *sources;
    size_t source_count;
    struct route_address *destinations;
    size_t destination_count;
};

extern const struct codec_member peer_routes_members[];

/* As routes_ask. */
typedef bool peer_routes_ask_fn(const struct subnet *from, const char *netdev,
                                struct peer_route *routes, size_t count);

/* What to ask the host of `own`. It has no sources when none of that host's addresses is on an
 * interface, or when memory ran out. */
struct peer_routes peer_routes_question(const struct port_filter *own,
                                        const struct port_filter *other);

/* Fills a zeroed `answer`. Blocks as `ask` does. False when out of memory. */
bool peer_routes_answer(const struct peer_routes *question, peer_routes_ask_fn *ask,
                        struct peer_routes *answer);

/* NULL when `answer` is NULL or does not tell. */
const struct peer_route *peer_routes_find(const struct peer_routes *answer,
                                          const struct port_address *from,
                                          const struct port_address *to);
