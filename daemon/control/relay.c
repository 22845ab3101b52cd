#include "control/relay.h"

#include <event2/event.h>
#include <semaphore.h>
#include <stdlib.h>

#include "base/number.h"
#include "base/text.h"
#include "control/series.h"
#include "control/tuning.h"
#include "control/wire.h"
#include "peer/peers.h"

#define HEARTBEAT_NS NS_PER_S
#define CLEAN_UP_NS (120 * NS_PER_S) /* thousands of queue pairs take a while to destroy */
#define INTERRUPTED_CLEAN_UP_NS (2 * NS_PER_S)

enum {
    INTERVALS_PER_RUN = 512,
    INTERVALS_PER_TEST = 2048,
    RETRIES = 2,
};

struct line {
    struct relay *relay;
    enum role role;
    json_t *message; /* the operation that it has yet to finish */
    int64_t seq;
    int64_t seen; /* intervals */
    bool calling;
};

struct relay {
    struct relay_setup setup;
    struct line lines[2];
    struct event *heartbeat;
    struct event *deadline;
    struct event *repeat;
    struct fault stop;
    bool gate_open;

    struct peer_call *peer_call;
    int64_t called_ns;
    int64_t heard_ns;
    bool ever_heard;
    int retries;
    struct fault lost;
    json_t *unsent_document;
    int64_t quickest_ns;
    int64_t clock_offset_ns;

    struct plan outline;
    int64_t size;
    struct series series[2]; /* by enum direction */

    /* The conductor's errand. It sleeps on `done` while the main thread has these. */
    struct mail mail;
    sem_t done;
    struct relay_call *call;
    bool at_gate;
    struct fault *fault;
    const void *input;
    json_t *output;
    int64_t next_size;
    int64_t call_deadline_ns;
};

static void finish_errand(struct relay *relay, const struct fault *fault)
{
    if (fault && relay->fault->code == FAULT_NONE)
        *relay->fault = *fault;
    for (int role = ROLE_LOCAL; role <= ROLE_REMOTE; role++) {
        json_decref(relay->lines[role].message);
        relay->lines[role].message = NULL;
    }
    relay->call = NULL;
    relay->at_gate = false;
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
    if (relay->stop.code == FAULT_NONE)
        relay->stop = *cause;
    if (cause->code == FAULT_INTERRUPTED && cause->side == FAULT_SIDE_LOCAL)
        relay->call_deadline_ns = clock_now_ns() + INTERRUPTED_CLEAN_UP_NS;
    if (relay->at_gate || (relay->call && !relay->call->cleans_up))
        finish_errand(relay, &relay->stop);
}

void relay_open_gate(struct relay *relay)
{
    relay->gate_open = true;
    if (relay->at_gate)
        finish_errand(relay, NULL);
}

static void drop_peer_call(struct relay *relay)
{
    if (relay->peer_call)
        peer_call_cancel(relay->peer_call);
    relay->peer_call = NULL;
    relay->lines[ROLE_REMOTE].calling = false;
}

static void lose_peer(struct relay *relay, const struct fault *cause)
{
    struct line *line = &relay->lines[ROLE_REMOTE];
    drop_peer_call(relay);
    if (relay->ever_heard)
        fault_set(&relay->lost, FAULT_PEER_LOST, "%s", cause->detail);
    else
        relay->lost = *cause;
    relay->lost.side = FAULT_SIDE_REMOTE;
    relay_stop(relay, &relay->lost);
    if (line->message)
        finish_line(line, &relay->lost);
}

static void lose_silent_peer(struct relay *relay)
{
    struct fault fault = {0};
    fault_set(&fault, FAULT_PEER_UNREACHABLE, "%s has not answered for %.1f s",
              relay->setup.request->peer, clock_seconds(clock_now_ns() - relay->heard_ns));
    lose_peer(relay, &fault);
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
        enum direction direction = tuning_direction_of(
            relay->setup.request, line->role, wire_integer(item, "end") ? END_PASSIVE : END_ACTIVE);
        struct series_point point = {wire_number(item, "start_s"), wire_number(item, "window_s"),
                                     (uint64_t)wire_integer(item, "messages"),
                                     wire_number(item, "round_trips_ns")};
        series_add(&relay->series[direction], &point);
        json_t *event = series_point_to_json(&point, &relay->outline, relay->size);
        json_object_update_new(event,
                               json_pack("{s:I, s:s}", "size_bytes", relay->size, "direction",
                                         request_choice_name("direction", direction)));
        relay->setup.notify(relay->setup.arg, TEST_EVENT_INTERVAL, event);
        json_decref(event);
    }
}

static struct fault fault_from(const struct line *line, const json_t *json)
{
    struct fault fault = wire_fault(json);
    if (fault.side != FAULT_SIDE_PATH)
        fault.side = (enum fault_side)line->role;
    return fault;
}

static void take_reply(struct line *line, const json_t *reply)
{
    struct relay *relay = line->relay;
    line->calling = false;
    take_intervals(line, json_object_get(reply, "intervals"));
    if (json_object_get(reply, "ended")) {
        struct fault cause = fault_from(line, json_object_get(reply, "ended"));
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
        struct fault fault = fault_from(line, failure);
        finish_line(line, &fault);
    } else {
        relay->call->results[line->role] = json_deep_copy(result);
        finish_line(line, NULL);
    }
}

static void on_local_reply(json_t *reply, void *arg)
{
    take_reply(arg, reply);
    json_decref(reply);
}

/* The quickest call tells best when, by this host's clock, the peer read its own. */
static void compare_clocks(struct relay *relay, const json_t *reply)
{
    int64_t took_ns = relay->heard_ns - relay->called_ns;
    if (took_ns < relay->quickest_ns && wire_integer(reply, "now_ns") > 0) {
        relay->quickest_ns = took_ns;
        relay->clock_offset_ns = relay->heard_ns - took_ns / 2 - wire_integer(reply, "now_ns");
    }
}

static void on_remote_reply(json_t *reply, const struct fault *fault, void *arg)
{
    struct relay *relay = arg;
    struct line *line = &relay->lines[ROLE_REMOTE];
    relay->peer_call = NULL;
    line->calling = false;
    if (fault && relay->ever_heard && relay->retries++ < RETRIES) {
        event_active(relay->repeat, 0, 0);
    } else if (fault) {
        lose_peer(relay, fault);
    } else if (wire_flag(reply, "unknown")) {
        struct fault gone = {0};
        fault_set(&gone, FAULT_PEER_LOST,
                  "%s no longer runs this test: it restarted, or heard nothing from this host for "
                  "too long",
                  relay->setup.request->peer);
        lose_peer(relay, &gone);
    } else {
        relay->heard_ns = clock_now_ns();
        relay->ever_heard = true;
        relay->retries = 0;
        compare_clocks(relay, reply);
        take_reply(line, reply);
    }
}

static void call_peer(struct relay *relay, json_t *message)
{
    json_object_set_new(message, "id", json_string(relay->setup.id));
    if (relay->unsent_document)
        json_object_set_new(message, "document", relay->unsent_document);
    relay->unsent_document = NULL;
    relay->called_ns = clock_now_ns();
    relay->peer_call = peers_call(relay->setup.peers, relay->setup.request->peer, RELAY_METHOD,
                                  message, RELAY_SILENCE_NS, on_remote_reply, relay);
    relay->lines[ROLE_REMOTE].calling = relay->peer_call != NULL;
}

/* Sends the line's open operation again, or asks for news. */
static void send_line(struct line *line)
{
    struct relay *relay = line->relay;
    json_t *message = line->message ? json_copy(line->message) : json_object();
    json_object_set_new(message, "seen", json_integer(line->seen));
    line->calling = true;
    if (line->role == ROLE_LOCAL)
        side_handle(relay->setup.local, message, on_local_reply, line);
    else
        call_peer(relay, message);
    json_decref(message);
}

static bool is_usable(const struct line *line)
{
    return line->role == ROLE_LOCAL || line->relay->lost.code == FAULT_NONE;
}

static void on_repeat(evutil_socket_t fd, short what, void *arg)
{
    (void)fd, (void)what;
    struct relay *relay = arg;
    for (struct line *line = relay->lines; line < relay->lines + 2; line++)
        if (line->message && !line->calling && is_usable(line))
            send_line(line);
}

static void on_heartbeat(evutil_socket_t fd, short what, void *arg)
{
    (void)fd, (void)what;
    struct relay *relay = arg;
    int64_t now_ns = clock_now_ns();
    if (relay->lost.code == FAULT_NONE && now_ns - relay->heard_ns > RELAY_SILENCE_NS)
        lose_silent_peer(relay);
    if (relay->call && relay->call->cleans_up && now_ns > relay->call_deadline_ns) {
        struct fault fault = {0};
        fault_set(&fault, FAULT_TIMEOUT, "a device did not let go of the test in time");
        finish_errand(relay, &fault);
    }
    for (struct line *line = relay->lines; line < relay->lines + 2; line++)
        if (line->seq && !line->calling && is_usable(line))
            send_line(line);
}

static void on_deadline(evutil_socket_t fd, short what, void *arg)
{
    (void)fd, (void)what;
    struct relay *relay = arg;
    struct fault fault = {0};
    if (!relay->ever_heard && relay->lost.code == FAULT_NONE)
        lose_silent_peer(relay);
    fault_set(&fault, FAULT_TIMEOUT, "the test did not end within its timeout_s of %g s",
              relay->setup.request->timeout_s);
    relay_stop(relay, &fault);
}

static void begin_call(struct mail *mail)
{
    struct relay *relay = CONTAINER_OF(mail, struct relay, mail);
    struct relay_call *call = relay->call = (struct relay_call *)relay->input;
    if (relay->stop.code != FAULT_NONE && !call->cleans_up) {
        finish_errand(relay, &relay->stop);
        return;
    }
    if (relay->stop.code != FAULT_INTERRUPTED || relay->stop.side != FAULT_SIDE_LOCAL)
        relay->call_deadline_ns = clock_now_ns() + CLEAN_UP_NS;
    bool asked = false;
    for (struct line *line = relay->lines; line < relay->lines + 2; line++) {
        if (!call->args[line->role] || !is_usable(line))
            continue;
        line->message = json_pack("{s:I, s:s, s:O}", "seq", ++line->seq, "op", call->op, "args",
                                  call->args[line->role]);
        asked |= line->message != NULL;
    }
    if (!asked) {
        finish_errand(relay, &relay->lost);
        return;
    }
    /* The peer first, since it is further away. A call that is in flight may be held there. */
    if (relay->lines[ROLE_REMOTE].message) {
        drop_peer_call(relay);
        send_line(&relay->lines[ROLE_REMOTE]);
    }
    if (relay->lines[ROLE_LOCAL].message)
        send_line(&relay->lines[ROLE_LOCAL]);
}

static void run_errand(struct relay *relay, void (*begin)(struct mail *mail), const void *input,
                       struct fault *fault)
{
    relay->input = input;
    relay->fault = fault;
    mailbox_post(relay->setup.host->mailbox, &relay->mail, begin);
    while (sem_wait(&relay->done) != 0)
        continue;
}

bool relay_ask(struct relay *relay, struct relay_call *call, struct fault *fault)
{
    struct fault met = {0};
    run_errand(relay, begin_call, call, &met);
    for (int role = ROLE_LOCAL; role <= ROLE_REMOTE; role++) {
        json_decref(call->args[role]);
        call->args[role] = NULL;
    }
    if (met.code != FAULT_NONE && fault->code == FAULT_NONE)
        *fault = met;
    return met.code == FAULT_NONE;
}

void relay_call_clear(struct relay_call *call)
{
    for (int role = ROLE_LOCAL; role <= ROLE_REMOTE; role++) {
        json_decref(call->results[role]);
        call->results[role] = NULL;
    }
}

static void begin_publishing(struct mail *mail)
{
    struct relay *relay = CONTAINER_OF(mail, struct relay, mail);
    json_t *copy = json_deep_copy(relay->input);
    sem_post(&relay->done);
    if (!copy)
        return;
    json_decref(relay->unsent_document);
    relay->unsent_document = copy;
    relay->setup.notify(relay->setup.arg, TEST_EVENT_STATE, copy);
}

void relay_publish(struct relay *relay, const json_t *document)
{
    run_errand(relay, begin_publishing, document, NULL);
}

static void begin_waiting(struct mail *mail)
{
    struct relay *relay = CONTAINER_OF(mail, struct relay, mail);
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

static void begin_taking_intervals(struct mail *mail)
{
    struct relay *relay = CONTAINER_OF(mail, struct relay, mail);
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

static void begin_reading_offset(struct mail *mail)
{
    struct relay *relay = CONTAINER_OF(mail, struct relay, mail);
    *(int64_t *)relay->input = relay->clock_offset_ns;
    sem_post(&relay->done);
}

int64_t relay_clock_offset(struct relay *relay)
{
    int64_t offset_ns = 0;
    run_errand(relay, begin_reading_offset, &offset_ns, NULL);
    return offset_ns;
}

static void begin_reading_cause(struct mail *mail)
{
    struct relay *relay = CONTAINER_OF(mail, struct relay, mail);
    bool explained = relay->stop.code == FAULT_INTERRUPTED || relay->lost.code == FAULT_NONE;
    finish_errand(relay, explained ? &relay->stop : &relay->lost);
}

struct fault relay_stop_cause(struct relay *relay)
{
    struct fault cause = {0};
    run_errand(relay, begin_reading_cause, NULL, &cause);
    return cause;
}

struct relay *relay_new(const struct relay_setup *setup)
{
    struct relay *relay = calloc(1, sizeof *relay);
    if (!relay)
        return NULL;
    struct event_base *base = setup->host->base;
    int64_t share = INTERVALS_PER_TEST / (int64_t)setup->request->size_bytes.count;
    relay->setup = *setup;
    relay->heard_ns = clock_now_ns();
    relay->quickest_ns = INT64_MAX;
    for (int i = 0; i < 2; i++) {
        relay->lines[i] = (struct line){.relay = relay, .role = i};
        relay->series[i].capacity = (size_t)number_min(share, INTERVALS_PER_RUN) & ~(size_t)1;
    }
    sem_init(&relay->done, 0, 0);
    relay->heartbeat = event_new(base, -1, EV_PERSIST, on_heartbeat, relay);
    relay->deadline = evtimer_new(base, on_deadline, relay);
    relay->repeat = event_new(base, -1, 0, on_repeat, relay);
    if (!relay->heartbeat || !relay->deadline || !relay->repeat) {
        relay_free(relay);
        return NULL;
    }
    int64_t interval_ns = clock_ns(setup->request->interval_s);
    struct timeval beat =
        clock_timeval(interval_ns > 0 ? number_min(interval_ns, HEARTBEAT_NS) : HEARTBEAT_NS);
    struct timeval timeout = clock_timeval(clock_ns(setup->request->timeout_s));
    evtimer_add(relay->heartbeat, &beat);
    evtimer_add(relay->deadline, &timeout);
    return relay;
}

void relay_retire(struct relay *relay)
{
    evtimer_del(relay->heartbeat);
    evtimer_del(relay->deadline);
    drop_peer_call(relay);
}

void relay_free(struct relay *relay)
{
    if (!relay)
        return;
    struct event *events[] = {relay->heartbeat, relay->deadline, relay->repeat};
    for (size_t i = 0; i < ARRAY_LENGTH(events); i++)
        if (events[i])
            event_free(events[i]);
    json_decref(relay->unsent_document);
    series_clear(&relay->series[DIRECTION_FORWARD]);
    series_clear(&relay->series[DIRECTION_REVERSE]);
    sem_destroy(&relay->done);
    free(relay);
}
