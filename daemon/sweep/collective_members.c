#include "sweep/collective_members.h"

#include <math.h>
#include <stdlib.h>

#include "result/rules.h"

static enum collective_kind kind_of(enum pattern_kind pattern)
{
    if (pattern == PATTERN_ALL_TO_ALL)
        return COLLECTIVE_ALL_TO_ALL;
    return pattern == PATTERN_ALL_REDUCE ? COLLECTIVE_ALL_REDUCE : COLLECTIVE_ALL_GATHER;
}

bool collective_members_init(struct collective_members *members, const struct planner *planner,
                             const struct sweep_request *request)
{
    const struct port_matrix *matrix = planner->matrix;
    *members = (struct collective_members){
        .planner = planner,
        .request = request,
        .kind = kind_of(request->fields.pattern),
        .ports = calloc(port_matrix_size(matrix) + 1, sizeof *members->ports),
        .order = calloc(matrix->host_count, sizeof *members->order),
        .seats = calloc(port_matrix_size(matrix) + 1, sizeof *members->seats),
    };
    for (uint32_t seat = 0; members->order && seat < matrix->host_count; seat++)
        members->order[seat] = pattern_host_in_seat(schedule_pattern(planner->schedule), seat);
    return members->ports && members->order && members->seats;
}

static void clear_address(struct rank_address *address)
{
    json_decref(address->port);
    free(address->qpns);
    *address = (struct rank_address){0};
}

static void clear_member(struct collective_member *member)
{
    clear_address(&member->address);
    free(member->failures);
    free(member->figures);
    *member = (struct collective_member){.failed_with = PORT_MATRIX_NO_PORT};
}

void collective_members_free(struct collective_members *members)
{
    for (uint32_t port = 0; members->ports && port < port_matrix_size(members->planner->matrix);
         port++)
        clear_member(&members->ports[port]);
    free(members->ports);
    free(members->order);
    free(members->seats);
}

void collective_members_reset(struct collective_members *members)
{
    const struct planner *planner = members->planner;
    for (uint32_t port = 0; port < port_matrix_size(planner->matrix); port++) {
        clear_member(&members->ports[port]);
        members->ports[port].joined = planner->matrix->slots[port].state == SLOT_ACTIVE &&
                                      schedule_can_use(planner->schedule, port);
    }
    collective_members_arrange(members);
    for (uint32_t port = 0; port < port_matrix_size(planner->matrix); port++)
        members->ports[port].listed = members->ports[port].joined;
}

/* Enough, over all its peers, to fill a port. */
static uint32_t count_qps(const struct collective_members *members, uint32_t rail)
{
    const struct request *test = &members->request->collective;
    const struct rail *usual = &members->planner->matrix->rails[rail];
    int64_t asked = number_max(test->qps, members->request->fields.paths);
    int64_t peers = members->kind == COLLECTIVE_ALL_TO_ALL
                        ? number_max((int64_t)members->ranks[rail] - 1, 1)
                        : 1;
    int64_t to_fill = rules_qps_to_fill((int64_t)usual->bits_per_s,
                                        (int)fmin(usual->bond_members, FLOW_LABELS_MAX));
    bool is_open = test->qps_defaulted && members->request->fields.paths <= 0;
    return (uint32_t)number_max(asked, is_open ? (to_fill + peers - 1) / peers : 0);
}

void collective_members_arrange(struct collective_members *members)
{
    const struct port_matrix *matrix = members->planner->matrix;
    for (uint32_t rail = 0; rail < matrix->rail_count; rail++) {
        uint32_t *seats = &members->seats[(size_t)rail * matrix->host_count];
        uint32_t count = 0;
        for (uint32_t seat = 0; seat < matrix->host_count; seat++) {
            uint32_t port = port_matrix_port(matrix, members->order[seat], rail);
            members->ports[port].rank = count;
            if (members->ports[port].joined)
                seats[count++] = port;
        }
        if (count == 1)
            members->ports[seats[0]].joined = false;
        members->ranks[rail] = count > 1 ? count : 0;
        members->qps[rail] = count_qps(members, rail);
    }
}

/* Nothing else in a link says which of its ends the fault's words are about. */
static void keep_fault(struct collective_members *members, uint32_t port, const struct fault *fault)
{
    const struct port_matrix *matrix = members->planner->matrix;
    struct fault *kept = &members->ports[port].fault;
    *kept = *fault;
    text_format(kept->detail, sizeof kept->detail, "%s on %s: %s",
                matrix->slots[port].facts->device,
                members->request->hosts.names[port_matrix_host_of(matrix, port)], fault->detail);
}

uint32_t collective_members_next_listed(const struct collective_members *members, uint32_t host,
                                        uint32_t port)
{
    const struct port_matrix *matrix = members->planner->matrix;
    port = port == PORT_MATRIX_NO_PORT ? port_matrix_port(matrix, host, 0) : port + 1;
    for (; port < port_matrix_port(matrix, host + 1, 0); port++)
        if (members->ports[port].listed)
            return port;
    return PORT_MATRIX_NO_PORT;
}

void collective_members_leave_out_host(struct collective_members *members, uint32_t host,
                                       const struct fault *fault)
{
    const struct port_matrix *matrix = members->planner->matrix;
    for (uint32_t rail = 0; rail < matrix->rail_count; rail++) {
        uint32_t port = port_matrix_port(matrix, host, rail);
        if (members->ports[port].joined)
            keep_fault(members, port, fault);
        members->ports[port].joined = false;
    }
}

bool collective_members_have_host(const struct collective_members *members, uint32_t host)
{
    const struct port_matrix *matrix = members->planner->matrix;
    for (uint32_t rail = 0; rail < matrix->rail_count; rail++)
        if (members->ports[port_matrix_port(matrix, host, rail)].joined)
            return true;
    return false;
}

struct collective_group collective_members_group(const struct collective_members *members,
                                                 uint32_t port)
{
    const struct collective_member *member = &members->ports[port];
    uint32_t rail = port_matrix_rail_of(members->planner->matrix, port);
    return (struct collective_group){members->kind, member->joined ? members->ranks[rail] : 0,
                                     member->joined ? member->rank : 0};
}

uint32_t collective_members_at(const struct collective_members *members, uint32_t port,
                               uint32_t rank)
{
    const struct port_matrix *matrix = members->planner->matrix;
    uint32_t rail = port_matrix_rail_of(matrix, port);
    return rank < members->ranks[rail] ? members->seats[(size_t)rail * matrix->host_count + rank]
                                       : PORT_MATRIX_NO_PORT;
}

/* A pair starts on the label that its tests do, so that a retest meets the same path. */
static bool list_peers(const struct collective_members *members, uint32_t port,
                       struct rank_port_order *order)
{
    const struct port_matrix *matrix = members->planner->matrix;
    struct collective_group group = collective_members_group(members, port);
    struct label_rules labels = planner_collective_labels(members->planner, order->qps);
    order->peers = calloc(collective_peer_count(group), sizeof *order->peers);
    for (uint32_t i = 0; order->peers && i < collective_peer_count(group); i++) {
        uint32_t other = collective_members_at(members, port, collective_peer_rank(group, i));
        struct collective_group theirs = {group.kind, group.ranks, members->ports[other].rank};
        struct rank_peer *peer = &order->peers[order->peer_count++];
        text_copy(peer->host, sizeof peer->host,
                  members->request->hosts.names[port_matrix_host_of(matrix, other)]);
        peer->address = rank_address_for(&members->ports[other].address, theirs, group.rank);
        peer->flow_label = flow_labels_of_pair(&labels, matrix, (uint32_t[]){port, other}).first;
    }
    return order->peers != NULL;
}

json_t *collective_members_write_order(const struct collective_members *members, uint32_t host,
                                       enum rank_step step)
{
    const struct port_matrix *matrix = members->planner->matrix;
    struct rank_port_order ports[PORT_MATRIX_MAX_RAILS];
    struct rank_order order = {.step = step, .ports = ports, .allow_peers = members->allow_peers};
    bool whole = true;
    for (uint32_t port = PORT_MATRIX_NO_PORT;
         (port = collective_members_next_listed(members, host, port)) != PORT_MATRIX_NO_PORT;) {
        struct collective_group group = collective_members_group(members, port);
        struct rank_port_order *own = &ports[order.port_count++];
        *own = (struct rank_port_order){.port = matrix->slots[port].facts->number,
                                        .ranks = group.ranks,
                                        .rank = group.rank,
                                        .qps = members->qps[port_matrix_rail_of(matrix, port)]};
        text_copy(own->device, sizeof own->device, matrix->slots[port].facts->device);
        if (step == RANK_CONNECT && group.ranks > 1)
            whole &= list_peers(members, port, own);
    }
    json_t *json = whole ? codec_write(rank_order_members, &order) : NULL;
    for (size_t i = 0; i < order.port_count; i++)
        free(ports[i].peers);
    return json;
}

void collective_members_note(struct collective_members *members, uint32_t port, enum rank_step step,
                             struct rank_port_status *status)
{
    struct collective_member *member = &members->ports[port];
    if (!member->joined)
        return;
    if (step == RANK_PREPARE) {
        clear_address(&member->address);
        member->address = status->address;
        status->address = (struct rank_address){0};
    }
    if (status->fault.code == FAULT_NONE || status->fault.code == FAULT_CANCELLED)
        return;
    keep_fault(members, port, &status->fault);
    free(member->failures);
    member->failures = status->failed_ranks;
    member->failure_count = status->failed_rank_count;
    status->failed_ranks = NULL;
    status->failed_rank_count = 0;
    member->failed_with = member->failure_count && member->failures[0] != member->rank
                              ? collective_members_at(members, port, member->failures[0])
                              : PORT_MATRIX_NO_PORT;
}

static void count_failed_link(struct collective_members *members, uint32_t port, uint32_t other)
{
    members->ports[port].failed_links++;
    members->ports[other].failed_links++;
}

static void leave_out_an_end(struct collective_members *members, uint32_t port, uint32_t other)
{
    struct collective_member *own = &members->ports[port];
    struct collective_member *theirs = &members->ports[other];
    if (!own->joined || !theirs->joined)
        return;
    bool is_theirs = theirs->failed_links > own->failed_links;
    struct collective_member *out = is_theirs ? theirs : own;
    if (out->fault.code == FAULT_NONE)
        out->fault = fault_told_by(&own->fault, FAULT_SIDE_REMOTE);
    out->failed_with = is_theirs ? port : other;
    out->joined = false;
}

static void visit_failed_links(struct collective_members *members,
                               void (*visit)(struct collective_members *members, uint32_t port,
                                             uint32_t other))
{
    for (uint32_t port = 0; port < port_matrix_size(members->planner->matrix); port++) {
        const struct collective_member *member = &members->ports[port];
        for (size_t i = 0; i < member->failure_count; i++) {
            uint32_t other = collective_members_at(members, port, member->failures[i]);
            if (other != PORT_MATRIX_NO_PORT && other != port)
                visit(members, port, other);
        }
    }
}

bool collective_members_leave_out_failed(struct collective_members *members)
{
    struct collective_member *end = members->ports + port_matrix_size(members->planner->matrix);
    bool failed = false;
    for (struct collective_member *member = members->ports; member < end; member++) {
        bool has_fault = member->joined && member->fault.code != FAULT_NONE;
        failed |= has_fault;
        member->joined &= !has_fault || member->failed_with != PORT_MATRIX_NO_PORT;
    }
    visit_failed_links(members, count_failed_link);
    visit_failed_links(members, leave_out_an_end);
    for (struct collective_member *member = members->ports; member < end; member++) {
        member->failure_count = member->failed_links = 0;
        if (member->joined) {
            member->fault.code = FAULT_NONE;
            member->failed_with = PORT_MATRIX_NO_PORT;
        }
    }
    return failed;
}
