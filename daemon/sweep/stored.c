#include "sweep/stored.h"

#include <string.h>

static bool is_text(const json_t *json, const char *text)
{
    return json_is_string(json) && strcmp(json_string_value(json), text) == 0;
}

static bool read_scope(const json_t *scope, void *stored)
{
    if (is_text(scope, "port") || is_text(scope, "host") || is_text(scope, "cabling"))
        *(enum stored_scope *)stored = STORED_PORTS;
    else if (is_text(scope, "switch") || is_text(scope, "uplink") || is_text(scope, "group"))
        *(enum stored_scope *)stored = STORED_FABRIC;
    return true;
}

static bool read_reason(const json_t *name, void *reason)
{
    *(unsigned *)reason = link_reason_from_name(json_string_value(name));
    return true;
}

static bool read_state(const json_t *state, void *completed)
{
    *(bool *)completed = is_text(state, "completed");
    return true;
}

static bool read_time(const json_t *time, void *given)
{
    *(bool *)given = json_string_length(time) > 0;
    return true;
}

static bool read_warnings(const json_t *warnings, void *out)
{
    struct stored_warnings *found = out;
    for (size_t i = 0; i < json_array_size(warnings); i++) {
        const json_t *code = json_object_get(json_array_get(warnings, i), "code");
        found->links_not_stored |= is_text(code, "links_not_stored");
        found->fleet_grew |= is_text(code, "fleet_grew");
    }
    return true;
}

static bool read_dropped(const json_t *dropped, void *unpassed)
{
    for (size_t i = 0; i < json_array_size(dropped); i++)
        *(bool *)unpassed |= is_text(json_array_get(dropped, i), "unpassed_links");
    return true;
}

// clang-format off
// NOLINTBEGIN(bugprone-macro-parentheses): they take types and members
#define KEY(key, T, m, ...) {key, offsetof(T, m), sizeof CODEC_AT(T, m), __VA_ARGS__}
#define DERIVED(key, T, m, function) KEY(key, T, m, .form = CODEC_FORM_CUSTOM, .read = function)
// NOLINTEND(bugprone-macro-parentheses)

#define FIGURE(member) CODEC_FIGURE(struct stored_rail_pair, member)
static const struct codec_member rail_pair_members[] = {
    CODEC_VALUE(struct stored_rail_pair, rail), CODEC_VALUE(struct stored_rail_pair, to_rail),
    FIGURE(median), FIGURE(max), FIGURE(reference), FIGURE(best_quarter), {0},
};

const struct codec_member stored_summary_members[] = {
    CODEC_VALUE(struct stored_summary, metric),
    CODEC_LIST(struct stored_summary, rails, rail_count, CODEC_OF(rail_pair_members)),
    CODEC_VALUE(struct stored_summary, not_repeated),
    CODEC_VALUE(struct stored_summary, loaded_latency),
    {0},
};

static const struct codec_member endpoint_members[] = {
    CODEC_VALUE(struct stored_endpoint, host), CODEC_VALUE(struct stored_endpoint, rail), {0},
};

static const struct codec_member counter_members[] = {
    KEY("name", struct summary_rise, counter, .form = CODEC_FORM_TEXT),
    KEY("delta", struct summary_rise, count, .form = CODEC_FORM_REAL),
    {0},
};

static const struct codec_member evidence_members[] = {
    CODEC_VALUE(struct stored_evidence, flaps),
    CODEC_ONE(struct stored_evidence, counter, CODEC_OF(counter_members)),
    {0},
};

static const struct codec_member suspect_members[] = {
    DERIVED("scope", struct stored_suspect, scope, read_scope),
    DERIVED("reason", struct stored_suspect, reason, read_reason),
    CODEC_LIST(struct stored_suspect, endpoints, endpoint_count, CODEC_OF(endpoint_members)),
    CODEC_ONE(struct stored_suspect, evidence, CODEC_OF(evidence_members)),
    {0},
};

static const struct codec_member port_members[] = {
    CODEC_FIGURE(struct stored_port, flap_counter), {0},
};

static const struct codec_member host_members[] = {
    CODEC_VALUE(struct stored_host, host),
    CODEC_LIST(struct stored_host, ports, port_count, CODEC_OF(port_members)),
    {0},
};

const struct codec_member stored_sweep_members[] = {
    CODEC_VALUE(struct stored_sweep, id),
    DERIVED("state", struct stored_sweep, completed, read_state),
    DERIVED("started_at", struct stored_sweep, started, read_time),
    DERIVED("ended_at", struct stored_sweep, ended, read_time),
    DERIVED("warnings", struct stored_sweep, warnings, read_warnings),
    DERIVED("dropped", struct stored_sweep, unpassed_dropped, read_dropped),
    CODEC_VALUE(struct stored_sweep, request),
    CODEC_VALUE(struct stored_sweep, test_defaults),
    CODEC_VALUE(struct stored_sweep, checks),
    CODEC_ONE(struct stored_sweep, summary, CODEC_OF(stored_summary_members)),
    CODEC_VALUE_LIST(struct stored_sweep, rails, rail_count),
    CODEC_LIST(struct stored_sweep, hosts, host_count, CODEC_OF(host_members)),
    CODEC_LIST(struct stored_sweep, suspects, suspect_count, CODEC_OF(suspect_members)),
    {0},
};
// clang-format on

static uint32_t find_port(const struct port_matrix *matrix, int64_t host, const char *rail_name)
{
    int rail = port_matrix_find_rail(matrix, rail_name);
    return host < 0 || host >= matrix->host_count || rail < 0
               ? PORT_MATRIX_NO_PORT
               : port_matrix_port(matrix, (uint32_t)host, (uint32_t)rail);
}

/* Hosts keep their places, since the request is the same; rails are found by name. */
uint32_t stored_port_by_index(const struct stored_sweep *stored, uint32_t port,
                              const struct port_matrix *matrix)
{
    uint32_t count = (uint32_t)stored->rail_count;
    return count ? find_port(matrix, port / count, stored->rails[port % count])
                 : PORT_MATRIX_NO_PORT;
}

uint32_t stored_port_by_name(const struct stored_endpoint *endpoint, const struct hostlist *hosts,
                             const struct port_matrix *matrix)
{
    return find_port(matrix, hostlist_find(hosts, endpoint->host), endpoint->rail);
}
