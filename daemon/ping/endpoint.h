/* One port's endpoint for pings. A thread of its own answers them and runs the mesh's probes,
 * and its owner's thread sends them. Every call blocks.
 *
 * A ping opens with a full-sized round trip, which tells where to answer. The timed ones follow,
 * and another full-sized one closes it. An answer is never larger than its question. */
#pragma once

#include "host/port.h"
#include "ping/mesh_probes.h"

struct ping_endpoint;

struct ping_endpoint_setup {
    const struct port *port;
    const struct path_end *end; /* one of its addresses */
    int partition;              /* -1 for the port's best */
    struct port_usages *usages; /* this and `mesh` must outlive the endpoint */
    struct mesh_probes *mesh;   /* NULL for none */
    struct ping_terms mesh_terms;
    int64_t mesh_probes_per_s;
};

/* NULL and `fault` on failure. */
struct ping_endpoint *ping_endpoint_open(const struct ping_endpoint_setup *setup,
                                         struct fault *fault);
void ping_endpoint_close(struct ping_endpoint *endpoint); /* takes NULL */

/* Lent. */
const struct ping_address *ping_endpoint_address(const struct ping_endpoint *endpoint);

/* False once its port has gone down, changed or been removed, or its answering has failed. */
bool ping_endpoint_is_sound(struct ping_endpoint *endpoint);

/* A NIC looks up a route and its next hop only for a new address handle. This has both threads make
 * new ones, as they do every minute. */
void ping_endpoint_renew_routes(struct ping_endpoint *endpoint);

/* When it last answered a whole ping; 0 if never. */
int64_t ping_endpoint_answered_ns(const struct ping_endpoint *endpoint);

/* The sum of the port's counters of damaged packets. */
uint64_t ping_endpoint_damage(struct ping_endpoint *endpoint);

/* Gives up at the first datagram that is lost, or at the deadline. */
struct ping_figures ping_endpoint_ping(struct ping_endpoint *endpoint,
                                       const struct ping_target *target,
                                       const struct ping_terms *terms, int64_t deadline_ns);
