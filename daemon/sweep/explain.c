/* A sweep's suspects, with their evidence in words. */
#include "localize/rail_pairs.h"
#include "sweep/explain_fabric.h"
#include "sweep/internal.h"

const char *explain_host(const struct sweep *sweep, uint32_t host)
{
    return sweep->request.hosts.names[host];
}

void explain_port(char *sentence, const struct sweep *sweep, uint32_t port)
{
    const struct port_matrix *matrix = &sweep->matrix;
    const struct port_facts *facts = matrix->slots[port].facts;
    text_append(sentence, SENTENCE_BYTES, "%s",
                explain_host(sweep, port_matrix_host_of(matrix, port)));
    if (facts)
        text_append(sentence, SENTENCE_BYTES, " %s port %d", facts->device, facts->number);
}

static void append_subject(char *sentence, const struct sweep *sweep, const struct suspect *suspect)
{
    bool one_way = suspect->ways != WAYS_BOTH;
    if (suspect->finding || suspect->sides) {
        explain_fabric_subject(sentence, sweep, suspect);
    } else if (suspect->scope == SCOPE_HOST) {
        text_append(sentence, SENTENCE_BYTES, "Every port of %s",
                    explain_host(sweep, suspect->host));
    } else if (suspect->scope == SCOPE_PORT) {
        explain_port(sentence, sweep, suspect->ports[0]);
    } else if (suspect->port_count == 2 && suspect->scope != SCOPE_RAIL) {
        text_append(sentence, SENTENCE_BYTES, "The path %s ", one_way ? "from" : "between");
        explain_port(sentence, sweep, suspect->ports[0]);
        text_append(sentence, SENTENCE_BYTES, " %s ", one_way ? "to" : "and");
        explain_port(sentence, sweep, suspect->ports[1]);
    } else {
        text_append(
            sentence, SENTENCE_BYTES, "Rail %s",
            sweep->matrix.rails[port_matrix_rail_of(&sweep->matrix, suspect->ports[0])].name);
    }
}

/* The index of the link that shows the fault: the one that met an event, or the first retest that
 * failed. */
static uint32_t example_index(const struct suspect *suspect)
{
    if (suspect->cited.event_link)
        return suspect->cited.event_link - 1;
    return suspect->cited.count ? suspect->cited.links[0] : LINK_NO_INDEX;
}

static const struct rail_pair *rail_pair_of(const struct sweep *sweep, uint32_t from, uint32_t to)
{
    return &sweep->planner->rail_pairs[port_matrix_rail_pair(&sweep->matrix, from, to)];
}

/* A figure of the suspect, and what it was held against. Either may be 0. */
struct comparison {
    double measured;
    double reference;
    const char *holder; /* of the reference */
};

static struct comparison compare_rail(const struct sweep *sweep, const struct suspect *suspect)
{
    uint32_t port = suspect->ports[0];
    const struct rail_pair *rail_pair = rail_pair_of(sweep, port, port);
    if (suspect->reason == REASON_SLOW_RAIL)
        return (struct comparison){rail_pair->median, rail_pair->best_other_rail,
                                   "another rail of its link rate"};
    return (struct comparison){
        rail_pair->median,
        sweep->matrix.rails[port_matrix_rail_of(&sweep->matrix, port)].bits_per_s, "its link"};
}

static struct comparison compare(const struct sweep *sweep, const struct suspect *suspect)
{
    if (suspect->scope == SCOPE_RAIL)
        return compare_rail(sweep, suspect);
    if (example_index(suspect) >= sweep->planner->link_count)
        return (struct comparison){0};
    const struct link *link = &sweep->planner->links[example_index(suspect)];
    const struct rail_pair *rail_pair = rail_pair_of(sweep, link->ends[0], link->ends[1]);
    if (link->reason == REASON_BELOW_BASELINE)
        return (struct comparison){link->figure,
                                   judge_link_baseline(&sweep->planner->spec.judging, rail_pair),
                                   "the baseline"};
    if (link->reason == REASON_BELOW_LINK_RATE && sweep->planner->spec.judging.loaded)
        return (struct comparison){0};
    if (link->reason == REASON_BELOW_LINK_RATE)
        return (struct comparison){
            link->figure,
            rail_pairs_link_rate(&sweep->matrix,
                                 (uint32_t)(rail_pair - sweep->planner->rail_pairs)),
            "its link"};
    if (link->reason == REASON_STARVED)
        return (struct comparison){link->figure, rail_pair->best_quarter,
                                   "the best quarter at the shared port"};
    if (suspect->finding && !sweep->planner->spec.judging.round_trip)
        return (struct comparison){
            link->figure,
            fabric_search_reference(sweep->planner->search,
                                    port_matrix_rail_of(&sweep->matrix, link->ends[0])),
            "a healthy flow"};
    return (struct comparison){link->figure, rail_pair->reference, "the fleet"};
}

/* NULL for a reason that is about speed. */
static const char *symptom_of(unsigned reason)
{
    static const char *const symptoms[REASON_COUNT] = {
        [REASON_LOSS] = "loses messages",
        [REASON_LOSS_COUNTERS] = "loses packets",
        [REASON_SLOW_FLOW_LABEL] = "is slow on some flow labels",
        [REASON_COLLAPSED] = "is slow now and then",
    };
    return symptoms[reason];
}

/* Its figures are times, but its load was too slow. */
static bool lacks_load(const struct sweep *sweep, const struct suspect *suspect)
{
    return sweep->planner->spec.judging.loaded && suspect->reason == REASON_BELOW_LINK_RATE;
}

static void append_symptom(char *sentence, const struct sweep *sweep, const struct suspect *suspect)
{
    static const char *const ways[] = {"", " when sending", " when receiving", ""};
    struct comparison comparison = compare(sweep, suspect);
    enum unit unit = sweep->planner->spec.judging.round_trip ? UNIT_NS : UNIT_BITS_PER_S;
    const char *way = suspect->scope <= SCOPE_PORT ? ways[suspect->ways] : "";
    char figure[UNITS_TEXT_BYTES];
    char standard[UNITS_TEXT_BYTES];
    if (symptom_of(suspect->reason)) {
        text_append(sentence, SENTENCE_BYTES, " %s%s", symptom_of(suspect->reason), way);
        return;
    }
    if (lacks_load(sweep, suspect)) {
        text_append(sentence, SENTENCE_BYTES, " carries too little of the load");
        return;
    }
    if (suspect->reason < FAULT_CODE_COUNT)
        text_append(sentence, SENTENCE_BYTES, " fails with %s", link_reason_name(suspect->reason));
    else if (suspect->reason == REASON_EXPECTATION)
        text_append(sentence, SENTENCE_BYTES, " misses the test's expectation%s", way);
    else
        text_append(sentence, SENTENCE_BYTES, " is slow%s", way);
    if (comparison.measured > 0 && comparison.reference > 0)
        text_append(sentence, SENTENCE_BYTES, ": %s, where %s has %s",
                    units_format(comparison.measured, unit, figure), comparison.holder,
                    units_format(comparison.reference, unit, standard));
    double required = judge_required_rate(&sweep->planner->spec.judging,
                                          sweep->matrix.slots[suspect->ports[0]].facts);
    if (comparison.measured > 0 && comparison.measured < required)
        text_append(sentence, SENTENCE_BYTES, " and %s is required",
                    units_format(required, unit, standard));
}

static void append_retest(char *sentence, const struct sweep *sweep, const struct suspect *suspect)
{
    const struct link_writer_note *note =
        link_writer_note_of(sweep->writer, example_index(suspect));
    if (note->detail && (symptom_of(suspect->reason) || lacks_load(sweep, suspect)))
        text_append(sentence, SENTENCE_BYTES, " In one, %s.", note->detail);
    if (note->errors.count <= 0)
        return;
    text_append(sentence, SENTENCE_BYTES, " In one, %s rose by %.0f on ", note->errors.counter,
                note->errors.count);
    explain_port(sentence, sweep, note->errors_port);
    text_append(sentence, SENTENCE_BYTES, ".");
}

static void tell_tested(char *sentence, const struct sweep *sweep, const struct suspect *suspect)
{
    append_subject(sentence, sweep, suspect);
    append_symptom(sentence, sweep, suspect);
    if (suspect->finding || suspect->sides) {
        explain_fabric_evidence(sentence, suspect);
        append_retest(sentence, sweep, suspect);
        return;
    }
    text_append(sentence, SENTENCE_BYTES, ". It failed %u of %u links", suspect->links_failed,
                suspect->links);
    if (suspect->scope == SCOPE_RAIL) {
        text_append(sentence, SENTENCE_BYTES,
                    ", all alike: look at its switches, at how much they are oversubscribed, and "
                    "at the settings that its ports share.");
        return;
    }
    text_append(sentence, SENTENCE_BYTES, ", and %u retests.", suspect->retests_failed);
    append_retest(sentence, sweep, suspect);
    if (suspect->scope == SCOPE_PATH)
        text_append(sentence, SENTENCE_BYTES, " Both ports pass with other partners.");
    if (suspect->scope == SCOPE_UNDECIDED)
        text_append(sentence, SENTENCE_BYTES,
                    " No healthy partner could show which part is at fault.");
}

static void tell_corruption(char *sentence, const struct sweep *sweep,
                            const struct suspect *suspect)
{
    text_append(sentence, SENTENCE_BYTES, "A payload was corrupt between ");
    explain_port(sentence, sweep, suspect->ports[0]);
    text_append(sentence, SENTENCE_BYTES, " and ");
    explain_port(sentence, sweep, suspect->ports[1]);
    text_append(sentence, SENTENCE_BYTES, ". Either host may have changed it.");
}

/* Of all the suspect's ports together. */
static struct port_events events_of(const struct sweep *sweep, const struct suspect *suspect)
{
    struct port_events sum = {0};
    for (uint32_t i = 0; suspect->scope <= SCOPE_PORT && i < suspect->port_count; i++) {
        const struct port_events *events = &sweep->planner->events.ports[suspect->ports[i]];
        sum.flaps += events->flaps;
        if (events->damage.count > sum.damage.count)
            sum.damage = events->damage;
    }
    return sum;
}

/* They are told whatever the suspect was named for, since a port may have two faults. */
static void append_events(char *sentence, const struct sweep *sweep, const struct suspect *suspect)
{
    struct port_events events = events_of(sweep, suspect);
    if (events.flaps > 0)
        text_append(sentence, SENTENCE_BYTES, " Its link went down %u time%s during the sweep.",
                    events.flaps, events.flaps == 1 ? "" : "s");
    if (events.damage.count > 0)
        text_append(sentence, SENTENCE_BYTES, " Its counter %s rose by %.0f.",
                    events.damage.counter, events.damage.count);
}

/* For a port that has less of something than it should. */
static void tell_lack(char *sentence, const struct sweep *sweep, const struct suspect *suspect)
{
    const struct port_matrix *matrix = &sweep->matrix;
    uint32_t port = suspect->ports[0];
    const struct port_facts *facts = matrix->slots[port].facts;
    const struct rail *rail = &matrix->rails[port_matrix_rail_of(matrix, port)];
    char has[UNITS_TEXT_BYTES];
    char expected[UNITS_TEXT_BYTES];
    append_subject(sentence, sweep, suspect);
    if (suspect->reason == REASON_LOW_RATE)
        text_append(
            sentence, SENTENCE_BYTES, " negotiated %s, and should have %s.",
            units_format(facts->bits_per_s, UNIT_BITS_PER_S, has),
            units_format(suspects_expected_rate(matrix, &sweep->planner->spec.inventory, port),
                         UNIT_BITS_PER_S, expected));
    else if (suspect->reason == REASON_LOW_PCIE_RATE)
        text_append(sentence, SENTENCE_BYTES,
                    " has a PCIe link that carries only %s, where its rail's ports can use %s.",
                    units_format(facts->pcie_bits_per_s, UNIT_BITS_PER_S, has),
                    units_format(rail->pcie_bits_per_s, UNIT_BITS_PER_S, expected));
    else
        text_append(sentence, SENTENCE_BYTES, " has an MTU of %.0f, where its rail has %.0f.",
                    facts->mtu, rail->mtu);
}

/* For what a port shows by itself; else NULL. */
static const char *state_of(const struct suspect *suspect)
{
    static const char *const states[REASON_COUNT] = {
        [FAULT_PORT_DOWN] = "is down",
        [FAULT_DEVICE_LOST] = "lost its device during the sweep",
        [REASON_LINK_FLAP] = "flaps",
        [REASON_DAMAGE_COUNTERS] =
            "gets damaged data from several partners, and its rail's other ports do not",
    };
    return suspect->scope <= SCOPE_PORT ? states[suspect->reason] : NULL;
}

static void tell(char *sentence, const struct sweep *sweep, const struct suspect *suspect)
{
    const struct port_matrix *matrix = &sweep->matrix;
    const struct suspect_rules *rules = &sweep->planner->spec.inventory;
    const char *host = explain_host(sweep, suspect->host);
    uint32_t port = suspect->ports[0];
    if (suspect->cabling) {
        explain_port(sentence, sweep, port);
        explain_fabric_places(sentence, sweep, suspect->cabling);
        if (suspect->port_count > 1) {
            text_append(sentence, SENTENCE_BYTES, " Its cable is swapped with that of ");
            explain_port(sentence, sweep, suspect->ports[1]);
            text_append(sentence, SENTENCE_BYTES, ".");
        }
    } else if (suspect->reason == REASON_TOO_FEW_PORTS) {
        text_format(sentence, SENTENCE_BYTES, "%s has %u active ports, and should have %u or more.",
                    host, suspects_active_ports(&matrix->hosts[suspect->host]),
                    rules->active_ports ? rules->active_ports : 1);
    } else if (suspect->reason == REASON_PORT_MISSING) {
        text_format(sentence, SENTENCE_BYTES, "%s has no port on %s%s, and other hosts do.", host,
                    suspect->scope == SCOPE_HOST ? "any rail" : "rail ",
                    suspect->scope == SCOPE_HOST
                        ? ""
                        : matrix->rails[port_matrix_rail_of(matrix, port)].name);
    } else if (suspect->reason == REASON_LOW_RATE || suspect->reason == REASON_LOW_PCIE_RATE ||
               suspect->reason == REASON_LOW_MTU) {
        tell_lack(sentence, sweep, suspect);
    } else if (state_of(suspect)) {
        append_subject(sentence, sweep, suspect);
        text_append(sentence, SENTENCE_BYTES, " %s.", state_of(suspect));
    } else if (suspect->reason == FAULT_DATA_CORRUPT && suspect->scope == SCOPE_UNDECIDED) {
        tell_corruption(sentence, sweep, suspect);
    } else {
        tell_tested(sentence, sweep, suspect);
    }
    append_events(sentence, sweep, suspect);
}

static json_t *describe_counter(const struct sweep *sweep, const struct suspect *suspect)
{
    struct summary_rise rise = events_of(sweep, suspect).damage;
    if (suspect->reason != REASON_DAMAGE_COUNTERS)
        rise = link_writer_note_of(sweep->writer, example_index(suspect))->errors;
    return rise.count > 0 ? json_pack("{ss sI}", "name", rise.counter, "delta",
                                      (json_int_t)fmin(rise.count, 1e18))
                          : json_null();
}

static json_t *describe_evidence(const struct sweep *sweep, const struct suspect *suspect)
{
    char sentence[SENTENCE_BYTES] = "";
    struct comparison comparison = compare(sweep, suspect);
    json_t *retests = json_array();
    for (size_t i = 0; i < suspect->cited.count; i++)
        json_array_append_new(retests, link_writer_retest(sweep->writer, suspect->cited.links[i]));
    tell(sentence, sweep, suspect);
    // clang-format off
    return json_pack("{ss sI sI sI so so so sI sO? so}",
        "detail", sentence,
        "links", (json_int_t)suspect->links,
        "links_failed", (json_int_t)suspect->links_failed,
        "retests_failed", (json_int_t)suspect->retests_failed,
        "measured", figure_or_null(comparison.measured),
        "reference", figure_or_null(comparison.reference),
        "counter", describe_counter(sweep, suspect),
        "flaps", (json_int_t)events_of(sweep, suspect).flaps,
        "error", link_writer_note_of(sweep->writer, example_index(suspect))->error,
        "retests", retests);
    // clang-format on
}

static json_t *describe_suspect(const struct sweep *sweep, const struct suspect *suspect)
{
    json_t *endpoints = json_array();
    for (uint32_t i = 0; i < suspect->port_count; i++)
        json_array_append(endpoints, link_writer_endpoint(sweep->writer, suspect->ports[i]));
    if (suspect->port_count == 0)
        json_array_append_new(endpoints,
                              json_pack("{ss sn sn sn}", "host", explain_host(sweep, suspect->host),
                                        "device", "port", "rail"));
    json_t *json =
        json_pack("{ss so ss ss so}", "scope", suspect_scope_name(suspect->scope), "endpoints",
                  endpoints, "direction", suspect_direction_name(suspect->ways), "reason",
                  link_reason_name(suspect->reason), "evidence", describe_evidence(sweep, suspect));
    explain_fabric_members(json, sweep, suspect);
    return json;
}

json_t *explain_suspects(const struct sweep *sweep)
{
    json_t *suspects = json_array();
    for (size_t i = 0; i < sweep->planner->suspects.count; i++)
        json_array_append_new(suspects,
                              describe_suspect(sweep, &sweep->planner->suspects.items[i]));
    return suspects;
}
