#include "engine/lane.h"

#include <math.h>

#include "base/number.h"
#include "engine/posting.h"

/* How far a rate-limited lane may fall behind and still make it up. */
#define CATCH_UP_NS (250 * NS_PER_MS)
/* Completions come unevenly, and the rate that they are held against is only a mean. */
#define STANDSTILL_MARGIN 1.5

static uint64_t progress_of(const struct lane *lane, const struct conn *conn)
{
    return lane_is_source(lane) ? conn->counts.completed : conn->counts.received;
}

static void plan_next_look(struct lane *lane)
{
    struct window *window = &lane->window;
    window->look_after_ns = lane->run.duration_ns;
    if (!lane_is_source(lane))
        return;
    int64_t next_ns = peak_add(
        &lane->peak, (struct peak_mark){lane->now_ns, lane->counts.posted, lane->progress});
    window->look_after_ns = number_min(window->look_after_ns, next_ns - window->opened_ns);
}

static void open_window(struct lane *lane, uint64_t base)
{
    lane->window.state = WINDOW_OPEN;
    lane->window.opened_ns = lane->window.last_ns = lane->now_ns;
    lane->window.base = base;
    lane->window.messages = lane->progress - base;
    plan_next_look(lane);
}

void lane_move_window(struct lane *lane)
{
    struct window *window = &lane->window;
    if (window->state == WINDOW_OPEN) {
        plan_next_look(lane);
        if (lane->now_ns - window->opened_ns < lane->run.duration_ns)
            return;
        window->state = WINDOW_CLOSED;
        for (unsigned i = 0; i < lane->conn_count; i++)
            lane->conns[i].at_close = progress_of(lane, &lane->conns[i]);
    } else if (window->state == WINDOW_AHEAD && lane->run.iterations) {
        open_window(lane, 0);
    } else if (window->state == WINDOW_AHEAD && lane->now_ns >= window->open_after_ns) {
        open_window(lane, lane->progress);
        for (unsigned i = 0; i < lane->conn_count; i++)
            lane->conns[i].at_open = progress_of(lane, &lane->conns[i]);
        /* Making up for the warm-up inside the window would overstate a limited rate. */
        lane->next_post_ns = fmax(lane->next_post_ns, (double)lane->now_ns);
    }
}

uint64_t lane_measured_on(const struct lane *lane, const struct conn *conn)
{
    if (lane->window.state == WINDOW_AHEAD)
        return 0;
    bool closed = lane->window.state == WINDOW_CLOSED;
    return (closed ? conn->at_close : progress_of(lane, conn)) - conn->at_open;
}

unsigned lane_next_burst(const struct lane *lane, unsigned round)
{
    unsigned burst = lane->plan->burst;
    uint64_t left = lane->run.iterations * lane->conn_count - lane->counts.posted;
    if (!burst)
        return round;
    return lane->run.iterations && left < burst ? (unsigned)left : burst;
}

void lane_arm(struct lane *lane, const struct run *run)
{
    const struct plan *plan = lane->plan;
    lane->run = *run;
    if (run->iterations || run->open_ended)
        lane->run.duration_ns = INT64_MAX;
    lane->standstill = (struct standstill){0};
    lane->counts = (struct counts){0};
    lane->progress = 0;
    lane->window = (struct window){.open_after_ns = INT64_MAX};
    peak_clear(&lane->peak);
    lane->now_ns = lane->progress_ns = clock_now_ns();
    lane->pace_ns = (double)plan->gap_ns;
    if (plan->rate_limit_bytes_per_s > 0)
        lane->pace_ns = (double)NS_PER_S * run->size * plan->qps /
                        (plan->rate_limit_bytes_per_s * lane->conn_count);
    for (unsigned i = 0; i < lane->conn_count; i++) {
        struct conn *conn = &lane->conns[i];
        conn->at_arm = conn->counts;
        conn->at_open = progress_of(lane, conn);
        conn->round_trips = 0;
        conn->goal = run->iterations ? conn->counts.posted + run->iterations : UINT64_MAX;
    }
    posting_arm(lane);
    if (lane->ops && lane->ops->arm)
        lane->ops->arm(lane);
}

void lane_start(struct lane *lane)
{
    lane->now_ns = lane->progress_ns = clock_now_ns();
    lane->window.open_after_ns = lane->now_ns + lane->run.warmup_ns;
    if (lane->end != END_ACTIVE)
        return;
    lane->posting = true;
    lane->next_post_ns = (double)lane->now_ns;
    lane->paced_messages = 0;
    lane->batching.sampled_ns = lane->batching.looked_for_loss_ns = lane->now_ns;
    lane->batching.sampled_progress = 0;
    for (unsigned i = 0; i < lane->conn_count; i++)
        lane_make_due(lane, &lane->conns[i]);
    if (lane->run.iterations)
        open_window(lane, 0);
}

/* Takes in the time from the last look up to `until_ns`. What was in flight keeps the link busy
 * while the worker is away, so only a longer silence counts. */
static void note_standstill(struct lane *lane, int64_t until_ns)
{
    struct standstill *still = &lane->standstill;
    bool measuring = lane->window.state == WINDOW_OPEN && still->seen_ns >= lane->window.opened_ns;
    if (measuring) {
        int64_t started_ns = lane->window.open_after_ns - lane->run.warmup_ns;
        double each_ns = (double)(still->seen_ns - started_ns) / (double)still->seen;
        double messages = (double)(lane->progress - still->seen);
        unsigned depth = lane->batching.depth ? lane->batching.depth : lane->plan->depth;
        double silent_ns = (double)(until_ns - still->seen_ns);
        if (silent_ns >
            STANDSTILL_MARGIN * each_ns * fmax(messages, (double)depth * lane->conn_count))
            still->total_ns += (int64_t)(silent_ns - each_ns * messages);
    }
    still->seen = lane->progress;
    still->seen_ns = until_ns;
}

/* A source's next completion closes an open-ended window, so that a silence at its end counts. A
 * sink may have seen its last arrival. */
void lane_stop(struct lane *lane)
{
    if (lane->run.open_ended && lane->posting)
        note_standstill(lane, clock_now_ns());
    lane->posting = false;
    if (!lane->run.open_ended)
        return;
    lane->run.duration_ns = lane->window.look_after_ns = 0;
    if (lane->end == END_PASSIVE && lane->window.state == WINDOW_OPEN)
        lane_move_window(lane);
}

bool lane_is_drained(const struct lane *lane)
{
    return lane->ops->drained(lane);
}

bool lane_gave_up(const struct lane *lane)
{
    return plan_is_lossy(lane->plan) &&
           lane->now_ns - lane->progress_ns > 3 * lane->plan->loss_timeout_ns;
}

void lane_tick(struct lane *lane, int64_t now_ns)
{
    lane->now_ns = number_max(lane->now_ns, now_ns);
    lane->next_post_ns = fmax(lane->next_post_ns, (double)(now_ns - CATCH_UP_NS));
    if (lane->run.open_ended && lane->posting && lane->progress != lane->standstill.seen)
        note_standstill(lane, lane->progress_ns);
    if (lane->ops && lane->ops->tick)
        lane->ops->tick(lane);
}
