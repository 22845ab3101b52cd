#include "path/filter.h"

#include <string.h>

#include "base/text.h"
#include "host/selector.h"

#define PORT_TEXT_BYTES 256

/* Says whose the fault is. Returns false. */
static bool blame(const struct port_filter *filter, struct fault *fault)
{
    fault->side = filter->role == ROLE_LOCAL ? FAULT_SIDE_LOCAL : FAULT_SIDE_REMOTE;
    return false;
}

struct port_filter port_filter_make(const struct port_list *port_list,
                                    const struct request_side *side, enum role role)
{
    struct port_filter filter = {.port_list = port_list, .role = role, .side = side};
    filter.rail_is_subnet = subnet_parse(side->rail, &filter.subnet);
    for (size_t i = 0; i < port_list->port_count; i++)
        filter.rail_is_name |= strcmp(port_list->ports[i].rail, side->rail) == 0;
    return filter;
}

bool port_filter_is_named(const struct port_filter *filter)
{
    const struct request_side *side = filter->side;
    return side->rail[0] || side->device[0] || side->port != REQUEST_UNSET;
}

static bool is_on_rail(const struct port_filter *filter, const struct port *port)
{
    const char *rail = filter->side->rail;
    if (!rail[0] || strcmp(rail, port->rail) == 0)
        return true;
    if (filter->rail_is_subnet)
        return selector_subnet_matches(&filter->subnet, port);
    char index[16];
    text_format(index, sizeof index, "%d", port->rail_index);
    return !filter->rail_is_name && strcmp(rail, index) == 0;
}

bool port_filter_has_port(const struct port_filter *filter, const struct port *port)
{
    const struct request_side *side = filter->side;
    return !port->excluded && (!side->device[0] || strcmp(side->device, port->device) == 0) &&
           (side->port == REQUEST_UNSET || side->port == port->number) && is_on_rail(filter, port);
}

bool port_filter_has_address(const struct port_filter *filter, const struct port *port,
                             const struct port_address *address)
{
    if (filter->side->gid_index != REQUEST_UNSET)
        return filter->side->gid_index == address->gid_index;
    /* A CIDR also picks among one port's VLANs. */
    if (filter->rail_is_subnet && selector_subnet_matches(&filter->subnet, port))
        return address->has_ip && subnet_holds(&filter->subnet, &address->ip);
    return true;
}

static void describe_port(const struct port *port, char out[PORT_TEXT_BYTES])
{
    text_format(out, PORT_TEXT_BYTES, "%s:%d (%s, %s, %s%s", port->device, port->number,
                port_fabric_name(port->fabric), port_state_name(port->state),
                port->excluded ? port_exclusion_words(port->excluded) : "rail ", port->rail);
    for (size_t i = 0; i < port->address_count; i++) {
        const struct port_address *address = &port->addresses[i];
        char ip[SUBNET_TEXT_BYTES];
        subnet_format(&address->ip, ip);
        if (address->has_ip && !subnet_is_link_local(&address->ip) && !strstr(out, ip))
            text_append(out, PORT_TEXT_BYTES, ", %s", ip);
    }
    text_append(out, PORT_TEXT_BYTES, ")");
}

void port_filter_describe(const struct port_filter *filter, bool all, char *out, size_t size)
{
    const struct port_list *port_list = filter->port_list;
    size_t shown = 0;
    size_t left_out = 0;
    text_format(out, size, "%s has", port_list->host);
    for (size_t i = 0; i < port_list->port_count; i++) {
        if (!all && !port_filter_has_port(filter, &port_list->ports[i]))
            continue;
        char port[PORT_TEXT_BYTES];
        describe_port(&port_list->ports[i], port);
        if (shown && (left_out || strlen(out) + strlen(port) + sizeof ", and 999 more" >= size))
            left_out++;
        else
            text_append(out, size, "%s %s", shown++ ? "," : "", port);
    }
    if (left_out)
        text_append(out, size, " and %zu more", left_out);
    if (!shown)
        text_append(out, size, " no usable RDMA port");
}

bool port_filter_blame_port(const struct port_filter *filter, const struct port *port,
                            struct fault *fault)
{
    char has[420];
    port_filter_describe(filter, true, has, sizeof has);
    fault_set(fault, FAULT_PORT_DOWN, "port %d of %s on %s is in state %s; %s", port->number,
              port->device, filter->port_list->host, port_state_name(port->state), has);
    return blame(filter, fault);
}

bool port_filter_explain_devices(const struct port_filter *filter, struct fault *fault)
{
    const struct port_list *port_list = filter->port_list;
    if (port_list->trouble[0])
        text_append(fault->detail, sizeof fault->detail, "; %s cannot use %s", port_list->host,
                    port_list->trouble);
    if (port_list->withheld[0])
        text_append(fault->detail, sizeof fault->detail,
                    "; on %s the node in /dev/infiniband is missing or barred for %s",
                    port_list->host, port_list->withheld);
    if (port_list->hint[0])
        fault_hint(fault, "%s", port_list->hint);
    return port_list->hint[0];
}

static bool blame_absence(const struct port_filter *filter, struct fault *fault)
{
    const struct request_side *side = filter->side;
    const struct port_list *port_list = filter->port_list;
    char text[sizeof fault->detail] = ""; /* the request's names take under a third of it */
    if (port_filter_is_named(filter)) {
        text_copy(text, sizeof text, "no port matches");
        if (side->device[0])
            text_append(text, sizeof text, " device \"%s\"", side->device);
        if (side->port != REQUEST_UNSET)
            text_append(text, sizeof text, " port %d", (int)side->port);
        if (side->rail[0])
            text_append(text, sizeof text, " rail \"%s\"", side->rail);
        text_append(text, sizeof text, "; ");
    }
    port_filter_describe(filter, true, text + strlen(text), 280);
    fault_set(fault, FAULT_NO_DEVICE, "%s", text);
    if (!port_filter_explain_devices(filter, fault) && port_list->port_count > 0)
        fault_hint(fault, "Name a port that the host has and that is not excluded; GET "
                          "/v1/host lists them. If one is missing, look in the kernel log.");
    return blame(filter, fault);
}

static bool blame_gid_index(const struct port_filter *filter, const struct port *port,
                            struct fault *fault)
{
    char indexes[256] = "";
    for (size_t i = 0; i < port->address_count; i++)
        if (i == 0 || port->addresses[i].gid_index > port->addresses[i - 1].gid_index)
            text_append(indexes, sizeof indexes, "%s%d", i ? ", " : "",
                        port->addresses[i].gid_index);
    fault_set(fault, FAULT_NO_COMMON_NETWORK, "%s:%d on %s has no GID at index %d; it has %s",
              port->device, port->number, filter->port_list->host, (int)filter->side->gid_index,
              indexes[0] ? indexes : "none");
    fault_hint(fault, "Leave gid_index out: indexes differ between hosts and move after a flap.");
    return blame(filter, fault);
}

static bool blame_missing_ip(const struct port_filter *filter, const struct port *port,
                             struct fault *fault)
{
    fault_set(fault, FAULT_UNSUPPORTED,
              "transport tcp and connect cm need an IP address, and %s:%d on %s has none",
              port->device, port->number, filter->port_list->host);
    if (port->fabric == FABRIC_EFA)
        fault_hint(fault,
                   "An EFA port has no interface: leave transport and connect at their defaults.");
    else
        fault_hint(fault, "Give the port's interface an address (on InfiniBand, through IPoIB), or "
                          "leave transport and connect at their defaults.");
    return blame(filter, fault);
}

static bool has_address(const struct port_filter *filter, const struct port *port, bool by_ip)
{
    for (size_t i = 0; i < port->address_count; i++)
        if (port_filter_has_address(filter, port, &port->addresses[i]) &&
            (!by_ip || port->addresses[i].has_ip))
            return true;
    return false;
}

bool port_filter_check(const struct port_filter *filter, bool by_ip, struct fault *fault)
{
    const struct port *inactive = NULL;
    const struct port *active = NULL;
    const struct port *without_ip = NULL;
    for (size_t i = filter->port_list->port_count; i-- > 0;) {
        const struct port *port = &filter->port_list->ports[i];
        if (!port_filter_has_port(filter, port))
            continue;
        if (port->state != IBV_PORT_ACTIVE)
            inactive = port;
        else if (has_address(filter, port, by_ip))
            return true;
        else if (has_address(filter, port, false))
            without_ip = port;
        else
            active = port;
    }
    if (without_ip)
        return blame_missing_ip(filter, without_ip, fault);
    if (active && filter->side->gid_index != REQUEST_UNSET)
        return blame_gid_index(filter, active, fault);
    return inactive ? port_filter_blame_port(filter, inactive, fault)
                    : blame_absence(filter, fault);
}
