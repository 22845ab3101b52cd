/* A sweep as JSON: see schemas/sweep.schema.json. */
#include <math.h>
#include <stdlib.h>

#include "base/wire_values.h"
#include "store/sweeps.h"
#include "sweep/congestion.h"
#include "sweep/fabric_document.h"
#include "sweep/internal.h"

static const char *phase_of(const struct sweep *sweep)
{
    static const char *const names[] = {"pattern", "stragglers", "retests"};
    if (sweep->stage >= STAGE_CONCLUDE)
        return "done";
    if (sweep->collective && sweep->planner->phase == PHASE_STRAGGLERS)
        return names[PHASE_RETESTS];
    return sweep->planner ? names[sweep->planner->phase] : "inventory";
}

json_t *document_progress(const struct sweep *sweep)
{
    const struct planner *planner = sweep->planner;
    // clang-format off
    return json_pack("{ss sI so sI so sI so*}",
        "phase", phase_of(sweep),
        "round", (json_int_t)(planner ? planner->round_number : 0),
        "rounds", planner ? json_integer((json_int_t)summary_planned_rounds(sweep)) : json_null(),
        "links_done", (json_int_t)(planner ? link_tally_total(&planner->tally) : 0),
        "links", planner ? json_integer((json_int_t)planner_planned_links(planner)) : json_null(),
        "retests", (json_int_t)(planner ? planner->retests : 0),
        "collective", collective_run_progress(sweep->collective));
    // clang-format on
}

/* NULL unless a resume would have to compare it. */
static json_t *describe_flap_counter(const struct sweep *sweep, uint32_t port)
{
    if (!sweep->planner || sweep->request.fields.dry_run)
        return NULL;
    double count =
        events_flap_counter(&sweep->planner->events.ports[port], &sweep->matrix.slots[port]);
    return isnan(count) ? NULL : json_integer((json_int_t)fmin(count, 1e18));
}

static json_t *describe_ports(const struct sweep *sweep, uint32_t host)
{
    const struct port_matrix *matrix = &sweep->matrix;
    static const char *const states[] = {[SLOT_EMPTY] = "unused",
                                         [SLOT_UNKNOWN] = "unknown",
                                         [SLOT_MISSING] = "missing",
                                         [SLOT_DOWN] = "down",
                                         [SLOT_ACTIVE] = "active"};
    json_t *ports = json_array();
    for (uint32_t rail = 0; rail < matrix->rail_count; rail++) {
        const struct slot *slot = &matrix->slots[port_matrix_port(matrix, host, rail)];
        const struct port_facts *facts = slot->facts;
        // clang-format off
        json_array_append_new(ports, json_pack("{ss ss? so ss so so*}",
            "rail", matrix->rails[rail].name,
            "device", facts ? facts->device : NULL,
            "port", facts ? json_integer(facts->number) : json_null(),
            "state", states[slot->state],
            "link_bits_per_s", figure_or_null(facts ? facts->bits_per_s : 0),
            "flap_counter", describe_flap_counter(sweep, port_matrix_port(matrix, host, rail))));
        // clang-format on
    }
    return ports;
}

/* A host that answers the coordinator may still have been given up, for failing its partners. */
static json_t *describe_host_error(const struct sweep *sweep, uint32_t host)
{
    const struct fault *error = discovery_fault(sweep->discovery, host);
    if (error->code == FAULT_NONE && sweep->planner)
        error = link_writer_first_error(
            sweep->writer, host_health_fault(schedule_health(sweep->planner->schedule), host));
    return wire_fault_to_json(error);
}

void document_renew_hosts(struct sweep *sweep)
{
    json_t *hosts = json_array();
    for (uint32_t host = 0; host < sweep->request.hosts.count; host++) {
        const struct hello *hello = discovery_hello(sweep->discovery, host);
        // clang-format off
        json_array_append_new(hosts, json_pack("{ss ss? ss? so so}",
            "host", sweep->request.hosts.names[host],
            "name", hello ? hello->name : NULL,
            "version", hello ? hello->version : NULL,
            "error", describe_host_error(sweep, host),
            "ports", describe_ports(sweep, host)));
        // clang-format on
    }
    json_decref(sweep->hosts);
    sweep->hosts = hosts;
}

static json_t *describe_rails(const struct port_matrix *matrix)
{
    json_t *rails = json_array();
    for (uint32_t rail = 0; rail < matrix->rail_count; rail++)
        json_array_append_new(rails, json_string(matrix->rails[rail].name));
    return rails;
}

static json_t *describe_fabric(const struct sweep *sweep)
{
    const struct port_matrix *matrix = &sweep->matrix;
    struct fabric_port_names *names =
        sweep->leaves ? calloc(port_matrix_size(matrix) + 1, sizeof *names) : NULL;
    for (uint32_t port = 0; names && port < port_matrix_size(matrix); port++)
        names[port] = (struct fabric_port_names){
            sweep->request.hosts.names[port_matrix_host_of(matrix, port)],
            matrix->rails[port_matrix_rail_of(matrix, port)].name};
    json_t *document = names ? fabric_document(sweep->leaves->map, names) : NULL;
    free(names);
    return document ? document : json_null();
}

static enum verdict verdict_of(const struct sweep *sweep, enum verdict checks)
{
    const struct planner *planner = sweep->planner;
    if (!planner || sweep->cancelled || sweep->error || sweep->request.fields.dry_run)
        return VERDICT_INCONCLUSIVE;
    if (planner->suspects.count > 0 || planner->tally.counts[VERDICT_FAIL] > 0 ||
        checks == VERDICT_FAIL)
        return VERDICT_FAIL;
    if (planner->tally.counts[VERDICT_INCONCLUSIVE] > 0 ||
        planner->tally.counts[VERDICT_PASS] == 0 || warnings_forbid_pass(sweep) ||
        checks == VERDICT_INCONCLUSIVE)
        return VERDICT_INCONCLUSIVE;
    return VERDICT_PASS;
}

static json_t *describe_findings(const struct sweep *sweep, enum verdict *checks)
{
    bool more_links = sweep->planner->link_count > STORE_DEFAULT_LINKS;
    // clang-format off
    return json_pack("{so so so so so so so so}",
        "topology", describe_fabric(sweep),
        "summary", summary_build(sweep),
        "suspects", explain_suspects(sweep),
        "checks", summary_checks(sweep, checks),
        "warnings", warnings_of_sweep(sweep),
        "plan", sweep->request.fields.dry_run ? summary_plan(sweep) : json_null(),
        "links", link_writer_first_page(sweep->writer),
        "next_cursor", more_links ? json_sprintf("%d", STORE_DEFAULT_LINKS) : json_null());
    // clang-format on
}

static const char *state_of(const struct sweep *sweep, bool ended)
{
    if (!ended)
        return sweep->planner ? "running" : "connecting";
    if (sweep->error)
        return "failed";
    return sweep->cancelled ? "cancelled" : "completed";
}

static json_t *build(const struct sweep *sweep, bool ended)
{
    // clang-format off
    return json_pack("{ss ss sn sO? ss so so so so s[] sn s[] s[] sn sn so so sO so so s[] sn}",
        "id", sweep->id,
        "state", state_of(sweep, ended),
        "verdict",
        "error", ended ? sweep->error : NULL,
        "coordinator", sweep->config->host_name,
        "created_at", wire_time(sweep->created_ms),
        "started_at", wire_time(sweep->started_ms),
        "ended_at", wire_time(ended ? clock_wall_ms() : 0),
        "progress", document_progress(sweep),
        "suspects", "summary", "checks", "warnings", "plan", "topology",
        "request", sweep_request_to_json(&sweep->request),
        "test_defaults", sweep_request_test_defaults(&sweep->request),
        "asked", sweep->asked,
        "rails", describe_rails(&sweep->matrix),
        "hosts", sweep->hosts ? json_incref(sweep->hosts) : json_array(),
        "links", "next_cursor");
    // clang-format on
}

json_t *sweep_document(const struct sweep *sweep)
{
    return build(sweep, false);
}

json_t *document_final(const struct sweep *sweep, enum verdict *verdict)
{
    json_t *document = build(sweep, true);
    enum verdict checks = VERDICT_PASS;
    if (sweep->planner)
        json_object_update_new(document, describe_findings(sweep, &checks));
    *verdict = verdict_of(sweep, checks);
    json_object_set_new(document, "verdict", json_string(verdict_name(*verdict)));
    return document;
}

/* It reads as the sweep would if it ended here. Its links are all left to /links. */
json_t *document_checkpoint(const struct sweep *sweep)
{
    json_t *document = build(sweep, false);
    json_object_update_new(
        document, json_pack("{so so so so ss}", "topology", describe_fabric(sweep), "summary",
                            summary_build(sweep), "suspects", explain_suspects(sweep), "warnings",
                            warnings_of_sweep(sweep), "next_cursor", "0"));
    /* A resume could not work these out from the links. */
    sweep_congestion_check(sweep, json_object_get(document, "checks"));
    return document;
}
