/* Takes a sweep through its stages, on the coordinator. Callbacks only schedule the next step,
 * which then runs from the event loop, so that no callback finds the sweep changed or freed under
 * it. */
#include <stdlib.h>

#include "base/log.h"
#include "store/sweeps.h"
#include "sweep/congestion.h"
#include "sweep/internal.h"

static void notify(struct sweep *sweep, enum sweep_event event, json_t *data)
{
    for (struct sweep_watcher *watcher = LIST_FIRST(&sweep->watchers), *next; watcher;
         watcher = next) {
        next = LIST_NEXT(watcher, link);
        watcher->notify(watcher, event, data);
    }
}

static void announce_state(struct sweep *sweep)
{
    json_t *document = sweep_document(sweep);
    if (sweep->planner)
        checkpoint_write(sweep);
    else
        store_put_sweep(sweep->sweeps->services.store, document, NULL, NULL);
    notify(sweep, SWEEP_EVENT_STATE, document);
    json_decref(document);
}

static void announce_progress(void *arg)
{
    struct sweep *sweep = arg;
    json_t *progress = document_progress(sweep);
    notify(sweep, SWEEP_EVENT_PROGRESS, progress);
    json_decref(progress);
}

static void on_report(size_t trial, const struct report *report, void *arg)
{
    struct sweep *sweep = arg;
    struct planner *planner = sweep->planner;
    sweep_congestion_note(sweep, &planner->round.trials[trial], report);
    if (planner->round.trials[trial].bystander) {
        sweep->load.samples[trial] = (struct load_sample){0};
        return;
    }
    report = ping_batch_add_loss(sweep->pings, planner->round.trials[trial].ports, report);
    round_load_note(&sweep->load, trial, report);
    leaf_load_note(sweep->leaf_load, &planner->round.trials[trial], report);
    link_writer_note_report(sweep->writer, planner->round.trials[trial].ports, report);
    if (sweep->owner.reported)
        sweep->owner.reported(planner->round.trials[trial].ports.ends, report, sweep->owner.arg);
    planner_record(planner, trial, &report->outcome, report);
    if (!sweep_is_ending(sweep))
        lost_hosts_note_trial(sweep, planner->round.trials[trial].ports);
}

static void on_round_finished(void *arg)
{
    struct sweep *sweep = arg;
    if (sweep->request.test.kind != KIND_PING)
        round_load_close_round(&sweep->load, sweep->planner, sweep->writer);
    leaf_load_close_round(sweep->leaf_load);
    sweep_congestion_close_round(sweep);
    announce_progress(sweep);
    sweep_end_wait(sweep);
}

/* Runs what the round's pings have left of it. */
static void run_tests(void *arg)
{
    struct sweep *sweep = arg;
    ping_batch_report(sweep->pings);
    if (sweep->planner->round.count == 0 || sweep_is_ending(sweep)) {
        on_round_finished(sweep);
    } else if (!round_client_run(sweep->client)) {
        sweep_end_wait(sweep);
        sweep_fail_for_memory(sweep);
    }
}

static bool run_rail_check(struct sweep *sweep)
{
    sweep->waiting = rail_check_run(sweep->rail_check);
    return sweep->waiting;
}

static void settle_rails(struct sweep *sweep)
{
    prepare_rails(sweep);
    map_stage_begin(sweep);
}

static bool map_uplinks(struct sweep *sweep)
{
    if (planner_map_uplinks(sweep->planner)) {
        map_stage_trace(sweep, &sweep->planner->traces);
        return true;
    }
    sweep->planned_coverage = sweep->planner->coverage;
    sweep_schedule_step(sweep);
    return prepare_for_hidden_routes(sweep);
}

static void make_clients(struct sweep *sweep)
{
    bool loads_leaves = sweep->request.fields.pattern == PATTERN_UPLINKS && !sweep->only;
    sweep->client =
        round_client_new(&sweep->sweeps->services, sweep->id, &sweep->request, sweep->planner,
                         (struct round_client_listener){on_report, on_round_finished, sweep});
    sweep->pings = ping_batch_new(&sweep->sweeps->services, &sweep->request, sweep->planner,
                                  (struct round_client_listener){on_report, run_tests, sweep});
    sweep->leaf_load = loads_leaves ? leaf_load_new(sweep->planner) : NULL;
    bool collective = sweep->request.spec.schedule.collective;
    sweep->collective = collective ? collective_run_new(sweep, announce_progress) : NULL;
    document_renew_hosts(sweep);
    if (!sweep->client || !round_load_init(&sweep->load, sweep->planner) ||
        !sweep_congestion_open(sweep) || (loads_leaves && !sweep->leaf_load) ||
        (collective && !sweep->collective))
        sweep_fail_for_memory(sweep);
}

static void begin(struct sweep *sweep)
{
    sweep->started_ms = clock_wall_ms();
    if (!sweep->request.fields.dry_run)
        announce_state(sweep);
}

static void run_round(struct sweep *sweep)
{
    link_writer_flush(sweep->writer);
    if (link_writer_is_behind(sweep->writer))
        return;
    if (collective_run_record(sweep->collective)) {
        sweep_schedule_step(sweep);
        return;
    }
    if (!lost_hosts_update(sweep))
        return;
    checkpoint_soon(sweep);
    enum planner_step step =
        sweep->request.fields.dry_run ? PLANNER_DONE : planner_next(sweep->planner);
    if (step == PLANNER_WAIT)
        return;
    sweep->waiting = step == PLANNER_RUN && sweep->planner->round.count > 0;
    if (sweep->waiting && !ping_batch_run(sweep->pings))
        run_tests(sweep);
    if (step == PLANNER_RUN && sweep->collective && sweep->planner->phase == PHASE_PATTERN)
        collective_run_start(sweep->collective);
    if (step == PLANNER_TRACE)
        map_stage_trace(sweep, &sweep->planner->traces);
    if (sweep->planner->out_of_memory)
        sweep_fail_for_memory(sweep);
    if (step == PLANNER_DONE)
        sweep->stage = sweep->request.fields.dry_run ? STAGE_CONCLUDE : STAGE_REDISCOVER;
    sweep_schedule_step(sweep);
}

static void compare_ports(struct sweep *sweep)
{
    events_compare_ports(&sweep->planner->events, &sweep->matrix,
                         discovery_close(sweep->rediscovery));
}

static void conclude(struct sweep *sweep)
{
    discovery_cancel(sweep->discovery);
    discovery_cancel(sweep->rediscovery);
    if (sweep->planner) {
        planner_conclude(sweep->planner);
        link_writer_flush(sweep->writer);
    }
    if (sweep->discovery)
        document_renew_hosts(sweep);
    checkpoint_note_fleet(sweep);
}

static void store_result(struct sweep *sweep)
{
    sweep->final = document_final(sweep, &sweep->verdict);
    sweep->waiting = true;
    store_put_sweep(sweep->sweeps->services.store, sweep->final, sweep_end_wait, sweep);
}

static void sweep_free(struct sweep *sweep)
{
    json_t *held[] = {sweep->error, sweep->unpassed, sweep->hosts, sweep->final, sweep->asked};
    for (size_t i = 0; i < ARRAY_LENGTH(held); i++)
        json_decref(held[i]);
    codec_clear(stored_sweep_members, &sweep->resumed);
    codec_clear(stored_sweep_members, &sweep->earlier);
    codec_clear(stored_sweep_members, &sweep->baseline);
    rail_check_free(sweep->rail_check);
    round_load_free(&sweep->load);
    collective_run_free(sweep->collective);
    ping_batch_free(sweep->pings);
    round_client_free(sweep->client);
    link_writer_free(sweep->writer);
    planner_free(sweep->planner);
    leaf_load_free(sweep->leaf_load);
    trace_client_free(sweep->tracer);
    leaves_free(sweep->leaves);
    topology_files_clear(&sweep->files);
    port_matrix_free(&sweep->matrix);
    discovery_free(sweep->discovery);
    discovery_free(sweep->rediscovery);
    sweep_request_free(&sweep->request);
    members_unref(sweep->members);
    config_unref(sweep->config);
    timer_stop(&sweep->step);
    timer_stop(&sweep->checkpoint);
    free(sweep->congestion);
    free(sweep->host_leaves);
    free(sweep->only);
    free(sweep);
}

static void end(struct sweep *sweep)
{
    log_info("sweep %s ended: %s, %zu suspects", sweep->id, verdict_name(sweep->verdict),
             sweep->planner ? sweep->planner->suspects.count : 0);
    if (sweep->sweeps->ended)
        sweep->sweeps->ended(sweep->final, sweep->sweeps->ended_arg);
    notify(sweep, SWEEP_EVENT_DONE, sweep->final);
    LIST_REMOVE(sweep, link);
    if (--sweep->sweeps->live_count == 0 && sweep->sweeps->closing)
        sweep->sweeps->closed(sweep->sweeps->closed_arg);
    sweep_free(sweep);
}

static void on_step(void *arg)
{
    static void (*const stages[])(struct sweep * sweep) = {
        [STAGE_LOAD_RESUMED] = resume_load,
        [STAGE_LOAD_EARLIER] = repeat_load_earlier,
        [STAGE_LOAD_UNPASSED] = repeat_load_unpassed,
        [STAGE_LOAD_BASELINE] = prepare_load_baseline,
        [STAGE_LOAD_FILES] = map_stage_load_files,
        [STAGE_DISCOVER] = lost_hosts_discover,
        [STAGE_PORT_MATRIX] = prepare_port_matrix,
        [STAGE_SETTLE_RAILS] = settle_rails,
        [STAGE_PLAN] = prepare_planner,
        [STAGE_MAKE_CLIENTS] = make_clients,
        [STAGE_BEGIN] = begin,
        [STAGE_REDISCOVER] = lost_hosts_rediscover,
        [STAGE_COMPARE_PORTS] = compare_ports,
        [STAGE_CONCLUDE] = conclude,
        [STAGE_STORE] = store_result,
    };
    /* Each of these is run until it returns false. */
    static bool (*const loops[STAGE_END])(struct sweep * sweep) = {
        [STAGE_RAIL_CHECK] = run_rail_check,
        [STAGE_PLACE_PORTS] = map_stage_place_ports,
        [STAGE_MAP_UPLINKS] = map_uplinks,
    };
    struct sweep *sweep = arg;
    if (sweep->waiting)
        return;
    if (sweep->stage < STAGE_CONCLUDE && sweep_is_ending(sweep))
        sweep->stage = STAGE_CONCLUDE;
    if ((sweep->stage == STAGE_PORT_MATRIX && discovery_pending(sweep->discovery) > 0) ||
        (sweep->stage == STAGE_COMPARE_PORTS && discovery_pending(sweep->rediscovery) > 0) ||
        (sweep->stage == STAGE_STORE && sweep->writer && !link_writer_is_idle(sweep->writer)))
        return;
    if (sweep->stage == STAGE_TAKE_LINKS) {
        resume_take_links(sweep);
    } else if (sweep->stage == STAGE_ROUNDS) {
        run_round(sweep);
    } else if (sweep->stage == STAGE_END) {
        end(sweep);
    } else {
        if (!loops[sweep->stage])
            stages[sweep->stage](sweep);
        else if (loops[sweep->stage](sweep))
            return;
        sweep->stage++;
        sweep_schedule_step(sweep);
    }
}

struct sweep *sweep_new(struct sweeps *sweeps, json_t *asked, struct sweep_request *request,
                        struct topology_files *files, const struct config *config)
{
    struct sweep *sweep = malloc(sizeof *sweep);
    if (!sweep) {
        sweep_request_free(request);
        return NULL;
    }
    *sweep = (struct sweep){
        .sweeps = sweeps,
        .config = config_ref(config),
        .members = members_ref(membership_current(sweeps->services.membership)),
        .asked = json_incref(asked),
        .is_of_fleet = asked != request->body,
        .request = *request,
        .created_ms = clock_wall_ms(),
    };
    timer_init(&sweep->step, sweeps->services.base, on_step, sweep);
    timer_init(&sweep->checkpoint, sweeps->services.base, checkpoint_on_timer, sweep);
    text_random_hex(sweep->id, SWEEP_ID_DIGITS + 1);
    announce_state(sweep);
    if (files) {
        sweep->files = *files;
        *files = (struct topology_files){0};
        map_stage_store_files(sweep);
    }
    sweep_schedule_step(sweep);
    return sweep;
}

void sweep_set_owner(struct sweep *sweep, struct sweep_owner owner)
{
    sweep->owner = owner;
}

const struct planner *sweep_planner(const struct sweep *sweep)
{
    return sweep->planner;
}

void sweep_watch(struct sweep *sweep, struct sweep_watcher *watcher)
{
    LIST_INSERT_HEAD(&sweep->watchers, watcher, link);
}

void sweep_unwatch(struct sweep_watcher *watcher)
{
    LIST_REMOVE(watcher, link);
}
