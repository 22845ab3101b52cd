#include "engine/batching.h"

#include <math.h>

#include "base/number.h"
#include "engine/work.h"

enum {
    LONGEST_DEFAULT_ROUND = 64,
    ROUND_BYTES = 256 * 1024, /* beyond this, fewer doorbells and completions gain nothing */
    ROUNDS_IN_FLIGHT = 4,
    HEADER_BYTES = 64, /* what a message costs on the wire besides its payload, roughly */
};

#define SAMPLE_NS (5 * NS_PER_MS)

unsigned batching_longest_round(const struct plan *plan)
{
    int64_t asked = number_max(plan->batch, plan->signal_every);
    return (unsigned)number_clamp(asked, LONGEST_DEFAULT_ROUND, plan->depth);
}

static unsigned fit_depth(const struct lane *lane)
{
    const struct plan *plan = lane->plan;
    if (!plan->fit_depth)
        return plan->depth;
    double horizon_s = clock_seconds(PLAN_HORIZON_NS + 2 * plan->round_trip_ns);
    double messages = lane->batching.bytes_per_s * horizon_s /
                      ((double)(lane->run.size + HEADER_BYTES) * lane->conn_count);
    int64_t least = 2 * number_max(number_max(plan->batch, plan->signal_every), 1);
    return (unsigned)number_clamp((int64_t)fmin(ceil(messages), plan->depth), least, plan->depth);
}

/* Receives left over for the messages that ask again for a lost credit. */
static unsigned fit_credit_window(const struct lane *lane, unsigned depth)
{
    const struct plan *plan = lane->plan;
    if (!plan_is_lossy(plan))
        return plan->rx_depth;
    return (unsigned)number_min(depth, plan->rx_depth - (plan->rx_depth + 7) / 8);
}

static struct batching fit(const struct lane *lane)
{
    const struct plan *plan = lane->plan;
    struct batching batching = lane->batching;
    batching.depth = fit_depth(lane);
    batching.credit_window = fit_credit_window(lane, batching.depth);

    /* A round must not need more credits than the sink has returned once it is idle. */
    int64_t longest = batching.depth;
    if (plan_uses_receives(plan))
        longest = number_clamp(plan->rx_depth / 2, 1, longest);
    int64_t usual = number_min(batching.depth / ROUNDS_IN_FLIGHT, ROUND_BYTES / lane->run.size);
    if (lane->pace_ns > 0 && !plan->burst)
        usual = number_min(usual, (int64_t)((double)LANE_SLICE_NS / lane->pace_ns));
    usual = number_power_of_two_below(number_clamp(usual, 1, LONGEST_DEFAULT_ROUND));

    int64_t batch = plan->batch ? plan->batch : usual;
    int64_t signal_every = plan->signal_every ? plan->signal_every : number_max(usual, batch);
    batching.batch = (unsigned)number_min(batch, longest);
    batching.signal_every = (unsigned)number_min(signal_every, longest);
    batching.round = (unsigned)number_max(batching.batch, batching.signal_every);
    return batching;
}

/* A signalled request's id says how many its completion stands for. */
static void build_round(const struct lane *lane, struct conn *conn)
{
    const struct batching *batching = &lane->batching;
    const struct buffers *buffers = lane->buffers;
    size_t stride = buffers->headroom + buffers_round_up(lane->run.size);
    size_t places = buffers->region_bytes / stride;
    unsigned unsignalled = 0;
    posting_note_change(conn);
    for (unsigned i = 0; i < batching->round; i++) {
        bool last = i + 1 == batching->round;
        size_t offset = conn->region + i % places * stride + buffers->headroom;
        struct ibv_send_wr *wr = work_build(lane, conn, i);
        work_set_addresses(lane, conn, wr, offset, 0, offset, 0);
        wr->wr_id = lane_wr_id(lane, conn, ++unsignalled);
        wr->next = last || (i + 1) % batching->batch == 0 ? NULL : wr + 1;
        if (last || unsignalled == batching->signal_every) {
            wr->send_flags |= IBV_SEND_SIGNALED;
            unsignalled = 0;
        }
        if (lane->plan->verify && (plan_is_lossy(lane->plan) || plan_reorders(lane->plan) ||
                                   !lane->plan->verb->needs_receive))
            wr->opcode = lane->plan->verb->numbered_opcode;
    }
}

static void build_rounds(struct lane *lane)
{
    for (unsigned i = 0; i < lane->conn_count; i++)
        build_round(lane, &lane->conns[i]);
}

void batching_arm(struct lane *lane)
{
    const struct plan *plan = lane->plan;
    lane->batching.bytes_per_s =
        fmax(lane->batching.bytes_per_s, plan->bytes_per_s * lane->conn_count / plan->qps);
    lane->batching = fit(lane);
    build_rounds(lane);
}

void batching_follow(struct lane *lane)
{
    struct batching *batching = &lane->batching;
    uint64_t messages = lane->progress - batching->sampled_progress;
    int64_t span_ns = lane->progress_ns - batching->sampled_ns;
    /* Over less than a whole window, completions that came in a bunch would look like speed. */
    if (span_ns < SAMPLE_NS || messages < (uint64_t)batching->depth * lane->conn_count)
        return;
    double rate = (double)messages * (lane->run.size + HEADER_BYTES) / clock_seconds(span_ns);
    batching->sampled_ns = lane->progress_ns;
    batching->sampled_progress = lane->progress;
    if (rate <= batching->bytes_per_s)
        return;

    batching->bytes_per_s = rate;
    struct batching before = *batching;
    *batching = fit(lane);
    if (batching->batch != before.batch || batching->signal_every != before.signal_every)
        build_rounds(lane);
}
