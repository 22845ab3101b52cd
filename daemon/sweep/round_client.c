#include "sweep/round_client.h"

#include <math.h>
#include <stdlib.h>

#include "peer/long_poll.h"

/* A test that waits this long for a port is put off. Its second try waits for start_timeout_s. */
#define FIRST_PATIENCE_S 2.0
#define NO_TRIAL SIZE_MAX

/* One host's part of the round. */
struct host_call {
    struct round_client *client;
    json_t *trials; /* NULL when it has none, or has reported them */
    struct long_poll poll;
    size_t first_trial;
    bool ready;
};

struct round_client {
    struct peers *peers;
    const struct sweep_request *request;
    const struct planner *planner;
    struct round_client_listener listener;
    struct round_order order;     /* without any host's trials */
    struct host_call *host_calls; /* by host */
    size_t *next_trial;           /* of the same host */
    size_t unfinished;
    size_t unready;
    struct timer start_timer;
};

static uint32_t host_count(const struct round_client *client)
{
    return client->planner->matrix->host_count;
}

static json_t *write_order(void *arg)
{
    const struct host_call *host_call = arg;
    struct round_order order = host_call->client->order;
    order.trials = host_call->trials;
    return codec_write(round_order_members, &order);
}

static void call_all(struct round_client *client)
{
    for (uint32_t host = 0; host < host_count(client); host++)
        if (client->host_calls[host].trials)
            long_poll_call(&client->host_calls[host].poll);
}

static void open_gates(void *arg)
{
    struct round_client *client = arg;
    timer_stop(&client->start_timer);
    if (client->order.open || client->order.stop)
        return;
    client->order.open = true;
    call_all(client);
}

static void mark_ready(struct host_call *host_call)
{
    if (host_call->ready)
        return;
    host_call->ready = true;
    if (--host_call->client->unready == 0)
        open_gates(host_call->client);
}

/* `reports` has one for each trial, or else `fault` stands for them all. */
static void finish_call(struct host_call *host_call, const json_t *reports,
                        const struct fault *fault)
{
    struct round_client *client = host_call->client;
    int64_t now_ns = clock_now_ns();
    size_t index = 0;
    for (size_t trial = host_call->first_trial; trial != NO_TRIAL;
         trial = client->next_trial[trial]) {
        struct report report;
        if (fault)
            protocol_fail_report(&report, fault);
        else
            protocol_read_report(json_array_get(reports, index++), now_ns, &report);
        client->listener.reported(trial, &report, client->listener.arg);
    }
    json_decref(host_call->trials);
    host_call->trials = NULL;
    mark_ready(host_call);
    if (--client->unfinished == 0)
        client->listener.finished(client->listener.arg);
}

static void on_reply(json_t *reply, const struct fault *call_fault, void *arg)
{
    struct host_call *host_call = arg;
    const struct round_order *order = &host_call->client->order;
    struct round_status status = {0};
    struct fault fault;
    if (!protocol_read_reply(reply, call_fault, round_status_members, &status, &fault)) {
        finish_call(host_call, NULL, &fault);
    } else if (status.reports) {
        finish_call(host_call, status.reports, NULL);
    } else if (status.ready && !order->open && !order->stop) {
        /* It would answer at once, so while it waits at the gate it is called only for its lease.
         */
        long_poll_call_after(&host_call->poll, PROTOCOL_HOLD_NS);
        mark_ready(host_call);
    } else {
        long_poll_call(&host_call->poll);
    }
    codec_clear(round_status_members, &status);
}

static const struct long_poll_terms poll_terms = {.method = PROTOCOL_ROUND,
                                                  .timeout_ns = PROTOCOL_TIMEOUT_NS,
                                                  .of_fleet = true,
                                                  .write = write_order,
                                                  .replied = on_reply};

static json_t *describe_trial(const struct round_client *client, const struct link_trial *planned)
{
    const struct port_matrix *matrix = client->planner->matrix;
    const uint32_t *ends = planned->ports.ends;
    struct trial_order trial = {
        .labels = flow_labels_of_trial(&client->planner->spec.labels, matrix, planned),
        .pinned = planned->flow_label != 0};
    for (enum role role = ROLE_LOCAL; role <= ROLE_REMOTE; role++) {
        const struct port_facts *facts = matrix->slots[ends[role]].facts;
        text_copy(trial.ports[role].device, sizeof trial.ports[role].device, facts->device);
        trial.ports[role].port = facts->number;
    }
    text_copy(trial.peer, sizeof trial.peer,
              client->request->hosts.names[port_matrix_host_of(matrix, ends[1])]);
    return codec_write(trial_order_members, &trial);
}

static void describe_round(struct round_client *client)
{
    static const enum test_keep keeps[] = {[KEEP_TESTS_ALL] = TEST_KEEP_ALWAYS,
                                           [KEEP_TESTS_FAILED] = TEST_KEEP_FAILED,
                                           [KEEP_TESTS_NONE] = TEST_KEEP_NEVER};
    const struct sweep_fields *fields = &client->request->fields;
    enum planner_phase phase = client->planner->phase;
    bool evidence = phase == PHASE_RETESTS && fields->keep_tests != KEEP_TESTS_NONE;
    struct round_order *order = &client->order;
    order->round = client->planner->round_number;
    order->keep = evidence ? TEST_KEEP_ALWAYS : keeps[fields->keep_tests];
    order->shared = pattern_is_shared(fields->pattern) && phase != PHASE_RETESTS;
    order->together = pattern_is_shared(fields->pattern) && phase == PHASE_PATTERN;
    order->patience_s =
        fmin(fields->start_timeout_s, phase == PHASE_PATTERN ? FIRST_PATIENCE_S : INFINITY);
    /* Pings load nothing, so they gain nothing from starting together. */
    order->open = client->request->test.kind == KIND_PING || client->planner->round.count == 1;
}

/* Backwards, since each trial goes in front of its host's others. */
static bool assign_trials(struct round_client *client)
{
    const struct round *round = &client->planner->round;
    for (size_t i = round->count; i-- > 0;) {
        const struct link_trial *trial = &round->trials[i];
        uint32_t host = port_matrix_host_of(client->planner->matrix, trial->ports.ends[0]);
        struct host_call *host_call = &client->host_calls[host];
        if (!host_call->trials) {
            *host_call = (struct host_call){client, json_array(), .first_trial = NO_TRIAL};
            long_poll_init(&host_call->poll, &poll_terms, client->peers,
                           client->request->hosts.names[host], host_call);
            client->unfinished++;
        }
        if (json_array_insert_new(host_call->trials, 0, describe_trial(client, trial)) != 0)
            return false;
        client->next_trial[i] = host_call->first_trial;
        host_call->first_trial = i;
    }
    return true;
}

bool round_client_run(struct round_client *client)
{
    if (!assign_trials(client))
        return false;
    client->unready = client->unfinished;
    describe_round(client);
    timer_start(&client->start_timer, clock_ns(client->request->fields.start_timeout_s));
    call_all(client);
    return true;
}

void round_client_stop(struct round_client *client)
{
    if (client->order.stop)
        return;
    client->order.stop = true;
    call_all(client);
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

struct round_client *round_client_new(const struct sweep_services *services, const char *sweep_id,
                                      const struct sweep_request *request,
                                      const struct planner *planner,
                                      struct round_client_listener listener)
{
    struct round_client *client = malloc(sizeof *client);
    if (!client)
        return NULL;
    *client = (struct round_client){
        .peers = services->peers,
        .request = request,
        .planner = planner,
        .listener = listener,
        .order.test = describe_test(request, sweep_id),
        .host_calls = calloc(planner->matrix->host_count, sizeof(struct host_call)),
        .next_trial = calloc(planner->round.capacity, sizeof(size_t)),
    };
    timer_init(&client->start_timer, services->base, open_gates, client);
    text_copy(client->order.sweep, sizeof client->order.sweep, sweep_id);
    if (client->order.test && client->host_calls && client->next_trial)
        return client;
    round_client_free(client);
    return NULL;
}

void round_client_free(struct round_client *client)
{
    if (!client)
        return;
    for (uint32_t host = 0; client->host_calls && host < host_count(client); host++)
        json_decref(client->host_calls[host].trials);
    timer_stop(&client->start_timer);
    json_decref(client->order.test);
    free(client->host_calls);
    free(client->next_trial);
    free(client);
}
