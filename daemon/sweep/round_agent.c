#include "sweep/round_agent.h"

#include <event2/event.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/mailbox.h"
#include "base/text.h"
#include "peer/peers.h"
#include "sweep/protocol.h"
#include "sweep/sweep_fields.h"

#define MAX_DUTIES 1024
#define MAX_PATIENCE_S 3600
/* How long a stopped round is remembered, so that a late call cannot start it again. */
#define LINGER_NS (30 * NS_PER_S)

struct task {
    struct test_watcher watcher;
    struct duty *duty;
    struct test *test; /* NULL once it has ended */
    bool ready;
    bool late;
    json_t *excuse; /* the error to report, when the agent itself cancelled the test */
    json_t *report;
    int64_t start_ns;
    int64_t end_ns;
};

struct duty {
    LIST_ENTRY(duty) link;
    struct duties *duties;
    char sweep[SWEEP_ID_BYTES]; /* empty once a later round has come */
    json_int_t round;
    enum test_keep keep;
    bool shared;
    bool together; /* a test that misses the gate is of no use */
    bool open;
    bool stopped;
    bool impatient;
    struct peer_request *waiting;
    struct event *hold;
    struct event *lease;
    struct event *patience;
    size_t live;
    size_t task_count;
    struct task tasks[];
};

static void arm(struct event *timer, int64_t ns)
{
    struct timeval delay = clock_timeval(ns);
    evtimer_add(timer, &delay);
}

static json_t *collect_reports(const struct duty *duty)
{
    json_t *reports = json_array();
    int64_t now_ns = clock_now_ns();
    for (const struct task *task = duty->tasks; task < duty->tasks + duty->task_count; task++) {
        if (task->end_ns) {
            json_object_set_new(task->report, "started_ago_ns",
                                json_integer(now_ns - task->start_ns));
            json_object_set_new(task->report, "ended_ago_ns", json_integer(now_ns - task->end_ns));
        }
        json_array_append(reports, task->report ? task->report : json_null());
    }
    return reports;
}

/* NULL unless the task's test is queued. */
static const char *queued_side(const struct task *task)
{
    return task->test ? json_string_value(json_object_get(test_document(task->test), "queued_on"))
                      : NULL;
}

/* Sweeps take turns at a port. The other's test may itself be waiting at a gate, for a port that
 * this round holds, so this one's gate does not wait for it. */
static bool awaits_its_turn(const struct task *task)
{
    return !task->duty->together && queued_side(task) && test_is_behind_sweep(task->test);
}

static bool is_ready(const struct duty *duty)
{
    for (size_t i = 0; i < duty->task_count; i++)
        if (duty->tasks[i].test && !duty->tasks[i].ready && !awaits_its_turn(&duty->tasks[i]))
            return false;
    return true;
}

static void reply(struct duty *duty)
{
    struct peer_request *request = duty->waiting;
    if (!request)
        return;
    duty->waiting = NULL;
    evtimer_del(duty->hold);
    peer_request_reply(request, duty->live > 0
                                    ? json_pack("{sb}", "ready", is_ready(duty))
                                    : json_pack("{so}", "reports", collect_reports(duty)));
}

static void reply_if_changed(struct duty *duty)
{
    if (duty->live == 0 || (!duty->open && !duty->stopped && is_ready(duty)))
        reply(duty);
}

static void duty_free(struct duty *duty)
{
    reply(duty);
    for (size_t i = 0; i < duty->task_count; i++) {
        json_decref(duty->tasks[i].report);
        json_decref(duty->tasks[i].excuse);
    }
    struct event *timers[] = {duty->hold, duty->lease, duty->patience};
    for (size_t i = 0; i < ARRAY_LENGTH(timers); i++)
        if (timers[i])
            event_free(timers[i]);
    LIST_REMOVE(duty, link);
    duty->duties->count--;
    free(duty);
}

static void cancel_task(struct task *task, enum fault_code code, enum fault_side side,
                        const char *detail)
{
    struct fault fault = {0};
    if (!task->test || task->excuse)
        return;
    fault_set(&fault, code, "%s", detail);
    fault.side = side;
    text_copy(fault.stage, sizeof fault.stage, "queue");
    task->excuse = protocol_error(&fault);
    test_cancel(task->test);
}

static void stop(struct duty *duty, enum fault_code code, const char *detail)
{
    duty->stopped = true;
    arm(duty->lease, LINGER_NS);
    for (size_t i = 0; i < duty->task_count; i++)
        cancel_task(&duty->tasks[i], code, FAULT_SIDE_LOCAL, detail);
}

/* The round does not wait for somebody else's test. */
static void give_up_if_queued(struct task *task)
{
    const char *side = queued_side(task);
    if (side && task->duty->impatient && !awaits_its_turn(task))
        cancel_task(task, FAULT_QUEUE_TIMEOUT,
                    strcmp(side, "local") == 0 ? FAULT_SIDE_LOCAL : FAULT_SIDE_REMOTE,
                    "Another test or other traffic kept the port busy.");
}

static void on_ready(struct task *task)
{
    task->ready = true;
    task->late = task->duty->open;
    if (task->late && task->duty->together)
        cancel_task(task, FAULT_QUEUE_TIMEOUT, FAULT_SIDE_PATH,
                    "It connected too late to share the port with the others.");
    else if (task->late)
        test_open_gate(task->test);
}

static void on_done(struct task *task, const json_t *document)
{
    struct duty *duty = task->duty;
    const char *verdict = json_string_value(json_object_get(document, "verdict"));
    const char *state = json_string_value(json_object_get(document, "state"));
    bool failed = verdict && strcmp(verdict, "fail") == 0;
    task->report = protocol_report(document, duty->keep == TEST_KEEP_ALWAYS ||
                                                 (duty->keep == TEST_KEEP_FAILED && failed));
    if (task->excuse && state && strcmp(state, "cancelled") == 0)
        json_object_set(task->report, "error", task->excuse);
    if (task->late)
        json_object_set_new(task->report, "late", json_true());
    if (!test_window(task->test, &task->start_ns, &task->end_ns))
        task->end_ns = 0;
    task->test = NULL;
    duty->live--;
}

static void on_test_event(struct test_watcher *watcher, enum test_event event, json_t *data)
{
    struct task *task = CONTAINER_OF(watcher, struct task, watcher);
    if (event == TEST_EVENT_STATE)
        give_up_if_queued(task);
    else if (event == TEST_EVENT_READY)
        on_ready(task);
    else if (event == TEST_EVENT_DONE)
        on_done(task, data);
    reply_if_changed(task->duty);
}

static void on_hold(evutil_socket_t fd, short what, void *duty)
{
    (void)fd, (void)what;
    reply(duty);
}

static void on_patience(evutil_socket_t fd, short what, void *arg)
{
    (void)fd, (void)what;
    struct duty *duty = arg;
    duty->impatient = true;
    for (size_t i = 0; i < duty->task_count; i++)
        give_up_if_queued(&duty->tasks[i]);
}

static void on_lease(evutil_socket_t fd, short what, void *arg)
{
    (void)fd, (void)what;
    struct duty *duty = arg;
    if (duty->stopped && duty->live == 0)
        duty_free(duty);
    else
        stop(duty, FAULT_PEER_LOST, "The host that runs the sweep stopped calling.");
}

/* A body that cannot be read comes from another version. */
static json_t *refusal_of(const struct problem *problem)
{
    enum fault_code code = fault_code_from_name(problem->code);
    if (code == FAULT_NONE)
        code = problem->status == 400 ? FAULT_PEER_INCOMPATIBLE : FAULT_INTERRUPTED;
    return protocol_refusal(code, problem->detail);
}

static void start_task(struct task *task, const json_t *shape, json_t *trial)
{
    struct duty *duty = task->duty;
    char group[SWEEP_ID_BYTES + 24];
    text_format(group, sizeof group, "%s/%" JSON_INTEGER_FORMAT, duty->sweep, duty->round);
    const struct test_options options = {
        .keep = duty->keep, .group = duty->shared ? group : NULL, .gated = !duty->open};
    struct request request;
    struct problem problem;
    json_t *body = json_deep_copy(shape);
    json_object_update_recursive(body, trial);
    if (request_parse_echo(body, duty->duties->config, &request, &problem))
        task->test = tests_start(duty->duties->tests, &request, &options, &problem);
    json_decref(body);
    if (!task->test) {
        task->report = refusal_of(&problem);
        return;
    }
    task->watcher.notify = on_test_event;
    test_watch(task->test, &task->watcher);
    duty->live++;
}

static void start_tasks(struct duty *duty, const json_t *body)
{
    json_int_t keep = json_integer_value(json_object_get(body, "keep"));
    double patience_s = json_number_value(json_object_get(body, "patience_s"));
    duty->keep = keep == KEEP_TESTS_NONE     ? TEST_KEEP_NEVER
                 : keep == KEEP_TESTS_FAILED ? TEST_KEEP_FAILED
                                             : TEST_KEEP_ALWAYS;
    duty->shared = json_is_true(json_object_get(body, "shared"));
    duty->together = json_is_true(json_object_get(body, "together"));
    duty->open = json_is_true(json_object_get(body, "open"));
    const char *peer;
    const json_t *introduction;
    json_object_foreach (json_object_get(body, "introductions"), peer, introduction)
        peers_introduce(duty->duties->peers, peer, introduction);
    arm(duty->patience, clock_ns(fmin(fmax(patience_s, 0), MAX_PATIENCE_S)));
    for (size_t i = 0; i < duty->task_count; i++) {
        duty->tasks[i].duty = duty;
        if (json_is_true(json_object_get(body, "stop")))
            duty->tasks[i].report = protocol_refusal(FAULT_CANCELLED, "The sweep was cancelled.");
        else
            start_task(&duty->tasks[i], json_object_get(body, "test"),
                       json_array_get(json_object_get(body, "trials"), i));
    }
}

static struct duty *duty_new(struct duties *duties, const char *sweep, const json_t *body)
{
    size_t count = json_array_size(json_object_get(body, "trials"));
    struct duty *duty = calloc(1, sizeof *duty + count * sizeof *duty->tasks);
    if (!duty)
        return NULL;
    duty->duties = duties;
    duty->round = json_integer_value(json_object_get(body, "round"));
    duty->task_count = count;
    text_copy(duty->sweep, sizeof duty->sweep, sweep);
    LIST_INSERT_HEAD(&duties->list, duty, link);
    duties->count++;
    duty->hold = evtimer_new(duties->base, on_hold, duty);
    duty->lease = evtimer_new(duties->base, on_lease, duty);
    duty->patience = evtimer_new(duties->base, on_patience, duty);
    if (!duty->hold || !duty->lease || !duty->patience) {
        duty_free(duty);
        return NULL;
    }
    start_tasks(duty, body);
    return duty;
}

static struct duty *find_duty(struct duties *duties, const char *sweep)
{
    struct duty *duty = NULL;
    LIST_FOREACH (duty, &duties->list, link)
        if (strcmp(duty->sweep, sweep) == 0)
            break;
    return duty;
}

static void retire(struct duty *duty)
{
    duty->sweep[0] = '\0';
    stop(duty, FAULT_CANCELLED, "The sweep went on without it.");
    if (duty->live == 0)
        duty_free(duty);
}

static void open_gates(struct duty *duty)
{
    duty->open = true;
    for (size_t i = 0; i < duty->task_count; i++)
        if (duty->tasks[i].test && duty->tasks[i].ready)
            test_open_gate(duty->tasks[i].test);
}

static void obey(struct duty *duty, struct peer_request *request, const json_t *body)
{
    reply(duty);
    if (json_is_true(json_object_get(body, "stop")))
        stop(duty, FAULT_CANCELLED, "The sweep was cancelled.");
    if (!duty->stopped)
        arm(duty->lease, PROTOCOL_LEASE_NS);
    if (!duty->stopped && !duty->open && json_is_true(json_object_get(body, "open")))
        open_gates(duty);
    duty->waiting = request;
    arm(duty->hold, PROTOCOL_HOLD_NS);
    reply_if_changed(duty);
}

void duties_serve(struct duties *duties, struct peer_request *request, const json_t *body)
{
    const char *sweep = json_string_value(json_object_get(body, "sweep"));
    json_int_t round = json_integer_value(json_object_get(body, "round"));
    struct duty *duty = sweep && *sweep ? find_duty(duties, sweep) : NULL;
    if (!sweep || !*sweep || strlen(sweep) >= SWEEP_ID_BYTES || (duty && round < duty->round)) {
        peer_request_reply(request, protocol_refusal(FAULT_CANCELLED, "There is no such round."));
        return;
    }
    if (duty && round > duty->round) {
        retire(duty);
        duty = NULL;
    }
    if (!duty && duties->count < MAX_DUTIES)
        duty = duty_new(duties, sweep, body);
    if (duty)
        obey(duty, request, body);
    else
        peer_request_reply(request, protocol_refusal(FAULT_LIMIT_EXCEEDED,
                                                     "The host is in too many sweeps at once."));
}

void duties_clear(struct duties *duties)
{
    for (struct duty *duty = LIST_FIRST(&duties->list), *next; duty; duty = next) {
        next = LIST_NEXT(duty, link);
        duty_free(duty);
    }
}
