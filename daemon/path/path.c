#include "path/path.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/number.h"
#include "base/text.h"
#include "host/member.h"
#include "host/port_rates.h"
#include "path/contradiction.h"
#include "path/filter.h"
#include "path/peer_routes.h"
#include "path/ranking.h"
#include "path/score.h"

/* The best pairings so far, best first. */
struct shortlist {
    struct pairing items[PATH_MAX_CANDIDATES];
    size_t count;
};

struct search {
    struct choice choices[2];
    bool by_ip;
    struct ranked *pairs; /* one for each pair of active ports that can talk */
    size_t pair_count;
    struct shortlist active; /* the best of them */
    struct pairing inactive; /* the likeliest pair with a port that is not active */
    int inactive_affinity;   /* 0 when there is none */
};

static json_t *make_offer(const struct config *config, bool with_rates)
{
    struct inventory *inventory = inventory_read(config);
    if (inventory && with_rates)
        port_rates_read(inventory);
    json_t *offer = inventory ? offer_to_json(inventory, config) : NULL;
    inventory_free(inventory);
    return offer;
}

json_t *path_offer(const struct config *config)
{
    return make_offer(config, false);
}

json_t *path_offer_with_rates(const struct config *config)
{
    return make_offer(config, true);
}

static void shortlist_add(struct shortlist *list, const struct pairing *pairing)
{
    size_t place = list->count;
    for (; place > 0 && pairing_is_better(pairing, &list->items[place - 1]); place--)
        if (place < PATH_MAX_CANDIDATES)
            list->items[place] = list->items[place - 1];
    if (place < PATH_MAX_CANDIDATES)
        list->items[place] = *pairing;
    if (list->count < PATH_MAX_CANDIDATES)
        list->count++;
}

/* Between ports that both have real addresses, a test over link-local ones would pass where every
 * job fails. */
static bool allows_link_local(const struct search *search, const struct port *const ports[2])
{
    for (int role = ROLE_LOCAL; role <= ROLE_REMOTE; role++) {
        const struct choice *choice = &search->choices[role];
        if (choice->side->gid_index != REQUEST_UNSET || !inventory_port_has_ip(ports[role]) ||
            (choice->rail_is_subnet && subnet_is_link_local(&choice->subnet)))
            return true;
    }
    return false;
}

static struct shortlist pair_addresses(const struct search *search,
                                       const struct port *const ports[2])
{
    struct shortlist list = {0};
    enum reach least = allows_link_local(search, ports) ? REACH_LINK_LOCAL : REACH_ASSUMED;
    for (size_t i = 0; i < ports[0]->address_count; i++) {
        if (!choice_has_address(&search->choices[0], ports[0], &ports[0]->addresses[i]))
            continue;
        for (size_t j = 0; j < ports[1]->address_count; j++) {
            struct pairing pairing = {
                .ports = {ports[0], ports[1]},
                .addresses = {&ports[0]->addresses[i], &ports[1]->addresses[j]},
            };
            pairing.reach = pairing_reach(&pairing, search->by_ip);
            if (pairing.reach >= least &&
                choice_has_address(&search->choices[1], ports[1], pairing.addresses[1]))
                shortlist_add(&list, &pairing);
        }
    }
    return list;
}

static void consider_ports(struct search *search, const struct port *const ports[2])
{
    if (ports[0]->fabric != ports[1]->fabric || !choice_has_port(&search->choices[0], ports[0]) ||
        !choice_has_port(&search->choices[1], ports[1]))
        return;
    struct shortlist list = pair_addresses(search, ports);
    if (ports[0]->state == IBV_PORT_ACTIVE && ports[1]->state == IBV_PORT_ACTIVE) {
        if (list.count > 0)
            search->pairs[search->pair_count++].pairing = list.items[0];
        return;
    }
    /* It may have lost its addresses with its link. */
    struct pairing pairing = {.ports = {ports[0], ports[1]}, .reach = list.items[0].reach};
    if (ports[0]->rail_source == RAIL_SOURCE_SUBNET && strcmp(ports[0]->rail, ports[1]->rail) == 0)
        pairing.reach = REACH_SUBNET;
    if (pairing_affinity(&pairing) > search->inactive_affinity) {
        search->inactive = pairing;
        search->inactive_affinity = pairing_affinity(&pairing);
    }
}

/* Another port stands in for one that is down only when the request leaves the choice open, and
 * the other is more than a guess. */
static bool inactive_port_is_meant(const struct search *search)
{
    if (search->inactive_affinity == 0 || search->active.count == 0)
        return search->inactive_affinity > 0;
    const struct pairing *best = &search->active.items[0];
    if (best->reach == REACH_LINK_LOCAL && pairing_affinity(best) == 0)
        return true;
    return search->inactive_affinity > pairing_affinity(best) &&
           (choice_is_named(&search->choices[0]) || choice_is_named(&search->choices[1]));
}

static bool blame_network(const struct search *search, struct fault *fault)
{
    char has[2][280];
    bool whole = !search->choices[0].offer.hint[0] && !search->choices[1].offer.hint[0];
    for (int role = ROLE_LOCAL; role <= ROLE_REMOTE; role++)
        choice_describe(&search->choices[role], false, has[role],
                        sizeof has[role] / (whole ? 1 : 2));
    fault_set(fault, FAULT_NO_COMMON_NETWORK,
              "no two ports share a link layer and a subnet or routes: %s; %s", has[0], has[1]);
    for (int role = ROLE_LOCAL; role <= ROLE_REMOTE; role++)
        choice_explain_devices(&search->choices[role], fault);
    fault->side = FAULT_SIDE_PATH;
    return false;
}

static bool search_ports(struct search *search, struct fault *fault)
{
    const struct offer *local = &search->choices[ROLE_LOCAL].offer;
    const struct offer *remote = &search->choices[ROLE_REMOTE].offer;
    search->pairs = calloc(local->port_count * remote->port_count + 1, sizeof *search->pairs);
    if (!search->pairs)
        return fault_call(fault, "calloc", ENOMEM);
    for (size_t i = 0; i < local->port_count; i++)
        for (size_t j = 0; j < remote->port_count; j++)
            consider_ports(search, (const struct port *[]){&local->ports[i], &remote->ports[j]});
    search->active.count = ranking_choose(search->pairs, search->pair_count, PATH_MAX_CANDIDATES);
    for (size_t i = 0; i < search->active.count; i++)
        search->active.items[i] = search->pairs[i].pairing;
    if (inactive_port_is_meant(search)) {
        const struct port *const *ports = search->inactive.ports;
        enum role role = ports[ROLE_LOCAL]->state == IBV_PORT_ACTIVE ? ROLE_REMOTE : ROLE_LOCAL;
        return choice_blame_port(&search->choices[role], ports[role], fault);
    }
    return search->active.count > 0 || blame_network(search, fault);
}

static struct endpoint make_endpoint(const struct pairing *pairing, enum role role)
{
    const struct port *port = pairing->ports[role];
    const struct port_address *address = pairing->addresses[role];
    struct endpoint end = {
        .port = port->number,
        .fabric = port->fabric,
        .lid = port->lid,
        .gid = address->gid,
        .gid_index = address->gid_index,
        .gid_type = address->gid_type,
        .grh_required = port->grh_required,
        .mtu = pairing_mtu(pairing, (int)role),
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
static bool is_same_end(const struct endpoint *a, const struct endpoint *b, bool by_ip)
{
    if (a->port != b->port || strcmp(a->device, b->device) != 0)
        return false;
    return by_ip || a->fabric == FABRIC_IWARP ? strcmp(a->ip, b->ip) == 0
                                              : a->gid_index == b->gid_index;
}

static bool was_passed_over(const struct search *search, const struct pairing *chosen,
                            enum role role, const struct port *port)
{
    const struct choice *other = &search->choices[!role];
    if (port->state == IBV_PORT_ACTIVE || !choice_has_port(&search->choices[role], port))
        return false;
    int64_t rate = chosen->ports[!role]->link_bits_per_s;
    for (size_t i = 0; i < other->offer.port_count; i++) {
        const struct port *partner = &other->offer.ports[i];
        if (!choice_has_port(other, partner) || !pairing_was_meant(port, partner))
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

static void note_passed_over(const struct search *search, const struct pairing *chosen,
                             enum role role, char note[PATH_NOTE_BYTES])
{
    const struct offer *offer = &search->choices[role].offer;
    *note = '\0';
    for (const struct port *port = offer->ports; port < offer->ports + offer->port_count; port++)
        if (was_passed_over(search, chosen, role, port))
            text_append(note, PATH_NOTE_BYTES, "%s%s port %d on %s is in state %s",
                        *note ? ", " : "", port->device, port->number, offer->host,
                        inventory_state_name(port->state));
    if (offer->trouble[0] && !choice_is_named(&search->choices[role]))
        text_append(note, PATH_NOTE_BYTES, "%s%s cannot use %s", *note ? ", " : "", offer->host,
                    offer->trouble);
}

static size_t fill_paths(const struct search *search, struct path paths[PATH_MAX_CANDIDATES])
{
    const struct pairing *best = &search->active.items[0];
    struct shortlist list =
        pairing_is_sure(best) ? pair_addresses(search, best->ports) : search->active;
    size_t count = 0;
    for (size_t i = 0; i < list.count; i++) {
        struct endpoint *ends = paths[count].ends;
        for (int role = ROLE_LOCAL; role <= ROLE_REMOTE; role++) {
            ends[role] = make_endpoint(&list.items[i], role);
            note_passed_over(search, &list.items[i], role, paths[count].passed_over[role]);
        }
        paths[count].most_qps = (int)number_min(search->choices[ROLE_LOCAL].offer.most_qps,
                                                search->choices[ROLE_REMOTE].offer.most_qps);
        paths[count].partition = pairing_partition(&list.items[i]);
        bool repeated = false;
        for (size_t j = 0; j < count; j++)
            repeated |= is_same_end(&paths[j].ends[0], &ends[0], search->by_ip) &&
                        is_same_end(&paths[j].ends[1], &ends[1], search->by_ip);
        count += !repeated;
    }
    return count;
}

/* Blames the request, where choice_check would blame the host for lacking such a port. */
static bool check_agreement(const json_t *offer, const struct request *request, enum role role,
                            struct fault *fault)
{
    struct problem problem;
    if (contradiction_check(offer, request, role, &problem))
        return true;
    fault_set(fault, FAULT_UNSUPPORTED, "%s", problem.detail);
    fault_hint(fault, "Name the port in one way; GET /v1/host lists each port's rail.");
    fault->side = (enum fault_side)role;
    return false;
}

static bool begin_search(struct search *search, const json_t *const offers[2],
                         const struct request *request, struct fault *fault)
{
    *search = (struct search){
        .by_ip = request->transport == TRANSPORT_TCP || request->connect == CONNECT_CM,
    };
    for (int role = ROLE_LOCAL; role <= ROLE_REMOTE; role++)
        if (!choice_read(&search->choices[role], offers[role], request, role, fault) ||
            !check_agreement(offers[role], request, role, fault) ||
            !choice_check(&search->choices[role], search->by_ip, fault))
            return false;
    return true;
}

static void end_search(struct search *search)
{
    free(search->pairs);
    choice_clear(&search->choices[ROLE_LOCAL]);
    choice_clear(&search->choices[ROLE_REMOTE]);
}

bool path_question_routes(const json_t *const offers[2], const struct request *request,
                          json_t *questions[2], struct fault *fault)
{
    struct search search;
    bool ok = begin_search(&search, offers, request, fault);
    for (int role = ROLE_LOCAL; role <= ROLE_REMOTE; role++)
        questions[role] =
            ok ? peer_routes_question(&search.choices[role], &search.choices[!role]) : NULL;
    end_search(&search);
    return ok;
}

size_t path_rank(const json_t *const offers[2], const json_t *const routes[2],
                 const struct request *request, struct path paths[PATH_MAX_CANDIDATES],
                 struct fault *fault)
{
    struct search search;
    bool ok = begin_search(&search, offers, request, fault);
    for (int role = ROLE_LOCAL; ok && role <= ROLE_REMOTE; role++)
        peer_routes_apply(&search.choices[role].offer, routes[role]);
    size_t count = ok && search_ports(&search, fault) ? fill_paths(&search, paths) : 0;
    end_search(&search);
    return count;
}

json_t *path_endpoint_to_json(const struct endpoint *endpoint)
{
    // clang-format off
    return json_pack("{ss si so ss so si ss so sb so so so so so so}",
        "device", endpoint->device,
        "port", endpoint->port,
        "rail", member_text(endpoint->rail),
        "link_layer", inventory_fabric_name(endpoint->fabric),
        "gid", member_gid(&endpoint->gid),
        "gid_index", endpoint->gid_index,
        "gid_type", inventory_gid_type_name(endpoint->gid_type),
        "lid", member_number(endpoint->lid, 1),
        "grh_required", endpoint->grh_required,
        "ip", member_text(endpoint->ip),
        "netdev", member_text(endpoint->netdev),
        "mtu", member_number(endpoint->mtu, 1),
        "link_bits_per_s", member_number(endpoint->link_bits_per_s, 1),
        "numa_node", member_number(endpoint->numa_node, 0),
        "pci", member_text(endpoint->pci));
    // clang-format on
}

static bool is_ip_or_empty(const char *text)
{
    struct subnet ip;
    return !text[0] || (!strchr(text, '/') && subnet_parse(text, &ip));
}

bool path_endpoint_from_json(const json_t *json, struct endpoint *endpoint)
{
    struct endpoint *end = endpoint;
    *end = (struct endpoint){.grh_required = json_is_true(json_object_get(json, "grh_required"))};
    return member_read_text(json, "device", end->device, sizeof end->device) && end->device[0] &&
           member_read_int(json, "port", 0, UINT8_MAX, &end->port) && end->port > 0 &&
           member_read_text(json, "rail", end->rail, sizeof end->rail) &&
           member_read_link(json, &end->fabric, &end->mtu, &end->link_bits_per_s) &&
           member_read_gid(json, &end->gid, &end->gid_index, &end->gid_type) &&
           member_read_int(json, "lid", 0, UINT16_MAX, &end->lid) &&
           member_read_text(json, "ip", end->ip, sizeof end->ip) && is_ip_or_empty(end->ip) &&
           member_read_text(json, "netdev", end->netdev, sizeof end->netdev) &&
           member_read_int(json, "numa_node", -1, UINT16_MAX, &end->numa_node) &&
           member_read_text(json, "pci", end->pci, sizeof end->pci);
}
