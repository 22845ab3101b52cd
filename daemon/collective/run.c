#include "collective/run.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/number.h"
#include "engine/delays.h"

enum {
    /* A barrier's value is a number of operations, with this bit when they are measured. */
    MEASURED = (EXCHANGE_MOST_VALUE + 1) / 2,
    MOST_OPERATIONS = MEASURED - 1,
    WARMUP_GROWTH = 8,
    RATE_SHARE_BYTES = 64 * 1024, /* smaller steps tell the round trip, and not the rate */
};

/* A rank that slept in a barrier would start late, and in a ring so would all behind it. */
#define BARRIER_SPIN_NS NS_PER_MS
#define SHORTEST_FITTING_NS (5 * NS_PER_MS)

/* ---- The probe ---- */

static bool is_probed(struct exchange *exchange, void *arg)
{
    (void)arg;
    for (uint32_t peer = 0; peer < exchange->link_count; peer++)
        if (exchange->links[peer].pending && !exchange->links[peer].failed)
            return false;
    return true;
}

static void explain_probe(struct exchange *exchange, uint32_t peer)
{
    uint32_t count = exchange->queues->qps_per_peer;
    const struct exchange_pair *pairs = &exchange->pairs[(size_t)peer * count];
    uint32_t blocked = 0, narrow = 0;
    for (uint32_t i = 0; i < count; i++) {
        blocked += pairs[i].completed == 0;
        narrow += pairs[i].completed == 1;
    }
    struct fault cause = {.side = FAULT_SIDE_PATH};
    if (blocked == count)
        fault_set(&cause, FAULT_RDMA_PATH_BLOCKED, "no write was acknowledged");
    else if (blocked)
        fault_set(&cause, FAULT_FLOW_LABEL_BLOCKED,
                  "no write was acknowledged on %u of %u queue pairs", blocked, count);
    else if (narrow)
        fault_set(&cause, FAULT_PATH_MTU, "an empty write passed, and one of %u bytes did not",
                  exchange->links[peer].mtu);
    else
        return;
    exchange->fault = (struct fault){0};
    exchange_fail_link(exchange, peer, &cause);
}

bool rank_probe(struct exchange *exchange)
{
    const struct rank_queues *queues = exchange->queues;
    exchange->probing = true;
    exchange_resume(exchange);
    for (size_t pair = 0; pair < queues->address.qpn_count; pair++) {
        uint32_t mtu = exchange->links[pair / queues->qps_per_peer].mtu;
        exchange_post(exchange, pair, MESSAGE_ALIVE, 0, 0);
        exchange_post(exchange, pair, MESSAGE_ALIVE, mtu, mtu);
    }
    bool passed = exchange_wait(exchange, is_probed, NULL);
    for (uint32_t peer = exchange->link_count; peer-- > 0;)
        if (exchange->links[peer].failed && exchange->fault.side == FAULT_SIDE_PATH)
            explain_probe(exchange, peer);
    exchange->probing = false;
    return passed;
}

/* ---- Barriers ----
 * Ranks report to rank 0, which releases them: directly in an all-to-all, and else along the ring.
 * So those that a rank waits for are its first peers. */

static uint32_t count_followers(struct collective_group group)
{
    if (group.kind == COLLECTIVE_ALL_TO_ALL)
        return group.rank == 0 ? group.ranks - 1 : 0;
    return group.rank + 1 < group.ranks;
}

static bool have_followers_arrived(struct exchange *exchange, void *arg)
{
    (void)arg;
    return exchange->arrivals >= count_followers(exchange->queues->group);
}

static bool is_released(struct exchange *exchange, void *arg)
{
    (void)arg;
    return exchange->released;
}

static bool wait_awake(struct exchange *exchange, bool (*is_done)(struct exchange *, void *))
{
    int64_t spin_ns = exchange->spin_ns;
    exchange->spin_ns = spin_ns ? BARRIER_SPIN_NS : 0;
    bool done = exchange_wait(exchange, is_done, NULL);
    exchange->spin_ns = spin_ns;
    return done;
}

/* Rank 0 returns once all have arrived, and the others once it has released them. */
static bool gather(struct exchange *exchange)
{
    struct collective_group group = exchange->queues->group;
    if (!wait_awake(exchange, have_followers_arrived))
        return false;
    exchange->arrivals = 0;
    if (group.rank == 0)
        return true;
    uint32_t leader = group.kind == COLLECTIVE_ALL_TO_ALL ? 0 : group.rank - 1;
    exchange_signal(exchange, collective_peer_index(group, leader), MESSAGE_ARRIVED, 0);
    return wait_awake(exchange, is_released);
}

/* Gives every rank the `value` of rank 0. */
static uint32_t release(struct exchange *exchange, uint32_t value)
{
    struct collective_group group = exchange->queues->group;
    value = group.rank == 0 ? value : exchange->release_value;
    exchange->released = false;
    for (uint32_t peer = 0; peer < count_followers(group); peer++)
        exchange_signal(exchange, peer, MESSAGE_RELEASE, value);
    return value;
}

static bool has_released_all(struct exchange *exchange, void *arg)
{
    (void)arg;
    for (uint32_t peer = 0; peer < count_followers(exchange->queues->group); peer++)
        if (exchange->links[peer].signal || exchange->links[peer].pending)
            return false;
    return true;
}

/* ---- Operations ---- */

/* Operations that follow each other without a barrier. Bytes are those of one link. */
struct batch {
    uint64_t operation_bytes;
    uint64_t bytes;
    uint64_t whole_bytes; /* of the operations that have arrived on every link */
    uint32_t awaited;     /* the first peer from which the next one has not */
};

static uint32_t count_links(struct collective_group group)
{
    return group.kind == COLLECTIVE_ALL_TO_ALL ? group.ranks - 1 : 1;
}

/* Sends what the arrivals so far allow. True once everything has come and gone. */
static bool advance(struct exchange *exchange, void *arg)
{
    struct collective_group group = exchange->queues->group;
    struct batch *batch = arg;
    while (batch->whole_bytes < batch->bytes && (!collective_receives_from(group, batch->awaited) ||
                                                 exchange->links[batch->awaited].received >=
                                                     batch->whole_bytes + batch->operation_bytes)) {
        batch->awaited = (batch->awaited + 1) % exchange->link_count;
        batch->whole_bytes += batch->awaited ? 0 : batch->operation_bytes;
    }
    uint64_t received = group.kind == COLLECTIVE_ALL_TO_ALL
                            ? batch->whole_bytes
                            : exchange->links[exchange->link_count - 1].received;
    exchange_allow(exchange,
                   MIN(collective_may_send(group, exchange->share, received), batch->bytes));
    return batch->whole_bytes == batch->bytes &&
           exchange->data_bytes == batch->bytes * count_links(group);
}

static bool run_batch(struct exchange *exchange, uint64_t operations)
{
    struct collective_group group = exchange->queues->group;
    struct batch batch = {exchange->share * collective_steps(group.kind, group.ranks), 0, 0, 0};
    /* No run lives to reach this bound. */
    batch.bytes = MIN(operations, INT64_MAX / batch.operation_bytes) * batch.operation_bytes;
    exchange->data_bytes = 0;
    exchange->busy.total_ns = 0;
    for (uint32_t peer = 0; peer < exchange->link_count; peer++)
        exchange->links[peer].busy.total_ns = 0;
    if (!exchange_wait(exchange, advance, &batch))
        return false;
    /* No peer sends more before this rank has arrived at the barrier. */
    exchange->allowed = 0;
    for (uint32_t peer = 0; peer < exchange->link_count; peer++)
        exchange->links[peer].sent = exchange->links[peer].received = 0;
    return true;
}

/* Rank 0's choice, after `operations` of warm-up took `took_ns`. The warm-up grows until a batch
 * lasts half as long as was asked, so the last one also tells how many fill a duration. */
static uint32_t choose_batch(const struct request *request, uint32_t operations, int64_t took_ns)
{
    bool counted = request->iterations > 0;
    int64_t wanted_ns =
        number_max(clock_ns(request->warmup_s) / 2, counted ? 0 : SHORTEST_FITTING_NS);
    double per_s = operations / clock_seconds(number_max(took_ns, 1));
    if (took_ns < wanted_ns && operations < MOST_OPERATIONS / WARMUP_GROWTH) {
        double enough = ceil(1.25 * per_s * clock_seconds(wanted_ns));
        return operations ? (uint32_t)fmin(enough, operations * WARMUP_GROWTH) : 1;
    }
    double count = counted ? (double)request->iterations : round(per_s * request->duration_s);
    return MEASURED | (uint32_t)fmin(fmax(count, 1), MOST_OPERATIONS);
}

/* Leaving the round trip out must not make a link faster than its port. */
static double busy_s(const struct exchange *exchange, struct busy_time busy, uint64_t bytes)
{
    double bits_per_s = (double)exchange->queues->nic->local.link_bits_per_s;
    return fmax(clock_seconds(number_max(busy.total_ns, 1)),
                bits_per_s > 0 ? 8 * (double)bytes / bits_per_s : 0);
}

static bool record(struct exchange *exchange, struct rank_size *size)
{
    uint32_t count = count_links(exchange->queues->group);
    uint64_t bytes = exchange->data_bytes / count;
    if (!(size->links = calloc(count, sizeof *size->links)))
        return fault_call(&exchange->fault, "calloc", ENOMEM);
    size->link_count = count;
    size->busy_s = busy_s(exchange, exchange->busy, exchange->data_bytes);
    for (uint32_t peer = 0; peer < count; peer++)
        size->links[peer] =
            (struct rank_link){bytes, busy_s(exchange, exchange->links[peer].busy, bytes)};
    return true;
}

static void note_rate(const struct exchange *exchange, struct rank_run *run)
{
    double bytes_per_s =
        (double)exchange->data_bytes / busy_s(exchange, exchange->busy, exchange->data_bytes);
    if (exchange->share >= RATE_SHARE_BYTES && bytes_per_s > (double)run->bytes_per_s)
        run->bytes_per_s = (uint64_t)bytes_per_s;
}

static bool run_size(struct exchange *exchange, const struct request *request, struct rank_run *run)
{
    struct rank_size *size = &run->sizes[run->sizes_done];
    uint32_t value = 0;
    int64_t began_ns = 0, waited_ns = 0;
    while (!(value & MEASURED)) {
        waited_ns = delays_waited_ns();
        if (!gather(exchange))
            return false;
        exchange->now_ns = clock_now_ns();
        int64_t took_ns = value ? exchange->now_ns - began_ns : 0;
        began_ns = exchange->now_ns;
        value = release(exchange, choose_batch(request, value, took_ns));
        if (!run_batch(exchange, value & MOST_OPERATIONS))
            return false;
        note_rate(exchange, run);
    }
    size->iterations = value & MOST_OPERATIONS;
    size->elapsed_s = clock_seconds(exchange->now_ns - began_ns);
    size->waited_s = fmin(fmax(clock_seconds(delays_waited_ns() - waited_ns), 0), size->elapsed_s);
    return record(exchange, size);
}

bool rank_run(struct exchange *exchange, const struct request *request, struct rank_run *run)
{
    const struct request_list *sizes = &request->size_bytes;
    exchange_resume(exchange);
    for (; run->sizes_done < sizes->count; run->sizes_done++) {
        exchange->share = collective_share(exchange->queues->group.ranks,
                                           (uint64_t)sizes->items[run->sizes_done]);
        if (!run_size(exchange, request, run))
            return false;
    }
    /* Until all have finished, each must go on showing that it is alive. */
    if (!gather(exchange))
        return false;
    release(exchange, 0);
    return exchange_wait(exchange, has_released_all, NULL);
}
