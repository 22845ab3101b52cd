#include "test/rpc.h"

#include <assert.h>
#include <stdlib.h>

#include "base/number.h"
#include "base/text.h"
#include "peer/lease.h"
#include "peer/long_poll.h"

#define HEARTBEAT_NS NS_PER_S
#define RETRY_NS (50 * NS_PER_MS)
/* Once a test is cancelled or overdue, its end does not wait long for a silent peer. */
#define HASTY_SILENCE_NS (3 * NS_PER_S)
#define CLEAN_UP_NS (8 * NS_PER_S)
#define CLEAN_UP_NS_PER_QP (20 * NS_PER_MS)
#define INTERRUPTED_CLEAN_UP_NS (2 * NS_PER_S)

/* The calls to one side. */
struct line {
    struct rpc *rpc;
    enum role role;
    struct operation *operation; /* that it has yet to finish */
    int64_t seq;
    int64_t seen; /* intervals */
    bool closed;  /* the peer is lost, or has no more to say of this test */
};

enum awaited {
    AWAITS_NOTHING,
    AWAITS_SIDES,
    AWAITS_CLEAN_UP,
    AWAITS_GATE,
};

struct rpc {
    struct rpc_setup setup;
    struct line lines[2];
    int local_calls; /* that await a reply; the side answers one as it takes the next */
    struct long_poll poll;
    struct fault lost;       /* why the peer was given up */
    int64_t quickest_ns;     /* of its replies */
    int64_t clock_offset_ns; /* to add to its times */
    struct timer heartbeat;
    struct timer trade; /* of the sides' traffic reports */
    struct timer deadline;
    struct timer repeat; /* of the local call */
    struct timer answer;
    int64_t deadline_ns;
    struct fault stop;
    bool hasty;
    bool interrupted; /* this daemon is stopping */
    bool gate_open;
    json_t *document; /* the latest */
    bool document_unsent;
    bool document_due;
    json_t *intervals; /* that the peer has yet to get; or NULL */

    enum awaited awaited;
    int64_t clean_up_deadline_ns;
    struct outcome *outcomes[2];
    struct fault fault;
};

static void note_fault(struct rpc *rpc, const struct fault *fault)
{
    if (fault && rpc->fault.code == FAULT_NONE)
        rpc->fault = *fault;
}

/* The answer is an event of its own, so that the driver's next step starts from the loop. */
static void end_wait(struct rpc *rpc, const struct fault *fault)
{
    note_fault(rpc, fault);
    for (struct line *line = rpc->lines; line < rpc->lines + 2; line++) {
        operation_unref(line->operation);
        line->operation = NULL;
    }
    rpc->awaited = AWAITS_NOTHING;
    timer_trigger(&rpc->answer);
}

static void on_answer(void *arg)
{
    struct rpc *rpc = arg;
    struct outcome *outcomes[] = {rpc->outcomes[ROLE_LOCAL], rpc->outcomes[ROLE_REMOTE]};
    struct fault fault = rpc->fault;
    rpc->outcomes[ROLE_LOCAL] = rpc->outcomes[ROLE_REMOTE] = NULL;
    rpc->fault = (struct fault){0};
    rpc->setup.answered(outcomes, &fault, rpc->setup.arg);
}

static void finish_line(struct line *line, const struct fault *fault)
{
    struct rpc *rpc = line->rpc;
    operation_unref(line->operation);
    line->operation = NULL;
    note_fault(rpc, fault);
    if ((fault && rpc->awaited != AWAITS_CLEAN_UP) || !rpc->lines[!line->role].operation)
        end_wait(rpc, NULL);
}

void rpc_stop(struct rpc *rpc, const struct fault *cause)
{
    if (rpc->stop.code == FAULT_NONE || rpc->stop.code == FAULT_PORT_IN_USE)
        rpc->stop = *cause;
    rpc->hasty |= cause->code == FAULT_CANCELLED || cause->code == FAULT_TIMEOUT;
    if (cause->code == FAULT_INTERRUPTED && cause->side == FAULT_SIDE_LOCAL) {
        rpc->interrupted = true;
        rpc->clean_up_deadline_ns = clock_now_ns() + INTERRUPTED_CLEAN_UP_NS;
    }
    if (rpc->awaited == AWAITS_GATE || rpc->awaited == AWAITS_SIDES)
        end_wait(rpc, &rpc->stop);
}

static void take_reply(struct line *line, const struct side_reply *reply)
{
    struct rpc *rpc = line->rpc;
    enum fault_side side = (enum fault_side)line->role;
    line->closed |= reply->final;
    for (size_t i = 0; i < reply->interval_count; i++)
        if (reply->intervals[i].number >= line->seen) {
            line->seen = reply->intervals[i].number + 1;
            rpc->setup.sampled(line->role, &reply->intervals[i], rpc->setup.arg);
        }
    if (reply->ended.code != FAULT_NONE) {
        struct fault cause = fault_told_by(&reply->ended, side);
        rpc_stop(rpc, &cause);
    }
    if (!line->operation)
        return;
    struct outcome *outcome = reply->final || reply->seq == line->seq ? reply->outcome : NULL;
    struct fault fault =
        outcome ? fault_told_by(&outcome->fault, side) : (struct fault){.side = side};
    if (outcome ? outcome->op != line->operation->op : reply->final)
        fault_set(&fault, FAULT_PEER_INCOMPATIBLE, "the peer's reply is not one to \"%s\"",
                  operation_name(line->operation->op));
    if (fault.code != FAULT_NONE) {
        finish_line(line, &fault);
    } else if (outcome) {
        rpc->outcomes[line->role] = outcome_ref(outcome);
        finish_line(line, NULL);
    } else if (line->role == ROLE_REMOTE) {
        long_poll_call(&rpc->poll);
    } else {
        timer_trigger(&rpc->repeat);
    }
}

static void on_local_reply(const struct side_reply *reply, void *arg)
{
    struct rpc *rpc = arg;
    rpc->local_calls--;
    take_reply(&rpc->lines[ROLE_LOCAL], reply);
}

/* The quickest call tells best when, by this host's clock, the peer read its own. */
static void compare_clocks(struct rpc *rpc, const struct side_reply *reply)
{
    int64_t took_ns = rpc->poll.heard_ns - rpc->poll.called_ns;
    if (took_ns < rpc->quickest_ns && reply->now_ns > 0) {
        rpc->quickest_ns = took_ns;
        rpc->clock_offset_ns = rpc->poll.heard_ns - took_ns / 2 - reply->now_ns;
    }
}

static void lose_peer(struct rpc *rpc, enum fault_side side)
{
    struct line *line = &rpc->lines[ROLE_REMOTE];
    rpc->lost.side = side;
    line->closed = true;
    rpc_stop(rpc, &rpc->lost);
    if (line->operation)
        finish_line(line, &rpc->lost);
}

static void on_remote_reply(json_t *json, const struct fault *fault, void *arg)
{
    struct rpc *rpc = arg;
    struct side_reply reply = {0};
    bool paused = false;
    if (fault && rpc->poll.ever_heard) {
        fault_set(&rpc->lost, FAULT_PEER_LOST, "%s", fault->detail);
    } else if (fault) {
        rpc->lost = *fault;
    } else if (!test_protocol_read_reply(json, &reply)) {
        fault_set(&rpc->lost, FAULT_PEER_INCOMPATIBLE, "the reply of %s cannot be read",
                  rpc->poll.peer);
    } else if (reply.unknown) {
        paused = lease_blame_pause(TEST_PROTOCOL_LEASE_NS, rpc->poll.pauses, &rpc->lost);
        fault_set(&rpc->lost, FAULT_PEER_LOST,
                  "%s no longer runs this test: it restarted, or heard nothing from this host for "
                  "too long",
                  rpc->poll.peer);
    } else {
        compare_clocks(rpc, &reply);
        traffic_reports_read(side_reports(rpc->setup.local), &reply.traffic);
        take_reply(&rpc->lines[ROLE_REMOTE], &reply);
    }
    test_protocol_clear_reply(&reply);
    if (rpc->lost.code != FAULT_NONE)
        lose_peer(rpc, paused ? FAULT_SIDE_LOCAL : FAULT_SIDE_REMOTE);
}

/* The line's open operation, or else a call for news. */
static struct side_call next_call(const struct line *line)
{
    return (struct side_call){
        .seq = line->operation ? line->seq : 0, .operation = line->operation, .seen = line->seen};
}

static void call_local(struct rpc *rpc)
{
    struct side_call call = next_call(&rpc->lines[ROLE_LOCAL]);
    rpc->local_calls++;
    side_handle(rpc->setup.local, &call, on_local_reply, rpc);
}

static json_t *write_remote_call(void *arg)
{
    struct rpc *rpc = arg;
    struct side_call call = next_call(&rpc->lines[ROLE_REMOTE]);
    enum op op = call.operation ? call.operation->op : OP_COUNT;
    text_copy(call.id, sizeof call.id, rpc->setup.id);
    call.traffic = traffic_reports_write(side_reports(rpc->setup.local));
    if (op == OP_OPEN || op == OP_CLOSE || (rpc->document_unsent && rpc->document_due)) {
        call.document = rpc->document;
        rpc->document_unsent = rpc->document_due = false;
    }
    /* Nothing waits for news. */
    rpc->poll.retry_ns = call.operation ? RETRY_NS : HEARTBEAT_NS;
    call.intervals = rpc->intervals;
    rpc->intervals = NULL;
    json_t *json = test_protocol_write_call(&call);
    json_decref(call.intervals);
    return json;
}

static const struct long_poll_terms poll_terms = {.method = TEST_PROTOCOL_METHOD,
                                                  .timeout_ns = TEST_PROTOCOL_SILENCE_NS,
                                                  .write = write_remote_call,
                                                  .replied = on_remote_reply};

static void on_repeat(void *arg)
{
    struct rpc *rpc = arg;
    if (rpc->lines[ROLE_LOCAL].operation && !rpc->local_calls)
        call_local(rpc);
}

static bool is_idle(const struct line *line)
{
    return line->seq && !line->operation && !line->closed;
}

static void ask_for_news(struct rpc *rpc)
{
    if (is_idle(&rpc->lines[ROLE_LOCAL]) && !rpc->local_calls)
        call_local(rpc);
    if (is_idle(&rpc->lines[ROLE_REMOTE]) && !rpc->poll.call)
        long_poll_call(&rpc->poll);
}

static void limit_silence(struct rpc *rpc, int64_t patience_ns)
{
    if (!rpc->lines[ROLE_REMOTE].closed)
        long_poll_limit_silence(&rpc->poll, patience_ns);
}

/* A side that is at work answers this often by itself, and is then asked again. */
static void on_trade(void *arg)
{
    struct rpc *rpc = arg;
    if (traffic_reports_hurry(side_reports(rpc->setup.local)))
        ask_for_news(rpc);
    else
        timer_stop(&rpc->trade);
}

static void on_heartbeat(void *arg)
{
    struct rpc *rpc = arg;
    rpc->document_due = rpc->document_unsent;
    limit_silence(rpc, rpc->hasty ? HASTY_SILENCE_NS : TEST_PROTOCOL_SILENCE_NS);
    if (rpc->awaited == AWAITS_CLEAN_UP && clock_now_ns() > rpc->clean_up_deadline_ns) {
        rpc->fault = (struct fault){0}; /* the driver must hear of this one */
        fault_set(&rpc->fault, FAULT_TIMEOUT, "a device did not let go of the test in time");
        end_wait(rpc, NULL);
    }
    ask_for_news(rpc);
}

static void on_deadline(void *arg)
{
    struct rpc *rpc = arg;
    struct fault fault = {0};
    limit_silence(rpc, rpc->poll.ever_heard ? HASTY_SILENCE_NS : 0);
    fault_set(&fault, FAULT_TIMEOUT, "the test did not end within its timeout_s of %g s",
              rpc->setup.request->timeout_s);
    rpc_stop(rpc, &fault);
}

void rpc_ask(struct rpc *rpc, struct operation *operations[2], bool cleans_up)
{
    assert(rpc->awaited == AWAITS_NOTHING);
    bool stopped = rpc->stop.code != FAULT_NONE && !cleans_up;
    struct line *local = &rpc->lines[ROLE_LOCAL];
    struct line *remote = &rpc->lines[ROLE_REMOTE];
    if (operations[ROLE_REMOTE] && remote->closed && !stopped) {
        struct fault gone = rpc->lost;
        gone.side = FAULT_SIDE_REMOTE;
        fault_set(&gone, FAULT_PEER_LOST, "%s no longer runs this test", rpc->poll.peer);
        note_fault(rpc, &gone);
    }
    for (struct line *line = local; line <= remote; line++) {
        if (operations[line->role] && !line->closed && !stopped) {
            line->operation = operation_ref(operations[line->role]);
            line->seq++;
        }
        operation_unref(operations[line->role]);
    }
    if (!local->operation && !remote->operation) {
        end_wait(rpc, stopped ? &rpc->stop : NULL);
        return;
    }
    rpc->awaited = cleans_up ? AWAITS_CLEAN_UP : AWAITS_SIDES;
    if (!rpc->interrupted)
        rpc->clean_up_deadline_ns =
            clock_now_ns() + CLEAN_UP_NS + rpc->setup.request->qps * CLEAN_UP_NS_PER_QP;
    if (traffic_reports_hurry(side_reports(rpc->setup.local)))
        timer_start(&rpc->trade, TRAFFIC_REPORT_NS);
    /* The peer first, since it is further away. A call that is in flight may be held there. */
    if (remote->operation)
        long_poll_call(&rpc->poll);
    if (local->operation)
        call_local(rpc);
}

bool rpc_await_gate(struct rpc *rpc)
{
    assert(rpc->awaited == AWAITS_NOTHING);
    rpc->awaited = AWAITS_GATE;
    if (rpc->stop.code != FAULT_NONE || rpc->gate_open)
        end_wait(rpc, &rpc->stop);
    return rpc->awaited == AWAITS_GATE;
}

void rpc_open_gate(struct rpc *rpc)
{
    rpc->gate_open = true;
    if (rpc->awaited == AWAITS_GATE)
        end_wait(rpc, NULL);
}

void rpc_share(struct rpc *rpc, json_t *document, bool urgent)
{
    json_incref(document);
    json_decref(rpc->document);
    rpc->document = document;
    rpc->document_unsent = true;
    rpc->document_due |= urgent;
}

void rpc_share_interval(struct rpc *rpc, json_t *event)
{
    rpc->intervals = rpc->intervals ? rpc->intervals : json_array();
    json_array_append(rpc->intervals, event);
}

void rpc_resume(struct rpc *rpc)
{
    if (rpc->stop.code == FAULT_PORT_IN_USE)
        rpc->stop = (struct fault){0};
}

const struct fault *rpc_stop_cause(const struct rpc *rpc)
{
    const struct fault *lost = &rpc->lost;
    return rpc->stop.code == FAULT_INTERRUPTED || lost->code == FAULT_NONE ? &rpc->stop : lost;
}

double rpc_time_left_s(const struct rpc *rpc)
{
    return clock_seconds(rpc->deadline_ns - clock_now_ns());
}

int64_t rpc_clock_offset(const struct rpc *rpc)
{
    return rpc->clock_offset_ns;
}

struct rpc *rpc_new(const struct rpc_setup *setup)
{
    struct rpc *rpc = calloc(1, sizeof *rpc);
    if (!rpc)
        return NULL;
    rpc->setup = *setup;
    rpc->quickest_ns = INT64_MAX;
    long_poll_init(&rpc->poll, &poll_terms, setup->peers, setup->request->peer, rpc);
    rpc->poll.pauses = side_pauses(setup->local);
    for (int role = ROLE_LOCAL; role <= ROLE_REMOTE; role++)
        rpc->lines[role] = (struct line){.rpc = rpc, .role = role};
    timer_init_periodic(&rpc->heartbeat, setup->base, on_heartbeat, rpc);
    timer_init_periodic(&rpc->trade, setup->base, on_trade, rpc);
    timer_init(&rpc->deadline, setup->base, on_deadline, rpc);
    timer_init(&rpc->repeat, setup->base, on_repeat, rpc);
    timer_init(&rpc->answer, setup->base, on_answer, rpc);
    int64_t interval_ns = clock_ns(setup->request->interval_s);
    timer_start(&rpc->heartbeat,
                interval_ns > 0 ? number_min(interval_ns, HEARTBEAT_NS) : HEARTBEAT_NS);
    rpc->deadline_ns = clock_now_ns() + clock_ns(setup->request->timeout_s);
    timer_start(&rpc->deadline, clock_ns(setup->request->timeout_s));
    return rpc;
}

void rpc_retire(struct rpc *rpc)
{
    timer_stop(&rpc->heartbeat);
    timer_stop(&rpc->trade);
    timer_stop(&rpc->deadline);
    timer_stop(&rpc->repeat);
    long_poll_stop(&rpc->poll);
}

void rpc_free(struct rpc *rpc)
{
    if (!rpc)
        return;
    rpc_retire(rpc);
    timer_stop(&rpc->answer);
    json_decref(rpc->document);
    json_decref(rpc->intervals);
    free(rpc);
}
