#include "test/rpc.h"

#include <event2/event.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>

#include "base/number.h"
#include "base/text.h"
#include "result/document.h"
#include "test/interval_series.h"
#include "test/peer_session.h"
#include "test/protocol.h"
#include "test/tuning.h"

#define HEARTBEAT_NS NS_PER_S
/* Once a test is cancelled or overdue, its end does not wait long for a silent peer. */
#define HASTY_SILENCE_NS (3 * NS_PER_S)
#define CLEAN_UP_NS (8 * NS_PER_S)
#define CLEAN_UP_NS_PER_QP (20 * NS_PER_MS)
#define INTERRUPTED_CLEAN_UP_NS (2 * NS_PER_S)

enum {
    INTERVALS_PER_RUN = 512,
    INTERVALS_PER_TEST = 2048,
};

struct line {
    struct rpc *rpc;
    enum role role;
    json_t *message; /* the operation that it has yet to finish */
    int64_t seq;
    int64_t seen; /* intervals */
    int calls;    /* that await a reply; the local side answers one as it takes the next */
    bool closed;  /* the peer is lost, or has no more to say of this test */
};

struct rpc {
    struct rpc_setup setup;
    struct line lines[2];
    struct event *heartbeat;
    struct event *trade; /* of the sides' traffic reports */
    struct event *deadline;
    int64_t deadline_ns; /* constant */
    struct event *repeat;
    struct event *wake;
    struct fault stop;
    bool hasty;
    bool interrupted; /* this daemon is stopping */
    bool gate_open;

    struct peer_session session;
    json_t *unsent_document;
    bool fleeting; /* a ping before its first heartbeat, whose states the peer can do without */

    struct plan outline;
    int64_t size;
    struct interval_series series[2]; /* by enum direction */

    /* The driver's task. It sleeps on `done` while the main thread has these. */
    struct mail mail;
    sem_t done;
    void (*resume)(void *arg); /* in place of `done`, for a driver without a thread */
    void (*begin)(struct rpc *rpc);
    json_t *unshown_document;
    int64_t clock_offset_ns;
    struct rpc_call *call;
    bool at_gate;
    struct fault *fault;
    const void *input;
    json_t *output;
    int64_t next_size;
    int64_t call_deadline_ns;
};

/* Not left to the driver's thread: after a fault, the local side may still hold them. */
static void release_args(struct rpc_call *call)
{
    for (int role = ROLE_LOCAL; call && role <= ROLE_REMOTE; role++) {
        json_decref(call->args[role]);
        call->args[role] = NULL;
    }
}

static void finish_task(struct rpc *rpc, const struct fault *fault)
{
    if (fault && rpc->fault->code == FAULT_NONE)
        *rpc->fault = *fault;
    release_args(rpc->call);
    for (int role = ROLE_LOCAL; role <= ROLE_REMOTE; role++) {
        json_decref(rpc->lines[role].message);
        rpc->lines[role].message = NULL;
    }
    rpc->call = NULL;
    rpc->at_gate = false;
    rpc->clock_offset_ns = rpc->session.clock_offset_ns;
    event_active(rpc->wake, 0, 0);
}

/* An event of its own, as the callers of finish_task() may still hold the driver's JSON. */
static void on_wake(evutil_socket_t fd, short what, void *arg)
{
    (void)fd, (void)what;
    struct rpc *rpc = arg;
    void (*resume)(void *arg) = rpc->resume;
    rpc->resume = NULL;
    if (resume)
        resume(rpc->setup.arg);
    else
        sem_post(&rpc->done);
}

static void finish_line(struct line *line, const struct fault *fault)
{
    struct rpc *rpc = line->rpc;
    json_decref(line->message);
    line->message = NULL;
    if (fault && rpc->fault->code == FAULT_NONE)
        *rpc->fault = *fault;
    if ((fault && !rpc->call->cleans_up) || !rpc->lines[!line->role].message)
        finish_task(rpc, NULL);
}

void rpc_stop(struct rpc *rpc, const struct fault *cause)
{
    if (rpc->stop.code == FAULT_NONE || rpc->stop.code == FAULT_PORT_IN_USE)
        rpc->stop = *cause;
    rpc->hasty |= cause->code == FAULT_CANCELLED || cause->code == FAULT_TIMEOUT;
    if (cause->code == FAULT_INTERRUPTED && cause->side == FAULT_SIDE_LOCAL) {
        rpc->interrupted = true;
        rpc->call_deadline_ns = clock_now_ns() + INTERRUPTED_CLEAN_UP_NS;
    }
    if (rpc->at_gate || (rpc->call && !rpc->call->cleans_up))
        finish_task(rpc, &rpc->stop);
}

void rpc_open_gate(struct rpc *rpc)
{
    rpc->gate_open = true;
    if (rpc->at_gate)
        finish_task(rpc, NULL);
}

static json_t *interval_event(const struct rpc *rpc, enum direction direction,
                              const struct interval_series_point *point)
{
    json_t *event = interval_series_point_to_json(point, &rpc->outline, rpc->size);
    json_object_update_new(event, json_pack("{s:I, s:s}", "size_bytes", rpc->size, "direction",
                                            request_choice_name("direction", direction)));
    return event;
}

json_t *rpc_past_intervals(const struct rpc *rpc)
{
    json_t *events = json_array();
    for (enum direction way = DIRECTION_FORWARD; way <= DIRECTION_REVERSE; way++)
        for (size_t i = 0; i < rpc->series[way].count; i++)
            json_array_append_new(events, interval_event(rpc, way, &rpc->series[way].points[i]));
    return events;
}

static void take_intervals(struct line *line, const json_t *intervals)
{
    struct rpc *rpc = line->rpc;
    size_t i;
    const json_t *item;
    json_array_foreach (intervals, i, item) {
        if (wire_integer(item, "n") < line->seen || !rpc->outline.verb)
            continue;
        line->seen = wire_integer(item, "n") + 1;
        enum direction direction = request_direction_of(
            rpc->setup.request, line->role, wire_integer(item, "end") ? END_PASSIVE : END_ACTIVE);
        struct interval_series_point point = {
            wire_number(item, "start_s"), wire_number(item, "window_s"),
            (uint64_t)wire_integer(item, "messages"), wire_number(item, "round_trips_ns")};
        interval_series_add(&rpc->series[direction], &point);
        json_t *event = interval_event(rpc, direction, &point);
        rpc->setup.notify(rpc->setup.arg, TEST_EVENT_INTERVAL, event);
        json_decref(event);
    }
}

static void take_reply(struct line *line, const json_t *reply)
{
    struct rpc *rpc = line->rpc;
    line->closed |= wire_flag(reply, "final");
    take_intervals(line, json_object_get(reply, "intervals"));
    if (json_object_get(reply, "ended")) {
        struct fault cause =
            wire_fault_of(json_object_get(reply, "ended"), (enum fault_side)line->role);
        rpc_stop(rpc, &cause);
    }
    if (!line->message)
        return;
    const json_t *result = json_object_get(reply, "result");
    const json_t *failure = json_object_get(reply, "fault");
    bool current = wire_flag(reply, "final") || wire_integer(reply, "seq") == line->seq;
    if (!current || (!result && !failure)) {
        event_active(rpc->repeat, 0, 0);
    } else if (failure) {
        struct fault fault = wire_fault_of(failure, (enum fault_side)line->role);
        finish_line(line, &fault);
    } else {
        rpc->call->results[line->role] = json_incref((json_t *)result);
        finish_line(line, NULL);
    }
}

static void on_local_reply(json_t *reply, void *arg)
{
    struct line *line = arg;
    line->calls--;
    take_reply(line, reply);
    json_decref(reply);
}

static void on_remote_reply(struct peer_session *session, const json_t *reply)
{
    struct rpc *rpc = CONTAINER_OF(session, struct rpc, session);
    rpc->lines[ROLE_REMOTE].calls = 0;
    traffic_reports_read(side_reports(rpc->setup.local), json_object_get(reply, "traffic"));
    struct timeval pause = clock_timeval(PEER_SESSION_RETRY_NS);
    if (reply)
        take_reply(&rpc->lines[ROLE_REMOTE], reply);
    else
        evtimer_add(rpc->repeat, &pause);
}

static void on_peer_lost(struct peer_session *session)
{
    struct rpc *rpc = CONTAINER_OF(session, struct rpc, session);
    struct line *line = &rpc->lines[ROLE_REMOTE];
    line->closed = true;
    rpc_stop(rpc, &session->lost);
    if (line->message)
        finish_line(line, &session->lost);
}

static void call_peer(struct rpc *rpc, json_t *message)
{
    json_object_set_new(message, "id", json_string(rpc->setup.id));
    if (rpc->unsent_document && !rpc->fleeting) {
        json_object_set_new(message, "document", rpc->unsent_document);
        rpc->unsent_document = NULL;
    }
    json_t *traffic = traffic_reports_write(side_reports(rpc->setup.local));
    if (traffic)
        json_object_set_new(message, "traffic", traffic);
    peer_session_send(&rpc->session, message);
    rpc->lines[ROLE_REMOTE].calls = rpc->session.call != NULL;
}

/* Sends the line's open operation again, or asks for news. */
static void send_line(struct line *line)
{
    struct rpc *rpc = line->rpc;
    json_t *message = line->message ? json_copy(line->message) : json_object();
    json_object_set_new(message, "seen", json_integer(line->seen));
    line->calls++;
    if (line->role == ROLE_LOCAL)
        side_handle(rpc->setup.local, message, on_local_reply, line);
    else
        call_peer(rpc, message);
    json_decref(message);
}

static void on_repeat(evutil_socket_t fd, short what, void *arg)
{
    (void)fd, (void)what;
    struct rpc *rpc = arg;
    for (struct line *line = rpc->lines; line < rpc->lines + 2; line++)
        if (line->message && !line->calls && !line->closed)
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
    int64_t now_ns = clock_now_ns();
    rpc->fleeting = false;
    if (!rpc->lines[ROLE_REMOTE].closed)
        peer_session_check(&rpc->session, rpc->hasty ? HASTY_SILENCE_NS : PEER_SESSION_SILENCE_NS);
    if (rpc->call && rpc->call->cleans_up && now_ns > rpc->call_deadline_ns) {
        struct fault fault = {0};
        fault_set(&fault, FAULT_TIMEOUT, "a device did not let go of the test in time");
        finish_task(rpc, &fault);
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

static void begin_call(struct rpc *rpc)
{
    struct rpc_call *call = rpc->call = (struct rpc_call *)rpc->input;
    if (rpc->stop.code != FAULT_NONE && !call->cleans_up) {
        finish_task(rpc, &rpc->stop);
        return;
    }
    if (!rpc->interrupted)
        rpc->call_deadline_ns =
            clock_now_ns() + CLEAN_UP_NS + rpc->setup.request->qps * CLEAN_UP_NS_PER_QP;
    struct timeval period = clock_timeval(TRAFFIC_REPORT_NS);
    if (traffic_reports_hurry(side_reports(rpc->setup.local)))
        evtimer_add(rpc->trade, &period);
    bool asked = false;
    for (struct line *line = rpc->lines; line < rpc->lines + 2; line++) {
        if (!call->args[line->role] || line->closed)
            continue;
        line->message = json_pack("{s:I, s:s, s:O}", "seq", ++line->seq, "op", call->op, "args",
                                  call->args[line->role]);
        asked |= line->message != NULL;
    }
    if (!asked) {
        finish_task(rpc, &rpc->session.lost);
        return;
    }
    /* The peer first, since it is further away. A call that is in flight may be held there. */
    if (rpc->lines[ROLE_REMOTE].message) {
        peer_session_drop(&rpc->session);
        send_line(&rpc->lines[ROLE_REMOTE]);
    }
    if (rpc->lines[ROLE_LOCAL].message)
        send_line(&rpc->lines[ROLE_LOCAL]);
}

static void on_task(struct mail *mail)
{
    struct rpc *rpc = CONTAINER_OF(mail, struct rpc, mail);
    if (rpc->unshown_document) {
        json_decref(rpc->unsent_document);
        rpc->unsent_document = rpc->unshown_document;
        rpc->unshown_document = NULL;
        rpc->setup.notify(rpc->setup.arg, TEST_EVENT_STATE, rpc->unsent_document);
    }
    rpc->begin(rpc);
}

static void run_task(struct rpc *rpc, void (*begin)(struct rpc *rpc), const void *input,
                     struct fault *fault)
{
    rpc->input = input;
    rpc->fault = fault;
    rpc->begin = begin;
    mailbox_post(rpc->setup.host->mailbox, &rpc->mail, on_task);
    while (sem_wait(&rpc->done) != 0)
        continue;
}

bool rpc_ask(struct rpc *rpc, struct rpc_call *call, struct fault *fault)
{
    struct fault met = {0};
    run_task(rpc, begin_call, call, &met);
    if (met.code != FAULT_NONE && fault->code == FAULT_NONE)
        *fault = met;
    return met.code == FAULT_NONE;
}

void rpc_ask_later(struct rpc *rpc, struct rpc_call *call, struct fault *fault,
                   void (*done)(void *arg))
{
    rpc->input = call;
    rpc->fault = fault;
    rpc->begin = begin_call;
    rpc->resume = done;
    on_task(&rpc->mail);
}

void rpc_call_clear(struct rpc_call *call)
{
    for (int role = ROLE_LOCAL; role <= ROLE_REMOTE; role++) {
        json_decref(call->results[role]);
        call->results[role] = NULL;
    }
}

void rpc_publish(struct rpc *rpc, const json_t *document)
{
    json_decref(rpc->unshown_document);
    rpc->unshown_document = document_copy(document);
}

static void begin_waiting(struct rpc *rpc)
{
    rpc->at_gate = true;
    if (rpc->stop.code != FAULT_NONE || rpc->gate_open)
        finish_task(rpc, &rpc->stop);
    else
        rpc->setup.notify(rpc->setup.arg, TEST_EVENT_READY, NULL);
}

bool rpc_await_gate(struct rpc *rpc, struct fault *fault)
{
    run_task(rpc, begin_waiting, NULL, fault);
    return fault->code == FAULT_NONE;
}

static void begin_taking_intervals(struct rpc *rpc)
{
    rpc->outline = *(const struct plan *)rpc->input;
    rpc->output = json_object();
    for (int direction = DIRECTION_FORWARD; direction <= DIRECTION_REVERSE; direction++) {
        json_object_set_new(
            rpc->output, request_choice_name("direction", direction),
            interval_series_to_json(&rpc->series[direction], &rpc->outline, rpc->size));
        interval_series_clear(&rpc->series[direction]);
    }
    rpc->size = rpc->next_size;
    sem_post(&rpc->done);
}

json_t *rpc_take_intervals(struct rpc *rpc, const struct plan *outline, int64_t next_size)
{
    if (rpc->setup.request->interval_s <= 0)
        return NULL;
    rpc->next_size = next_size;
    run_task(rpc, begin_taking_intervals, outline, NULL);
    return rpc->output;
}

double rpc_time_left_s(const struct rpc *rpc)
{
    return clock_seconds(rpc->deadline_ns - clock_now_ns());
}

int64_t rpc_clock_offset(const struct rpc *rpc)
{
    return rpc->clock_offset_ns;
}

static void begin_reading_cause(struct rpc *rpc)
{
    const struct fault *lost = &rpc->session.lost;
    bool explained = rpc->stop.code == FAULT_INTERRUPTED || lost->code == FAULT_NONE;
    finish_task(rpc, explained ? &rpc->stop : lost);
}

struct fault rpc_stop_cause(struct rpc *rpc)
{
    struct fault cause = {0};
    run_task(rpc, begin_reading_cause, NULL, &cause);
    return cause;
}

static void begin_resuming(struct rpc *rpc)
{
    if (rpc->stop.code == FAULT_PORT_IN_USE)
        rpc->stop = (struct fault){0};
    finish_task(rpc, NULL);
}

void rpc_resume(struct rpc *rpc)
{
    run_task(rpc, begin_resuming, NULL, NULL);
}

struct rpc *rpc_new(const struct rpc_setup *setup)
{
    struct rpc *rpc = calloc(1, sizeof *rpc);
    if (!rpc)
        return NULL;
    struct event_base *base = setup->host->base;
    int64_t share = INTERVALS_PER_TEST / (int64_t)setup->request->size_bytes.count;
    rpc->setup = *setup;
    rpc->fleeting = setup->request->kind == KIND_PING;
    rpc->session = (struct peer_session){.peers = setup->peers,
                                         .peer = setup->request->peer,
                                         .pauses = side_pauses(setup->local),
                                         .on_reply = on_remote_reply,
                                         .on_lost = on_peer_lost};
    peer_session_init(&rpc->session);
    for (int i = 0; i < 2; i++) {
        rpc->lines[i] = (struct line){.rpc = rpc, .role = i};
        rpc->series[i].capacity = (size_t)number_min(share, INTERVALS_PER_RUN) & ~(size_t)1;
    }
    sem_init(&rpc->done, 0, 0);
    rpc->heartbeat = event_new(base, -1, EV_PERSIST, on_heartbeat, rpc);
    rpc->trade = event_new(base, -1, EV_PERSIST, on_trade, rpc);
    rpc->deadline = evtimer_new(base, on_deadline, rpc);
    rpc->repeat = event_new(base, -1, 0, on_repeat, rpc);
    rpc->wake = event_new(base, -1, 0, on_wake, rpc);
    if (!rpc->heartbeat || !rpc->trade || !rpc->deadline || !rpc->repeat || !rpc->wake) {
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
    struct event *events[] = {rpc->heartbeat, rpc->trade, rpc->deadline, rpc->repeat, rpc->wake};
    for (size_t i = 0; i < ARRAY_LENGTH(events); i++)
        if (events[i])
            event_free(events[i]);
    json_decref(rpc->unshown_document);
    json_decref(rpc->unsent_document);
    interval_series_clear(&rpc->series[DIRECTION_FORWARD]);
    interval_series_clear(&rpc->series[DIRECTION_REVERSE]);
    sem_destroy(&rpc->done);
    free(rpc);
}
