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

#define MAX_ROUND_AGENTS 1024
#define MAX_PATIENCE_S 3600
/* How long a stopped round is remembered, so that a late call cannot start it again. */
#define LINGER_NS (30 * NS_PER_S)

struct task {
    struct test_watcher watcher;
    struct round_agent *agent;
    struct test *test; /* NULL once it has ended */
    bool ready;
    bool late;
    json_t *excuse; /* the error to report, when the agent itself cancelled the test */
    json_t *report;
    int64_t start_ns;
    int64_t end_ns;
};

struct round_agent {
    LIST_ENTRY(round_agent) link;
    struct round_agents *round_agents;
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

static json_t *collect_reports(const struct round_agent *agent)
{
    json_t *reports = json_array();
    int64_t now_ns = clock_now_ns();
    for (const struct task *task = agent->tasks; task < agent->tasks + agent->task_count; task++) {
        if (task->end_ns) {
            json_object_set_new(task->report, "started_ago_ns",
                                json_integer(now_ns - task->start_ns));
            json_object_set_new(task->report, "ended_ago_ns", json_integer(now_ns - task->end_ns));
        }
        json_array_append(reports, task->report ? task->report : json_null());
    }
    return reports;
}

static bool is_queued(const struct task *task)
{
    return task->test && test_result(task->test)->waits;
}

/* Sweeps take turns at a port. The other's test may itself be waiting at a gate, for a port that
 * this round holds, so this one's gate does not wait for it. */
static bool awaits_its_turn(const struct task *task)
{
    return !task->agent->together && is_queued(task) && test_result(task->test)->behind_sweep;
}

static bool is_ready(const struct round_agent *agent)
{
    for (size_t i = 0; i < agent->task_count; i++)
        if (agent->tasks[i].test && !agent->tasks[i].ready && !awaits_its_turn(&agent->tasks[i]))
            return false;
    return true;
}

static void reply(struct round_agent *agent)
{
    struct peer_request *request = agent->waiting;
    if (!request)
        return;
    agent->waiting = NULL;
    evtimer_del(agent->hold);
    peer_request_reply(request, agent->live > 0
                                    ? json_pack("{sb}", "ready", is_ready(agent))
                                    : json_pack("{so}", "reports", collect_reports(agent)));
}

static void reply_if_changed(struct round_agent *agent)
{
    if (agent->live == 0 || (!agent->open && !agent->stopped && is_ready(agent)))
        reply(agent);
}

static void round_agent_free(struct round_agent *agent)
{
    reply(agent);
    for (size_t i = 0; i < agent->task_count; i++) {
        json_decref(agent->tasks[i].report);
        json_decref(agent->tasks[i].excuse);
    }
    struct event *timers[] = {agent->hold, agent->lease, agent->patience};
    for (size_t i = 0; i < ARRAY_LENGTH(timers); i++)
        if (timers[i])
            event_free(timers[i]);
    LIST_REMOVE(agent, link);
    agent->round_agents->count--;
    free(agent);
}

static void cancel_task(struct task *task, enum fault_code code, enum fault_side side,
                        const char *detail)
{
    struct fault fault = {0};
    if (!task->test || task->excuse)
        return;
    fault_set(&fault, code, "%s", detail);
    fault.side = side;
    fault.stage = FAULT_STAGE_QUEUE;
    task->excuse = wire_fault_to_json(&fault);
    test_cancel(task->test);
}

static void stop(struct round_agent *agent, enum fault_code code, const char *detail)
{
    agent->stopped = true;
    arm(agent->lease, LINGER_NS);
    for (size_t i = 0; i < agent->task_count; i++)
        cancel_task(&agent->tasks[i], code, FAULT_SIDE_LOCAL, detail);
}

/* The round does not wait for somebody else's test. */
static void give_up_if_queued(struct task *task)
{
    if (is_queued(task) && task->agent->impatient && !awaits_its_turn(task))
        cancel_task(task, FAULT_QUEUE_TIMEOUT, (enum fault_side)test_result(task->test)->waits_on,
                    "Another test or other traffic kept the port busy.");
}

static void on_ready(struct task *task)
{
    task->ready = true;
    task->late = task->agent->open;
    if (task->late && task->agent->together)
        cancel_task(task, FAULT_QUEUE_TIMEOUT, FAULT_SIDE_PATH,
                    "It connected too late to share the port with the others.");
    else if (task->late)
        test_open_gate(task->test);
}

static void on_done(struct task *task)
{
    struct round_agent *agent = task->agent;
    const struct test_result *result = test_result(task->test);
    task->report = protocol_report(
        result, agent->keep == TEST_KEEP_ALWAYS ||
                    (agent->keep == TEST_KEEP_FAILED && result->verdict == VERDICT_FAIL));
    if (task->excuse && result->state == TEST_CANCELLED)
        json_object_set(task->report, "error", task->excuse);
    if (task->late)
        json_object_set_new(task->report, "late", json_true());
    task->start_ns = result->span.start_ns;
    task->end_ns = result->span.end_ns;
    task->test = NULL;
    agent->live--;
}

static void on_test_event(struct test_watcher *watcher, enum test_event event, json_t *data)
{
    struct task *task = CONTAINER_OF(watcher, struct task, watcher);
    (void)data;
    if (event == TEST_EVENT_STATE)
        give_up_if_queued(task);
    else if (event == TEST_EVENT_READY)
        on_ready(task);
    else if (event == TEST_EVENT_DONE)
        on_done(task);
    reply_if_changed(task->agent);
}

static void on_hold(evutil_socket_t fd, short what, void *agent)
{
    (void)fd, (void)what;
    reply(agent);
}

static void on_patience(evutil_socket_t fd, short what, void *arg)
{
    (void)fd, (void)what;
    struct round_agent *agent = arg;
    agent->impatient = true;
    for (size_t i = 0; i < agent->task_count; i++)
        give_up_if_queued(&agent->tasks[i]);
}

static void on_lease(evutil_socket_t fd, short what, void *arg)
{
    (void)fd, (void)what;
    struct round_agent *agent = arg;
    if (agent->stopped && agent->live == 0)
        round_agent_free(agent);
    else
        stop(agent, FAULT_PEER_LOST, "The host that runs the sweep stopped calling.");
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
    struct round_agent *agent = task->agent;
    char group[SWEEP_ID_BYTES + 24];
    text_format(group, sizeof group, "%s/%" JSON_INTEGER_FORMAT, agent->sweep, agent->round);
    const struct test_options options = {
        .keep = agent->keep, .group = agent->shared ? group : NULL, .gated = !agent->open};
    struct request request;
    struct problem problem;
    json_t *body = json_deep_copy(shape);
    json_object_update_recursive(body, trial);
    if (request_parse_echo(body, agent->round_agents->config, &request, &problem))
        task->test = tests_start(agent->round_agents->tests, &request, &options, &problem);
    json_decref(body);
    if (!task->test) {
        task->report = refusal_of(&problem);
        return;
    }
    task->watcher.notify = on_test_event;
    test_watch(task->test, &task->watcher);
    agent->live++;
}

static void start_tasks(struct round_agent *agent, const json_t *body)
{
    json_int_t keep = json_integer_value(json_object_get(body, "keep"));
    double patience_s = json_number_value(json_object_get(body, "patience_s"));
    agent->keep = keep == KEEP_TESTS_NONE     ? TEST_KEEP_NEVER
                  : keep == KEEP_TESTS_FAILED ? TEST_KEEP_FAILED
                                              : TEST_KEEP_ALWAYS;
    agent->shared = json_is_true(json_object_get(body, "shared"));
    agent->together = json_is_true(json_object_get(body, "together"));
    agent->open = json_is_true(json_object_get(body, "open"));
    const char *peer;
    const json_t *introduction;
    json_object_foreach (json_object_get(body, "introductions"), peer, introduction)
        peers_introduce(agent->round_agents->peers, peer, introduction);
    arm(agent->patience, clock_ns(fmin(fmax(patience_s, 0), MAX_PATIENCE_S)));
    for (size_t i = 0; i < agent->task_count; i++) {
        agent->tasks[i].agent = agent;
        if (json_is_true(json_object_get(body, "stop")))
            agent->tasks[i].report = protocol_refusal(FAULT_CANCELLED, "The sweep was cancelled.");
        else
            start_task(&agent->tasks[i], json_object_get(body, "test"),
                       json_array_get(json_object_get(body, "trials"), i));
    }
}

static struct round_agent *round_agent_new(struct round_agents *round_agents, const char *sweep,
                                           const json_t *body)
{
    size_t count = json_array_size(json_object_get(body, "trials"));
    struct round_agent *agent = calloc(1, sizeof *agent + count * sizeof *agent->tasks);
    if (!agent)
        return NULL;
    agent->round_agents = round_agents;
    agent->round = json_integer_value(json_object_get(body, "round"));
    agent->task_count = count;
    text_copy(agent->sweep, sizeof agent->sweep, sweep);
    LIST_INSERT_HEAD(&round_agents->list, agent, link);
    round_agents->count++;
    agent->hold = evtimer_new(round_agents->base, on_hold, agent);
    agent->lease = evtimer_new(round_agents->base, on_lease, agent);
    agent->patience = evtimer_new(round_agents->base, on_patience, agent);
    if (!agent->hold || !agent->lease || !agent->patience) {
        round_agent_free(agent);
        return NULL;
    }
    start_tasks(agent, body);
    return agent;
}

static struct round_agent *find_round_agent(struct round_agents *round_agents, const char *sweep)
{
    struct round_agent *agent = NULL;
    LIST_FOREACH (agent, &round_agents->list, link)
        if (strcmp(agent->sweep, sweep) == 0)
            break;
    return agent;
}

static void retire(struct round_agent *agent)
{
    agent->sweep[0] = '\0';
    stop(agent, FAULT_CANCELLED, "The sweep went on without it.");
    if (agent->live == 0)
        round_agent_free(agent);
}

static void open_gates(struct round_agent *agent)
{
    agent->open = true;
    for (size_t i = 0; i < agent->task_count; i++)
        if (agent->tasks[i].test && agent->tasks[i].ready)
            test_open_gate(agent->tasks[i].test);
}

static void obey(struct round_agent *agent, struct peer_request *request, const json_t *body)
{
    reply(agent);
    if (json_is_true(json_object_get(body, "stop")))
        stop(agent, FAULT_CANCELLED, "The sweep was cancelled.");
    if (!agent->stopped)
        arm(agent->lease, PROTOCOL_LEASE_NS);
    if (!agent->stopped && !agent->open && json_is_true(json_object_get(body, "open")))
        open_gates(agent);
    agent->waiting = request;
    arm(agent->hold, PROTOCOL_HOLD_NS);
    reply_if_changed(agent);
}

void round_agents_serve(struct round_agents *round_agents, struct peer_request *request,
                        const json_t *body)
{
    const char *sweep = json_string_value(json_object_get(body, "sweep"));
    json_int_t round = json_integer_value(json_object_get(body, "round"));
    struct round_agent *agent = sweep && *sweep ? find_round_agent(round_agents, sweep) : NULL;
    if (!sweep || !*sweep || strlen(sweep) >= SWEEP_ID_BYTES || (agent && round < agent->round)) {
        peer_request_reply(request, protocol_refusal(FAULT_CANCELLED, "There is no such round."));
        return;
    }
    if (agent && round > agent->round) {
        retire(agent);
        agent = NULL;
    }
    if (!agent && round_agents->count < MAX_ROUND_AGENTS)
        agent = round_agent_new(round_agents, sweep, body);
    if (agent)
        obey(agent, request, body);
    else
        peer_request_reply(request, protocol_refusal(FAULT_LIMIT_EXCEEDED,
                                                     "The host is in too many sweeps at once."));
}

void round_agents_clear(struct round_agents *round_agents)
{
    for (struct round_agent *agent = LIST_FIRST(&round_agents->list), *next; agent; agent = next) {
        next = LIST_NEXT(agent, link);
        round_agent_free(agent);
    }
}
