/* What the stages found: one suspect for each part, the warnings, and the stages' verdicts. */
#include <string.h>

#include "accept/internal.h"
#include "sweep/whole_fleet.h"

#define WARNINGS_OF_A_CODE 8
#define EVENTS_OF_A_PERIOD 8

void judgement_warn(struct acceptance *acceptance, const char *code, const char *format, ...)
{
    char detail[ACCEPT_SENTENCE_BYTES];
    va_list args;
    va_start(args, format);
    text_vformat(detail, sizeof detail, format, args);
    va_end(args);
    size_t index = 0;
    size_t alike = 0;
    const json_t *warning = NULL;
    json_array_foreach (acceptance->warnings, index, warning) {
        if (strcmp(wire_text(warning, "detail"), detail) == 0)
            return;
        alike += strcmp(wire_text(warning, "code"), code) == 0;
    }
    if (alike == WARNINGS_OF_A_CODE)
        text_format(detail, sizeof detail, "There are more warnings of the kind %s.", code);
    if (alike <= WARNINGS_OF_A_CODE)
        json_array_append_new(acceptance->warnings,
                              json_pack("{ss ss ss}", "stage",
                                        accept_stage_names[steps_stage(acceptance->step)], "code",
                                        code, "detail", detail));
}

void judgement_lower_verdict(struct acceptance *acceptance, enum verdict verdict, const char *why)
{
    struct stage *stage = running_stage(acceptance);
    if (acceptance->period)
        acceptance->period->verdict = verdict_worse(acceptance->period->verdict, verdict);
    if (verdict_worse(stage->verdict, verdict) == stage->verdict)
        return;
    stage->verdict = verdict;
    text_copy(stage->why, sizeof stage->why, why);
}

void judgement_cannot_pass(struct acceptance *acceptance, const char *code, const char *why)
{
    judgement_warn(acceptance, code, "%s", why);
    judgement_lower_verdict(acceptance, VERDICT_INCONCLUSIVE, why);
}

void judgement_check_fleet(struct acceptance *acceptance)
{
    struct stage *stage = &acceptance->stages[ACCEPT_INVENTORY];
    struct fleet_doubt doubt =
        whole_fleet_doubt(&acceptance->request.hosts, acceptance->request.fields.min_hosts,
                          acceptance->acceptances->services.membership);
    if (doubt.code)
        json_array_append_new(acceptance->warnings,
                              json_pack("{ss ss ss}", "stage", accept_stage_names[ACCEPT_INVENTORY],
                                        "code", doubt.code, "detail", doubt.detail));
    if (doubt.forbids_pass && stage->verdict == VERDICT_PASS) {
        stage->verdict = VERDICT_INCONCLUSIVE;
        text_copy(stage->why, sizeof stage->why, doubt.detail);
    }
}

json_t *judgement_make_suspect(const struct acceptance *acceptance, enum scope scope,
                               const uint32_t *ports, size_t count, const char *reason,
                               const char *detail)
{
    json_t *endpoints = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(endpoints, ports_endpoint(acceptance, ports[i]));
    const char *leaf = acceptance->ports[ports[0]].leaf;
    return json_pack("{ss so ss ss s[s*] s{ss si si si sn sn sn si sn s[]}}", "scope",
                     suspect_scope_name(scope), "endpoints", endpoints, "direction", "both",
                     "reason", reason, "switches", scope == SCOPE_PORT && *leaf ? leaf : NULL,
                     "evidence", "detail", detail, "links", 0, "links_failed", 0, "retests_failed",
                     0, "measured", "reference", "counter", "flaps", 0, "error", "retests");
}

static enum scope scope_of(const json_t *suspect)
{
    enum scope scope = 0;
    while (scope < SCOPE_COUNT - 1 &&
           strcmp(suspect_scope_name(scope), wire_text(suspect, "scope")) != 0)
        scope++;
    return scope;
}

static bool is_equal_at(const json_t *one, const json_t *other, const char *key)
{
    const json_t *values[] = {json_object_get(one, key), json_object_get(other, key)};
    return values[0] == values[1] || json_equal(values[0], values[1]);
}

static const json_t *endpoint_of(const json_t *suspect, size_t index)
{
    return json_array_get(json_object_get(suspect, "endpoints"), index);
}

/* A port that has vanished keeps only its rail. */
static bool is_same_port(const json_t *one, const json_t *other)
{
    bool named = field_is_given(one, "device") && field_is_given(other, "device");
    return is_equal_at(one, other, "host") &&
           (named ? is_equal_at(one, other, "device") && is_equal_at(one, other, "port")
                  : is_equal_at(one, other, "rail"));
}

static size_t count_shared_ports(const json_t *one, const json_t *other)
{
    size_t count = 0;
    for (size_t i = 0; endpoint_of(one, i); i++)
        for (size_t j = 0; endpoint_of(other, j); j++)
            count += is_same_port(endpoint_of(one, i), endpoint_of(other, j));
    return count;
}

static bool is_same_part(const struct accept_suspect *known, const json_t *suspect)
{
    if (known->scope == SCOPE_HOST || known->scope == SCOPE_RAIL)
        return is_equal_at(endpoint_of(known->json, 0), endpoint_of(suspect, 0),
                           known->scope == SCOPE_HOST ? "host" : "rail");
    if (known->scope == SCOPE_SWITCH || known->scope == SCOPE_UPLINK || known->scope == SCOPE_GROUP)
        return is_equal_at(known->json, suspect, "switches") &&
               is_equal_at(known->json, suspect, "uplinks") &&
               is_equal_at(known->json, suspect, "group");
    size_t count = json_array_size(json_object_get(suspect, "endpoints"));
    return count == json_array_size(json_object_get(known->json, "endpoints")) &&
           count == count_shared_ports(known->json, suspect);
}

/* The first of its findings that has this reason, or NULL. */
static const json_t *find_reason(const json_t *known, const char *reason)
{
    const json_t *finding = known;
    for (size_t i = 0; finding && strcmp(wire_text(finding, "reason"), reason) != 0; i++)
        finding = json_array_get(json_object_get(known, "also"), i);
    return finding;
}

/* Two ports between which traffic failed. */
static bool is_a_link(const json_t *suspect, enum scope scope)
{
    return (scope == SCOPE_PATH || scope == SCOPE_UNDECIDED) && !endpoint_of(suspect, 2) &&
           strcmp(wire_text(suspect, "reason"), "mixed_firmware") != 0;
}

/* A host accounts for its port with the same fault. Either accounts for a link of theirs, if
 * traffic showed it to be bad; but a slow or lossy port does not corrupt payloads. */
static bool accounts_for(const struct accept_suspect *known, const json_t *suspect,
                         enum scope scope)
{
    if (known->scope == scope)
        return is_same_part(known, suspect);
    bool of_a_link = is_a_link(suspect, scope);
    if (known->scope > SCOPE_PORT || (scope != SCOPE_PORT && !of_a_link) ||
        count_shared_ports(known->json, suspect) == 0)
        return false;
    const char *reason = wire_text(suspect, "reason");
    return find_reason(known->json, reason) ||
           (of_a_link && known->stages != 1U << ACCEPT_INVENTORY &&
            strcmp(reason, "data_corrupt") != 0);
}

static void mark_ports(struct acceptance *acceptance, const json_t *suspect, enum scope scope)
{
    const struct port_matrix *matrix = &acceptance->matrix;
    int host =
        hostlist_find(&acceptance->request.hosts, wire_text(endpoint_of(suspect, 0), "host"));
    for (uint32_t rail = 0; scope == SCOPE_HOST && host >= 0 && rail < matrix->rail_count; rail++)
        acceptance->ports[port_matrix_port(matrix, (uint32_t)host, rail)].in_doubt = true;
    for (size_t i = 0; endpoint_of(suspect, i); i++) {
        uint32_t port = ports_of_endpoint(acceptance, endpoint_of(suspect, i));
        if (port == PORT_MATRIX_NO_PORT)
            continue;
        acceptance->ports[port].faulty |= scope <= SCOPE_PORT || scope == SCOPE_CABLING;
        acceptance->ports[port].in_doubt |= scope == SCOPE_UNDECIDED || scope == SCOPE_RAIL;
    }
}

static void note_event(struct period *period, const json_t *suspect)
{
    const json_t *endpoint = endpoint_of(suspect, 0);
    json_t *event =
        json_pack("{ss sO? sO? ss}", "host", wire_text(endpoint, "host"), "device",
                  json_object_get(endpoint, "device"), "port", json_object_get(endpoint, "port"),
                  "reason", wire_text(suspect, "reason"));
    size_t i = 0;
    while (i < json_array_size(period->events) &&
           !json_equal(json_array_get(period->events, i), event))
        i++;
    if (i == json_array_size(period->events) && i < EVENTS_OF_A_PERIOD)
        json_array_append(period->events, event);
    json_decref(event);
    period->verdict = VERDICT_FAIL;
}

static json_int_t flaps_of(const json_t *suspect)
{
    return json_integer_value(json_object_get(json_object_get(suspect, "evidence"), "flaps"));
}

static void add_to(struct accept_suspect *known, const json_t *suspect, enum stage_name stage)
{
    const char *reason = wire_text(suspect, "reason");
    json_t *merged = json_deep_copy(known->json);
    if (!merged)
        return;
    if (!find_reason(merged, reason))
        json_array_append_new(json_object_get(merged, "also"),
                              json_pack("{ss ss ss}", "stage", accept_stage_names[stage], "reason",
                                        reason, "detail",
                                        wire_text(json_object_get(suspect, "evidence"), "detail")));
    if (flaps_of(suspect) > flaps_of(merged))
        json_object_set_new(json_object_get(merged, "evidence"), "flaps",
                            json_integer(flaps_of(suspect)));
    json_decref(known->json);
    known->json = merged;
}

/* Every sweep finds these again, without testing anything. */
static bool repeats_inventory(const struct accept_suspect *known, const json_t *suspect)
{
    const json_t *finding = find_reason(known->json, wire_text(suspect, "reason"));
    if (finding == known->json)
        return known->stages & 1U << ACCEPT_INVENTORY;
    return finding &&
           strcmp(wire_text(finding, "stage"), accept_stage_names[ACCEPT_INVENTORY]) == 0;
}

/* NULL when there is no room. */
static struct accept_suspect *add(struct acceptance *acceptance, json_t *suspect, enum scope scope,
                                  unsigned stages)
{
    struct accept_suspect *grown = NULL;
    if (acceptance->suspect_count < SUSPECTS_MAX &&
        json_object_set_new(suspect, "also", json_array()) == 0)
        grown = link_grow(acceptance->suspects, acceptance->suspect_count,
                          &acceptance->suspect_capacity, sizeof *grown);
    if (!grown) {
        judgement_warn(acceptance, "suspects_left_out", "There are more suspects than are listed.");
        judgement_lower_verdict(acceptance, VERDICT_FAIL,
                                wire_text(json_object_get(suspect, "evidence"), "detail"));
        return NULL;
    }
    acceptance->suspects = grown;
    grown[acceptance->suspect_count++] =
        (struct accept_suspect){json_incref(suspect), scope, stages};
    return &grown[acceptance->suspect_count - 1];
}

/* A later stage may find the port behind a link that an earlier one could not take apart. */
static void absorb_links(struct acceptance *acceptance, struct accept_suspect *port)
{
    size_t kept = 0;
    for (size_t i = 0; i < acceptance->suspect_count; i++) {
        struct accept_suspect *link = &acceptance->suspects[i];
        if (!is_a_link(link->json, link->scope) ||
            json_array_size(json_object_get(link->json, "also")) > 0 ||
            !accounts_for(port, link->json, link->scope))
            continue;
        add_to(port, link->json, (enum stage_name)__builtin_ctz(link->stages));
        port->stages |= link->stages;
        json_decref(link->json);
        link->json = NULL;
    }
    for (size_t i = 0; i < acceptance->suspect_count; i++)
        if (acceptance->suspects[i].json)
            acceptance->suspects[kept++] = acceptance->suspects[i];
    acceptance->suspect_count = kept;
}

bool judgement_add_suspect(struct acceptance *acceptance, json_t *suspect)
{
    enum stage_name stage = steps_stage(acceptance->step);
    enum scope scope = scope_of(suspect);
    struct accept_suspect *known = NULL;
    for (size_t i = 0; !known && i < acceptance->suspect_count; i++)
        if (accounts_for(&acceptance->suspects[i], suspect, scope))
            known = &acceptance->suspects[i];
    bool is_news = !known || !repeats_inventory(known, suspect);
    if (!known || known->scope == scope)
        mark_ports(acceptance, suspect, scope);
    if (is_news && acceptance->period)
        note_event(acceptance->period, suspect);
    if (!known) {
        known = add(acceptance, suspect, scope, 1U << stage);
    } else if (is_news) {
        add_to(known, suspect, stage);
        known->stages |= 1U << stage;
    }
    if (known && is_news && scope <= SCOPE_PORT)
        absorb_links(acceptance, known);
    json_decref(suspect);
    return is_news;
}

void judgement_drop_unused(struct acceptance *acceptance)
{
    size_t kept = 0;
    for (size_t i = 0; i < acceptance->suspect_count; i++) {
        struct accept_suspect *suspect = &acceptance->suspects[i];
        uint32_t port = ports_of_endpoint(acceptance, endpoint_of(suspect->json, 0));
        if (suspect->scope != SCOPE_HOST && port != PORT_MATRIX_NO_PORT &&
            acceptance->matrix.slots[port].state == SLOT_EMPTY)
            json_decref(suspect->json);
        else
            acceptance->suspects[kept++] = *suspect;
    }
    acceptance->suspect_count = kept;
}

enum verdict judgement_stage_verdict(const struct acceptance *acceptance, enum stage_name stage)
{
    for (size_t i = 0; i < acceptance->suspect_count; i++)
        if (acceptance->suspects[i].stages & 1U << stage)
            return VERDICT_FAIL;
    return acceptance->stages[stage].verdict;
}

enum verdict judgement_verdict_so_far(const struct acceptance *acceptance)
{
    enum verdict worst = VERDICT_PASS;
    for (enum stage_name stage = 0; stage < ACCEPT_STAGE_COUNT; stage++)
        worst = verdict_worse(worst, judgement_stage_verdict(acceptance, stage));
    return worst;
}
