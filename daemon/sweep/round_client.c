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
struct host_call {
    struct round_client *client;
    json_t *body; /* NULL when it has none, or is through */
    struct peer_call *call;
    int64_t called_ns;
    unsigned retries;
    size_t first_trial;
    bool ready;
};

struct round_client {
    struct peers *peers;
    const char *sweep_id;
    const struct sweep_request *request;
    const struct planner *planner;
    struct round_client_listener listener;
    json_t *test;
    struct host_call *host_calls; /* by host */
    size_t *next_trial;           /* of the same host */
    size_t unfinished;
    size_t unready;
    bool open;
    bool stopped;
    struct event *start_timer;
    struct event *renewal_timer;
    struct event *retry_timer;
};

static void on_reply(json_t *reply, const struct fault *call_fault, void *arg);

static uint32_t host_count(const struct round_client *client)
{
    return client->planner->matrix->host_count;
}

/* A call that cannot be made now is made at the next renewal. */
static void call(struct host_call *host_call)
{
    struct round_client *client = host_call->client;
    if (host_call->call)
        peer_call_cancel(host_call->call);
    json_object_set_new(host_call->body, "open", json_boolean(client->open));
    json_object_set_new(host_call->body, "stop", json_boolean(client->stopped));
    host_call->called_ns = clock_now_ns();
    host_call->call = peers_call_in_turn(
        client->peers, client->request->hosts.names[host_call - client->host_calls],
        PROTOCOL_METHOD, host_call->body, PROTOCOL_TIMEOUT_NS, on_reply, host_call);
}

static void call_all(struct round_client *client, bool even_if_calling)
{
    for (uint32_t host = 0; host < host_count(client); host++)
        if (client->host_calls[host].body && (even_if_calling || !client->host_calls[host].call))
            call(&client->host_calls[host]);
}

static void open_gates(struct round_client *client)
{
    evtimer_del(client->start_timer);
    if (client->open || client->stopped)
        return;
    client->open = true;
    call_all(client, true);
}

static void on_start_timer(evutil_socket_t fd, short what, void *client)
{
    (void)fd, (void)what;
    open_gates(client);
}

/* Hosts that wait at the gate have no call under way, and would lose their lease. */
static void on_renewal_timer(evutil_socket_t fd, short what, void *client)
{
    (void)fd, (void)what;
    call_all(client, false);
}

static void mark_ready(struct host_call *host_call)
{
    if (host_call->ready)
        return;
    host_call->ready = true;
    if (--host_call->client->unready == 0)
        open_gates(host_call->client);
}

/* `reports` has one for each trial, or else `refusal` stands for them all. */
static void finish_call(struct host_call *host_call, const json_t *reports, const json_t *refusal)
{
    struct round_client *client = host_call->client;
    int64_t now_ns = clock_now_ns();
    size_t index = 0;
    for (size_t trial = host_call->first_trial; trial != NO_TRIAL;
         trial = client->next_trial[trial]) {
        struct report report;
        protocol_read_report(refusal ? refusal : json_array_get(reports, index++), now_ns, &report);
        client->listener.reported(trial, &report, client->listener.arg);
    }
    json_decref(host_call->body);
    host_call->body = NULL;
    mark_ready(host_call);
    if (--client->unfinished > 0)
        return;
    evtimer_del(client->renewal_timer);
    client->listener.finished(client->listener.arg);
}

/* One that hung has had its time. */
static bool retry(struct host_call *host_call)
{
    struct timeval pause = clock_timeval(RETRY_PAUSE_NS);
    if (host_call->retries++ >= RETRIES ||
        clock_now_ns() - host_call->called_ns > PROTOCOL_TIMEOUT_NS / 2)
        return false;
    if (!evtimer_pending(host_call->client->retry_timer, NULL))
        evtimer_add(host_call->client->retry_timer, &pause);
    return true;
}

static void on_reply(json_t *reply, const struct fault *call_fault, void *arg)
{
    struct host_call *host_call = arg;
    const json_t *ready = json_object_get(reply, "ready");
    const json_t *reports = json_object_get(reply, "reports");
    struct fault fault;
    host_call->call = NULL;
    if (call_fault && retry(host_call))
        return;
    host_call->retries = 0;
    if (!protocol_failed(reply, call_fault, &fault) && !json_is_boolean(ready) &&
        !json_is_array(reports))
        fault_set(&fault, FAULT_PEER_INCOMPATIBLE, "This version cannot read its reply.");
    if (fault.code != FAULT_NONE) {
        json_t *refusal = json_pack("{so}", "error", wire_fault_to_json(&fault));
        finish_call(host_call, NULL, refusal);
        json_decref(refusal);
    } else if (json_is_array(reports)) {
        finish_call(host_call, reports, NULL);
    } else if (json_is_true(ready) && !host_call->client->open && !host_call->client->stopped) {
        mark_ready(host_call);
    } else {
        call(host_call);
    }
}

/* RoCE would otherwise choose among equal paths by queue pair number, and a retest could miss the
 * bad one. A bond needs many flows. */
static bool pins_flow_label(const struct round_client *client, const struct port_facts *port,
                            const struct port_facts *other)
{
    const struct request *test = &client->request->test;
    return test->flow_label.count == 0 && test->transport != TRANSPORT_TCP && test->qps == 1 &&
           test->connect != CONNECT_CM && strcmp(port->link_layer, "roce") == 0 &&
           (!rules_may_add_qps(test) || port->bond_members + other->bond_members == 0);
}

static json_t *describe_trial(const struct round_client *client, const struct link_trial *trial)
{
    const struct port_matrix *matrix = client->planner->matrix;
    const uint32_t *ends = trial->ports.ends;
    const struct port_facts *local = matrix->slots[ends[0]].facts;
    const struct port_facts *remote = matrix->slots[ends[1]].facts;
    json_t *json = json_pack("{ss s{ss si} s{ss si}}", "peer",
                             client->request->hosts.names[port_matrix_host_of(matrix, ends[1])],
                             "local", "device", local->device, "port", local->number, "remote",
                             "device", remote->device, "port", remote->number);
    uint64_t state = client->request->spec.schedule.pattern.seed ^
                     ((uint64_t)(ends[0] + ends[1]) << 32 | (ends[0] ^ ends[1]));
    if (pins_flow_label(client, local, remote))
        json_object_set_new(json, "flow_label",
                            json_integer(1 + (json_int_t)(number_random(&state) % FLOW_LABELS)));
    return json;
}

static json_t *describe_round(const struct round_client *client)
{
    const struct sweep_fields *fields = &client->request->fields;
    enum planner_phase phase = client->planner->phase;
    bool evidence = phase == PHASE_RETESTS && fields->keep_tests != KEEP_TESTS_NONE;
    json_t *body = protocol_request("round");
    // clang-format off
    json_t *more = json_pack("{ss sI sO s[] s{} si sb sb sf}",
        "sweep", client->sweep_id,
        "round", (json_int_t)client->planner->round_number,
        "test", client->test,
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
static void introduce_peer(const struct host_call *host_call, const struct link_trial *trial)
{
    const struct round_client *client = host_call->client;
    uint32_t host = port_matrix_host_of(client->planner->matrix, trial->ports.ends[1]);
    const char *peer = client->request->hosts.names[host];
    json_t *introductions = json_object_get(host_call->body, "introductions");
    if (!json_object_get(introductions, peer))
        json_object_set_new(introductions, peer, peers_introduction(client->peers, peer));
}

/* Backwards, since each trial goes in front of its host's others. */
static bool assign_trials(struct round_client *client)
{
    const struct round *round = &client->planner->round;
    for (size_t i = round->count; i-- > 0;) {
        const struct link_trial *trial = &round->trials[i];
        struct host_call *host_call =
            &client->host_calls[port_matrix_host_of(client->planner->matrix, trial->ports.ends[0])];
        if (!host_call->body) {
            *host_call =
                (struct host_call){client, describe_round(client), .first_trial = NO_TRIAL};
            client->unfinished++;
        }
        if (json_array_insert_new(json_object_get(host_call->body, "trials"), 0,
                                  describe_trial(client, trial)) != 0)
            return false;
        introduce_peer(host_call, trial);
        client->next_trial[i] = host_call->first_trial;
        host_call->first_trial = i;
    }
    return true;
}

bool round_client_run(struct round_client *client)
{
    const struct sweep_request *request = client->request;
    if (!assign_trials(client))
        return false;
    client->unready = client->unfinished;
    /* Pings load nothing, so they gain nothing from starting together. */
    client->open = request->test.kind == KIND_PING || client->planner->round.count == 1;
    struct timeval start = clock_timeval(clock_ns(request->fields.start_timeout_s));
    struct timeval renewal = clock_timeval(PROTOCOL_HOLD_NS);
    evtimer_add(client->start_timer, &start);
    evtimer_add(client->renewal_timer, &renewal);
    call_all(client, true);
    return true;
}

void round_client_stop(struct round_client *client)
{
    if (client->stopped)
        return;
    client->stopped = true;
    call_all(client, true);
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

struct round_client *round_client_new(const struct fleet_services *services, const char *sweep_id,
                                      const struct sweep_request *request,
                                      const struct planner *planner,
                                      struct round_client_listener listener)
{
    struct round_client *client = malloc(sizeof *client);
    if (!client)
        return NULL;
    *client = (struct round_client){
        .peers = services->peers,
        .sweep_id = sweep_id,
        .request = request,
        .planner = planner,
        .listener = listener,
        .test = describe_test(request, sweep_id),
        .host_calls = calloc(planner->matrix->host_count, sizeof(struct host_call)),
        .next_trial = calloc(planner->round.capacity, sizeof(size_t)),
        .start_timer = evtimer_new(services->base, on_start_timer, client),
        .renewal_timer = event_new(services->base, -1, EV_PERSIST, on_renewal_timer, client),
        .retry_timer = evtimer_new(services->base, on_renewal_timer, client),
    };
    if (client->test && client->host_calls && client->next_trial && client->start_timer &&
        client->renewal_timer && client->retry_timer)
        return client;
    round_client_free(client);
    return NULL;
}

void round_client_free(struct round_client *client)
{
    if (!client)
        return;
    for (uint32_t host = 0; client->host_calls && host < host_count(client); host++)
        json_decref(client->host_calls[host].body);
    struct event *timers[] = {client->start_timer, client->renewal_timer, client->retry_timer};
    for (size_t i = 0; i < ARRAY_LENGTH(timers); i++)
        if (timers[i])
            event_free(timers[i]);
    json_decref(client->test);
    free(client->host_calls);
    free(client->next_trial);
    free(client);
}
