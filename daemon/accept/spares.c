/* Which hosts and ports an acceptance uses, and what it cannot vouch for from the start. */
#include "accept/internal.h"

#define RATIO_TO_MEDIAN 0.9
/* A software device's rate follows its host's CPU. */
#define SOFTWARE_RATIO_TO_MEDIAN 0.75
#define HOW_TO_SETTLE                                                                              \
    "list the rails to accept in rails, or give limits.active_ports, counting storage ports too"

static void check_host(struct acceptance *acceptance, uint32_t host)
{
    const char *name = acceptance->request.hosts.names[host];
    const json_t *error = acceptance->hosts[host].error;
    char why[ACCEPT_SENTENCE_BYTES];
    if (acceptance->matrix.hosts[host].duplicate) {
        judgement_warn(acceptance, "duplicate_host",
                       "%s is another name of an earlier host, and is left out.", name);
    } else if (!ports_host_takes_part(acceptance, host)) {
        text_format(why, sizeof why, "%s was not tested. %s", name,
                    json_is_object(error) ? wire_text(error, "detail")
                                          : "It could not read all its devices.");
        judgement_cannot_pass(acceptance, "untested", why);
    }
}

/* Whether its host uses another card of the same model and rate, on a rail that most hosts have. */
static bool is_like_a_rail(const struct acceptance *acceptance, uint32_t port,
                           const uint32_t *present, uint32_t hosts)
{
    const struct port_matrix *matrix = &acceptance->matrix;
    const struct port_details *details = acceptance->ports[port].details;
    for (uint32_t rail = 0; rail < matrix->rail_count; rail++) {
        uint32_t other = port_matrix_port(matrix, port_matrix_host_of(matrix, port), rail);
        if (2 * present[rail] > hosts && port_is_active(acceptance, other) &&
            matrix->slots[other].facts->fabric == matrix->slots[port].facts->fabric &&
            matrix->slots[other].facts->bits_per_s == matrix->slots[port].facts->bits_per_s &&
            acceptance->ports[other].details->vendor_id == details->vendor_id &&
            acceptance->ports[other].details->part_id == details->part_id)
            return true;
    }
    return false;
}

/* Where exactly half of the hosts have a port, the others may have lost theirs. */
static void check_ties(struct acceptance *acceptance, uint32_t hosts)
{
    const struct port_matrix *matrix = &acceptance->matrix;
    uint32_t present[PORT_MATRIX_MAX_RAILS] = {0};
    for (uint32_t port = 0; port < port_matrix_size(matrix); port++)
        present[port_matrix_rail_of(matrix, port)] += matrix->slots[port].facts != NULL;
    for (uint32_t port = 0; port < port_matrix_size(matrix); port++) {
        uint32_t *count = &present[port_matrix_rail_of(matrix, port)];
        char why[ACCEPT_SENTENCE_BYTES] = "Half of the hosts have a port like ";
        if (2 * *count != hosts || !port_is_active(acceptance, port) ||
            !is_like_a_rail(acceptance, port, present, hosts))
            continue;
        ports_name(why, acceptance, port);
        text_append(why, sizeof why,
                    ", so the others may have lost one. If they should have none, " HOW_TO_SETTLE
                    ".");
        judgement_cannot_pass(acceptance, "no_majority", why);
        *count = 0;
    }
}

/* Spares are left out where few of their rail's ports are up, and so is a port with no partner. */
static void leave_out_spares(struct acceptance *acceptance, uint32_t rail)
{
    struct port_matrix *matrix = &acceptance->matrix;
    uint32_t spares = 0;
    uint32_t active = 0;
    uint32_t left = 0;
    uint32_t last = 0;
    for (int pass = 0; pass < 2; pass++) {
        bool mostly_spare = spares > active && (active == 1 || spares >= 3 * active);
        for (uint32_t host = 0; host < matrix->host_count; host++) {
            uint32_t port = port_matrix_port(matrix, host, rail);
            struct slot *slot = &matrix->slots[port];
            bool spare = slot->state == SLOT_DOWN && ports_is_spare(acceptance, host, slot->facts);
            if (pass == 0) {
                spares += spare;
                active += slot->state == SLOT_ACTIVE;
            } else if (spare && mostly_spare) {
                slot->state = SLOT_EMPTY;
            } else if (slot->state != SLOT_EMPTY) {
                left++;
                last = port;
            }
        }
    }
    if (left != 1 || !port_is_active(acceptance, last))
        return;
    char name[ACCEPT_SENTENCE_BYTES] = "";
    ports_name(name, acceptance, last);
    matrix->slots[last].state = SLOT_EMPTY;
    judgement_warn(acceptance, "unmatched_port",
                   "No other host uses a port like %s, so it is not tested.", name);
}

/* Ports that are down and are left out: spares, unless half of the hosts have one that is none. */
static void check_ports_down(struct acceptance *acceptance, uint32_t hosts)
{
    const struct port_matrix *matrix = &acceptance->matrix;
    char examples[2][ACCEPT_SENTENCE_BYTES / 2] = {"", ""};
    uint32_t spares = 0;
    uint32_t doubtful_hosts = 0;
    for (uint32_t host = 0; host < matrix->host_count; host++) {
        bool doubtful = false;
        for (size_t i = 0; i < matrix->hosts[host].port_count; i++) {
            const struct port_facts *facts = &matrix->hosts[host].ports[i];
            uint32_t port = ports_find(acceptance, host, facts->device, facts->number);
            if (facts->active ||
                (port != PORT_MATRIX_NO_PORT && matrix->slots[port].state != SLOT_EMPTY))
                continue;
            bool spare = ports_is_spare(acceptance, host, facts);
            spares++;
            doubtful |= !spare;
            if (!examples[spare][0])
                text_format(examples[spare], sizeof examples[spare], "%s %s port %d",
                            acceptance->request.hosts.names[host], facts->device, facts->number);
        }
        doubtful_hosts += doubtful;
    }
    char why[ACCEPT_SENTENCE_BYTES];
    acceptance->has_dead_rail = doubtful_hosts > 0 && 2 * doubtful_hosts >= hosts;
    text_format(why, sizeof why,
                "A rail is down on every host that has it, as at %s: look at its switches. If its "
                "ports are spares, " HOW_TO_SETTLE ".",
                examples[0]);
    if (acceptance->has_dead_rail)
        judgement_cannot_pass(acceptance, "rail_down", why);
    else if (spares > 0)
        judgement_warn(
            acceptance, "spare_ports",
            "Ports that are down, such as %s, are taken for spares and not tested: %u in "
            "all. If they should be up, give limits.active_ports.",
            examples[examples[1][0] != '\0'], spares);
}

static void check_baseline_rails(struct acceptance *acceptance)
{
    const json_t *stage = accept_baseline_stage(acceptance->request.baseline, "bandwidth");
    size_t index = 0;
    const json_t *rail = NULL;
    char why[ACCEPT_SENTENCE_BYTES];
    json_array_foreach (json_object_get(stage, "rails"), index, rail) {
        text_format(why, sizeof why,
                    "The baseline has rail %s, and these hosts have no active port on it. If that "
                    "is meant, list the rails to accept in rails.",
                    wire_text(rail, "rail"));
        if (port_matrix_find_rail(&acceptance->matrix, wire_text(rail, "rail")) < 0)
            judgement_cannot_pass(acceptance, "rail_down", why);
    }
}

static void resolve_ratio_to_median(struct acceptance *acceptance)
{
    double *ratio = &acceptance->request.fields.limits.min_ratio_to_median;
    acceptance->software = true;
    for (uint32_t port = 0; port < port_matrix_size(&acceptance->matrix); port++)
        if (port_is_active(acceptance, port) &&
            (acceptance->matrix.slots[port].facts->usable_bits_per_s > 0 ||
             acceptance->matrix.slots[port].facts->fabric == FABRIC_EFA))
            acceptance->software = false;
    if (*ratio < 0)
        *ratio = acceptance->software ? SOFTWARE_RATIO_TO_MEDIAN : RATIO_TO_MEDIAN;
}

void spares_choose_ports(struct acceptance *acceptance)
{
    uint32_t hosts = 0;
    bool counted = false;
    for (uint32_t host = 0; host < acceptance->matrix.host_count; host++) {
        check_host(acceptance, host);
        counted |= ports_limit_counts_all(acceptance, host);
        hosts += ports_host_takes_part(acceptance, host);
    }
    if (acceptance->request.rails.count == 0 && hosts > 1) {
        if (!counted)
            check_ties(acceptance, hosts);
        for (uint32_t rail = 0; rail < acceptance->matrix.rail_count; rail++)
            leave_out_spares(acceptance, rail);
        check_ports_down(acceptance, hosts);
        check_baseline_rails(acceptance);
    }
    resolve_ratio_to_median(acceptance);
}
