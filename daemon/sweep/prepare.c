/* From a request to a planner: the port matrix, and the figures to compare with. */
#include <math.h>
#include <stdlib.h>

#include "store/sweeps.h"
#include "sweep/internal.h"

static void on_baseline(json_t *document, const struct problem *failure, void *arg)
{
    struct sweep *sweep = arg;
    struct stored_sweep *baseline = &sweep->baseline;
    struct problem problem;
    sweep_end_wait(sweep);
    if (!sweep_take_stored(sweep, document, failure, baseline))
        return;
    if (!baseline->ended || !baseline->summary.metric[0])
        problem_set(&problem, 400, "invalid_field",
                    "The sweep %s is still running, or ended without a summary.", baseline->id);
    else if (sweep_request_check_baseline(&sweep->request, &baseline->summary, &problem))
        return;
    sweep_fail_with(sweep, &problem);
}

void prepare_load_baseline(struct sweep *sweep)
{
    const json_t *baseline = sweep->request.fields.expect.baseline;
    sweep->waiting = json_is_string(baseline);
    if (sweep->waiting)
        store_get_sweep(sweep->sweeps->services.store, json_string_value(baseline), on_baseline,
                        sweep);
    else
        codec_read(stored_summary_members, baseline, &sweep->baseline.summary);
}

static struct rail_pair *rail_pair_of(const struct sweep *sweep,
                                      const struct stored_rail_pair *stored)
{
    int from = port_matrix_find_rail(&sweep->matrix, stored->rail);
    int to = stored->to_rail[0] ? port_matrix_find_rail(&sweep->matrix, stored->to_rail) : from;
    return from < 0 || to < 0 ? NULL
                              : &sweep->planner->rail_pairs[port_matrix_rail_pair(
                                    &sweep->matrix, (uint32_t)from, (uint32_t)to)];
}

/* fmax makes NaN 0. */
static void set_standards(struct sweep *sweep)
{
    for (size_t i = 0; i < sweep->baseline.summary.rail_count; i++) {
        const struct stored_rail_pair *stored = &sweep->baseline.summary.rails[i];
        struct rail_pair *rail_pair = rail_pair_of(sweep, stored);
        if (rail_pair) {
            rail_pair->baseline = fmax(stored->median, 0);
            rail_pair->baseline_max = fmax(stored->max, 0);
        }
    }
    /* A repeat runs only links that failed, so their own median would be too low a reference. */
    for (size_t i = 0; i < sweep->earlier.summary.rail_count; i++) {
        const struct stored_rail_pair *stored = &sweep->earlier.summary.rails[i];
        struct rail_pair *rail_pair = rail_pair_of(sweep, stored);
        if (rail_pair) {
            rail_pair->reference = fmax(stored->reference, 0);
            rail_pair->best_quarter = fmax(stored->best_quarter, 0);
        }
    }
}

static bool build_planner(struct sweep *sweep)
{
    sweep->writer = link_writer_new(sweep->sweeps->services.store, sweep->id, &sweep->matrix,
                                    &sweep->request, sweep_schedule_step, sweep);
    if (sweep->writer)
        sweep->planner =
            planner_new(&sweep->request.spec, &sweep->matrix, link_writer_listener(sweep->writer));
    if (!sweep->planner)
        return false;
    sweep->started_ns = clock_now_ns();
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
    const struct stored_summary *baseline = &sweep->baseline.summary;
    for (size_t i = 0; i < baseline->rail_count; i++) {
        int rail = port_matrix_find_rail(&sweep->matrix, baseline->rails[i].rail);
        if (rail >= 0 && baseline->rails[i].median > 0)
            trusted |= UINT64_C(1) << rail;
    }
    return trusted;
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
    if (sweep->owner.lay_out)
        sweep->owner.lay_out(&sweep->matrix, sweep->owner.arg);
    sweep->rail_check = rail_check_new(&sweep->sweeps->services, &sweep->request, &sweep->matrix,
                                       trusted_rails(sweep), sweep_end_wait, sweep);
    if (!sweep->rail_check)
        sweep_fail_for_memory(sweep);
}

void prepare_rails(struct sweep *sweep)
{
    rail_check_drop_rails(sweep->rail_check, &sweep->matrix, sweep->no_rails,
                          sizeof sweep->no_rails);
    rail_check_free(sweep->rail_check);
    sweep->rail_check = NULL;
}

static void drop_planner(struct sweep *sweep)
{
    planner_free(sweep->planner);
    link_writer_free(sweep->writer);
    sweep->planner = NULL;
    sweep->writer = NULL;
}

static void plan(struct sweep *sweep)
{
    struct planner_spec *spec = &sweep->request.spec;
    const struct topology *topology = spec->map->topology;
    struct problem problem;
    spec->covers_uplinks &= spec->labels.steers || (topology && topology->has_routes);
    if (!build_planner(sweep))
        sweep_fail_for_memory(sweep);
    else if (!sweep_request_check_size((double)planner_planned_links(sweep->planner), &problem))
        sweep_fail_with(sweep, &problem);
    else
        return;
    drop_planner(sweep);
}

void prepare_planner(struct sweep *sweep)
{
    struct planner_spec *spec = &sweep->request.spec;
    spec->map = sweep->leaves->map;
    spec->schedule.pattern.leaves = sweep->host_leaves =
        calloc(sweep->matrix.host_count, sizeof *sweep->host_leaves);
    if (!sweep->host_leaves || (sweep->earlier.id[0] && !repeat_list_tests(sweep)))
        sweep_fail_for_memory(sweep);
    else if (!leaves_of_hosts(sweep->leaves, sweep->host_leaves) &&
             spec->schedule.pattern.kind == PATTERN_UPLINKS && !sweep->only)
        sweep_fail(sweep, "unsupported",
                   "The pattern uplinks needs hosts on two or more known leaves, and these are on "
                   "one, or on none that is known.",
                   "Give topology, run lldpd on the hosts, or use the pattern bisection. GET "
                   "/v1/topology shows what is known.");
    else
        plan(sweep);
}

bool prepare_for_hidden_routes(struct sweep *sweep)
{
    struct planner_spec *spec = &sweep->request.spec;
    if (spec->schedule.pattern.kind != PATTERN_TOPOLOGY || sweep->only ||
        spec->schedule.pattern.crosses_leaves || !leaves_lack_routes(sweep->leaves))
        return false;
    spec->schedule.pattern.crosses_leaves = true;
    spec->covers_uplinks &= sweep->planner->coverage.known > 0;
    drop_planner(sweep);
    plan(sweep);
    return true;
}
