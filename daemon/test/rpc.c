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
    struct relay *relay;
    enum role role;
    json_t *message; /* the operation that it has yet to finish */
    int64_t seq;
    int64_t seen; /* intervals */
    int calls;    /* that await a reply; the local side answers one as it takes the next */
    bool closed;  /* the peer is lost, or has no more to say of this test */
};

struct relay {
    struct relay_setup setup;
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

    struct tether tether;
    json_t *unsent_document;
    bool fleeting; /* a ping before its first heartbeat, whose states the peer can do without */

    struct plan outline;
    int64_t size;
    struct series series[2]; /* by enum direction */

    /* The conductor's errand. It sleeps on `done` while the main thread has these. */
    struct mail mail;
    sem_t done;
    void (*resume)(void *arg); /* in place of `done`, for a conductor without a thread */
    void (*begin)(struct relay *relay);
    json_t *unshown_document;
    int64_t clock_offset_ns;
    struct relay_call *call;
    bool at_gate;
    struct fault *fault;
    const void *input;
    json_t *output;
    int64_t next_size;
    int64_t call_deadline_ns;
};

/* Not left to the conductor's thread: after a fault, the local side may still hold them. */
static void release_args(struct relay_call *call)
{
    for (int role = ROLE_LOCAL; call && role <= ROLE_REMOTE; role++) {
        json_decref(call->args[role]);
        call->args[role] = NULL;
    }
}

static void finish_errand(struct relay *relay, const struct fault *fault)
{
    if (fault && relay->fault->code == FAULT_NONE)
        *relay->fault = *fault;
    release_args(relay->call);
    for (int role = ROLE_LOCAL; role <= ROLE_REMOTE; role++) {
        json_decref(relay->lines[role].message);
        relay->lines[role].message = NULL;
    }
    relay->call = NULL;
    relay->at_gate = false;
    relay->clock_offset_ns = relay->tether.clock_offset_ns;
    event_active(relay->wake, 0, 0);
}

/* An event of its own, as the callers of finish_errand() may still hold the conductor's JSON. */
static void on_wake(evutil_socket_t fd, short what, void *arg)
{
    (void)fd, (void)what;
    struct relay *relay = arg;
    void (*resume)(void *arg) = relay->resume;
    relay->resume = NULL;
    if (resume)
        resume(relay->setup.arg);
    else
        sem_post(&relay->done);
}

static void finish_line(struct line *line, const struct fault *fault)
{
    struct relay *relay = line->relay;
    json_decref(line->message);
    line->message = NULL;
    if (fault && relay->fault->code == FAULT_NONE)
        *relay->fault = *fault;
    if ((fault && !relay->call->cleans_up) || !relay->lines[!line->role].message)
        finish_errand(relay, NULL);
}

void relay_stop(struct relay *relay, const struct fault *cause)
{
    if (relay->stop.code == FAULT_NONE || relay->stop.code == FAULT_PORT_IN_USE)
        relay->stop = *cause;
    relay->hasty |= cause->code == FAULT_CANCELLED || cause->code == FAULT_TIMEOUT;
    if (cause->code == FAULT_INTERRUPTED && cause->side == FAULT_SIDE_LOCAL) {
        relay->interrupted = true;
        relay->call_deadline_ns = clock_now_ns() + INTERRUPTED_CLEAN_UP_NS;
    }
    if (relay->at_gate || (relay->call && !relay->call->cleans_up))
        finish_errand(relay, &relay->stop);
}

void relay_open_gate(struct relay *relay)
{
    relay->gate_open = true;
    if (relay->at_gate)
        finish_errand(relay, NULL);
}

static json_t *interval_event(const struct relay *relay, enum direction direction,
                              const struct series_point *point)
{
    json_t *event = series_point_to_json(point, &relay->outline, relay->size);
    json_object_update_new(event, json_pack("{s:I, s:s}", "size_bytes", relay->size, "direction",
                                            request_choice_name("direction", direction)));
    return event;
}

json_t *relay_past_intervals(const struct relay *relay)
{
    json_t *events = json_array();
    for (enum direction way = DIRECTION_FORWARD; way <= DIRECTION_REVERSE; way++)
        for (size_t i = 0; i < relay->series[way].count; i++)
            json_array_append_new(events,
                                  interval_event(relay, way, &relay->series[way].points[i]));
    return events;
}

static void take_intervals(struct line *line, const json_t *intervals)
{
    struct relay *relay = line->relay;
    size_t i;
    const json_t *item;
    json_array_foreach (intervals, i, item) {
        if (wire_integer(item, "n") < line->seen || !relay->outline.verb)
            continue;
        line->seen = wire_integer(item, "n") + 1;
        enum direction direction = request_direction_of(
            relay->setup.request, line->role, wire_integer(item, "end") ? END_PASSIVE : END_ACTIVE);
        struct series_point point = {wire_number(item, "start_s"), wire_number(item, "window_s"),
                                     (uint64_t)wire_integer(item, "messages"),
                                     wire_number(item, "round_trips_ns")};
        series_add(&relay->series[direction], &point);
        json_t *event = interval_event(relay, direction, &point);
        relay->setup.notify(relay->setup.arg, TEST_EVENT_INTERVAL, event);
        json_decref(event);
    }
}

static void take_reply(struct line *line, const json_t *reply)
{
    struct relay *relay = line->relay;
    line->closed |= wire_flag(reply, "final");
    take_intervals(line, json_object_get(reply, "intervals"));
    if (json_object_get(reply, "ended")) {
        struct fault cause =
            wire_fault_of(json_object_get(reply, "ended"), (enum fault_side)line->role);
        relay_stop(relay, &cause);
    }
    if (!line->message)
        return;
    const json_t *result = json_object_get(reply, "result");
    const json_t *failure = json_object_get(reply, "fault");
    bool current = wire_flag(reply, "final") || wire_integer(reply, "seq") == line->seq;
    if (!current || (!result && !failure)) {
        event_active(relay->repeat, 0, 0);
    } else if (failure) {
        struct fault fault = wire_fault_of(failure, (enum fault_side)line->role);
        finish_line(line, &fault);
    } else {
        relay->call->results[line->role] = json_incref((json_t *)result);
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

static void on_remote_reply(struct tether *tether, const json_t *reply)
{
    struct relay *relay = CONTAINER_OF(tether, struct relay, tether);
    relay->lines[ROLE_REMOTE].calls = 0;
    traffic_reports_read(side_reports(relay->setup.local), json_object_get(reply, "traffic"));
    struct timeval pause = clock_timeval(TETHER_RETRY_NS);
    if (reply)
        take_reply(&relay->lines[ROLE_REMOTE], reply);
    else
        evtimer_add(relay->repeat, &pause);
}

static void on_peer_lost(struct tether *tether)
{
    struct relay *relay = CONTAINER_OF(tether, struct relay, tether);
    struct line *line = &relay->lines[ROLE_REMOTE];
    line->closed = true;
    relay_stop(relay, &tether->lost);
    if (line->message)
        finish_line(line, &tether->lost);
}

static void call_peer(struct relay *relay, json_t *message)
{
    json_object_set_new(message, "id", json_string(relay->setup.id));
    if (relay->unsent_document && !relay->fleeting) {
        json_object_set_new(message, "document", relay->unsent_document);
        relay->unsent_document = NULL;
    }
    json_t *traffic = traffic_reports_write(side_reports(relay->setup.local));
    if (traffic)
        json_object_set_new(message, "traffic", traffic);
    tether_send(&relay->tether, message);
    relay->lines[ROLE_REMOTE].calls = relay->tether.call != NULL;
}

/* Sends the line's open operation again, or asks for news. */
static void send_line(struct line *line)
{
    struct relay *relay = line->relay;
    json_t *message = line->message ? json_copy(line->message) : json_object();
    json_object_set_new(message, "seen", json_integer(line->seen));
    line->calls++;
    if (line->role == ROLE_LOCAL)
        side_handle(relay->setup.local, message, on_local_reply, line);
    else
        call_peer(relay, message);
    json_decref(message);
}

static void on_repeat(evutil_socket_t fd, short what, void *arg)
{
    (void)fd, (void)what;
    struct relay *relay = arg;
    for (struct line *line = relay->lines; line < relay->lines + 2; line++)
        if (line->message && !line->calls && !line->closed)
            send_line(line);
}

static void ask_for_news(struct relay *relay)
{
    for (struct line *line = relay->lines; line < relay->lines + 2; line++)
        if (line->seq && !line->calls && !line->closed && !evtimer_pending(relay->repeat, NULL))
            send_line(line);
}

/* A side that is at work answers this often by itself, and is then asked again. */
static void on_trade(evutil_socket_t fd, short what, void *arg)
{
    (void)fd, (void)what;
    struct relay *relay = arg;
    if (traffic_reports_hurry(side_reports(relay->setup.local)))
        ask_for_news(relay);
    else
        evtimer_del(relay->trade);
}

static void on_heartbeat(evutil_socket_t fd, short what, void *arg)
{
    (void)fd, (void)what;
    struct relay *relay = arg;
    int64_t now_ns = clock_now_ns();
    relay->fleeting = false;
    if (!relay->lines[ROLE_REMOTE].closed)
        tether_check(&relay->tether, relay->hasty ? HASTY_SILENCE_NS : TETHER_SILENCE_NS);
    if (relay->call && relay->call->cleans_up && now_ns > relay->call_deadline_ns) {
        struct fault fault = {0};
        fault_set(&fault, FAULT_TIMEOUT, "a device did not let go of the test in time");
        finish_errand(relay, &fault);
    }
    ask_for_news(relay);
}

static void on_deadline(evutil_socket_t fd, short what, void *arg)
{
    (void)fd, (void)what;
    struct relay *relay = arg;
    struct fault fault = {0};
    tether_check(&relay->tether, relay->tether.ever_heard ? HASTY_SILENCE_NS : 0);
    fault_set(&fault, FAULT_TIMEOUT, "the test did not end within its timeout_s of %g s",
              relay->setup.request->timeout_s);
    relay_stop(relay, &fault);
}

static void begin_call(struct relay *relay)
{
    struct relay_call *call = relay->call = (struct relay_call *)relay->input;
    if (relay->stop.code != FAULT_NONE && !call->cleans_up) {
        finish_errand(relay, &relay->stop);
        return;
    }
    if (!relay->interrupted)
        relay->call_deadline_ns =
            clock_now_ns() + CLEAN_UP_NS + relay->setup.request->qps * CLEAN_UP_NS_PER_QP;
    struct timeval period = clock_timeval(TRAFFIC_REPORT_NS);
    if (traffic_reports_hurry(side_reports(relay->setup.local)))
        evtimer_add(relay->trade, &period);
    bool asked = false;
    for (struct line *line = relay->lines; line < relay->lines + 2; line++) {
        if (!call->args[line->role] || line->closed)
            continue;
        line->message = json_pack("{s:I, s:s, s:O}", "seq", ++line->seq, "op", call->op, "args",
                                  call->args[line->role]);
        asked |= line->message != NULL;
    }
    if (!asked) {
        finish_errand(relay, &relay->tether.lost);
        return;
    }
    /* The peer first, since it is further away. A call that is in flight may be held there. */
    if (relay->lines[ROLE_REMOTE].message) {
        tether_drop(&relay->tether);
        send_line(&relay->lines[ROLE_REMOTE]);
    }
    if (relay->lines[ROLE_LOCAL].message)
        send_line(&relay->lines[ROLE_LOCAL]);
}

static void on_errand(struct mail *mail)
{
    struct relay *relay = CONTAINER_OF(mail, struct relay, mail);
    if (relay->unshown_document) {
        json_decref(relay->unsent_document);
        relay->unsent_document = relay->unshown_document;
        relay->unshown_document = NULL;
        relay->setup.notify(relay->setup.arg, TEST_EVENT_STATE, relay->unsent_document);
    }
    relay->begin(relay);
}

static void run_errand(struct relay *relay, void (*begin)(struct relay *relay), const void *input,
                       struct fault *fault)
{
    relay->input = input;
    relay->fault = fault;
    relay->begin = begin;
    mailbox_post(relay->setup.host->mailbox, &relay->mail, on_errand);
    while (sem_wait(&relay->done) != 0)
        continue;
}

bool relay_ask(struct relay *relay, struct relay_call *call, struct fault *fault)
{
    struct fault met = {0};
    run_errand(relay, begin_call, call, &met);
    if (met.code != FAULT_NONE && fault->code == FAULT_NONE)
        *fault = met;
    return met.code == FAULT_NONE;
}

void relay_ask_later(struct relay *relay, struct relay_call *call, struct fault *fault,
                     void (*done)(void *arg))
{
    relay->input = call;
    relay->fault = fault;
    relay->begin = begin_call;
    relay->resume = done;
    on_errand(&relay->mail);
}

void relay_call_clear(struct relay_call *call)
{
    for (int role = ROLE_LOCAL; role <= ROLE_REMOTE; role++) {
        json_decref(call->results[role]);
        call->results[role] = NULL;
    }
}

void relay_publish(struct relay *relay, const json_t *document)
{
    json_decref(relay->unshown_document);
    relay->unshown_document = document_copy(document);
}

static void begin_waiting(struct relay *relay)
{
    relay->at_gate = true;
    if (relay->stop.code != FAULT_NONE || relay->gate_open)
        finish_errand(relay, &relay->stop);
    else
        relay->setup.notify(relay->setup.arg, TEST_EVENT_READY, NULL);
}

bool relay_await_gate(struct relay *relay, struct fault *fault)
{
    run_errand(relay, begin_waiting, NULL, fault);
    return fault->code == FAULT_NONE;
}

static void begin_taking_intervals(struct relay *relay)
{
    relay->outline = *(const struct plan *)relay->input;
    relay->output = json_object();
    for (int direction = DIRECTION_FORWARD; direction <= DIRECTION_REVERSE; direction++) {
        json_object_set_new(
            relay->output, request_choice_name("direction", direction),
            series_to_json(&relay->series[direction], &relay->outline, relay->size));
        series_clear(&relay->series[direction]);
    }
    relay->size = relay->next_size;
    sem_post(&relay->done);
}

json_t *relay_take_intervals(struct relay *relay, const struct plan *outline, int64_t next_size)
{
    if (relay->setup.request->interval_s <= 0)
        return NULL;
    relay->next_size = next_size;
    run_errand(relay, begin_taking_intervals, outline, NULL);
    return relay->output;
}

double relay_time_left_s(const struct relay *relay)
{
    return clock_seconds(relay->deadline_ns - clock_now_ns());
}

int64_t relay_clock_offset(const struct relay *relay)
{
    return relay->clock_offset_ns;
}

static void begin_reading_cause(struct relay *relay)
{
    const struct fault *lost = &relay->tether.lost;
    bool explained = relay->stop.code == FAULT_INTERRUPTED || lost->code == FAULT_NONE;
    finish_errand(relay, explained ? &relay->stop : lost);
}

struct fault relay_stop_cause(struct relay *relay)
{
    struct fault cause = {0};
    run_errand(relay, begin_reading_cause, NULL, &cause);
    return cause;
}

static void begin_resuming(struct relay *relay)
{
    if (relay->stop.code == FAULT_PORT_IN_USE)
        relay->stop = (struct fault){0};
    finish_errand(relay, NULL);
}

void relay_resume(struct relay *relay)
{
    run_errand(relay, begin_resuming, NULL, NULL);
}

struct relay *relay_new(const struct relay_setup *setup)
{
    struct relay *relay = calloc(1, sizeof *relay);
    if (!relay)
        return NULL;
    struct event_base *base = setup->host->base;
    int64_t share = INTERVALS_PER_TEST / (int64_t)setup->request->size_bytes.count;
    relay->setup = *setup;
    relay->fleeting = setup->request->kind == KIND_PING;
    relay->tether = (struct tether){.peers = setup->peers,
                                    .peer = setup->request->peer,
                                    .pulse = side_pulse(setup->local),
                                    .on_reply = on_remote_reply,
                                    .on_lost = on_peer_lost};
    tether_init(&relay->tether);
    for (int i = 0; i < 2; i++) {
        relay->lines[i] = (struct line){.relay = relay, .role = i};
        relay->series[i].capacity = (size_t)number_min(share, INTERVALS_PER_RUN) & ~(size_t)1;
    }
    sem_init(&relay->done, 0, 0);
    relay->heartbeat = event_new(base, -1, EV_PERSIST, on_heartbeat, relay);
    relay->trade = event_new(base, -1, EV_PERSIST, on_trade, relay);
    relay->deadline = evtimer_new(base, on_deadline, relay);
    relay->repeat = event_new(base, -1, 0, on_repeat, relay);
    relay->wake = event_new(base, -1, 0, on_wake, relay);
    if (!relay->heartbeat || !relay->trade || !relay->deadline || !relay->repeat || !relay->wake) {
        relay_free(relay);
        return NULL;
    }
    int64_t interval_ns = clock_ns(setup->request->interval_s);
    struct timeval beat =
        clock_timeval(interval_ns > 0 ? number_min(interval_ns, HEARTBEAT_NS) : HEARTBEAT_NS);
    struct timeval timeout = clock_timeval(clock_ns(setup->request->timeout_s));
    evtimer_add(relay->heartbeat, &beat);
    relay->deadline_ns = clock_now_ns() + clock_ns(setup->request->timeout_s);
    evtimer_add(relay->deadline, &timeout);
    return relay;
}

void relay_retire(struct relay *relay)
{
    evtimer_del(relay->heartbeat);
    evtimer_del(relay->trade);
    evtimer_del(relay->deadline);
    evtimer_del(relay->repeat);
    tether_drop(&relay->tether);
}

void relay_free(struct relay *relay)
{
    if (!relay)
        return;
    struct event *events[] = {relay->heartbeat, relay->trade, relay->deadline, relay->repeat,
                              relay->wake};
    for (size_t i = 0; i < ARRAY_LENGTH(events); i++)
        if (events[i])
            event_free(events[i]);
    json_decref(relay->unshown_document);
    json_decref(relay->unsent_document);
    series_clear(&relay->series[DIRECTION_FORWARD]);
    series_clear(&relay->series[DIRECTION_REVERSE]);
    sem_destroy(&relay->done);
    free(relay);
}
