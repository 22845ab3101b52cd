/* The ports and addresses of one host that a request lets a test use. */
#pragma once

#include "base/fault.h"
#include "host/port_list.h"
#include "request/request.h"

struct port_filter {
    const struct port_list *port_list;
    enum role role;
    const struct request_side *side;
    bool rail_is_name;   /* some port's rail has that name, so it is no index */
    bool rail_is_subnet; /* it reads as a CIDR */
    struct subnet subnet;
};

/* `port_list` and `side` are lent to the filter. */
struct port_filter port_filter_make(const struct port_list *port_list,
                                    const struct request_side *side, enum role role);

/* Whether the request says anything about which port to use. */
bool port_filter_is_named(const struct port_filter *filter);

bool port_filter_has_port(const struct port_filter *filter, const struct port *port);
bool port_filter_has_address(const struct port_filter *filter, const struct port *port,
                             const struct port_address *address);

/* False and `fault` unless the request leaves an active port with an address, which with `by_ip`
 * must be an IP address. */
bool port_filter_check(const struct port_filter *filter, bool by_ip, struct fault *fault);

/* Sets port_down for `port`. Returns false. */
bool port_filter_blame_port(const struct port_filter *filter, const struct port *port,
                            struct fault *fault);

/* Adds to `fault` the devices that the host cannot use, and takes the hint for them. False when
 * there are none. */
bool port_filter_explain_devices(const struct port_filter *filter, struct fault *fault);

/* Such as "node1 has rxe0:1 (roce, active, rail 0, 192.0.2.1/24)"; with `all`, also the ports that
 * the request rules out. */
void port_filter_describe(const struct port_filter *filter, bool all, char *out, size_t size);
