#include "localize/suspects.h"

#include <math.h>

#include "localize/slow_rails.h"

double suspects_expected_rate(const struct roster *roster, const struct suspect_rules *rules,
                              uint32_t port)
{
    return rules->link_bits_per_s > 0 ? rules->link_bits_per_s
                                      : roster->rails[roster_rail_of(roster, port)].bits_per_s;
}

uint32_t suspects_active_ports(const struct roster_host *host)
{
    uint32_t count = 0;
    for (size_t i = 0; i < host->port_count; i++)
        count += host->ports[i].active;
    return count;
}

bool suspects_dead_rails_are_spare(const struct roster *roster, const struct suspect_rules *rules)
{
    for (const struct roster_host *host = roster->hosts; host < roster->hosts + roster->host_count;
         host++)
        if (host->answered && suspects_active_ports(host) < rules->active_ports)
            return false;
    return rules->active_ports > 0;
}

static bool is_below(double figure, double expected)
{
    return figure > 0 && figure < expected;
}

static unsigned inspect_port(const struct roster *roster, const struct suspect_rules *rules,
                             uint32_t port)
{
    const struct slot *slot = &roster->slots[port];
    const struct rail *rail = &roster->rails[roster_rail_of(roster, port)];
    if (slot->state == SLOT_MISSING)
        return REASON_PORT_MISSING;
    if (slot->state != SLOT_ACTIVE)
        return slot->state == SLOT_DOWN ? FAULT_PORT_DOWN : REASON_NONE;
    if (is_below(slot->facts->bits_per_s, suspects_expected_rate(roster, rules, port)))
        return REASON_LOW_RATE;
    /* A port that is allowed a lower link rate needs no more PCIe than that. */
    if (is_below(slot->facts->pcie_bits_per_s,
                 fmin(rail->pcie_bits_per_s, slot->facts->bits_per_s)))
        return REASON_LOW_PCIE_RATE;
    return is_below(slot->facts->mtu, rail->mtu) ? REASON_LOW_MTU : REASON_NONE;
}

void suspects_inspect(const struct roster *roster, const struct suspect_rules *rules,
                      struct evidence *evidence)
{
    for (uint32_t port = 0; port < roster_size(roster); port++) {
        unsigned reason = inspect_port(roster, rules, port);
        if (reason == REASON_NONE)
            continue;
        evidence_convict(evidence, port, reason);
        evidence_record(evidence, port, WAY_SEND)->by_inventory = true;
    }
}

static void add(struct suspects *suspects, const struct suspect *suspect)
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
    if (suspect->port_count < ROSTER_MAX_RAILS)
        suspect->ports[suspect->port_count++] = port;
}

static void add_citations(struct suspect *suspect, const struct citations *cited)
{
    if (!suspect->cited.event_link)
        suspect->cited.event_link = cited->event_link;
    for (size_t i = 0; i < cited->count && suspect->cited.count < EVIDENCE_MAX_CITED; i++)
        suspect->cited.links[suspect->cited.count++] = cited->links[i];
}

/* Adds what the port is guilty of, if anything. */
static void charge_port(struct suspect *suspect, const struct evidence *evidence, uint32_t port)
{
    for (enum way way = 0; way < (evidence->round_trip ? 1 : 2); way++) {
        const struct record *record = evidence_record(evidence, port, way);
        if (record->standing != STANDING_GUILTY)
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

static struct suspect port_suspect(const struct roster *roster, const struct evidence *evidence,
                                   uint32_t port)
{
    struct suspect suspect = {.scope = SCOPE_PORT, .host = roster_host_of(roster, port)};
    charge_port(&suspect, evidence, port);
    return suspect;
}

/* The host is at fault when it has several ports and all are bad in the same way. */
static bool name_whole_host(const struct roster *roster, const struct evidence *evidence,
                            uint32_t host, struct suspects *suspects)
{
    struct suspect whole = {.scope = SCOPE_HOST, .host = host};
    for (uint32_t rail = 0; rail < roster->rail_count; rail++) {
        uint32_t port = roster_port(roster, host, rail);
        if (roster->slots[port].state == SLOT_EMPTY)
            continue;
        struct suspect one = port_suspect(roster, evidence, port);
        if (!one.ways || (whole.ways && (one.ways != whole.ways || one.reason != whole.reason)))
            return false;
        charge_port(&whole, evidence, port);
    }
    if (whole.port_count > 1)
        add(suspects, &whole);
    return whole.port_count > 1;
}

/* For a host that lacks ports which no rail shows to be lacking. */
static void count_ports(const struct roster *roster, const struct suspect_rules *rules,
                        uint32_t host, struct suspects *suspects)
{
    uint32_t accounted = suspects_active_ports(&roster->hosts[host]);
    for (uint32_t rail = 0; rail < roster->rail_count; rail++) {
        enum slot_state state = roster->slots[roster_port(roster, host, rail)].state;
        accounted += state == SLOT_MISSING || state == SLOT_DOWN;
    }
    if (roster->hosts[host].answered && (accounted == 0 || accounted < rules->active_ports))
        add(suspects, &(struct suspect){.scope = SCOPE_HOST,
                                        .ways = WAYS_BOTH,
                                        .reason = REASON_TOO_FEW_PORTS,
                                        .host = host});
}

static void name_host_and_ports(const struct roster *roster, const struct evidence *evidence,
                                uint32_t host, struct suspects *suspects)
{
    if (name_whole_host(roster, evidence, host, suspects))
        return;
    for (uint32_t rail = 0; rail < roster->rail_count; rail++) {
        struct suspect suspect = port_suspect(roster, evidence, roster_port(roster, host, rail));
        if (suspect.ways)
            add(suspects, &suspect);
    }
}

static void charge_link(struct suspect *suspect, const struct roster *roster,
                        const struct evidence *evidence, const struct doubt *doubt)
{
    const uint32_t *ends = doubt->link.ends;
    bool first = suspect->port_count == 0;
    if (first) {
        suspect->host = roster_host_of(roster, ends[0]);
        suspect->reason = doubt->link.reason;
    }
    bool same_way = first || (ends[0] == suspect->ports[0] && !evidence->round_trip);
    suspect->ways |= same_way && !evidence->round_trip ? WAYS_SEND : WAYS_BOTH;
    add_port(suspect, ends[0]);
    add_port(suspect, ends[1]);
    suspect->links += doubt->failed;
    suspect->links_failed = suspect->links;
    suspect->retests_failed += doubt->failures;
    add_citations(suspect, &doubt->cited);
}

static void name_path(const struct roster *roster, const struct evidence *evidence,
                      const struct doubt *doubt, struct suspects *suspects)
{
    const struct doubt *back = evidence_doubt(evidence, doubt->link.ends[1], doubt->link.ends[0]);
    bool both = back != doubt && evidence_is_bad_path(evidence, back);
    if (both && back < doubt)
        return;
    struct suspect suspect = {.scope = SCOPE_PATH};
    charge_link(&suspect, roster, evidence, doubt);
    if (both)
        charge_link(&suspect, roster, evidence, back);
    add(suspects, &suspect);
}

/* Links that failed again, without a healthy partner to say whose fault it is: one suspect a rail,
 * since they are likely to share a cause. Counters that rise everywhere alike are no fault. */
static void name_undecided(const struct roster *roster, const struct evidence *evidence,
                           uint32_t rail, struct suspects *suspects)
{
    struct suspect suspect = {.scope = SCOPE_UNDECIDED};
    for (size_t i = 0; i < evidence->doubt_count; i++) {
        const struct doubt *doubt = &evidence->doubts[i];
        if (roster_rail_of(roster, doubt->link.ends[0]) == rail &&
            doubt->link.reason != FAULT_DATA_CORRUPT &&
            doubt->link.reason != REASON_LOSS_COUNTERS &&
            (doubt->link.tentative ? doubt_is_confirmed(doubt) : doubt->failures > 0) &&
            evidence_is_unexplained(evidence, doubt) && !evidence_is_bad_path(evidence, doubt))
            charge_link(&suspect, roster, evidence, doubt);
    }
    if (suspect.ways)
        add(suspects, &suspect);
}

/* Either end may have changed the payload, unless one has been convicted of that. */
static void name_corruption(const struct roster *roster, const struct evidence *evidence,
                            const struct doubt *doubt, struct suspects *suspects)
{
    for (enum way way = 0; way < 2; way++) {
        const struct record *record = evidence_record(evidence, doubt->link.ends[way], WAY_SEND);
        if (record->standing == STANDING_GUILTY && record->reason == FAULT_DATA_CORRUPT)
            return;
    }
    struct suspect suspect = {.scope = SCOPE_UNDECIDED};
    charge_link(&suspect, roster, evidence, doubt);
    suspect.ways = WAYS_BOTH;
    suspect.reason = FAULT_DATA_CORRUPT;
    add(suspects, &suspect);
}

void suspects_name_rails(const struct roster *roster, const struct judge_rules *rules,
                         const struct lane *lanes, struct suspects *suspects)
{
    for (uint32_t rail = 0; rail < roster->rail_count; rail++) {
        const struct lane *lane = &lanes[roster_lane(roster, rail, rail)];
        if (!lane->trouble || slow_rails_verdict(rules, lane, lane->trouble_limit) != VERDICT_FAIL)
            continue;
        struct suspect suspect = {.scope = SCOPE_RAIL,
                                  .ways = WAYS_BOTH,
                                  .reason = lane->trouble,
                                  .links = (uint32_t)link_tally_total(&lane->tally),
                                  .links_failed = (uint32_t)lane->tally.counts[VERDICT_FAIL]};
        for (uint32_t host = 0; host < roster->host_count; host++)
            if (roster->slots[roster_port(roster, host, rail)].state == SLOT_ACTIVE)
                add_port(&suspect, roster_port(roster, host, rail));
        add(suspects, &suspect);
    }
}

/* Counts a failed link that no suspect accounts for. */
static void count_unnamed(const struct evidence *evidence, const struct doubt *doubt,
                          struct suspects *suspects)
{
    if (doubt->link.tentative || doubt->link.reason == FAULT_DATA_CORRUPT ||
        evidence_has_guilty_end(evidence, &doubt->link))
        return;
    if (doubt_is_dismissed(doubt))
        suspects->transient +=
            doubt->link.near_miss && !evidence_recurs(evidence, doubt) ? 0 : doubt->failed;
    else if (doubt->failures == 0)
        suspects->unsettled += doubt->failed;
}

void suspects_name(const struct roster *roster, const struct suspect_rules *rules,
                   const struct evidence *evidence, struct suspects *suspects)
{
    for (uint32_t host = 0; host < roster->host_count; host++) {
        name_host_and_ports(roster, evidence, host, suspects);
        count_ports(roster, rules, host, suspects);
    }
    for (size_t i = 0; i < evidence->doubt_count; i++) {
        const struct doubt *doubt = &evidence->doubts[i];
        if (evidence_is_bad_path(evidence, doubt))
            name_path(roster, evidence, doubt, suspects);
        else
            count_unnamed(evidence, doubt, suspects);
    }
    for (size_t i = 0; i < evidence->doubt_count; i++)
        if (evidence->doubts[i].corrupt)
            name_corruption(roster, evidence, &evidence->doubts[i], suspects);
    for (uint32_t rail = 0; rail < roster->rail_count; rail++)
        name_undecided(roster, evidence, rail, suspects);
}
