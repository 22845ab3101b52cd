/* Completes a request with the defaults that depend on other fields. */
#include <string.h>
#include <sys/param.h>

#include "request/request_internal.h"

#define BANDWIDTH_BYTES 65536
#define LARGEST_OF_ALL_BYTES ((int64_t)8 << 20)
#define DURATION_S 2
#define TIMED_WARMUP_S 0.2
#define COUNTED_WARMUP_S 0.005
#define PING_TIMEOUT_S 15
#define QUEUEING_S 120
#define COUNTED_TIMEOUT_S 3600
#define SLACK_PER_SIZE_S 10

static bool is_unset(int choice)
{
    return choice == REQUEST_UNSET;
}

static bool ping_fits_datagrams(const struct request *request)
{
    return verb_runs_on(&verb_table[request->verb], TRANSPORT_UD) &&
           request->connect != CONNECT_CM &&
           request->size_bytes.items[0] <= request_datagram_bytes(request);
}

static void resolve_operation(struct request *request)
{
    bool bandwidth = request->kind == KIND_BANDWIDTH;
    request->transport_defaulted = is_unset((int)request->transport);
    if (request->transport_defaulted)
        request->transport = TRANSPORT_RC;
    request->verb_defaulted = is_unset((int)request->verb);
    if (request->verb_defaulted) {
        bool can_write = verb_runs_on(&verb_table[VERB_WRITE], request->transport);
        request->verb = bandwidth && can_write ? VERB_WRITE : VERB_SEND;
    }
    if (request->transport_defaulted && request->kind == KIND_PING && ping_fits_datagrams(request))
        request->transport = TRANSPORT_UD;
    if (is_unset((int)request->direction))
        request->direction = bandwidth ? DIRECTION_BOTH : DIRECTION_FORWARD;
}

static void resolve_sizes(struct request *request)
{
    struct request_list *sizes = &request->size_bytes;
    bool all = sizes->count == 1 && sizes->items[0] == REQUEST_ALL_SIZES;
    request->size_defaulted = all || sizes->count == 0;
    if (!request->size_defaulted)
        return;

    int64_t largest = all ? LARGEST_OF_ALL_BYTES : BANDWIDTH_BYTES;
    if (transport_of(request->transport)->one_packet)
        largest = request_datagram_bytes(request);
    sizes->count = 0;
    if (verb_table[request->verb].atomic)
        sizes->items[sizes->count++] = VERB_ATOMIC_BYTES;
    else if (!all)
        sizes->items[sizes->count++] =
            request->kind == KIND_BANDWIDTH ? largest : REQUEST_SMALL_BYTES;
    else
        for (int64_t size = 2; size <= largest; size *= 2)
            sizes->items[sizes->count++] = size;
}

static void resolve_times(struct request *request)
{
    bool ping = request->kind == KIND_PING;
    if (request->duration_s < 0 && request->iterations < 0) {
        if (ping)
            request->iterations = REQUEST_PING_ITERATIONS;
        else
            request->duration_s = DURATION_S;
    }
    bool timed = request->duration_s >= 0;
    if (request->warmup_s < 0 && ping)
        request->warmup_s = 0;
    request->warmup_defaulted = request->warmup_s < 0 && !timed;
    if (request->warmup_s < 0)
        request->warmup_s = timed ? TIMED_WARMUP_S : COUNTED_WARMUP_S;
    if (request->timeout_s >= 0)
        return;

    double ample = QUEUEING_S + request_traffic_s(request) +
                   (double)request->size_bytes.count * SLACK_PER_SIZE_S;
    if (ping)
        request->timeout_s = PING_TIMEOUT_S + request_traffic_s(request);
    else
        request->timeout_s = timed ? ample : MAX(ample, COUNTED_TIMEOUT_S);
}

static void resolve_side(const struct request *request, struct request_side *side)
{
    if (!side->rail[0])
        memcpy(side->rail, request->rail, sizeof side->rail);
    if (is_unset((int)side->memory.kind))
        memory_spec_take_place(&side->memory, request->memory);
    if (is_unset((int)side->memory.registration))
        side->memory.registration = request->memory.registration;
    if (is_unset((int)side->completion))
        side->completion = request->completion;
}

static void resolve_floor(struct request_floor *shared, struct request_floor *floor)
{
    for (const struct field *field = request_floor_fields; field->name; field++)
        if (*request_floor_limit(floor, field) < 0)
            *request_floor_limit(floor, field) = *request_floor_limit(shared, field);
}

static bool resolve_counters(const struct request_counter_limits *shared,
                             struct request_counter_limits *own)
{
    struct request_counter_limits joined = *shared;
    for (size_t i = 0; i < own->count; i++)
        if (!request_limit_counter(&joined, own->items[i].name, own->items[i].limit))
            return false;
    *own = joined;
    return true;
}

/* The rest depends on the ports, as in any bandwidth test. */
static void resolve_load(struct request *request)
{
    struct request_load *load = &request->load;
    if (is_unset((int)load->direction))
        load->direction = DIRECTION_BOTH;
    if (load->warmup_s < 0)
        load->warmup_s = TIMED_WARMUP_S;
    if (load->threads < 0)
        load->threads = 1;
    if (load->service_level < 0)
        load->service_level = request->service_level;
    if (load->traffic_class < 0)
        load->traffic_class = request->traffic_class;
}

static bool resolve(struct request *request, struct problem *problem)
{
    resolve_operation(request);
    resolve_load(request);
    resolve_sizes(request);
    request->qps_defaulted = request->qps < 0;
    if (request->qps_defaulted)
        request->qps = MAX(request->threads, (int64_t)request->flow_label.count);
    resolve_times(request);

    struct request_expect *expect = &request->expect;
    for (enum direction way = DIRECTION_FORWARD; way <= DIRECTION_REVERSE; way++)
        if (request->direction == way || request->direction == DIRECTION_BOTH)
            resolve_floor(&expect->each_direction, &expect->directions[way]);
    for (enum role role = ROLE_LOCAL; role <= ROLE_REMOTE; role++) {
        resolve_side(request, &request->sides[role]);
        if (!resolve_counters(&expect->each_side, &expect->sides[role]))
            return field_refuse(problem, "invalid_field", "/expect/max_counter_delta", NULL, NULL,
                                "a side may have at most %d limits, its own included",
                                REQUEST_MAX_COUNTER_LIMITS);
    }
    return true;
}

void request_clear(struct request *request)
{
    memset(request, 0, sizeof *request);
    fields_clear(request_fields, request);
}

static bool read_and_resolve(const json_t *body, struct request *request, struct problem *problem)
{
    return fields_read(request_fields, body, request, problem) && resolve(request, problem) &&
           request_settle_overrides(body, request, problem);
}

static void pass_to_load(const struct request *request, struct request *load)
{
    const struct request_load *asked = &request->load;
    text_copy(load->peer, sizeof load->peer, request->peer);
    if (transport_of(request->transport)->sockets)
        load->transport = request->transport;
    if (asked->qps < 0 || asked->qps >= (int64_t)request->flow_label.count)
        load->flow_label = request->flow_label;
    if ((int)asked->transport == REQUEST_UNSET || transport_of(asked->transport)->managed)
        load->connect = request->connect;
    load->mtu = request->mtu;
    load->pkey = request->pkey;
    load->retry_count = request->retry_count;
    load->relaxed_ordering = request->relaxed_ordering;
    load->stall_timeout_s = request->stall_timeout_s;
    load->completion = request->completion;
    if (asked->transport != TRANSPORT_TCP)
        load->posting = request->posting;
    load->memory = request->memory;
    for (int role = ROLE_LOCAL; role <= ROLE_REMOTE; role++) {
        load->sides[role] = request->sides[role];
        if ((int)asked->memory.kind != REQUEST_UNSET)
            memory_spec_take_place(&load->sides[role].memory, asked->memory);
        if (!memory_is_gpu(load->sides[role].memory.kind))
            load->sides[role].memory.registration = GPU_REGISTRATION_AUTO;
    }
    /* It runs for as long as the test needs it. This only keeps it within every host's limits. */
    load->duration_s = 1;
}

bool request_of_load(const struct request *request, struct request *load, struct problem *problem)
{
    json_t *body = fields_to_json(fields_find(request_fields, "load")->members, &request->load);
    if (!body)
        return problem_no_memory(problem);
    request_clear(load);
    pass_to_load(request, load);
    bool valid = read_and_resolve(body, load, problem) && request_check(load, NULL, NULL, problem);
    json_decref(body);
    if (valid)
        return true;
    const struct problem inner = *problem;
    text_format(problem->pointer, sizeof problem->pointer, "/load%s", inner.pointer);
    text_format(problem->detail, sizeof problem->detail, "load.%s", inner.detail);
    return false;
}

bool request_resolve(const json_t *body, const struct config *config, struct request *request,
                     struct problem *problem)
{
    struct request load;
    if (!read_and_resolve(body, request, problem))
        return false;
    bool loaded = request->load.on && request->kind == KIND_LATENCY && request->peer[0];
    return (!loaded || request_of_load(request, &load, problem)) &&
           request_check(request, loaded ? &load : NULL, config ? &config->limits : NULL, problem);
}
