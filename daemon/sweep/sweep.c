/* A sweep's life on the host that runs it. Whatever happens only nudges it; each step is then taken
 * from the loop, so that no callback finds the sweep changed or freed under it. */
#include <event2/event.h>
#include <stdlib.h>

#include "base/log.h"
#include "store/sweeps.h"
#include "sweep/internal.h"

void sweep_nudge(void *sweep)
{
    evtimer_add(((struct sweep *)sweep)->step, &(struct timeval){0});
}

void sweep_resume(struct sweep *sweep)
{
    sweep->waiting = false;
    sweep_nudge(sweep);
}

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

static void announce_progress(struct sweep *sweep)
{
    json_t *progress = document_progress(sweep);
    notify(sweep, SWEEP_EVENT_PROGRESS, progress);
    json_decref(progress);
}

static bool is_ending(const struct sweep *sweep)
{
    return sweep->cancelled || sweep->error || sweep->stage >= STAGE_CONCLUDE;
}

static void halt(struct sweep *sweep)
{
    discovery_cancel(sweep->discovery);
    discovery_cancel(sweep->closing_call);
    if (sweep->rail_check && sweep->waiting)
        rail_check_stop(sweep->rail_check);
    if (sweep->stage == STAGE_ROUNDS && sweep->waiting)
        round_client_stop(sweep->client);
    sweep_nudge(sweep);
}

void sweep_cancel(struct sweep *sweep)
{
    if (is_ending(sweep))
        return;
    sweep->cancelled = true;
    halt(sweep);
}

void sweep_fail(struct sweep *sweep, const char *code, const char *detail, const char *hint)
{
    if (is_ending(sweep))
        return;
    sweep->error =
        json_pack("{ss ss ss ss ss}", "code", code, "side", "local", "stage",
                  sweep->stage < STAGE_ROUNDS ? "prepare" : "run", "detail", detail, "hint", hint);
    sweep->cancelled = !sweep->error;
    halt(sweep);
}

void sweep_fail_for_memory(struct sweep *sweep)
{
    sweep_fail(sweep, "setup_failed", "The host that runs the sweep is out of memory.",
               "Sweep fewer links at once, or start the sweep on another host.");
}

void sweep_interrupt(struct sweep *sweep)
{
    sweep_fail(sweep, "interrupted", "The daemon stopped before the sweep had ended.",
               "Give its id as resume once the daemon is back.");
}

static void on_report(size_t trial, const struct report *report, void *arg)
{
    struct sweep *sweep = arg;
    struct planner *planner = sweep->planner;
    round_load_note(&sweep->load, trial, report);
    link_writer_note_report(sweep->writer, planner->round.trials[trial].ports, report);
    planner_record(planner, trial, &report->outcome, report);
    if (!is_ending(sweep))
        lost_hosts_note_trial(sweep, planner->round.trials[trial].ports);
}

static void on_round_finished(void *arg)
{
    struct sweep *sweep = arg;
    if (sweep->request.test.kind != KIND_PING)
        round_load_close_round(&sweep->load, sweep->planner, sweep->writer);
    announce_progress(sweep);
    sweep_resume(sweep);
}

static void run_rail_check(struct sweep *sweep)
{
    sweep->waiting = rail_check_run(sweep->rail_check);
    if (sweep->waiting)
        return;
    sweep->stage = STAGE_PLAN;
    sweep_nudge(sweep);
}

static void plan(struct sweep *sweep)
{
    if (!prepare_planner(sweep))
        return;
    sweep->client =
        round_client_new(&sweep->sweeps->services, sweep->id, &sweep->request, sweep->planner,
                         (struct round_client_listener){on_report, on_round_finished, sweep});
    sweep->hosts = document_hosts(sweep);
    sweep->started_ns = clock_now_ns();
    if (!sweep->client || !round_load_init(&sweep->load, sweep->planner))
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
    lost_hosts_update(sweep);
    checkpoint_soon(sweep);
    enum planner_step step =
        sweep->request.fields.dry_run ? PLANNER_DONE : planner_next(sweep->planner);
    if (step == PLANNER_WAIT)
        return;
    if (step == PLANNER_RUN && sweep->planner->round.count > 0)
        sweep->waiting = round_client_run(sweep->client);
    if (sweep->planner->out_of_memory ||
        (step == PLANNER_RUN && sweep->planner->round.count > 0 && !sweep->waiting))
        sweep_fail_for_memory(sweep);
    if (step == PLANNER_DONE)
        sweep->stage = sweep->request.fields.dry_run ? STAGE_CONCLUDE : STAGE_CALL_AGAIN;
    sweep_nudge(sweep);
}

static void compare_ports(struct sweep *sweep)
{
    events_compare_ports(sweep->planner->events, &sweep->matrix,
                         discovery_close(sweep->closing_call));
}

static void conclude(struct sweep *sweep)
{
    discovery_cancel(sweep->discovery);
    discovery_cancel(sweep->closing_call);
    if (sweep->planner) {
        planner_conclude(sweep->planner);
        link_writer_flush(sweep->writer);
    }
    json_decref(sweep->hosts);
    sweep->hosts = sweep->discovery ? document_hosts(sweep) : NULL;
}

static void on_stored(void *sweep)
{
    sweep_resume(sweep);
}

static void store_result(struct sweep *sweep)
{
    sweep->final = document_build(sweep, true);
    sweep->waiting = true;
    store_put_sweep(sweep->sweeps->services.store, sweep->final, on_stored, sweep);
}

static void sweep_free(struct sweep *sweep)
{
    json_t *held[] = {sweep->error, sweep->earlier, sweep->unpassed, sweep->baseline,
                      sweep->hosts, sweep->final,   sweep->asked,    sweep->resumed};
    for (size_t i = 0; i < ARRAY_LENGTH(held); i++)
        json_decref(held[i]);
    rail_check_free(sweep->rail_check);
    round_load_free(&sweep->load);
    round_client_free(sweep->client);
    link_writer_free(sweep->writer);
    planner_free(sweep->planner);
    port_matrix_free(&sweep->matrix);
    discovery_free(sweep->discovery);
    discovery_free(sweep->closing_call);
    sweep_request_free(&sweep->request);
    config_unref(sweep->config);
    if (sweep->step)
        event_free(sweep->step);
    if (sweep->checkpoint)
        event_free(sweep->checkpoint);
    free(sweep->only);
    free(sweep);
}

static void end(struct sweep *sweep)
{
    const char *verdict = json_string_value(json_object_get(sweep->final, "verdict"));
    log_info("sweep %s ended: %s, %zu suspects", sweep->id, verdict ? verdict : "no result",
             json_array_size(json_object_get(sweep->final, "suspects")));
    notify(sweep, SWEEP_EVENT_DONE, sweep->final);
    sweeps_forget(sweep->sweeps, sweep);
    sweep_free(sweep);
}

static void on_step(evutil_socket_t fd, short what, void *arg)
{
    static void (*const stages[])(struct sweep * sweep) = {
        [STAGE_LOAD_RESUMED] = resume_load,
        [STAGE_LOAD_EARLIER] = repeat_load_earlier,
        [STAGE_LOAD_UNPASSED] = repeat_load_unpassed,
        [STAGE_LOAD_BASELINE] = prepare_load_baseline,
        [STAGE_CALL_ROLL] = lost_hosts_discover,
        [STAGE_LAY_OUT] = prepare_port_matrix,
        [STAGE_PLAN] = plan,
        [STAGE_BEGIN] = begin,
        [STAGE_CALL_AGAIN] = lost_hosts_call_again,
        [STAGE_COMPARE_PORTS] = compare_ports,
        [STAGE_CONCLUDE] = conclude,
        [STAGE_STORE] = store_result,
    };
    (void)fd, (void)what;
    struct sweep *sweep = arg;
    if (sweep->waiting)
        return;
    if (sweep->stage < STAGE_CONCLUDE && is_ending(sweep))
        sweep->stage = STAGE_CONCLUDE;
    if ((sweep->stage == STAGE_LAY_OUT && discovery_pending(sweep->discovery) > 0) ||
        (sweep->stage == STAGE_COMPARE_PORTS && discovery_pending(sweep->closing_call) > 0) ||
        (sweep->stage == STAGE_STORE && sweep->writer && !link_writer_is_idle(sweep->writer)))
        return;
    if (sweep->stage == STAGE_RAIL_CHECK) {
        run_rail_check(sweep);
    } else if (sweep->stage == STAGE_TAKE_LINKS) {
        resume_take_links(sweep);
    } else if (sweep->stage == STAGE_ROUNDS) {
        run_round(sweep);
    } else if (sweep->stage == STAGE_END) {
        end(sweep);
    } else {
        stages[sweep->stage](sweep);
        sweep->stage++;
        sweep_nudge(sweep);
    }
}

struct sweep *sweep_new(struct sweeps *sweeps, struct sweep_request *request,
                        const struct config *config)
{
    struct sweep *sweep = malloc(sizeof *sweep);
    if (!sweep) {
        sweep_request_free(request);
        return NULL;
    }
    *sweep = (struct sweep){
        .sweeps = sweeps,
        .config = config_ref(config),
        .asked = json_incref(request->body),
        .request = *request,
        .created_ms = clock_wall_ms(),
        .step = evtimer_new(sweeps->services.base, on_step, sweep),
        .checkpoint = evtimer_new(sweeps->services.base, checkpoint_on_timer, sweep),
    };
    if (!sweep->step || !sweep->checkpoint) {
        sweep_free(sweep);
        return NULL;
    }
    text_random_hex(sweep->id, SWEEP_ID_DIGITS + 1);
    announce_state(sweep);
    sweep_nudge(sweep);
    return sweep;
}

json_t *sweep_document(const struct sweep *sweep)
{
    return document_build(sweep, false);
}

void sweep_watch(struct sweep *sweep, struct sweep_watcher *watcher)
{
    LIST_INSERT_HEAD(&sweep->watchers, watcher, link);
}

void sweep_unwatch(struct sweep_watcher *watcher)
{
    LIST_REMOVE(watcher, link);
}
