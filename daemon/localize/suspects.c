#include "localize/suspects.h"

#include <math.h>

#include "localize/slow_rails.h"

const char *suspect_scope_name(enum scope scope)
{
    static const char *const names[SCOPE_COUNT] = {"host",   "port",   "path",  "undecided", "rail",
                                                   "switch", "uplink", "group", "cabling"};
    return names[scope];
}

const char *suspect_direction_name(unsigned ways)
{
    static const char *const names[] = {NULL, "send", "receive", "both"};
    return names[ways];
}

double suspects_expected_rate(const struct port_matrix *matrix, const struct suspect_rules *rules,
                              uint32_t port)
{
    return rules->link_bits_per_s > 0 ? rules->link_bits_per_s
                                      : matrix->rails[port_matrix_rail_of(matrix, port)].bits_per_s;
}

uint32_t suspects_active_ports(const struct port_matrix_host *host)
{
    uint32_t count = 0;
    for (size_t i = 0; i < host->port_count; i++)
        count += host->ports[i].active;
    return count;
}

bool suspects_dead_rails_are_spare(const struct port_matrix *matrix,
                                   const struct suspect_rules *rules)
{
    for (const struct port_matrix_host *host = matrix->hosts;
         host < matrix->hosts + matrix->host_count; host++)
        if (host->answered && suspects_active_ports(host) < rules->active_ports)
            return false;
    return rules->active_ports > 0;
}

static bool is_below(double figure, double expected)
{
    return figure > 0 && figure < expected;
}

static unsigned inspect_port(const struct port_matrix *matrix, const struct suspect_rules *rules,
                             uint32_t port)
{
    const struct slot *slot = &matrix->slots[port];
    const struct rail *rail = &matrix->rails[port_matrix_rail_of(matrix, port)];
    if (slot->state == SLOT_MISSING)
        return REASON_PORT_MISSING;
    if (slot->state != SLOT_ACTIVE)
        return slot->state == SLOT_DOWN ? FAULT_PORT_DOWN : REASON_NONE;
    if (is_below(slot->facts->bits_per_s, suspects_expected_rate(matrix, rules, port)))
        return REASON_LOW_RATE;
    /* A port that is allowed a lower link rate needs no more PCIe than that. */
    if (is_below(slot->facts->pcie_bits_per_s,
                 fmin(rail->pcie_bits_per_s, slot->facts->bits_per_s)))
        return REASON_LOW_PCIE_RATE;
    return is_below(slot->facts->mtu, rail->mtu) ? REASON_LOW_MTU : REASON_NONE;
}

void suspects_inspect(const struct port_matrix *matrix, const struct suspect_rules *rules,
                      struct evidence *evidence)
{
    for (uint32_t port = 0; port < port_matrix_size(matrix); port++) {
        unsigned reason = inspect_port(matrix, rules, port);
        if (reason == REASON_NONE)
            continue;
        evidence_mark_faulty(evidence, port, reason);
        evidence_record(evidence, port, WAY_SEND)->by_inventory = true;
    }
}

void suspects_add(struct suspects *suspects, const struct suspect *suspect)
{
    struct suspect *items = NULL;
    if (suspects->count < SUSPECTS_MAX)
        items = link_grow(suspects->items, suspects->count, &suspects->capacity, sizeof *items);
    if (!items) {
        suspects->left_out++;
        return;
    }
    suspects->items = items;
    items[suspects->count++] = *suspect;
}

static void add_port(struct suspect *suspect, uint32_t port)
{
    for (uint32_t i = 0; i < suspect->port_count; i++)
        if (suspect->ports[i] == port)
            return;
    if (suspect->port_count < PORT_MATRIX_MAX_RAILS)
        suspect->ports[suspect->port_count++] = port;
}

static void add_citations(struct suspect *suspect, const struct citations *cited)
{
    if (!suspect->cited.event_link)
        suspect->cited.event_link = cited->event_link;
    for (size_t i = 0; i < cited->count && suspect->cited.count < EVIDENCE_MAX_CITED; i++)
        suspect->cited.links[suspect->cited.count++] = cited->links[i];
}

/* Adds a suspect for the port, if it is faulty. */
static void charge_port(struct suspect *suspect, const struct evidence *evidence, uint32_t port)
{
    for (enum way way = 0; way < (evidence->round_trip ? 1 : 2); way++) {
        const struct record *record = evidence_record(evidence, port, way);
        if (record->standing != STANDING_FAULTY)
            continue;
        suspect->ways |= evidence->round_trip ? WAYS_BOTH : 1U << way;
        if (suspect->reason == REASON_NONE)
            suspect->reason = record->reason;
        suspect->links += record->links;
        suspect->links_failed += record->failed;
        suspect->retests_failed += record->failures;
        add_citations(suspect, &record->cited);
        add_port(suspect, port);
    }
}

/* A port in the wrong place may reach nobody, which is then no further fault. */
static struct suspect port_suspect(const struct port_matrix *matrix,
                                   const struct evidence *evidence, uint32_t port)
{
    struct suspect suspect = {.scope = SCOPE_PORT, .host = port_matrix_host_of(matrix, port)};
    charge_port(&suspect, evidence, port);
    if ((suspect.reason == FAULT_RDMA_PATH_BLOCKED || suspect.reason == FAULT_NO_COMMON_NETWORK) &&
        evidence->records[port][WAY_SEND].miscabled)
        suspect.ways = 0;
    return suspect;
}

static void name_cabling(const struct port_matrix *matrix, const struct evidence *evidence,
                         const struct miscabled_port *miscabled, struct suspects *suspects)
{
    if (miscabled->swapped_with < miscabled->port)
        return;
    struct suspect suspect = {.scope = SCOPE_CABLING,
                              .host = port_matrix_host_of(matrix, miscabled->port),
                              .cabling = miscabled};
    add_port(&suspect, miscabled->port);
    if (miscabled->swapped_with != FABRIC_NONE)
        add_port(&suspect, miscabled->swapped_with);
    for (uint32_t i = 0; i < suspect.port_count; i++)
        charge_port(&suspect, evidence, suspect.ports[i]);
    suspect.ways = WAYS_BOTH;
    suspect.reason = miscabled->reason;
    suspects_add(suspects, &suspect);
}

/* The host is at fault when it has several ports and all are bad in the same way. */
static bool name_whole_host(const struct port_matrix *matrix, const struct evidence *evidence,
                            uint32_t host, struct suspects *suspects)
{
    struct suspect whole = {.scope = SCOPE_HOST, .host = host};
    for (uint32_t rail = 0; rail < matrix->rail_count; rail++) {
        uint32_t port = port_matrix_port(matrix, host, rail);
        if (matrix->slots[port].state == SLOT_EMPTY)
            continue;
        struct suspect one = port_suspect(matrix, evidence, port);
        if (!one.ways || (whole.ways && (one.ways != whole.ways || one.reason != whole.reason)))
            return false;
        charge_port(&whole, evidence, port);
    }
    if (whole.port_count > 1)
        suspects_add(suspects, &whole);
    return whole.port_count > 1;
}

/* For a host with too few active ports, though it has no missing or down port on any rail. */
static void count_ports(const struct port_matrix *matrix, const struct suspect_rules *rules,
                        uint32_t host, struct suspects *suspects)
{
    uint32_t accounted = suspects_active_ports(&matrix->hosts[host]);
    for (uint32_t rail = 0; rail < matrix->rail_count; rail++) {
        enum slot_state state = matrix->slots[port_matrix_port(matrix, host, rail)].state;
        accounted += state == SLOT_MISSING || state == SLOT_DOWN;
    }
    if (matrix->hosts[host].answered && (accounted == 0 || accounted < rules->active_ports))
        suspects_add(suspects, &(struct suspect){.scope = SCOPE_HOST,
                                                 .ways = WAYS_BOTH,
                                                 .reason = REASON_TOO_FEW_PORTS,
                                                 .host = host});
}

static void name_host_and_ports(const struct port_matrix *matrix, const struct evidence *evidence,
                                uint32_t host, struct suspects *suspects)
{
    if (name_whole_host(matrix, evidence, host, suspects))
        return;
    for (uint32_t rail = 0; rail < matrix->rail_count; rail++) {
        struct suspect suspect =
            port_suspect(matrix, evidence, port_matrix_port(matrix, host, rail));
        if (suspect.ways)
            suspects_add(suspects, &suspect);
    }
}

static void charge_link(struct suspect *suspect, const struct port_matrix *matrix,
                        const struct evidence *evidence, const struct failed_pair *failed_pair)
{
    const uint32_t *ends = failed_pair->link.ends;
    bool first = suspect->port_count == 0;
    if (first) {
        suspect->host = port_matrix_host_of(matrix, ends[0]);
        suspect->reason = failed_pair->link.reason;
    }
    bool same_way = first || (ends[0] == suspect->ports[0] && !evidence->round_trip);
    suspect->ways |= same_way && !evidence->round_trip ? WAYS_SEND : WAYS_BOTH;
    add_port(suspect, ends[0]);
    add_port(suspect, ends[1]);
    suspect->links += failed_pair->failed;
    suspect->links_failed = suspect->links;
    suspect->retests_failed += failed_pair->failures;
    add_citations(suspect, &failed_pair->cited);
}

static void name_path(const struct port_matrix *matrix, const struct evidence *evidence,
                      const struct failed_pair *failed_pair, struct suspects *suspects)
{
    const struct failed_pair *back =
        evidence_failed_pair(evidence, failed_pair->link.ends[1], failed_pair->link.ends[0]);
    bool both = back != failed_pair && evidence_is_bad_path(evidence, back);
    if (both && back < failed_pair)
        return;
    struct suspect suspect = {.scope = SCOPE_PATH};
    charge_link(&suspect, matrix, evidence, failed_pair);
    if (both)
        charge_link(&suspect, matrix, evidence, back);
    suspects_add(suspects, &suspect);
}

/* Links that failed again, without a healthy partner to say whose fault it is: one suspect a rail,
 * since they are likely to share a cause. Counters that rise everywhere alike are no fault. */
static void name_undecided(const struct port_matrix *matrix, const struct evidence *evidence,
                           uint32_t rail, struct suspects *suspects)
{
    struct suspect suspect = {.scope = SCOPE_UNDECIDED};
    for (size_t i = 0; i < evidence->failed_pair_count; i++) {
        const struct failed_pair *failed_pair = &evidence->failed_pairs[i];
        if (port_matrix_rail_of(matrix, failed_pair->link.ends[0]) == rail &&
            failed_pair->link.reason != FAULT_DATA_CORRUPT &&
            failed_pair->link.reason != REASON_LOSS_COUNTERS &&
            (failed_pair->link.tentative ? failed_pair_is_confirmed(failed_pair)
                                         : failed_pair->failures > 0) &&
            evidence_is_unexplained(evidence, failed_pair) &&
            !evidence_is_bad_path(evidence, failed_pair))
            charge_link(&suspect, matrix, evidence, failed_pair);
    }
    if (suspect.ways)
        suspects_add(suspects, &suspect);
}

/* Either end may have changed the payload, unless one has been found to do that. */
static void name_corruption(const struct port_matrix *matrix, const struct evidence *evidence,
                            const struct failed_pair *failed_pair, struct suspects *suspects)
{
    for (enum way way = 0; way < 2; way++) {
        const struct record *record =
            evidence_record(evidence, failed_pair->link.ends[way], WAY_SEND);
        if (record->standing == STANDING_FAULTY && record->reason == FAULT_DATA_CORRUPT)
            return;
    }
    struct suspect suspect = {.scope = SCOPE_UNDECIDED};
    charge_link(&suspect, matrix, evidence, failed_pair);
    suspect.ways = WAYS_BOTH;
    suspect.reason = FAULT_DATA_CORRUPT;
    suspects_add(suspects, &suspect);
}

void suspects_name_rails(const struct port_matrix *matrix, const struct judge_rules *rules,
                         const struct rail_pair *rail_pairs, struct suspects *suspects)
{
    for (uint32_t rail = 0; rail < matrix->rail_count; rail++) {
        const struct rail_pair *rail_pair = &rail_pairs[port_matrix_rail_pair(matrix, rail, rail)];
        if (!rail_pair->trouble ||
            slow_rails_verdict(rules, rail_pair, rail_pair->trouble_limit) != VERDICT_FAIL)
            continue;
        struct suspect suspect = {.scope = SCOPE_RAIL,
                                  .ways = WAYS_BOTH,
                                  .reason = rail_pair->trouble,
                                  .links = (uint32_t)link_tally_total(&rail_pair->tally),
                                  .links_failed = (uint32_t)rail_pair->tally.counts[VERDICT_FAIL]};
        for (uint32_t host = 0; host < matrix->host_count; host++)
            if (matrix->slots[port_matrix_port(matrix, host, rail)].state == SLOT_ACTIVE)
                add_port(&suspect, port_matrix_port(matrix, host, rail));
        suspects_add(suspects, &suspect);
    }
}

/* Counts a failed link that no suspect accounts for. */
static void count_unnamed(const struct evidence *evidence, const struct failed_pair *failed_pair,
                          struct suspects *suspects)
{
    if (failed_pair->link.tentative || failed_pair->set_aside ||
        failed_pair->link.reason == FAULT_DATA_CORRUPT ||
        evidence_has_faulty_end(evidence, &failed_pair->link))
        return;
    if (failed_pair_is_dismissed(failed_pair))
        suspects->transient +=
            failed_pair->link.near_miss && !evidence_recurs(evidence, failed_pair)
                ? 0
                : failed_pair->failed;
    else if (failed_pair->failures == 0)
        suspects->unsettled += failed_pair->failed;
}

void suspects_name(const struct port_matrix *matrix, const struct suspect_rules *rules,
                   const struct evidence *evidence, const struct miscabled_ports *miscabled,
                   struct suspects *suspects)
{
    for (size_t i = 0; i < miscabled->count; i++)
        name_cabling(matrix, evidence, &miscabled->items[i], suspects);
    for (uint32_t host = 0; host < matrix->host_count; host++) {
        name_host_and_ports(matrix, evidence, host, suspects);
        count_ports(matrix, rules, host, suspects);
    }
    for (size_t i = 0; i < evidence->failed_pair_count; i++) {
        const struct failed_pair *failed_pair = &evidence->failed_pairs[i];
        if (evidence_is_bad_path(evidence, failed_pair))
            name_path(matrix, evidence, failed_pair, suspects);
        else
            count_unnamed(evidence, failed_pair, suspects);
    }
    for (size_t i = 0; i < evidence->failed_pair_count; i++)
        if (evidence->failed_pairs[i].corrupt)
            name_corruption(matrix, evidence, &evidence->failed_pairs[i], suspects);
    for (uint32_t rail = 0; rail < matrix->rail_count; rail++)
        name_undecided(matrix, evidence, rail, suspects);
}
