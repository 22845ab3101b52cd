#include "collective/rank_path.h"

#include "path/path.h"
#include "test/tuning.h"

/* The coordinator has chosen the ports, so only what picks among their addresses still counts. */
static void leave_ports_open(struct request *request)
{
    struct request_side *side = &request->sides[ROLE_LOCAL];
    struct subnet subnet;
    if (!subnet_parse(side->rail, &subnet))
        side->rail[0] = '\0';
    side->device[0] = '\0';
    side->port = REQUEST_UNSET;
    request->sides[ROLE_REMOTE] = *side;
}

static bool is_supported(const struct port *port, const struct request *request,
                         struct fault *fault)
{
    if (port->fabric == FABRIC_IWARP || port->fabric == FABRIC_EFA)
        fault_set(fault, FAULT_UNSUPPORTED,
                  "a collective needs RC writes with immediate data, which %s (%s) does not have",
                  port->device, port_fabric_name(port->fabric));
    else if (request->transport != TRANSPORT_RC || request->connect == CONNECT_CM)
        fault_set(fault, FAULT_UNSUPPORTED,
                  "a collective runs only on the transport rc, connected directly");
    else
        return true;
    return fault_hint(fault, "Test these ports with a pattern of pairs, such as ring.");
}

bool rank_path_choose(const struct port_list *own, const struct port_list *theirs, bool leads,
                      const struct request *request, struct open_port *nic, struct fault *fault)
{
    enum role role = leads ? ROLE_LOCAL : ROLE_REMOTE;
    const struct port_list *lists[] = {leads ? own : theirs, leads ? theirs : own};
    struct path paths[PATH_MAX_CANDIDATES];
    struct request fitted = *request;
    leave_ports_open(&fitted);
    if (!is_supported(own->ports, request, fault))
        return false;
    if (!path_rank(lists, (const struct peer_routes *[]){NULL, NULL}, &fitted, paths, fault) ||
        !tuning_fit_path(&fitted, &paths[0], fault)) {
        fault->side = own == theirs ? FAULT_SIDE_LOCAL : FAULT_SIDE_PATH;
        return false;
    }
    nic->local = paths[0].ends[role];
    nic->remote = paths[0].ends[!role];
    nic->mtu = (int)fitted.mtu;
    nic->pkey = fitted.pkey == REQUEST_UNSET ? -1 : (int)fitted.pkey;
    nic->service_level = (int)request->service_level;
    nic->traffic_class = (int)request->traffic_class;
    return true;
}
