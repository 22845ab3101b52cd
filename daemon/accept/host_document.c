/* An acceptance's hosts, ports and rails as JSON. */
#include <string.h>

#include "accept/internal.h"
#include "host/member.h"

/* Of the burn-in. Another port's fault may cost a port some periods, but not most. */
#define LEAST_LOADED_RATIO 0.5

enum verdict host_document_port_verdict(const struct acceptance *acceptance, uint32_t port,
                                        bool ended)
{
    const struct accept_port *own = &acceptance->ports[port];
    enum slot_state state = acceptance->matrix.slots[port].state;
    if (state == SLOT_EMPTY || state == SLOT_UNKNOWN)
        return VERDICT_COUNT;
    if (own->faulty)
        return VERDICT_FAIL;
    if (!ended)
        return VERDICT_COUNT;
    bool passed = !own->in_doubt && !acceptance_is_ending(acceptance) &&
                  !acceptance->hosts[port_matrix_host_of(&acceptance->matrix, port)].lost;
    for (enum step step = STEP_PINGS; step < STEP_BURN_IN; step++)
        passed &=
            own->passed >> step & 1 || acceptance->stages[steps_stage(step)].state == STATE_SKIPPED;
    passed &= own->loaded_s >= LEAST_LOADED_RATIO * acceptance->request.fields.burn_in_s;
    return passed ? VERDICT_PASS : VERDICT_INCONCLUSIVE;
}

static json_t *describe_counters(const struct port_details *first,
                                 const struct port_details *latest)
{
    if (!latest || first->counters.count == 0)
        return json_null();
    json_t *counters = json_array();
    for (size_t i = 0; i < first->counters.count; i++) {
        const struct counter *before = &first->counters.items[i];
        const struct counter *after = counters_find(&latest->counters, before->name);
        if (after && (before->value || after->value))
            json_array_append_new(
                counters, json_pack("{ss ss sI sI}", "name", before->name, "kind",
                                    counter_kind_name(counter_kind_of(before->name)), "before",
                                    (json_int_t)before->value, "after", (json_int_t)after->value));
    }
    return counters;
}

static json_t *describe_pcie(struct pci_link link)
{
    if (link.width <= 0)
        return json_null();
    return json_pack("{so so so so}", "gt_per_s", positive_or_null(link.gt_per_s), "width",
                     member_number(link.width, 1), "max_gt_per_s",
                     positive_or_null(link.max_gt_per_s), "max_width",
                     member_number(link.max_width, 1));
}

static json_t *describe_figures(const struct accept_port *port)
{
    // clang-format off
    return json_pack("{so so so so so}",
        "send_bits_per_s", positive_or_null(port->bits_per_s[WAY_SEND]),
        "receive_bits_per_s", positive_or_null(port->bits_per_s[WAY_RECEIVE]),
        "p50_ns", positive_or_null(port->p50_ns),
        "p99_ns", positive_or_null(port->p99_ns),
        "burn_in_bits_per_s", positive_or_null(port->burn_in_sum / fmax(port->burn_in_links, 1)));
    // clang-format on
}

static const char *state_of(const struct acceptance *acceptance, uint32_t host,
                            const struct port_facts *facts, uint32_t port)
{
    if (!facts)
        return "missing";
    if (port != PORT_MATRIX_NO_PORT && acceptance->matrix.slots[port].state != SLOT_EMPTY)
        return facts->active ? "active" : "down";
    return acceptance->has_dead_rail && !facts->active && !ports_is_spare(acceptance, host, facts)
               ? "down"
               : "unused";
}

/* `facts` is NULL for a missing port, and `port` is PORT_MATRIX_NO_PORT for one that is on no rail.
 */
static json_t *describe_port(const struct acceptance *acceptance, uint32_t host,
                             const struct port_facts *facts, uint32_t port, bool ended)
{
    static const struct port_facts no_facts;
    static const struct port_details no_details;
    static const struct accept_port no_figures;
    const struct port_matrix *matrix = &acceptance->matrix;
    const struct accept_host *own = &acceptance->hosts[host];
    const char *state = state_of(acceptance, host, facts, port);
    bool placed = port != PORT_MATRIX_NO_PORT;
    enum verdict verdict =
        placed ? host_document_port_verdict(acceptance, port, ended) : VERDICT_COUNT;
    if (!placed && ended && strcmp(state, "down") == 0)
        verdict = VERDICT_INCONCLUSIVE;
    const char *link_layer = facts ? port_fabric_name(facts->fabric) : NULL;
    facts = facts ? facts : &no_facts;
    const struct port_details *details =
        host_details_port(&own->first, facts->device, facts->number);
    const struct accept_port *measured = placed ? &acceptance->ports[port] : &no_figures;
    char guid[PORT_GUID_BYTES];
    details = details ? details : &no_details;
    // clang-format off
    return json_pack("{ss? so so ss ss? so so so so so ss? so so so so so so}",
        "rail", placed ? matrix->rails[port_matrix_rail_of(matrix, port)].name : NULL,
        "device", member_text(facts->device),
        "port", member_number(facts->number, 1),
        "state", state,
        "verdict", verdict == VERDICT_COUNT ? NULL : verdict_name(verdict),
        "guid", member_text(port_format_guid(details->guid, guid)),
        "pci", member_text(facts->pci),
        "firmware", member_text(details->firmware),
        "vendor_id", member_number(details->vendor_id, 1),
        "part_id", member_number(details->part_id, 1),
        "link_layer", link_layer,
        "link_bits_per_s", positive_or_null(facts->bits_per_s),
        "mtu", member_number((int64_t)facts->mtu, 1),
        "pcie", describe_pcie(details->pcie),
        "switch", member_text(measured->leaf),
        "figures", describe_figures(measured),
        "counters", describe_counters(details, own->lost ? NULL :
                                      host_details_port(&own->latest, facts->device, facts->number)));
    // clang-format on
}

/* In the order of the rails, and then those that are on none. */
static json_t *describe_ports(const struct acceptance *acceptance, uint32_t host, bool ended)
{
    const struct port_matrix *matrix = &acceptance->matrix;
    json_t *ports = json_array();
    for (uint32_t rail = 0; rail < matrix->rail_count; rail++) {
        uint32_t port = port_matrix_port(matrix, host, rail);
        if (matrix->slots[port].facts || matrix->slots[port].state == SLOT_MISSING)
            json_array_append_new(
                ports, describe_port(acceptance, host, matrix->slots[port].facts, port, ended));
    }
    for (size_t i = 0; i < matrix->hosts[host].port_count; i++) {
        const struct port_facts *facts = &matrix->hosts[host].ports[i];
        if (ports_find(acceptance, host, facts->device, facts->number) == PORT_MATRIX_NO_PORT)
            json_array_append_new(
                ports, describe_port(acceptance, host, facts, PORT_MATRIX_NO_PORT, ended));
    }
    return ports;
}

void host_document_renew(struct acceptance *acceptance, bool ended)
{
    json_decref(acceptance->described_hosts);
    acceptance->described_hosts = json_array();
    for (uint32_t host = 0; host < acceptance->matrix.host_count; host++) {
        const struct hello *hello = discovery_hello(acceptance->first_reading, host);
        // clang-format off
        json_array_append_new(acceptance->described_hosts, json_pack("{ss ss? ss? so sO? so}",
            "host", acceptance->request.hosts.names[host],
            "name", hello ? hello->name : NULL,
            "version", hello ? hello->version : NULL,
            "kernel", member_text(acceptance->hosts[host].first.kernel),
            "error", acceptance->hosts[host].error,
            "ports", describe_ports(acceptance, host, ended)));
        // clang-format on
    }
}

/* That of more than half of the rail's ports, or NULL. The first pass leaves the only candidate. */
static const char *usual_firmware(const struct acceptance *acceptance, uint32_t rail)
{
    const struct port_matrix *matrix = &acceptance->matrix;
    const char *candidate = "";
    int lead = 0;
    for (int pass = 0; pass < 2; pass++) {
        lead = 0;
        for (uint32_t port = rail; port < port_matrix_size(matrix); port += matrix->rail_count) {
            if (!port_is_active(acceptance, port))
                continue;
            if (pass == 0 && lead == 0)
                candidate = acceptance->ports[port].details->firmware;
            lead += strcmp(candidate, acceptance->ports[port].details->firmware) == 0 ? 1 : -1;
        }
    }
    return lead > 0 && *candidate ? candidate : NULL;
}

json_t *host_document_rails(const struct acceptance *acceptance)
{
    const struct port_matrix *matrix = &acceptance->matrix;
    const struct accept_limits *limits = &acceptance->request.fields.limits;
    const struct judge_rules rules = {.min_payload_ratio = limits->min_link_ratio,
                                      .min_bits_per_s = fmax(limits->min_bits_per_s, 0)};
    json_t *rails = json_array();
    for (uint32_t rail = 0; rail < matrix->rail_count; rail++) {
        int count = 0;
        double floor = 0;
        for (uint32_t port = rail; port < port_matrix_size(matrix); port += matrix->rail_count) {
            const struct slot *slot = &matrix->slots[port];
            count += slot->state != SLOT_EMPTY && slot->state != SLOT_UNKNOWN;
            if (slot->state == SLOT_ACTIVE)
                floor = fmax(floor, judge_required_rate(&rules, slot->facts));
        }
        // clang-format off
        if (count > 0)
            json_array_append_new(rails, json_pack("{ss si so so ss? so}",
                "rail", matrix->rails[rail].name,
                "ports", count,
                "link_bits_per_s", positive_or_null(matrix->rails[rail].bits_per_s),
                "mtu", member_number((int64_t)matrix->rails[rail].mtu, 1),
                "firmware", usual_firmware(acceptance, rail),
                "floor_bits_per_s", positive_or_null(floor)));
        // clang-format on
    }
    return rails;
}
