/* From a request to a planner: the port matrix, and the figures to compare with. */
#include <string.h>

#include "base/wire_values.h"
#include "store/sweeps.h"
#include "sweep/internal.h"

void prepare_fail(struct sweep *sweep, const struct problem *problem)
{
    const char *hint = "Change the request and send it again.";
    if (problem->status == 404)
        hint = "An id means something only on the host that ran the sweep.";
    else if (problem->status >= 500)
        hint = "See the findings of GET /v1/host, and send the request again.";
    sweep_fail(sweep, problem->code, problem->detail, hint);
}

static bool check_has_run(const json_t *document, struct problem *problem)
{
    return (json_is_object(json_object_get(document, "summary")) &&
            *wire_text(document, "ended_at")) ||
           problem_set(problem, 400, "invalid_field",
                       "The sweep %s is still running, or ended without a summary.",
                       json_string_value(json_object_get(document, "id")));
}

static void on_baseline(json_t *document, const struct problem *failure, void *arg)
{
    struct sweep *sweep = arg;
    struct problem problem;
    sweep->baseline = json_incref(json_object_get(document, "summary"));
    if (failure)
        prepare_fail(sweep, failure);
    else if (!check_has_run(document, &problem) ||
             !sweep_request_check_baseline(&sweep->request, sweep->baseline, &problem))
        prepare_fail(sweep, &problem);
    sweep_resume(sweep);
}

void prepare_load_baseline(struct sweep *sweep)
{
    const json_t *baseline = sweep->request.fields.expect.baseline;
    sweep->waiting = json_is_string(baseline);
    if (sweep->waiting)
        store_get_sweep(sweep->sweeps->services.store, json_string_value(baseline), on_baseline,
                        sweep);
    else
        sweep->baseline = json_deep_copy(baseline);
}

/* Hosts keep their places, since the request is the same; rails are found by name. */
uint32_t prepare_port_now(const struct sweep *sweep, const json_t *earlier, uint32_t port)
{
    const json_t *rails = json_object_get(earlier, "rails");
    size_t count = json_array_size(rails);
    if (count == 0 || port / count >= sweep->matrix.host_count)
        return PORT_MATRIX_NO_PORT;
    int rail = port_matrix_find_rail(&sweep->matrix,
                                     json_string_value(json_array_get(rails, port % count)));
    return rail < 0 ? PORT_MATRIX_NO_PORT
                    : port_matrix_port(&sweep->matrix, (uint32_t)(port / count), (uint32_t)rail);
}

uint32_t prepare_port_named(const struct sweep *sweep, const json_t *endpoint)
{
    int host = hostlist_find(&sweep->request.hosts, wire_text(endpoint, "host"));
    int rail = port_matrix_find_rail(&sweep->matrix, wire_text(endpoint, "rail"));
    return host < 0 || rail < 0 ? PORT_MATRIX_NO_PORT
                                : port_matrix_port(&sweep->matrix, (uint32_t)host, (uint32_t)rail);
}

bool prepare_names_ports(const json_t *suspect)
{
    const char *scope = wire_text(suspect, "scope");
    return strcmp(scope, "port") == 0 || strcmp(scope, "host") == 0;
}

static struct rail_pair *rail_pair_of_entry(const struct sweep *sweep, const json_t *entry)
{
    const json_t *rail = json_object_get(entry, "rail");
    const json_t *to_rail = json_object_get(entry, "to_rail");
    int from = port_matrix_find_rail(&sweep->matrix, json_string_value(rail));
    int to = port_matrix_find_rail(&sweep->matrix, json_string_value(to_rail ? to_rail : rail));
    return from < 0 || to < 0 ? NULL
                              : &sweep->planner->rail_pairs[port_matrix_rail_pair(
                                    &sweep->matrix, (uint32_t)from, (uint32_t)to)];
}

static void set_standards(struct sweep *sweep)
{
    size_t index = 0;
    json_t *entry = NULL;
    json_array_foreach (json_object_get(sweep->baseline, "rails"), index, entry) {
        struct rail_pair *rail_pair = rail_pair_of_entry(sweep, entry);
        if (rail_pair) {
            rail_pair->baseline = wire_number(entry, "median");
            rail_pair->baseline_max = wire_number(entry, "max");
        }
    }
    /* Links that failed are no standard for each other. */
    json_array_foreach (json_object_get(json_object_get(sweep->earlier, "summary"), "rails"), index,
                        entry) {
        struct rail_pair *rail_pair = rail_pair_of_entry(sweep, entry);
        if (rail_pair) {
            rail_pair->reference = wire_number(entry, "reference");
            rail_pair->best_quarter = wire_number(entry, "best_quarter");
        }
    }
}

static bool build_planner(struct sweep *sweep)
{
    if (sweep->earlier && !repeat_list_tests(sweep))
        return false;
    sweep->writer = link_writer_new(sweep->sweeps->services.store, sweep->id, &sweep->matrix,
                                    &sweep->request.hosts, sweep_nudge, sweep);
    if (sweep->writer)
        sweep->planner =
            planner_new(&sweep->request.spec, &sweep->matrix, link_writer_listener(sweep->writer));
    if (!sweep->planner)
        return false;
    link_writer_follow(sweep->writer, sweep->planner);
    set_standards(sweep);
    for (uint32_t host = 0; host < sweep->matrix.host_count; host++)
        schedule_settle_host(sweep->planner->schedule, host,
                             discovery_fault(sweep->discovery, host)->code);
    return true;
}

/* The rails that the request names, or that a baseline has measured; a bit for each. */
static uint64_t trusted_rails(const struct sweep *sweep)
{
    const struct sweep_request *request = &sweep->request;
    if (request->rails.count > 0 || request->fields.dry_run ||
        request->fields.pattern == PATTERN_LOOPBACK)
        return UINT64_MAX;
    uint64_t trusted = 0;
    size_t index = 0;
    json_t *entry = NULL;
    json_array_foreach (json_object_get(sweep->baseline, "rails"), index, entry) {
        int rail = port_matrix_find_rail(&sweep->matrix, wire_text(entry, "rail"));
        if (rail >= 0 && wire_number(entry, "median") > 0)
            trusted |= UINT64_C(1) << rail;
    }
    return trusted;
}

static void on_rails_checked(void *sweep)
{
    sweep_resume(sweep);
}

void prepare_port_matrix(struct sweep *sweep)
{
    char error[512];
    if (!port_matrix_build(&sweep->matrix, discovery_close(sweep->discovery),
                           (uint32_t)sweep->request.hosts.count, &sweep->request.rails, error,
                           sizeof error)) {
        sweep_fail(sweep, "no_device", error, "GET /v1/host shows each port's rail.");
        return;
    }
    sweep->rail_check = rail_check_new(&sweep->sweeps->services, &sweep->request, &sweep->matrix,
                                       trusted_rails(sweep), on_rails_checked, sweep);
    if (!sweep->rail_check)
        sweep_fail_for_memory(sweep);
}

bool prepare_planner(struct sweep *sweep)
{
    struct problem problem;
    rail_check_drop_rails(sweep->rail_check, &sweep->matrix, sweep->no_rails,
                          sizeof sweep->no_rails);
    rail_check_free(sweep->rail_check);
    sweep->rail_check = NULL;
    if (!build_planner(sweep))
        sweep_fail_for_memory(sweep);
    else if (!sweep_request_check_size((double)planner_planned_links(sweep->planner), &problem))
        prepare_fail(sweep, &problem);
    else
        return true;
    planner_free(sweep->planner);
    link_writer_free(sweep->writer);
    sweep->planner = NULL;
    sweep->writer = NULL;
    return false;
}
