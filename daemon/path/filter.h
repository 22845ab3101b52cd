/* The ports and addresses of one host that a request lets a test use. */
#pragma once

#include "base/fault.h"
#include "host/port_list.h"
#include "request/request.h"

struct choice {
    struct offer offer;
    enum role role;
    const struct request_side *side;
    bool rail_is_name;   /* some port's rail has that name, so it is no index */
    bool rail_is_subnet; /* it reads as a CIDR */
    struct subnet subnet;
};

/* False and `fault` when the offer is malformed. Call choice_clear either way. */
bool choice_read(struct choice *choice, const json_t *offer, const struct request *request,
                 enum role role, struct fault *fault);
void choice_clear(struct choice *choice);

/* Whether the request says anything about which port to use. */
bool choice_is_named(const struct choice *choice);

bool choice_has_port(const struct choice *choice, const struct port *port);
bool choice_has_address(const struct choice *choice, const struct port *port,
                        const struct port_address *address);

/* False and `fault` unless the request leaves an active port with an address, which with `by_ip`
 * must be an IP address. */
bool choice_check(const struct choice *choice, bool by_ip, struct fault *fault);

/* Sets port_down for `port`. Returns false. */
bool choice_blame_port(const struct choice *choice, const struct port *port, struct fault *fault);

/* Adds to `fault` the devices that the host cannot use, and takes the hint for them. False when
 * there are none. */
bool choice_explain_devices(const struct choice *choice, struct fault *fault);

/* Such as "node1 has rxe0:1 (roce, active, rail 0, 192.0.2.1/24)"; with `all`, also the ports that
 * the request rules out. */
void choice_describe(const struct choice *choice, bool all, char *out, size_t size);
