#include "path/path.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/number.h"
#include "base/text.h"
#include "path/contradiction.h"
#include "path/ranking.h"
#include "path/score.h"

/* The best pairs so far, best first. */
struct shortlist {
    struct scored_pair items[PATH_MAX_CANDIDATES];
    size_t count;
};

struct pair_search {
    struct port_filter filters[2];
    const struct peer_routes *routes[2];
    bool by_ip;
    bool prefer_ipv6;
    struct ranked *pairs; /* one for each pair of active ports that can talk */
    size_t pair_count;
    struct shortlist active;     /* the best of them */
    struct scored_pair inactive; /* the likeliest pair with a port that is not active */
    int inactive_affinity;       /* 0 when there is none */
};

static void shortlist_add(struct shortlist *list, const struct scored_pair *pair)
{
    size_t place = list->count;
    for (; place > 0 && score_is_better(pair, &list->items[place - 1]); place--)
        if (place < PATH_MAX_CANDIDATES)
            list->items[place] = list->items[place - 1];
    if (place < PATH_MAX_CANDIDATES)
        list->items[place] = *pair;
    if (list->count < PATH_MAX_CANDIDATES)
        list->count++;
}

/* Between ports that both have real addresses, a test over link-local ones would pass where every
 * job fails. */
static bool allows_link_local(const struct pair_search *search, const struct port *const ports[2])
{
    for (int role = ROLE_LOCAL; role <= ROLE_REMOTE; role++) {
        const struct port_filter *filter = &search->filters[role];
        if (filter->side->gid_index != REQUEST_UNSET || !port_has_ip(ports[role]) ||
            (filter->rail_is_subnet && subnet_is_link_local(&filter->subnet)))
            return true;
    }
    return false;
}

static struct shortlist pair_addresses(const struct pair_search *search,
                                       const struct port *const ports[2])
{
    struct shortlist list = {0};
    enum reach least = allows_link_local(search, ports) ? REACH_LINK_LOCAL : REACH_ASSUMED;
    for (size_t i = 0; i < ports[0]->address_count; i++) {
        if (!port_filter_has_address(&search->filters[0], ports[0], &ports[0]->addresses[i]))
            continue;
        for (size_t j = 0; j < ports[1]->address_count; j++) {
            struct scored_pair pair = {
                .ports = {ports[0], ports[1]},
                .addresses = {&ports[0]->addresses[i], &ports[1]->addresses[j]},
                .routes = {search->routes[0], search->routes[1]},
                .prefer_ipv6 = search->prefer_ipv6,
            };
            pair.reach = score_reach(&pair, search->by_ip);
            if (pair.reach >= least &&
                port_filter_has_address(&search->filters[1], ports[1], pair.addresses[1]))
                shortlist_add(&list, &pair);
        }
    }
    return list;
}

static void consider_ports(struct pair_search *search, const struct port *const ports[2])
{
    if (ports[0]->fabric != ports[1]->fabric ||
        !port_filter_has_port(&search->filters[0], ports[0]) ||
        !port_filter_has_port(&search->filters[1], ports[1]))
        return;
    struct shortlist list = pair_addresses(search, ports);
    if (ports[0]->state == IBV_PORT_ACTIVE && ports[1]->state == IBV_PORT_ACTIVE) {
        if (list.count > 0)
            search->pairs[search->pair_count++].pair = list.items[0];
        return;
    }
    /* It may have lost its addresses with its link. */
    struct scored_pair pair = {.ports = {ports[0], ports[1]}, .reach = list.items[0].reach};
    if (ports[0]->rail_source == RAIL_SOURCE_SUBNET && strcmp(ports[0]->rail, ports[1]->rail) == 0)
        pair.reach = REACH_SUBNET;
    if (score_affinity(&pair) > search->inactive_affinity) {
        search->inactive = pair;
        search->inactive_affinity = score_affinity(&pair);
    }
}

/* Whether the test must fail with port_down. An active port replaces one that is down only when the
 * request names no port, and the active pair has more than link-local addresses in its favour. */
static bool inactive_port_is_meant(const struct pair_search *search)
{
    if (search->inactive_affinity == 0 || search->active.count == 0)
        return search->inactive_affinity > 0;
    const struct scored_pair *best = &search->active.items[0];
    if (best->reach == REACH_LINK_LOCAL && score_affinity(best) == 0)
        return true;
    return search->inactive_affinity > score_affinity(best) &&
           (port_filter_is_named(&search->filters[0]) || port_filter_is_named(&search->filters[1]));
}

static bool blame_network(const struct pair_search *search, struct fault *fault)
{
    char has[2][280];
    bool whole = !search->filters[0].port_list->hint[0] && !search->filters[1].port_list->hint[0];
    for (int role = ROLE_LOCAL; role <= ROLE_REMOTE; role++)
        port_filter_describe(&search->filters[role], false, has[role],
                             sizeof has[role] / (whole ? 1 : 2));
    fault_set(fault, FAULT_NO_COMMON_NETWORK,
              "no two ports share a link layer and a subnet or routes: %s; %s", has[0], has[1]);
    for (int role = ROLE_LOCAL; role <= ROLE_REMOTE; role++)
        port_filter_explain_devices(&search->filters[role], fault);
    fault->side = FAULT_SIDE_PATH;
    return false;
}

static bool search_ports(struct pair_search *search, struct fault *fault)
{
    const struct port_list *local = search->filters[ROLE_LOCAL].port_list;
    const struct port_list *remote = search->filters[ROLE_REMOTE].port_list;
    search->pairs = calloc(local->port_count * remote->port_count + 1, sizeof *search->pairs);
    if (!search->pairs)
        return fault_call(fault, "calloc", ENOMEM);
    for (size_t i = 0; i < local->port_count; i++)
        for (size_t j = 0; j < remote->port_count; j++)
            consider_ports(search, (const struct port *[]){&local->ports[i], &remote->ports[j]});
    search->active.count = ranking_choose(search->pairs, search->pair_count, PATH_MAX_CANDIDATES);
    for (size_t i = 0; i < search->active.count; i++)
        search->active.items[i] = search->pairs[i].pair;
    if (inactive_port_is_meant(search)) {
        const struct port *const *ports = search->inactive.ports;
        enum role role = ports[ROLE_LOCAL]->state == IBV_PORT_ACTIVE ? ROLE_REMOTE : ROLE_LOCAL;
        return port_filter_blame_port(&search->filters[role], ports[role], fault);
    }
    return search->active.count > 0 || blame_network(search, fault);
}

static struct path_end make_end(const struct scored_pair *pair, enum role role)
{
    const struct port *port = pair->ports[role];
    const struct port_address *address = pair->addresses[role];
    struct path_end end = {
        .port = port->number,
        .fabric = port->fabric,
        .lid = port->lid,
        .gid = address->gid,
        .gid_index = address->gid_index,
        .gid_type = address->gid_type,
        .grh_required = port->grh_required,
        .mtu = score_mtu(pair, (int)role),
        .link_bits_per_s = port->link_bits_per_s,
        .usable_bits_per_s = port->usable_bits_per_s,
        .bond_members = port->bond_members,
        .numa_node = port->numa_node,
    };
    text_copy(end.device, sizeof end.device, port->device);
    text_copy(end.rail, sizeof end.rail, port->rail);
    text_copy(end.pci, sizeof end.pci, port->pci);
    text_copy(end.netdev, sizeof end.netdev, address->netdev);
    if (address->has_ip)
        subnet_format_address(&address->ip, end.ip);
    return end;
}

/* Whether the traffic would be addressed in the same way. */
static bool is_same_end(const struct path_end *a, const struct path_end *b, bool by_ip)
{
    if (a->port != b->port || strcmp(a->device, b->device) != 0)
        return false;
    return by_ip || a->fabric == FABRIC_IWARP ? strcmp(a->ip, b->ip) == 0
                                              : a->gid_index == b->gid_index;
}

static bool was_passed_over(const struct pair_search *search, const struct scored_pair *chosen,
                            enum role role, const struct port *port)
{
    const struct port_filter *other = &search->filters[!role];
    if (port->state == IBV_PORT_ACTIVE || !port_filter_has_port(&search->filters[role], port))
        return false;
    int64_t rate = chosen->ports[!role]->link_bits_per_s;
    for (size_t i = 0; i < other->port_list->port_count; i++) {
        const struct port *partner = &other->port_list->ports[i];
        if (!port_filter_has_port(other, partner) ||
            !score_was_meant(port, partner, search->routes[!role]))
            continue;
        /* The faster pair comes first, and only an active port tells its rate. */
        int64_t faster = partner->state == IBV_PORT_ACTIVE ? partner->link_bits_per_s - rate : 0;
        bool earlier = port->fabric == chosen->ports[role]->fabric &&
                       port->rail_index < chosen->ports[role]->rail_index;
        if (faster ? faster > 0 : earlier)
            return true;
    }
    return false;
}

static void note_passed_over(const struct pair_search *search, const struct scored_pair *chosen,
                             enum role role, char note[PATH_NOTE_BYTES])
{
    const struct port_list *port_list = search->filters[role].port_list;
    *note = '\0';
    for (const struct port *port = port_list->ports;
         port < port_list->ports + port_list->port_count; port++)
        if (was_passed_over(search, chosen, role, port))
            text_append(note, PATH_NOTE_BYTES, "%s%s port %d on %s is in state %s",
                        *note ? ", " : "", port->device, port->number, port_list->host,
                        port_state_name(port->state));
    if (port_list->trouble[0] && !port_filter_is_named(&search->filters[role]))
        text_append(note, PATH_NOTE_BYTES, "%s%s cannot use %s", *note ? ", " : "", port_list->host,
                    port_list->trouble);
}

static bool is_routed(const struct scored_pair *pair)
{
    return pair->ports[0]->fabric == FABRIC_ROCE &&
           (pair->reach == REACH_ROUTED || pair->reach == REACH_ASSUMED);
}

static size_t fill_paths(const struct pair_search *search, struct path paths[PATH_MAX_CANDIDATES])
{
    const struct scored_pair *best = &search->active.items[0];
    struct shortlist list =
        score_is_sure(best) ? pair_addresses(search, best->ports) : search->active;
    size_t count = 0;
    for (size_t i = 0; i < list.count; i++) {
        struct path_end *ends = paths[count].ends;
        for (int role = ROLE_LOCAL; role <= ROLE_REMOTE; role++) {
            ends[role] = make_end(&list.items[i], role);
            note_passed_over(search, &list.items[i], role, paths[count].passed_over[role]);
        }
        paths[count].most_qps = (int)number_min(search->filters[ROLE_LOCAL].port_list->most_qps,
                                                search->filters[ROLE_REMOTE].port_list->most_qps);
        paths[count].partition = score_partition(&list.items[i]);
        paths[count].routed = is_routed(&list.items[i]);
        paths[count].datagrams_ignore_labels = list.items[i].ports[0]->datagrams_ignore_labels ||
                                               list.items[i].ports[1]->datagrams_ignore_labels;
        bool repeated = false;
        for (size_t j = 0; j < count; j++)
            repeated |= is_same_end(&paths[j].ends[0], &ends[0], search->by_ip) &&
                        is_same_end(&paths[j].ends[1], &ends[1], search->by_ip);
        count += !repeated;
    }
    return count;
}

/* Blames the request, where port_filter_check would blame the host for lacking such a port. */
static bool check_agreement(const struct port_list *port_list, const struct request *request,
                            enum role role, struct fault *fault)
{
    struct problem problem;
    if (contradiction_check(port_list, request, role, &problem))
        return true;
    fault_set(fault, FAULT_UNSUPPORTED, "%s", problem.detail);
    fault_hint(fault, "Name the port in one way; GET /v1/host lists each port's rail.");
    fault->side = (enum fault_side)role;
    return false;
}

static bool begin_search(struct pair_search *search, const struct port_list *const port_lists[2],
                         const struct request *request, struct fault *fault)
{
    *search = (struct pair_search){
        .by_ip = transport_of(request->transport)->sockets || request->connect == CONNECT_CM,
        .prefer_ipv6 = request->prefer_ipv6,
    };
    for (int role = ROLE_LOCAL; role <= ROLE_REMOTE; role++) {
        search->filters[role] = port_filter_make(port_lists[role], &request->sides[role], role);
        if (!check_agreement(port_lists[role], request, role, fault) ||
            !port_filter_check(&search->filters[role], search->by_ip, fault))
            return false;
    }
    return true;
}

bool path_question_routes(const struct port_list *const port_lists[2],
                          const struct request *request, struct peer_routes questions[2],
                          struct fault *fault)
{
    struct pair_search search;
    bool ok = begin_search(&search, port_lists, request, fault);
    for (int role = ROLE_LOCAL; role <= ROLE_REMOTE; role++)
        questions[role] = ok ? peer_routes_question(&search.filters[role], &search.filters[!role])
                             : (struct peer_routes){0};
    return ok;
}

size_t path_rank(const struct port_list *const port_lists[2],
                 const struct peer_routes *const routes[2], const struct request *request,
                 struct path paths[PATH_MAX_CANDIDATES], struct fault *fault)
{
    struct pair_search search;
    bool ok = begin_search(&search, port_lists, request, fault);
    for (int role = ROLE_LOCAL; ok && role <= ROLE_REMOTE; role++)
        search.routes[role] = routes[role];
    size_t count = ok && search_ports(&search, fault) ? fill_paths(&search, paths) : 0;
    free(search.pairs);
    return count;
}
