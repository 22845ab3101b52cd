#include "test/rpc.h"

#include <assert.h>
#include <event2/event.h>
#include <stdlib.h>

#include "base/number.h"
#include "base/text.h"
#include "test/peer_session.h"

#define HEARTBEAT_NS NS_PER_S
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
    int calls;    /* that await a reply; the local side answers one as it takes the next */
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
    struct peer_session session;
    struct event *heartbeat;
    struct event *trade; /* of the sides' traffic reports */
    struct event *deadline;
    struct event *repeat;
    struct event *answer;
    int64_t deadline_ns;
    struct fault stop;
    bool hasty;
    bool interrupted; /* this daemon is stopping */
    bool gate_open;
    json_t *document; /* the latest */
    bool document_unsent;
    bool document_due;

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
    event_active(rpc->answer, 0, 0);
}

static void on_answer(evutil_socket_t fd, short what, void *arg)
{
    (void)fd, (void)what;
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
    } else {
        event_active(rpc->repeat, 0, 0);
    }
}

static void on_local_reply(const struct side_reply *reply, void *arg)
{
    struct line *line = arg;
    line->calls--;
    take_reply(line, reply);
}

static void on_remote_reply(struct peer_session *session, const struct side_reply *reply)
{
    struct rpc *rpc = CONTAINER_OF(session, struct rpc, session);
    struct timeval pause = clock_timeval(PEER_SESSION_RETRY_NS);
    rpc->lines[ROLE_REMOTE].calls = 0;
    if (!reply) {
        evtimer_add(rpc->repeat, &pause);
        return;
    }
    traffic_reports_read(side_reports(rpc->setup.local), &reply->traffic);
    take_reply(&rpc->lines[ROLE_REMOTE], reply);
}

static void on_peer_lost(struct peer_session *session)
{
    struct rpc *rpc = CONTAINER_OF(session, struct rpc, session);
    struct line *line = &rpc->lines[ROLE_REMOTE];
    line->closed = true;
    rpc_stop(rpc, &session->lost);
    if (line->operation)
        finish_line(line, &session->lost);
}

/* Sends the line's open operation again, or asks for news. */
static void send_line(struct line *line)
{
    struct rpc *rpc = line->rpc;
    struct side_call call = {
        .seq = line->operation ? line->seq : 0, .operation = line->operation, .seen = line->seen};
    line->calls++;
    if (line->role == ROLE_LOCAL) {
        side_handle(rpc->setup.local, &call, on_local_reply, line);
        return;
    }
    enum op op = line->operation ? line->operation->op : OP_COUNT;
    text_copy(call.id, sizeof call.id, rpc->setup.id);
    call.traffic = traffic_reports_write(side_reports(rpc->setup.local));
    if (op == OP_OPEN || op == OP_CLOSE || (rpc->document_unsent && rpc->document_due)) {
        call.document = rpc->document;
        rpc->document_unsent = rpc->document_due = false;
    }
    peer_session_send(&rpc->session, &call);
    line->calls = rpc->session.call != NULL;
}

static void on_repeat(evutil_socket_t fd, short what, void *arg)
{
    (void)fd, (void)what;
    struct rpc *rpc = arg;
    for (struct line *line = rpc->lines; line < rpc->lines + 2; line++)
        if (line->operation && !line->calls && !line->closed)
            send_line(line);
}

static void ask_for_news(struct rpc *rpc)
{
    for (struct line *line = rpc->lines; line < rpc->lines + 2; line++)
        if (line->seq && !line->calls && !line->closed && !evtimer_pending(rpc->repeat, NULL))
            send_line(line);
}

/* A side that is at work answers this often by itself, and is then asked again. */
static void on_trade(evutil_socket_t fd, short what, void *arg)
{
    (void)fd, (void)what;
    struct rpc *rpc = arg;
    if (traffic_reports_hurry(side_reports(rpc->setup.local)))
        ask_for_news(rpc);
    else
        evtimer_del(rpc->trade);
}

static void on_heartbeat(evutil_socket_t fd, short what, void *arg)
{
    (void)fd, (void)what;
    struct rpc *rpc = arg;
    rpc->document_due = rpc->document_unsent;
    if (!rpc->lines[ROLE_REMOTE].closed)
        peer_session_check(&rpc->session, rpc->hasty ? HASTY_SILENCE_NS : PEER_SESSION_SILENCE_NS);
    if (rpc->awaited == AWAITS_CLEAN_UP && clock_now_ns() > rpc->clean_up_deadline_ns) {
        rpc->fault = (struct fault){0}; /* the driver must hear of this one */
        fault_set(&rpc->fault, FAULT_TIMEOUT, "a device did not let go of the test in time");
        end_wait(rpc, NULL);
    }
    ask_for_news(rpc);
}

static void on_deadline(evutil_socket_t fd, short what, void *arg)
{
    (void)fd, (void)what;
    struct rpc *rpc = arg;
    struct fault fault = {0};
    peer_session_check(&rpc->session, rpc->session.ever_heard ? HASTY_SILENCE_NS : 0);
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
        struct fault gone = rpc->session.lost;
        gone.side = FAULT_SIDE_REMOTE;
        fault_set(&gone, FAULT_PEER_LOST, "%s no longer runs this test", rpc->session.peer);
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
    struct timeval period = clock_timeval(TRAFFIC_REPORT_NS);
    if (traffic_reports_hurry(side_reports(rpc->setup.local)))
        evtimer_add(rpc->trade, &period);
    /* The peer first, since it is further away. A call that is in flight may be held there. */
    if (remote->operation) {
        peer_session_drop(&rpc->session);
        send_line(remote);
    }
    if (local->operation)
        send_line(local);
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

void rpc_resume(struct rpc *rpc)
{
    if (rpc->stop.code == FAULT_PORT_IN_USE)
        rpc->stop = (struct fault){0};
}

const struct fault *rpc_stop_cause(const struct rpc *rpc)
{
    const struct fault *lost = &rpc->session.lost;
    return rpc->stop.code == FAULT_INTERRUPTED || lost->code == FAULT_NONE ? &rpc->stop : lost;
}

double rpc_time_left_s(const struct rpc *rpc)
{
    return clock_seconds(rpc->deadline_ns - clock_now_ns());
}

int64_t rpc_clock_offset(const struct rpc *rpc)
{
    return rpc->session.clock_offset_ns;
}

struct rpc *rpc_new(const struct rpc_setup *setup)
{
    struct rpc *rpc = calloc(1, sizeof *rpc);
    if (!rpc)
        return NULL;
    rpc->setup = *setup;
    rpc->session = (struct peer_session){.peers = setup->peers,
                                         .peer = setup->request->peer,
                                         .pauses = side_pauses(setup->local),
                                         .on_reply = on_remote_reply,
                                         .on_lost = on_peer_lost};
    peer_session_init(&rpc->session);
    for (int role = ROLE_LOCAL; role <= ROLE_REMOTE; role++)
        rpc->lines[role] = (struct line){.rpc = rpc, .role = role};
    rpc->heartbeat = event_new(setup->base, -1, EV_PERSIST, on_heartbeat, rpc);
    rpc->trade = event_new(setup->base, -1, EV_PERSIST, on_trade, rpc);
    rpc->deadline = evtimer_new(setup->base, on_deadline, rpc);
    rpc->repeat = evtimer_new(setup->base, on_repeat, rpc);
    rpc->answer = evtimer_new(setup->base, on_answer, rpc);
    if (!rpc->heartbeat || !rpc->trade || !rpc->deadline || !rpc->repeat || !rpc->answer) {
        rpc_free(rpc);
        return NULL;
    }
    int64_t interval_ns = clock_ns(setup->request->interval_s);
    struct timeval beat =
        clock_timeval(interval_ns > 0 ? number_min(interval_ns, HEARTBEAT_NS) : HEARTBEAT_NS);
    struct timeval timeout = clock_timeval(clock_ns(setup->request->timeout_s));
    evtimer_add(rpc->heartbeat, &beat);
    rpc->deadline_ns = clock_now_ns() + clock_ns(setup->request->timeout_s);
    evtimer_add(rpc->deadline, &timeout);
    return rpc;
}

void rpc_retire(struct rpc *rpc)
{
    evtimer_del(rpc->heartbeat);
    evtimer_del(rpc->trade);
    evtimer_del(rpc->deadline);
    evtimer_del(rpc->repeat);
    peer_session_drop(&rpc->session);
}

void rpc_free(struct rpc *rpc)
{
    if (!rpc)
        return;
    struct event *events[] = {rpc->heartbeat, rpc->trade, rpc->deadline, rpc->repeat, rpc->answer};
    for (size_t i = 0; i < ARRAY_LENGTH(events); i++)
        if (events[i])
            event_free(events[i]);
    json_decref(rpc->document);
    free(rpc);
}
