#include "collective/rank_path.h"

#include <string.h>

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

static bool is_same_gid(const union ibv_gid *one, const union ibv_gid *other)
{
    return memcmp(one->raw, other->raw, sizeof one->raw) == 0;
}

/* It moves behind the others, so that the earlier count brings it back. */
static void hide_gid(struct port *port, const union ibv_gid *gid)
{
    for (size_t i = port->address_count; i-- > 0;) {
        const struct port_address address = port->addresses[i];
        if (!is_same_gid(&address.gid, gid))
            continue;
        port->addresses[i] = port->addresses[--port->address_count];
        port->addresses[port->address_count] = address;
    }
}

static bool fit_to_routes(struct port *own, const struct port_list *const lists[2], enum role role,
                          const struct peer_routes *routes, const struct request *request)
{
    const struct peer_routes *known[2] = {0};
    struct path unrouted[PATH_MAX_CANDIDATES], routed[PATH_MAX_CANDIDATES];
    struct fault fault = {0};
    size_t count = own->address_count;
    int mtu = own->mtu;
    if (!path_rank(lists, known, request, unrouted, &fault))
        return false;
    known[role] = routes;
    if (!path_rank(lists, known, request, routed, &fault))
        return false;
    own->mtu = routed->ends[role].mtu;
    /* Routes are mostly alike, so the peer is taken to have none back to this address either. */
    if (!is_same_gid(&unrouted->ends[role].gid, &routed->ends[role].gid) ||
        !is_same_gid(&unrouted->ends[!role].gid, &routed->ends[!role].gid)) {
        hide_gid(own, &unrouted->ends[role].gid);
        if (!port_has_ip(own) || !path_rank(lists, known, request, routed, &fault))
            own->address_count = count;
    }
    return own->address_count < count || own->mtu < mtu;
}

bool rank_path_heed_routes(struct port_list *own, const struct port_list *theirs, bool leads,
                           const struct request *request)
{
    enum role role = leads ? ROLE_LOCAL : ROLE_REMOTE;
    const struct port_list *lists[] = {leads ? own : theirs, leads ? theirs : own};
    struct peer_routes questions[2] = {0}, answer = {0};
    struct request fitted = *request;
    struct fault fault = {0};
    leave_ports_open(&fitted);
    bool changed = own->ports->fabric == FABRIC_ROCE &&
                   path_question_routes(lists, &fitted, questions, &fault) &&
                   peer_routes_answer(&questions[role], routes_ask, &answer) &&
                   fit_to_routes(own->ports, lists, role, &answer, &fitted);
    codec_clear(peer_routes_members, &questions[ROLE_LOCAL]);
    codec_clear(peer_routes_members, &questions[ROLE_REMOTE]);
    codec_clear(peer_routes_members, &answer);
    return changed;
}
