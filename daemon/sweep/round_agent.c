#include "sweep/round_agent.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/mailbox.h"
#include "base/text.h"
#include "peer/lease.h"
#include "sweep/protocol.h"

#define MAX_ROUND_AGENTS 1024
#define MAX_TASKS 65536
/* How long a stopped round is remembered, so that a late call cannot start it again. */
#define LINGER_NS (30 * NS_PER_S)

struct task {
    struct test_watcher watcher;
    struct round_agent *agent;
    struct test *test; /* NULL once it has ended */
    bool ready;
    struct report report; /* while the test runs, `error` says why the agent cancelled it */
    int64_t start_ns;
    int64_t end_ns;
};

struct round_agent {
    LIST_ENTRY(round_agent) link;
    struct round_agents *round_agents;
    struct round_order order; /* without its JSON; `sweep` is empty once a later round has come */
    bool impatient;
    struct lease lease; /* it is `ending` once the round has been stopped */
    struct timer patience;
    size_t live;
    size_t task_count;
    struct task tasks[];
};

static json_t *collect_reports(struct round_agent *agent)
{
    json_t *reports = json_array();
    int64_t now_ns = clock_now_ns();
    for (struct task *task = agent->tasks; task < agent->tasks + agent->task_count; task++) {
        if (task->end_ns) {
            task->report.started_ago_ns = now_ns - task->start_ns;
            task->report.ended_ago_ns = now_ns - task->end_ns;
        }
        json_t *report = codec_write(report_members, &task->report);
        json_array_append_new(reports, report ? report : json_null());
    }
    return reports;
}

static bool is_queued(const struct task *task)
{
    return task->test && test_result(task->test)->waits;
}

/* Whether it is queued behind another sweep's test. That test may itself be waiting at a gate for a
 * port that this round holds, so this round's gate must not wait for this one. */
static bool awaits_its_turn(const struct task *task)
{
    return !task->agent->order.together && is_queued(task) && test_result(task->test)->behind_sweep;
}

static bool is_ready(const struct round_agent *agent)
{
    for (size_t i = 0; i < agent->task_count; i++)
        if (agent->tasks[i].test && !agent->tasks[i].ready && !awaits_its_turn(&agent->tasks[i]))
            return false;
    return true;
}

static json_t *write_status(void *arg)
{
    struct round_agent *agent = arg;
    struct round_status status = {is_ready(agent), agent->live ? NULL : collect_reports(agent)};
    json_t *json = codec_write(round_status_members, &status);
    json_decref(status.reports);
    return json;
}

static void reply_if_changed(struct round_agent *agent)
{
    if (agent->live == 0 || (!agent->order.open && !agent->lease.ending && is_ready(agent)))
        lease_reply(&agent->lease);
}

static void round_agent_free(struct round_agent *agent)
{
    lease_close(&agent->lease);
    timer_stop(&agent->patience);
    LIST_REMOVE(agent, link);
    agent->round_agents->count--;
    free(agent);
}

static void cancel_task(struct task *task, enum fault_code code, enum fault_side side,
                        const char *detail)
{
    struct fault *error = &task->report.error;
    if (!task->test || error->code != FAULT_NONE)
        return;
    fault_set(error, code, "%s", detail);
    error->side = side;
    error->stage = FAULT_STAGE_QUEUE;
    test_cancel(task->test);
}

static void stop(struct round_agent *agent, enum fault_code code, const char *detail)
{
    lease_end_after(&agent->lease, LINGER_NS);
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
    task->report.late = task->agent->order.open;
    if (task->report.late && task->agent->order.together)
        cancel_task(task, FAULT_QUEUE_TIMEOUT, FAULT_SIDE_PATH,
                    "It connected too late to share the port with the others.");
    else if (task->report.late)
        test_open_gate(task->test);
}

static struct fault refusal(enum fault_code code, const char *detail)
{
    struct fault fault = {.stage = FAULT_STAGE_PREPARE};
    fault_set(&fault, code, "%s", detail);
    return fault;
}

/* In an incast the local end sends. */
static void note_congestion(struct report *report, const struct test_result *result)
{
    for (enum role role = ROLE_LOCAL; role <= ROLE_REMOTE; role++) {
        struct congestion_end *end = &report->congestion[role];
        const struct counters *changes = result_counters(result, role);
        if (!changes)
            continue;
        congestion_read_counters(end, changes, role == ROLE_LOCAL ? WAY_SEND : WAY_RECEIVE);
        end->busy = report->summary.ends[role].busy;
        end->misses_pfc = result->sides[role].readings->pfc[0] != '\0';
    }
}

static void on_done(struct task *task)
{
    struct round_agent *agent = task->agent;
    const struct test_result *result = test_result(task->test);
    struct report *report = &task->report;
    summary_from_result(&report->summary, result);
    if (agent->order.shared)
        note_congestion(report, result);
    /* A test that failed by its loss before it ran out of time has no fault in its summary. */
    if (report->summary.fault == FAULT_NONE)
        report->error = (struct fault){0};
    else if (result->state != TEST_CANCELLED)
        report->error = result->fault;
    else if (report->error.code == FAULT_NONE)
        report->error = refusal(FAULT_CANCELLED, "The test was cancelled.");
    if (agent->order.keep == TEST_KEEP_ALWAYS ||
        (agent->order.keep == TEST_KEEP_FAILED && result->verdict == VERDICT_FAIL))
        text_copy(report->test_id, sizeof report->test_id, result->id);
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

static void on_patience(void *arg)
{
    struct round_agent *agent = arg;
    agent->impatient = true;
    for (size_t i = 0; i < agent->task_count; i++)
        give_up_if_queued(&agent->tasks[i]);
}

static void on_lease(void *arg)
{
    struct round_agent *agent = arg;
    if (agent->lease.ending && agent->live == 0)
        round_agent_free(agent);
    else
        stop(agent, FAULT_PEER_LOST, "The host that runs the sweep stopped calling.");
}

static const struct lease_terms lease_terms = {PROTOCOL_LEASE_NS, PROTOCOL_HOLD_NS, write_status,
                                               on_lease};

/* A body that cannot be read comes from another version. */
static struct fault refusal_of(const struct problem *problem)
{
    enum fault_code code = fault_code_from_name(problem->code);
    if (code == FAULT_NONE)
        code = problem->status == 400 ? FAULT_PEER_INCOMPATIBLE : FAULT_INTERRUPTED;
    return refusal(code, problem->detail);
}

static void apply_labels(const struct trial_order *trial, struct request *request)
{
    if (trial->labels.count == 0)
        return;
    request->flow_label.count = trial->labels.count;
    for (uint32_t i = 0; i < trial->labels.count; i++)
        request->flow_label.items[i] = trial->labels.first + i;
    request->qps = number_max(request->qps, trial->labels.count);
    if (trial->pinned) {
        request->qps = request->threads = 1;
        request->qps_defaulted = false;
    }
}

static bool apply_trial(const json_t *json, const struct config *config, struct request *request,
                        struct problem *problem)
{
    struct trial_order trial = {0};
    bool valid = codec_read(trial_order_members, json, &trial) &&
                 (!trial.peer[0] || request_peer_is_valid(trial.peer));
    if (valid && trial.peer[0])
        text_copy(request->peer, sizeof request->peer, trial.peer);
    for (enum role role = ROLE_LOCAL; role <= ROLE_REMOTE && trial.ports[role].port; role++) {
        struct request_side *side = &request->sides[role];
        text_copy(side->device, sizeof side->device, trial.ports[role].device);
        side->port = trial.ports[role].port;
    }
    if (!valid)
        return problem_set(problem, 400, "invalid_field", "This version cannot read a trial.");
    apply_labels(&trial, request);
    return request->qps <= config->limits.qps ||
           problem_set(problem, 400, "limit_exceeded",
                       "The sweep's %" PRId64 " paths need more queue pairs than qps under "
                       "[limits] allows; give fewer paths.",
                       request->qps);
}

static void start_task(struct task *task, struct request request, const json_t *trial)
{
    struct round_agent *agent = task->agent;
    const struct round_order *order = &agent->order;
    char group[SWEEP_ID_BYTES + 24];
    text_format(group, sizeof group, "%s/%" PRId64, order->sweep, order->round);
    const struct test_options options = {
        .keep = order->keep, .group = order->shared ? group : NULL, .gated = !order->open};
    struct problem problem;
    if (apply_trial(trial, agent->round_agents->config, &request, &problem))
        task->test = tests_start(agent->round_agents->tests, &request, &options, &problem);
    if (!task->test) {
        struct fault fault = refusal_of(&problem);
        protocol_fail_report(&task->report, &fault);
        return;
    }
    task->watcher.notify = on_test_event;
    test_watch(task->test, &task->watcher);
    agent->live++;
}

static void start_tasks(struct round_agent *agent, const struct round_order *order)
{
    struct request request;
    struct problem problem;
    struct fault fault = {0};
    if (order->stop)
        fault = refusal(FAULT_CANCELLED, "The sweep was cancelled.");
    else if (!request_parse_echo(order->test, agent->round_agents->config, &request, &problem))
        fault = refusal_of(&problem);
    timer_start(&agent->patience, clock_ns(fmin(order->patience_s, PROTOCOL_MAX_PATIENCE_S)));
    for (size_t i = 0; i < agent->task_count; i++) {
        agent->tasks[i].agent = agent;
        if (fault.code != FAULT_NONE)
            protocol_fail_report(&agent->tasks[i].report, &fault);
        else
            start_task(&agent->tasks[i], request, json_array_get(order->trials, i));
    }
}

static struct round_agent *round_agent_new(struct round_agents *round_agents,
                                           const struct round_order *order)
{
    size_t count = json_array_size(order->trials);
    struct round_agent *agent =
        count <= MAX_TASKS ? calloc(1, sizeof *agent + count * sizeof *agent->tasks) : NULL;
    if (!agent)
        return NULL;
    agent->round_agents = round_agents;
    agent->order = *order;
    agent->order.test = agent->order.trials = NULL;
    agent->task_count = count;
    LIST_INSERT_HEAD(&round_agents->list, agent, link);
    round_agents->count++;
    lease_init(&agent->lease, &lease_terms, round_agents->base, agent);
    timer_init(&agent->patience, round_agents->base, on_patience, agent);
    start_tasks(agent, order);
    return agent;
}

static struct round_agent *find_round_agent(struct round_agents *round_agents, const char *sweep)
{
    struct round_agent *agent = NULL;
    LIST_FOREACH (agent, &round_agents->list, link)
        if (strcmp(agent->order.sweep, sweep) == 0)
            break;
    return agent;
}

static void retire(struct round_agent *agent)
{
    agent->order.sweep[0] = '\0';
    stop(agent, FAULT_CANCELLED, "The sweep went on without it.");
    if (agent->live == 0)
        round_agent_free(agent);
}

static void open_gates(struct round_agent *agent)
{
    agent->order.open = true;
    for (size_t i = 0; i < agent->task_count; i++)
        if (agent->tasks[i].test && agent->tasks[i].ready)
            test_open_gate(agent->tasks[i].test);
}

static void obey(struct round_agent *agent, struct peer_request *request,
                 const struct round_order *order)
{
    lease_hold(&agent->lease, request);
    lease_renew(&agent->lease);
    if (order->stop)
        stop(agent, FAULT_CANCELLED, "The sweep was cancelled.");
    if (!agent->lease.ending && !agent->order.open && order->open)
        open_gates(agent);
    reply_if_changed(agent);
}

static void serve(struct round_agents *round_agents, struct peer_request *request,
                  const struct round_order *order)
{
    struct round_agent *agent = find_round_agent(round_agents, order->sweep);
    if (!order->sweep[0] || (agent && order->round < agent->order.round)) {
        peer_request_reply(request, protocol_refusal(FAULT_CANCELLED, "There is no such round."));
        return;
    }
    if (agent && order->round > agent->order.round) {
        retire(agent);
        agent = NULL;
    }
    if (!agent && round_agents->count < MAX_ROUND_AGENTS)
        agent = round_agent_new(round_agents, order);
    if (agent)
        obey(agent, request, order);
    else
        peer_request_reply(
            request,
            protocol_refusal(FAULT_LIMIT_EXCEEDED, "The host has too many sweeps' tests at once."));
}

void round_agents_serve(struct peer_request *request, json_t *body, void *round_agents)
{
    struct round_order order = {0};
    if (codec_read(round_order_members, body, &order))
        serve(round_agents, request, &order);
    else
        peer_request_reply(request, protocol_refusal(FAULT_PEER_INCOMPATIBLE,
                                                     "This version cannot read the round."));
    codec_clear(round_order_members, &order);
}

void round_agents_clear(struct round_agents *round_agents)
{
    for (struct round_agent *agent = LIST_FIRST(&round_agents->list), *next; agent; agent = next) {
        next = LIST_NEXT(agent, link);
        round_agent_free(agent);
    }
}
