#include "sweep/collective_calls.h"

#include <stdlib.h>

#include "base/number.h"
#include "peer/long_poll.h"

/* A stop replaces the call in flight, so a silent host may take two of these to find. */
#define TIMEOUT_NS (7 * NS_PER_S)
/* An all-to-all's `connect` lists every peer of every port. The calls that renew leases queue
 * behind those orders, so only this many orders, with this many peers in all, are under way. */
#define MAX_CONNECTING 32
#define MAX_CONNECTING_PEERS 65536

enum host_state {
    HOST_ABSENT,
    HOST_IDLE,
    HOST_QUEUED, /* for `connect` */
    HOST_BUSY,
    HOST_LEAVING,
};

struct host_call {
    struct collective_calls *calls;
    struct long_poll poll;
    enum host_state state;
    enum rank_step step;
    bool heard; /* in this round */
    bool has_order;
    int64_t sequence;
    int64_t seen;
};

struct collective_calls {
    struct peers *peers;
    const struct hostlist *hosts;
    struct collective_order common;
    struct collective_listener listener;
    struct timer check;
    bool awaited;
    size_t counts[HOST_LEAVING + 1]; /* by state */
    uint32_t next_queued;
    size_t most_connecting;
    struct host_call host_calls[];
};

static uint32_t host_of(const struct host_call *call)
{
    return (uint32_t)(call - call->calls->host_calls);
}

static void set_state(struct host_call *call, enum host_state state)
{
    call->calls->counts[call->state]--;
    call->calls->counts[state]++;
    call->state = state;
    timer_start(&call->calls->check, 0);
}

static json_t *write_order(void *arg)
{
    const struct host_call *call = arg;
    const struct collective_listener *listener = &call->calls->listener;
    struct collective_order order = call->calls->common;
    order.leave = call->state == HOST_LEAVING;
    order.test = call->heard || order.leave ? NULL : order.test;
    order.sequence = call->sequence;
    order.seen = call->seen;
    json_t *json = codec_write(collective_order_members, &order);
    if (call->has_order || call->state != HOST_BUSY ||
        json_object_set_new(json, "ranks",
                            listener->write(host_of(call), call->step, listener->arg)) == 0)
        return json;
    json_decref(json);
    return NULL;
}

static void take_status(struct host_call *call, struct collective_status *status)
{
    const struct collective_listener *listener = &call->calls->listener;
    bool has_news = call->state == HOST_BUSY && status->version != call->seen;
    call->heard = call->has_order = true;
    call->seen = status->version;
    if (has_news && status->ranks.done)
        set_state(call, HOST_IDLE);
    /* A call that is replaced closes its connection, so one that may be is not held open. */
    if (call->state == HOST_BUSY)
        long_poll_call(&call->poll);
    else
        long_poll_call_after(&call->poll, PROTOCOL_HOLD_NS);
    if (has_news)
        listener->reported(host_of(call), &status->ranks, listener->arg);
}

static void on_reply(json_t *reply, const struct fault *call_fault, void *arg)
{
    struct host_call *call = arg;
    const struct collective_listener *listener = &call->calls->listener;
    struct collective_status status = {0};
    struct fault fault;
    if (call->state == HOST_LEAVING) {
        set_state(call, HOST_ABSENT);
    } else if (protocol_read_reply(reply, call_fault, collective_status_members, &status, &fault)) {
        take_status(call, &status);
    } else {
        set_state(call, HOST_ABSENT);
        listener->failed(host_of(call), &fault, listener->arg);
    }
    codec_clear(collective_status_members, &status);
}

static const struct long_poll_terms poll_terms = {.method = PROTOCOL_COLLECTIVE,
                                                  .timeout_ns = TIMEOUT_NS,
                                                  .of_fleet = true,
                                                  .write = write_order,
                                                  .replied = on_reply};

static void send_order(struct host_call *call)
{
    set_state(call, HOST_BUSY);
    call->sequence++;
    call->has_order = false;
    long_poll_call(&call->poll);
}

static void on_check(void *arg)
{
    struct collective_calls *calls = arg;
    const size_t *counts = calls->counts;
    while (counts[HOST_QUEUED] > 0 && counts[HOST_BUSY] < calls->most_connecting) {
        struct host_call *call = &calls->host_calls[calls->next_queued++ % calls->hosts->count];
        if (call->state == HOST_QUEUED)
            send_order(call);
    }
    if (!calls->awaited || counts[HOST_BUSY] > 0 || counts[HOST_LEAVING] > 0)
        return;
    calls->awaited = false;
    calls->listener.settled(calls->listener.arg);
}

void collective_calls_begin(struct collective_calls *calls, int64_t round)
{
    calls->common.round = round;
    calls->common.stop = false;
    for (uint32_t host = 0; host < calls->hosts->count; host++) {
        struct host_call *call = &calls->host_calls[host];
        *call = (struct host_call){.calls = calls};
        long_poll_init(&call->poll, &poll_terms, calls->peers, calls->hosts->names[host], call);
    }
}

void collective_calls_order(struct collective_calls *calls, uint32_t host, enum rank_step step)
{
    struct host_call *call = &calls->host_calls[host];
    call->step = step;
    if (step == RANK_CONNECT && calls->common.kind == COLLECTIVE_ALL_TO_ALL)
        set_state(call, HOST_QUEUED);
    else
        send_order(call);
}

void collective_calls_stop(struct collective_calls *calls)
{
    calls->common.stop = true;
    for (uint32_t host = 0; host < calls->hosts->count; host++)
        if (calls->host_calls[host].state == HOST_BUSY)
            long_poll_call(&calls->host_calls[host].poll);
}

void collective_calls_dismiss(struct collective_calls *calls, uint32_t host)
{
    struct host_call *call = &calls->host_calls[host];
    if (call->state == HOST_ABSENT || call->state == HOST_LEAVING)
        return;
    set_state(call, HOST_LEAVING);
    long_poll_call(&call->poll);
}

void collective_calls_await(struct collective_calls *calls)
{
    calls->awaited = true;
    timer_start(&calls->check, 0);
}

struct collective_calls *collective_calls_new(const struct sweep_services *services,
                                              const struct hostlist *hosts, uint32_t rail_count,
                                              const struct collective_order *common,
                                              struct collective_listener listener)
{
    struct collective_calls *calls =
        common->test ? calloc(1, sizeof *calls + hosts->count * sizeof *calls->host_calls) : NULL;
    if (!calls) {
        json_decref(common->test);
        return NULL;
    }
    calls->peers = services->peers;
    calls->hosts = hosts;
    calls->most_connecting = (size_t)number_clamp(
        MAX_CONNECTING_PEERS / number_max((int64_t)hosts->count * rail_count, 1), 1,
        MAX_CONNECTING);
    calls->common = *common;
    calls->listener = listener;
    calls->counts[HOST_ABSENT] = hosts->count;
    timer_init(&calls->check, services->base, on_check, calls);
    return calls;
}

void collective_calls_free(struct collective_calls *calls)
{
    if (!calls)
        return;
    for (uint32_t host = 0; host < calls->hosts->count; host++)
        long_poll_stop(&calls->host_calls[host].poll);
    timer_stop(&calls->check);
    json_decref(calls->common.test);
    free(calls);
}
