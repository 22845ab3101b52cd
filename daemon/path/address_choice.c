#include "path/address_choice.h"

#include <string.h>

#include "base/text.h"
#include "host/selector.h"
#include "path/filter.h"

static bool is_on_subnet_of(const struct subnet *ip, const struct port *port)
{
    for (size_t i = 0; i < port->address_count; i++)
        if (port->addresses[i].has_ip && subnet_holds(&port->addresses[i].ip, ip))
            return true;
    return false;
}

/* Of the ports that suit `ip`: one that the side names, if there is one. Else any, or NULL. */
static const struct port *find_port(const struct port_filter *filter, const struct subnet *ip,
                                    bool (*suits)(const struct subnet *, const struct port *))
{
    const struct port *found = NULL;
    for (size_t i = 0; i < filter->port_list->port_count; i++) {
        const struct port *port = &filter->port_list->ports[i];
        if (suits(ip, port) && (!found || port_filter_has_port(filter, port)))
            found = port;
    }
    return found;
}

/* Lets `address`, which is on `port` or its subnet, choose in place of what the side names. A dead
 * port that was named still fails the test, so that it never passes on another. */
static bool overrule(const struct port_filter *filter, const struct port *port, const char *address,
                     struct request_side *side, char *note, struct fault *fault)
{
    side->gid_index = REQUEST_UNSET;
    if (!port_filter_is_named(filter) || port_filter_has_port(filter, port))
        return true;
    if (!port_filter_check(filter, false, fault))
        return false;
    text_format(note, PATH_NOTE_BYTES,
                "the address %s leads to %s on %s, so the test left the port that was named",
                address, port->device, filter->port_list->host);
    side->rail[0] = side->device[0] = '\0';
    side->port = REQUEST_UNSET;
    return true;
}

static bool refuse_source(const struct port_filter *filter, struct fault *fault)
{
    char has[400];
    port_filter_describe(filter, true, has, sizeof has);
    fault_set(fault, FAULT_NO_DEVICE, "no RDMA port has the source address %s; %s",
              filter->side->address, has);
    fault->side = FAULT_SIDE_LOCAL;
    return fault_hint(fault, "Give the address of an RDMA port's interface, or none.");
}

/* `chose` says whether the side's address has chosen its port. */
static bool follow_own(const struct port_list *port_list, struct request *request, enum role role,
                       bool *chose, char *note, struct fault *fault)
{
    struct request_side *side = &request->sides[role];
    struct port_filter filter = port_filter_make(port_list, side, role);
    bool cm = request->connect == CONNECT_CM;
    struct subnet ip;
    if (!subnet_parse(side->address, &ip))
        return true;
    const struct port *port = find_port(&filter, &ip, selector_subnet_matches);
    /* A peer may be called by its management address. */
    if (!port && cm && role == ROLE_REMOTE)
        text_format(note, PATH_NOTE_BYTES,
                    "no RDMA port on %s has the address %s, so it chose none", port_list->host,
                    side->address);
    if (!port)
        return !cm || role == ROLE_REMOTE || refuse_source(&filter, fault);
    if (!cm && !port_filter_has_port(&filter, port))
        return true;
    if (cm && !overrule(&filter, port, side->address, side, note, fault))
        return false;
    text_copy(side->device, sizeof side->device, port->device);
    side->port = port->number;
    /* As a rail, it also picks among the port's addresses. */
    text_copy(side->rail, sizeof side->rail, side->address);
    request->rail[0] = '\0';
    return *chose = true;
}

bool address_choice_apply(const struct port_list *const port_lists[2], struct request *request,
                          char notes[2][PATH_NOTE_BYTES], struct fault *fault)
{
    bool chose[2] = {false, false};
    for (int role = ROLE_LOCAL; role <= ROLE_REMOTE; role++)
        if (!follow_own(port_lists[role], request, role, &chose[role], notes[role], fault))
            return false;
    struct request_side *local = &request->sides[ROLE_LOCAL];
    const char *called = request->sides[ROLE_REMOTE].address;
    struct subnet ip;
    if (request->connect != CONNECT_CM || chose[ROLE_LOCAL] || !chose[ROLE_REMOTE] ||
        !subnet_parse(called, &ip))
        return true;
    struct port_filter filter = port_filter_make(port_lists[ROLE_LOCAL], local, ROLE_LOCAL);
    const struct port *port = find_port(&filter, &ip, is_on_subnet_of);
    local->gid_index = REQUEST_UNSET;
    return !port || overrule(&filter, port, called, local, notes[ROLE_LOCAL], fault);
}
