#include "sweep/round_client.h"

#include <event2/event.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "peer/peers.h"
#include "result/rules.h"

/* A test that waits this long for a port is put off. Its second try waits as long as the start. */
#define FIRST_PATIENCE_S 2.0
#define FLOW_LABELS 0xfffff
#define NO_TRIAL SIZE_MAX
/* A call that broke is made again for a second. After that its tests are run again later. */
#define RETRIES 10
#define RETRY_PAUSE_NS (100 * NS_PER_MS)

/* One host's part of the round. */
struct errand {
    struct dispatch *dispatch;
    json_t *body; /* NULL when it has none, or is through */
    struct peer_call *call;
    int64_t called_ns;
    unsigned retries;
    size_t first_trial;
    bool ready;
};

struct dispatch {
    struct peers *peers;
    const char *sweep_id;
    const struct sweep_request *request;
    const struct survey *survey;
    struct dispatch_listener listener;
    json_t *test;
    struct errand *errands; /* by host */
    size_t *next_trial;     /* of the same host */
    size_t unfinished;
    size_t unready;
    bool open;
    bool stopped;
    struct event *start_timer;
    struct event *renewal_timer;
    struct event *retry_timer;
};

static void on_reply(json_t *reply, const struct fault *call_fault, void *arg);

static uint32_t host_count(const struct dispatch *dispatch)
{
    return dispatch->survey->roster->host_count;
}

/* A call that cannot be made now is made at the next renewal. */
static void call(struct errand *errand)
{
    struct dispatch *dispatch = errand->dispatch;
    if (errand->call)
        peer_call_cancel(errand->call);
    json_object_set_new(errand->body, "open", json_boolean(dispatch->open));
    json_object_set_new(errand->body, "stop", json_boolean(dispatch->stopped));
    errand->called_ns = clock_now_ns();
    errand->call = peers_call_in_turn(
        dispatch->peers, dispatch->request->hosts.names[errand - dispatch->errands],
        PROTOCOL_METHOD, errand->body, PROTOCOL_TIMEOUT_NS, on_reply, errand);
}

static void call_all(struct dispatch *dispatch, bool even_if_calling)
{
    for (uint32_t host = 0; host < host_count(dispatch); host++)
        if (dispatch->errands[host].body && (even_if_calling || !dispatch->errands[host].call))
            call(&dispatch->errands[host]);
}

static void open_gates(struct dispatch *dispatch)
{
    evtimer_del(dispatch->start_timer);
    if (dispatch->open || dispatch->stopped)
        return;
    dispatch->open = true;
    call_all(dispatch, true);
}

static void on_start_timer(evutil_socket_t fd, short what, void *dispatch)
{
    (void)fd, (void)what;
    open_gates(dispatch);
}

/* Hosts that wait at the gate have no call under way, and would lose their lease. */
static void on_renewal_timer(evutil_socket_t fd, short what, void *dispatch)
{
    (void)fd, (void)what;
    call_all(dispatch, false);
}

static void mark_ready(struct errand *errand)
{
    if (errand->ready)
        return;
    errand->ready = true;
    if (--errand->dispatch->unready == 0)
        open_gates(errand->dispatch);
}

/* `reports` has one for each trial, or else `refusal` stands for them all. */
static void finish_errand(struct errand *errand, const json_t *reports, const json_t *refusal)
{
    struct dispatch *dispatch = errand->dispatch;
    int64_t now_ns = clock_now_ns();
    size_t index = 0;
    for (size_t trial = errand->first_trial; trial != NO_TRIAL;
         trial = dispatch->next_trial[trial]) {
        struct report report;
        protocol_read_report(refusal ? refusal : json_array_get(reports, index++), now_ns, &report);
        dispatch->listener.reported(trial, &report, dispatch->listener.arg);
    }
    json_decref(errand->body);
    errand->body = NULL;
    mark_ready(errand);
    if (--dispatch->unfinished > 0)
        return;
    evtimer_del(dispatch->renewal_timer);
    dispatch->listener.finished(dispatch->listener.arg);
}

/* One that hung has had its time. */
static bool retry(struct errand *errand)
{
    struct timeval pause = clock_timeval(RETRY_PAUSE_NS);
    if (errand->retries++ >= RETRIES ||
        clock_now_ns() - errand->called_ns > PROTOCOL_TIMEOUT_NS / 2)
        return false;
    if (!evtimer_pending(errand->dispatch->retry_timer, NULL))
        evtimer_add(errand->dispatch->retry_timer, &pause);
    return true;
}

static void on_reply(json_t *reply, const struct fault *call_fault, void *arg)
{
    struct errand *errand = arg;
    const json_t *ready = json_object_get(reply, "ready");
    const json_t *reports = json_object_get(reply, "reports");
    struct fault fault;
    errand->call = NULL;
    if (call_fault && retry(errand))
        return;
    errand->retries = 0;
    if (!protocol_failed(reply, call_fault, &fault) && !json_is_boolean(ready) &&
        !json_is_array(reports))
        fault_set(&fault, FAULT_PEER_INCOMPATIBLE, "This version cannot read its reply.");
    if (fault.code != FAULT_NONE) {
        json_t *refusal = json_pack("{so}", "error", protocol_error(&fault));
        finish_errand(errand, NULL, refusal);
        json_decref(refusal);
    } else if (json_is_array(reports)) {
        finish_errand(errand, reports, NULL);
    } else if (json_is_true(ready) && !errand->dispatch->open && !errand->dispatch->stopped) {
        mark_ready(errand);
    } else {
        call(errand);
    }
}

/* RoCE would otherwise choose among equal paths by queue pair number, and a retest could miss the
 * bad one. A bond needs many flows. */
static bool pins_flow_label(const struct dispatch *dispatch, const struct port_facts *port,
                            const struct port_facts *other)
{
    const struct request *test = &dispatch->request->test;
    return test->flow_label.count == 0 && test->transport != TRANSPORT_TCP && test->qps == 1 &&
           test->connect != CONNECT_CM && strcmp(port->link_layer, "roce") == 0 &&
           (!rules_may_add_qps(test) || port->bond_members + other->bond_members == 0);
}

static json_t *describe_trial(const struct dispatch *dispatch, const struct link_trial *trial)
{
    const struct roster *roster = dispatch->survey->roster;
    const uint32_t *ends = trial->ports.ends;
    const struct port_facts *local = roster->slots[ends[0]].facts;
    const struct port_facts *remote = roster->slots[ends[1]].facts;
    json_t *json = json_pack("{ss s{ss si} s{ss si}}", "peer",
                             dispatch->request->hosts.names[roster_host_of(roster, ends[1])],
                             "local", "device", local->device, "port", local->number, "remote",
                             "device", remote->device, "port", remote->number);
    uint64_t state = dispatch->request->spec.schedule.pattern.seed ^
                     ((uint64_t)(ends[0] + ends[1]) << 32 | (ends[0] ^ ends[1]));
    if (pins_flow_label(dispatch, local, remote))
        json_object_set_new(json, "flow_label",
                            json_integer(1 + (json_int_t)(number_random(&state) % FLOW_LABELS)));
    return json;
}

static json_t *describe_round(const struct dispatch *dispatch)
{
    const struct sweep_fields *fields = &dispatch->request->fields;
    enum survey_phase phase = dispatch->survey->phase;
    bool evidence = phase == PHASE_RETESTS && fields->keep_tests != KEEP_TESTS_NONE;
    json_t *body = protocol_request("round");
    // clang-format off
    json_t *more = json_pack("{ss sI sO s[] s{} si sb sb sf}",
        "sweep", dispatch->sweep_id,
        "round", (json_int_t)dispatch->survey->round_number,
        "test", dispatch->test,
        "trials",
        "introductions",
        "keep", (int)(evidence ? KEEP_TESTS_ALL : fields->keep_tests),
        "shared", pattern_is_shared(fields->pattern) && phase != PHASE_RETESTS,
        "together", pattern_is_shared(fields->pattern) && phase == PHASE_PATTERN,
        "patience_s", phase == PHASE_PATTERN ? fmin(FIRST_PATIENCE_S, fields->start_timeout_s)
                                             : fields->start_timeout_s);
    // clang-format on
    if (json_object_update_new(body, more) == 0)
        return body;
    json_decref(body);
    return NULL;
}

/* In all pairs, each round has every host call one that it has never called. */
static void introduce_peer(const struct errand *errand, const struct link_trial *trial)
{
    const struct dispatch *dispatch = errand->dispatch;
    uint32_t host = roster_host_of(dispatch->survey->roster, trial->ports.ends[1]);
    const char *peer = dispatch->request->hosts.names[host];
    json_t *introductions = json_object_get(errand->body, "introductions");
    if (!json_object_get(introductions, peer))
        json_object_set_new(introductions, peer, peers_introduction(dispatch->peers, peer));
}

/* Backwards, since each trial goes in front of its host's others. */
static bool assign_trials(struct dispatch *dispatch)
{
    const struct round *round = &dispatch->survey->round;
    for (size_t i = round->count; i-- > 0;) {
        const struct link_trial *trial = &round->trials[i];
        struct errand *errand =
            &dispatch->errands[roster_host_of(dispatch->survey->roster, trial->ports.ends[0])];
        if (!errand->body) {
            *errand = (struct errand){dispatch, describe_round(dispatch), .first_trial = NO_TRIAL};
            dispatch->unfinished++;
        }
        if (json_array_insert_new(json_object_get(errand->body, "trials"), 0,
                                  describe_trial(dispatch, trial)) != 0)
            return false;
        introduce_peer(errand, trial);
        dispatch->next_trial[i] = errand->first_trial;
        errand->first_trial = i;
    }
    return true;
}

bool dispatch_run(struct dispatch *dispatch)
{
    const struct sweep_request *request = dispatch->request;
    if (!assign_trials(dispatch))
        return false;
    dispatch->unready = dispatch->unfinished;
    /* Pings load nothing, so they gain nothing from starting together. */
    dispatch->open = request->test.kind == KIND_PING || dispatch->survey->round.count == 1;
    struct timeval start = clock_timeval(clock_ns(request->fields.start_timeout_s));
    struct timeval renewal = clock_timeval(PROTOCOL_HOLD_NS);
    evtimer_add(dispatch->start_timer, &start);
    evtimer_add(dispatch->renewal_timer, &renewal);
    call_all(dispatch, true);
    return true;
}

void dispatch_stop(struct dispatch *dispatch)
{
    if (dispatch->stopped)
        return;
    dispatch->stopped = true;
    call_all(dispatch, true);
}

/* The label finds a sweep's tests in each host's history. */
static json_t *describe_test(const struct sweep_request *request, const char *sweep_id)
{
    json_t *test = sweep_request_test(request);
    json_t *label = json_pack("{s{ss}}", "labels", "sweep", sweep_id);
    if (request->test.labels.count < REQUEST_MAX_LABELS)
        json_object_update_recursive(label, test);
    else
        json_object_update(label, test);
    json_decref(test);
    return label;
}

struct dispatch *dispatch_new(const struct fleet_services *services, const char *sweep_id,
                              const struct sweep_request *request, const struct survey *survey,
                              struct dispatch_listener listener)
{
    struct dispatch *dispatch = malloc(sizeof *dispatch);
    if (!dispatch)
        return NULL;
    *dispatch = (struct dispatch){
        .peers = services->peers,
        .sweep_id = sweep_id,
        .request = request,
        .survey = survey,
        .listener = listener,
        .test = describe_test(request, sweep_id),
        .errands = calloc(survey->roster->host_count, sizeof(struct errand)),
        .next_trial = calloc(survey->round.capacity, sizeof(size_t)),
        .start_timer = evtimer_new(services->base, on_start_timer, dispatch),
        .renewal_timer = event_new(services->base, -1, EV_PERSIST, on_renewal_timer, dispatch),
        .retry_timer = evtimer_new(services->base, on_renewal_timer, dispatch),
    };
    if (dispatch->test && dispatch->errands && dispatch->next_trial && dispatch->start_timer &&
        dispatch->renewal_timer && dispatch->retry_timer)
        return dispatch;
    dispatch_free(dispatch);
    return NULL;
}

void dispatch_free(struct dispatch *dispatch)
{
    if (!dispatch)
        return;
    for (uint32_t host = 0; dispatch->errands && host < host_count(dispatch); host++)
        json_decref(dispatch->errands[host].body);
    struct event *timers[] = {dispatch->start_timer, dispatch->renewal_timer,
                              dispatch->retry_timer};
    for (size_t i = 0; i < ARRAY_LENGTH(timers); i++)
        if (timers[i])
            event_free(timers[i]);
    json_decref(dispatch->test);
    free(dispatch->errands);
    free(dispatch->next_trial);
    free(dispatch);
}
