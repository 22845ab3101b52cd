#include "collective/run.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/number.h"
#include "engine/delays.h"

enum {
    /* A barrier's value is a number of operations, with this bit when they are measured. 0 ends
     * the size. */
    MEASURED = (MESSENGER_MOST_VALUE + 1) / 2,
    MOST_OPERATIONS = MEASURED - 1,
    WARMUP_GROWTH = 8,
};

/* A rank that slept in a barrier would start late, and in a ring so would all behind it. */
#define BARRIER_SPIN_NS NS_PER_MS
#define SHORTEST_FITTING_NS (5 * NS_PER_MS)
/* A batch's operations are counted beforehand, so this bounds what a change of pace adds to a run.
 */
#define LONGEST_BATCH_S 2.0
#define NEGLIGIBLE_BATCH_RATIO 0.1

/* ---- The probe ---- */

static bool is_probed(struct messenger *messenger, void *arg)
{
    (void)arg;
    for (uint32_t peer = 0; peer < messenger->link_count; peer++)
        if (messenger->links[peer].pending && !messenger->links[peer].failed)
            return false;
    return true;
}

static void explain_probe(struct messenger *messenger, uint32_t peer)
{
    uint32_t count = messenger->queues->qps_per_peer;
    const struct messenger_pair *pairs = &messenger->pairs[(size_t)peer * count];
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
                  messenger->links[peer].mtu);
    else
        return;
    messenger->fault = (struct fault){0};
    messenger_fail_link(messenger, peer, &cause);
}

bool rank_probe(struct messenger *messenger)
{
    const struct rank_queues *queues = messenger->queues;
    messenger->probing = true;
    messenger_resume(messenger);
    for (size_t pair = 0; pair < queues->address.qpn_count; pair++) {
        uint32_t mtu = messenger->links[pair / queues->qps_per_peer].mtu;
        messenger_post(messenger, pair, MESSAGE_ALIVE, 0, 0);
        messenger_post(messenger, pair, MESSAGE_ALIVE, mtu, mtu);
    }
    bool passed = messenger_wait(messenger, is_probed, NULL);
    for (uint32_t peer = messenger->link_count; peer-- > 0;)
        if (messenger->links[peer].failed && messenger->fault.side == FAULT_SIDE_PATH)
            explain_probe(messenger, peer);
    messenger->probing = false;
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

static bool have_followers_arrived(struct messenger *messenger, void *arg)
{
    (void)arg;
    return messenger->arrivals >= count_followers(messenger->queues->group);
}

static bool is_released(struct messenger *messenger, void *arg)
{
    (void)arg;
    return messenger->released;
}

static bool wait_awake(struct messenger *messenger, bool (*is_done)(struct messenger *, void *))
{
    int64_t spin_ns = messenger->spin_ns;
    messenger->spin_ns = spin_ns ? BARRIER_SPIN_NS : 0;
    bool done = messenger_wait(messenger, is_done, NULL);
    messenger->spin_ns = spin_ns;
    return done;
}

/* Rank 0 returns once all have arrived, and the others once it has released them. */
static bool gather(struct messenger *messenger)
{
    struct collective_group group = messenger->queues->group;
    if (!wait_awake(messenger, have_followers_arrived))
        return false;
    messenger->arrivals = 0;
    if (group.rank == 0)
        return true;
    uint32_t leader = group.kind == COLLECTIVE_ALL_TO_ALL ? 0 : group.rank - 1;
    messenger_signal(messenger, collective_peer_index(group, leader), MESSAGE_ARRIVED, 0);
    return wait_awake(messenger, is_released);
}

/* Gives every rank the `value` of rank 0. */
static uint32_t release(struct messenger *messenger, uint32_t value)
{
    struct collective_group group = messenger->queues->group;
    value = group.rank == 0 ? value : messenger->release_value;
    messenger->released = false;
    for (uint32_t peer = 0; peer < count_followers(group); peer++)
        messenger_signal(messenger, peer, MESSAGE_RELEASE, value);
    return value;
}

static bool has_released_all(struct messenger *messenger, void *arg)
{
    (void)arg;
    for (uint32_t peer = 0; peer < count_followers(messenger->queues->group); peer++)
        if (messenger->links[peer].signal || messenger->links[peer].pending)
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
static bool advance(struct messenger *messenger, void *arg)
{
    struct collective_group group = messenger->queues->group;
    struct batch *batch = arg;
    while (batch->whole_bytes < batch->bytes && (!collective_receives_from(group, batch->awaited) ||
                                                 messenger->links[batch->awaited].received >=
                                                     batch->whole_bytes + batch->operation_bytes)) {
        batch->awaited = (batch->awaited + 1) % messenger->link_count;
        batch->whole_bytes += batch->awaited ? 0 : batch->operation_bytes;
    }
    uint64_t received = group.kind == COLLECTIVE_ALL_TO_ALL
                            ? batch->whole_bytes
                            : messenger->links[messenger->link_count - 1].received;
    messenger_allow(messenger,
                    MIN(collective_may_send(group, messenger->share, received), batch->bytes));
    return batch->whole_bytes == batch->bytes &&
           messenger->data_bytes == batch->bytes * count_links(group);
}

static bool run_batch(struct messenger *messenger, uint64_t operations)
{
    struct collective_group group = messenger->queues->group;
    struct batch batch = {messenger->share * collective_steps(group.kind, group.ranks), 0, 0, 0};
    /* No run lives to reach this bound. */
    batch.bytes = MIN(operations, INT64_MAX / batch.operation_bytes) * batch.operation_bytes;
    messenger->data_bytes = 0;
    messenger->busy.total_ns = 0;
    for (uint32_t peer = 0; peer < messenger->link_count; peer++)
        messenger->links[peer].busy.total_ns = 0;
    if (!messenger_wait(messenger, advance, &batch))
        return false;
    /* No peer sends more before this rank has arrived at the barrier. */
    messenger->allowed = 0;
    for (uint32_t peer = 0; peer < messenger->link_count; peer++)
        messenger->links[peer].sent = messenger->links[peer].received = 0;
    return true;
}

/* `spent_ns` includes the barriers, which would else add up beyond a long run's timeout. */
static uint32_t choose_measured(const struct request *request, const struct rank_size *size,
                                int64_t spent_ns, double per_s)
{
    double count = (double)request->iterations - (double)size->iterations;
    if (request->iterations <= 0) {
        double left_s = request->duration_s - clock_seconds(spent_ns);
        double whole_s = fmin(request->duration_s, LONGEST_BATCH_S);
        if (size->iterations && (left_s < NEGLIGIBLE_BATCH_RATIO * whole_s || per_s * left_s < 0.5))
            return 0;
        count = fmax(round(per_s * fmin(left_s, whole_s)), 1);
    }
    return count > 0 ? MEASURED | (uint32_t)fmin(count, MOST_OPERATIONS) : 0;
}

/* Rank 0's choice, after the batch `last` took `took_ns`. The warm-up grows until a batch lasts
 * half as long as was asked. Each batch tells how many operations fill the next. */
static uint32_t choose_batch(const struct request *request, const struct rank_size *size,
                             uint32_t last, int64_t took_ns, int64_t spent_ns)
{
    uint32_t operations = last & MOST_OPERATIONS;
    int64_t wanted_ns = number_max(clock_ns(request->warmup_s) / 2,
                                   request->iterations > 0 ? 0 : SHORTEST_FITTING_NS);
    double per_s = operations / clock_seconds(number_max(took_ns, 1));
    if (last & MEASURED || took_ns >= wanted_ns || operations >= MOST_OPERATIONS / WARMUP_GROWTH)
        return choose_measured(request, size, spent_ns, per_s);
    double enough = ceil(1.25 * per_s * clock_seconds(wanted_ns));
    return operations ? (uint32_t)fmin(enough, operations * WARMUP_GROWTH) : 1;
}

/* Leaving the round trip out must not make a link faster than its port. */
static double busy_s(const struct messenger *messenger, struct busy_time busy, uint64_t bytes)
{
    double bits_per_s = (double)messenger->queues->nic->local.link_bits_per_s;
    return fmax(clock_seconds(number_max(busy.total_ns, 1)),
                bits_per_s > 0 ? 8 * (double)bytes / bits_per_s : 0);
}

static bool add_batch(struct messenger *messenger, struct rank_size *size, uint64_t operations,
                      int64_t elapsed_ns, int64_t waited_ns)
{
    uint32_t count = count_links(messenger->queues->group);
    uint64_t bytes = messenger->data_bytes / count;
    if (!size->links && !(size->links = calloc(count, sizeof *size->links)))
        return fault_call(&messenger->fault, "calloc", ENOMEM);
    size->link_count = count;
    size->iterations += operations;
    size->elapsed_s += clock_seconds(elapsed_ns);
    size->waited_s += clock_seconds(number_clamp(waited_ns, 0, elapsed_ns));
    for (uint32_t peer = 0; peer < count; peer++) {
        size->links[peer].bytes += bytes;
        size->links[peer].busy_s += busy_s(messenger, messenger->links[peer].busy, bytes);
    }
    return true;
}

static void note_rate(const struct messenger *messenger, struct rank_run *run)
{
    double bytes_per_s =
        (double)messenger->data_bytes / busy_s(messenger, messenger->busy, messenger->data_bytes);
    if (messenger->share >= COLLECTIVE_RATE_SHARE_BYTES && bytes_per_s > (double)run->bytes_per_s)
        run->bytes_per_s = (uint64_t)bytes_per_s;
}

static bool run_size(struct messenger *messenger, const struct request *request,
                     struct rank_run *run)
{
    struct rank_size *size = &run->sizes[run->sizes_done];
    uint32_t value = 0;
    for (int64_t began_ns = 0, spent_ns = 0; gather(messenger);) {
        int64_t waited_ns = delays_waited_ns();
        messenger->now_ns = clock_now_ns();
        int64_t took_ns = value ? messenger->now_ns - began_ns : 0;
        spent_ns += value & MEASURED ? took_ns : 0;
        began_ns = messenger->now_ns;
        if (!(value = release(messenger, choose_batch(request, size, value, took_ns, spent_ns))))
            return true;
        if (!run_batch(messenger, value & MOST_OPERATIONS))
            return false;
        note_rate(messenger, run);
        if (value & MEASURED &&
            !add_batch(messenger, size, value & MOST_OPERATIONS, messenger->now_ns - began_ns,
                       delays_waited_ns() - waited_ns))
            return false;
    }
    return false;
}

bool rank_run(struct messenger *messenger, const struct request *request, struct rank_run *run)
{
    const struct request_list *sizes = &request->size_bytes;
    messenger_resume(messenger);
    for (; run->sizes_done < sizes->count; run->sizes_done++) {
        messenger->share = collective_share(messenger->queues->group.ranks,
                                            (uint64_t)sizes->items[run->sizes_done]);
        if (!run_size(messenger, request, run))
            return false;
    }
    return messenger_wait(messenger, has_released_all, NULL);
}
