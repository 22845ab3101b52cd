/* Takes an acceptance through its sweeps, and reads the hosts before the first and after each. As
 * in a sweep, callbacks only schedule the next turn, which then runs from the event loop. */
#include <stdlib.h>

#include "accept/internal.h"
#include "base/log.h"
#include "base/mailbox.h"
#include "store/acceptances.h"

#define PAUSE_NS NS_PER_S

static void read_again(struct acceptance *acceptance);
static void start_sweep(struct acceptance *acceptance);

static void go_on(struct acceptance *acceptance, void (*next)(struct acceptance *),
                  int64_t after_ns)
{
    acceptance->next = next;
    timer_start(&acceptance->turn, after_ns);
}

static void end_wait(void *arg)
{
    struct acceptance *acceptance = arg;
    acceptance->waiting = false;
    timer_start(&acceptance->turn, 0);
}

static void notify(struct acceptance *acceptance, enum sweep_event event, json_t *data)
{
    struct sweep_watcher *following = LIST_FIRST(&acceptance->watchers);
    while (following) {
        struct sweep_watcher *watcher = following;
        following = LIST_NEXT(watcher, link);
        watcher->notify(watcher, event, data);
    }
}

static void save(struct acceptance *acceptance, bool announce)
{
    host_document_renew(acceptance, false);
    json_t *document = acceptance_document(acceptance);
    store_put_acceptance(acceptance->acceptances->services.store, document, NULL, NULL);
    if (announce)
        notify(acceptance, SWEEP_EVENT_STATE, document);
    json_decref(document);
}

static void on_tick(void *arg)
{
    struct acceptance *acceptance = arg;
    json_t *progress = accept_document_progress(acceptance, false);
    acceptance->ratio = json_number_value(json_object_get(progress, "ratio"));
    notify(acceptance, SWEEP_EVENT_PROGRESS, progress);
    json_decref(progress);
}

/* Ending. */

static void halt(struct acceptance *acceptance)
{
    if (acceptance->sweep && !acceptance->acceptances->closed)
        sweep_cancel(acceptance->sweep);
    timer_start(&acceptance->turn, 0);
}

void acceptance_cancel(struct acceptance *acceptance)
{
    if (acceptance_is_ending(acceptance) || acceptance->final)
        return;
    acceptance->cancelled = true;
    halt(acceptance);
}

void acceptance_fail(struct acceptance *acceptance, const char *code, const char *detail,
                     const char *hint)
{
    if (acceptance_is_ending(acceptance) || acceptance->final)
        return;
    acceptance->error =
        json_pack("{ss ss ss ss ss}", "code", code, "side", "local", "stage",
                  acceptance->started_ms ? "run" : "prepare", "detail", detail, "hint", hint);
    acceptance->cancelled = !acceptance->error;
    halt(acceptance);
}

static void fail_for_memory(struct acceptance *acceptance)
{
    acceptance_fail(acceptance, "setup_failed",
                    "The host that runs the acceptance is out of memory.",
                    "Accept fewer hosts at once, or start it on another host.");
}

static void acceptance_free(struct acceptance *acceptance)
{
    json_t *held[] = {acceptance->error, acceptance->final, acceptance->warnings,
                      acceptance->described_hosts};
    for (size_t i = 0; i < ARRAY_LENGTH(held); i++)
        json_decref(held[i]);
    for (size_t i = 0; i < acceptance->suspect_count; i++)
        json_decref(acceptance->suspects[i].json);
    for (size_t i = 0; i < ACCEPT_MAX_PERIODS; i++)
        json_decref(acceptance->timeline[i].events);
    stage_figures_free(acceptance);
    ports_free(acceptance);
    discovery_free(acceptance->first_reading);
    discovery_free(acceptance->reading);
    topology_files_clear(&acceptance->files);
    accept_request_free(&acceptance->request);
    config_unref(acceptance->config);
    timer_stop(&acceptance->turn);
    free(acceptance->suspects);
    free(acceptance);
}

static void end(struct acceptance *acceptance)
{
    struct acceptances *acceptances = acceptance->acceptances;
    log_info("acceptance %s ended: %s, %zu suspects", acceptance->id,
             wire_text(acceptance->final, "verdict"), acceptance->suspect_count);
    notify(acceptance, SWEEP_EVENT_DONE, acceptance->final);
    LIST_REMOVE(acceptance, link);
    acceptance_free(acceptance);
    if (--acceptances->live_count == 0 && acceptances->closed)
        acceptances->closed(acceptances->closed_arg);
}

static void end_stage(struct stage *stage, enum stage_state state)
{
    if (stage->state != STATE_RUNNING)
        return;
    stage->state = state;
    stage->ended_ms = clock_wall_ms();
}

static void conclude(struct acceptance *acceptance)
{
    timer_stop(&acceptance->tick);
    discovery_cancel(acceptance->first_reading);
    discovery_cancel(acceptance->reading);
    for (size_t i = 0; i < ACCEPT_STAGE_COUNT; i++)
        end_stage(&acceptance->stages[i], acceptance->error ? STATE_FAILED : STATE_CANCELLED);
    if (acceptance->is_of_fleet)
        judgement_check_fleet(acceptance);
    host_document_renew(acceptance, true);
    json_t *final = accept_document_final(acceptance);
    acceptance->final = final ? final : json_null();
    acceptance->next = end;
    acceptance->waiting = true;
    store_put_acceptance(acceptance->acceptances->services.store, final, end_wait, acceptance);
}

static void on_turn(void *arg)
{
    struct acceptance *acceptance = arg;
    if (acceptance->waiting)
        return;
    if (acceptance_is_ending(acceptance) && !acceptance->final)
        conclude(acceptance);
    else
        acceptance->next(acceptance);
}

/* Sweeps. */

static void begin_stage(struct acceptance *acceptance)
{
    running_stage(acceptance)->state = STATE_RUNNING;
    running_stage(acceptance)->started_ms = clock_wall_ms();
}

static void advance(struct acceptance *acceptance)
{
    enum stage_name before = steps_stage(acceptance->step);
    int64_t spent_ns = clock_now_ns() - acceptance->sweep_began_ns;
    if (before == ACCEPT_INVENTORY) {
        acceptance->started_ms = clock_wall_ms();
        steps_mark_skipped(acceptance);
    }
    if (!acceptance->repeats)
        steps_advance(acceptance);
    bool last = acceptance->step == STEP_COUNT || acceptance->request.fields.dry_run;
    bool same = !last && steps_stage(acceptance->step) == before;
    if (!same)
        end_stage(&acceptance->stages[before], STATE_COMPLETED);
    if (last) {
        conclude(acceptance);
        return;
    }
    if (!same)
        begin_stage(acceptance);
    save(acceptance, !same);
    /* Periods that end at once must not follow each other at once. */
    go_on(acceptance, start_sweep, same && before == ACCEPT_BURN_IN ? PAUSE_NS - spent_ns : 0);
}

static void begin_reading(struct acceptance *acceptance)
{
    acceptance->reading_since_ns = clock_now_ns();
    read_again(acceptance);
}

static void on_sweep_event(struct sweep_watcher *watcher, enum sweep_event event, json_t *data)
{
    struct acceptance *acceptance = CONTAINER_OF(watcher, struct acceptance, watcher);
    const struct planner *planner = sweep_planner(acceptance->sweep);
    if (event != SWEEP_EVENT_DONE)
        return;
    sweep_unwatch(watcher);
    outcome_take(acceptance, planner, data);
    acceptance->sweep = NULL;
    acceptance->next = acceptance->step == STEP_INVENTORY ? advance : begin_reading;
    end_wait(acceptance);
    const json_t *error = json_object_get(data, "error");
    if (!planner && json_is_object(error) && acceptance->step == STEP_INVENTORY)
        acceptance_fail(acceptance, wire_text(error, "code"), wire_text(error, "detail"),
                        wire_text(error, "hint"));
}

static void start_sweep(struct acceptance *acceptance)
{
    struct problem problem;
    const struct topology *topology = acceptance->files.topology;
    struct topology_files files = {json_incref(acceptance->files.stored),
                                   topology ? topology_ref(topology) : NULL};
    json_t *body = step_request_body(acceptance);
    problem_no_memory(&problem);
    acceptance->sweep = body ? sweeps_start(acceptance->acceptances->sweeps, body, &files,
                                            acceptance->config, &problem)
                             : NULL;
    json_decref(body);
    topology_files_clear(&files);
    if (!acceptance->sweep && problem.status == 429) {
        go_on(acceptance, start_sweep, PAUSE_NS); /* until one of the host's sweeps has ended */
    } else if (!acceptance->sweep) {
        acceptance_fail(acceptance, problem.code, problem.detail,
                        "One of its sweeps was refused. Change the request and send it again.");
    } else {
        acceptance->waiting = true;
        acceptance->sweep_began_ns = clock_now_ns();
        if (acceptance->step == STEP_BURN_IN)
            timeline_begin_period(acceptance);
        sweep_set_owner(
            acceptance->sweep,
            (struct sweep_owner){stage_figures_offer_ports, stage_figures_note_report, acceptance});
        sweep_watch(acceptance->sweep, &acceptance->watcher);
    }
}

/* Reading the hosts. */

static void on_answer(uint32_t host, enum fault_code fault, void *arg)
{
    struct acceptance *acceptance = arg;
    (void)host, (void)fault;
    if (discovery_pending(acceptance->reading ? acceptance->reading : acceptance->first_reading) ==
        0)
        timer_start(&acceptance->turn, 0);
}

/* `next` is called once every host has answered, or has been given up. */
static struct discovery *ask_hosts(struct acceptance *acceptance,
                                   void (*next)(struct acceptance *acceptance))
{
    const struct accept_request *request = &acceptance->request;
    struct discovery *reading =
        discovery_new(&acceptance->acceptances->services, &request->hosts,
                      clock_ns(request->fields.lost_host_timeout_s), on_answer, acceptance);
    if (!reading) {
        fail_for_memory(acceptance);
        return NULL;
    }
    acceptance->next = next;
    discovery_want_details(reading);
    for (uint32_t host = 0; host < request->hosts.count; host++)
        if (!acceptance->hosts || ports_host_takes_part(acceptance, host))
            discovery_ask(reading, host);
    return reading;
}

static void take_reading(struct acceptance *acceptance)
{
    discovery_cancel(acceptance->reading);
    if (readings_lack_a_host(acceptance) &&
        clock_seconds(clock_now_ns() - acceptance->reading_since_ns) <
            acceptance->request.fields.lost_host_timeout_s) {
        go_on(acceptance, read_again, PAUSE_NS);
        return;
    }
    readings_compare(acceptance);
    advance(acceptance);
}

static void read_again(struct acceptance *acceptance)
{
    discovery_free(acceptance->reading);
    acceptance->reading = ask_hosts(acceptance, take_reading);
}

static void take_first_reading(struct acceptance *acceptance)
{
    char error[ACCEPT_SENTENCE_BYTES];
    discovery_cancel(acceptance->first_reading);
    acceptance->read_ms = clock_wall_ms();
    if (!ports_lay_out(acceptance, error, sizeof error)) {
        acceptance_fail(acceptance, "no_device", error, "GET /v1/host shows each port's rail.");
        return;
    }
    spares_choose_ports(acceptance);
    uint32_t count = 0;
    for (uint32_t host = 0; host < acceptance->matrix.host_count; host++)
        count += ports_host_takes_part(acceptance, host);
    text_format(error, sizeof error, "Fewer than two hosts can take part. %s",
                running_stage(acceptance)->why);
    if (count < 2)
        acceptance_fail(acceptance, "peer_unreachable", error, "See each host's error in hosts.");
    else
        start_sweep(acceptance);
}

static void read_first(struct acceptance *acceptance)
{
    acceptance->first_reading = ask_hosts(acceptance, take_first_reading);
}

static void on_baseline(json_t *document, const struct problem *failure, void *arg)
{
    struct acceptance *acceptance = arg;
    struct problem problem;
    if (!failure && !(acceptance->request.baseline = accept_baseline_of(document, &problem)))
        failure = &problem;
    if (failure)
        acceptance_fail(acceptance, failure->code, failure->detail,
                        "A baseline's id means something only on the host that ran it. Elsewhere, "
                        "give its document.");
    end_wait(acceptance);
}

static void load_baseline(struct acceptance *acceptance)
{
    const char *id = json_string_value(acceptance->request.fields.baseline);
    go_on(acceptance, read_first, 0);
    if (!id)
        return;
    timer_stop(&acceptance->turn);
    acceptance->waiting = true;
    store_get_acceptance(acceptance->acceptances->services.store, id, on_baseline, acceptance);
}

struct acceptance *acceptance_new(struct acceptances *acceptances, struct accept_request *request,
                                  struct topology_files *files, const struct config *config)
{
    struct acceptance *acceptance = calloc(1, sizeof *acceptance);
    if (!acceptance)
        return NULL;
    acceptance->acceptances = acceptances;
    acceptance->config = config_ref(config);
    acceptance->request = *request;
    acceptance->created_ms = clock_wall_ms();
    acceptance->created_ns = clock_now_ns();
    acceptance->watcher.notify = on_sweep_event;
    acceptance->warnings = json_array();
    if (files) {
        acceptance->files = *files;
        *files = (struct topology_files){0};
    }
    text_random_hex(acceptance->id, SWEEP_ID_DIGITS + 1);
    timer_init(&acceptance->turn, acceptances->services.base, on_turn, acceptance);
    timer_init_periodic(&acceptance->tick, acceptances->services.base, on_tick, acceptance);
    timer_start(&acceptance->tick, NS_PER_S);
    begin_stage(acceptance);
    save(acceptance, false);
    go_on(acceptance, load_baseline, 0);
    return acceptance;
}

void acceptance_watch(struct acceptance *acceptance, struct sweep_watcher *watcher)
{
    LIST_INSERT_HEAD(&acceptance->watchers, watcher, link);
}
