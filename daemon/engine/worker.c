#include "engine/worker.h"

#include <event2/event.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/eventfd.h>

#include "base/number.h"
#include "base/offload.h"
#include "engine/queues.h"
#include "engine/work.h"

/* How long `adaptive` spins before it sleeps: longer than any round trip on real hardware. */
#define SPIN_NS (50 * NS_PER_US)
/* Pings run beside real work, so they do not spin for a reply that takes as long as this. */
#define HOPELESS_NS (4 * SPIN_NS)
/* A sleep ends this often anyway, for deadlines, and in case a driver loses an event. */
#define BACKSTOP_NS (50 * NS_PER_MS)

enum {
    TRIP_SPINS = 32,
    MAX_WATCHES = 2,
    ENOUGH_PASSES = 1000,
};

struct worker {
    struct worker_setup setup;
    struct lane *stepping[2]; /* the lanes that have steps */
    unsigned stepping_count;
    int64_t spin_ns; /* INT64_MAX: never sleep */
    unsigned trip_spins;
    bool thrifty; /* it spins only after a short wait */
    int64_t idle_since_ns;
    uint64_t busy_passes;
    uint64_t idle_passes;
    bool running;
    struct second_feed {
        enum window_state state;
        uint64_t progress;
    } fed[2]; /* by enum end: what its worst_second has been told */
    struct worker_results results;

    pthread_t thread;
    bool joinable;
    struct event_base *base;
    struct event *timer;
    struct event *watches[MAX_WATCHES];
    struct mailbox *mailbox;
    struct mail order_mail;
    struct mail quit_mail;
    struct order next_order; /* written by the engine while the worker is idle */
    struct order order;
    bool order_open;
    struct {
        _Atomic uint64_t posted;
        _Atomic uint64_t completed;
        _Atomic uint64_t confirmed;
        _Atomic unsigned depth;
        _Atomic unsigned round;
        _Atomic int64_t polled_ns;
    } progress;
};

/* Judged as the traffic ends, since a worker idles afterwards. */
static void judge_load(struct worker *worker)
{
    worker->results.cpu_bound =
        worker->busy_passes > ENOUGH_PASSES && worker->idle_passes * 100 < worker->busy_passes;
}

static void report(struct worker *worker, enum worker_state state)
{
    if (worker->order.kind == ORDER_START)
        judge_load(worker);
    worker->order_open = false;
    if (worker->setup.lanes[END_ACTIVE])
        worker->results.posted = worker->setup.lanes[END_ACTIVE]->counts.posted;
    worker->results.state = state;
    eventfd_write(worker->setup.report_fd, 1);
}

static void set_running(struct worker *worker, bool running)
{
    if (running)
        delay_meter_start(&worker->results.meter, clock_now_ns());
    else if (worker->running)
        delay_meter_stop(&worker->results.meter);
    worker->running = running;
    for (unsigned i = 0; i < MAX_WATCHES && worker->watches[i]; i++) {
        if (running)
            event_add(worker->watches[i], NULL);
        else
            event_del(worker->watches[i]);
    }
}

/* Whether the current order is still waiting for this lane. */
static bool is_awaited(const struct worker *worker, const struct lane *lane)
{
    bool active = lane->end == END_ACTIVE;
    switch (worker->order.kind) {
    case ORDER_START:
        if (lane->run.iterations)
            return active && !lane_is_drained(lane);
        return plan_end_measures(lane->plan, lane->end) &&
               lane->window.state < (lane->run.open_ended ? WINDOW_OPEN : WINDOW_CLOSED);
    case ORDER_STOP:
        return active && !lane_is_drained(lane);
    case ORDER_SETTLE:
        if (active)
            return !plan_counts_arrivals(lane->plan) && !lane_is_drained(lane);
        return lane->counts.received < worker->order.expected && !lane_gave_up(lane);
    default:
        return false;
    }
}

static void check_stall(struct worker *worker, const struct lane *lane)
{
    int64_t silent_ns = lane->now_ns - lane->progress_ns;
    if (silent_ns <= lane->plan->stall_timeout_ns)
        return;
    if (lane->end == END_ACTIVE)
        fault_set(&worker->results.fault, FAULT_STALLED,
                  "no progress for %.1f s, with %" PRIu64 " messages posted and %" PRIu64
                  " confirmed",
                  clock_seconds(silent_ns), lane->counts.posted, lane->progress);
    else
        fault_set(&worker->results.fault, FAULT_STALLED,
                  "nothing arrived for %.1f s, after %" PRIu64 " messages",
                  clock_seconds(silent_ns), lane->counts.received);
}

static void publish(const struct worker *worker, const struct lane *lane, bool measuring)
{
    if (!worker->setup.live_counts || !plan_end_measures(lane->plan, lane->end))
        return;
    struct interval_reading reading = {
        .messages = lane->window.messages,
        .window_ns = lane->window.last_ns - lane->window.opened_ns,
        .round_trips_ns =
            lane->histogram ? (double)lane->histogram->sum * lane->pinger.ns_per_tick : 0,
    };
    interval_counts_publish(worker->setup.live_counts, lane->end, worker->setup.index, reading,
                            measuring);
}

/* From the end of the warm-up and not from the window's first completion, so that a flow that
 * stands still at first shows too. */
static void feed_worst_second(struct worker *worker, const struct lane *lane, bool measuring)
{
    struct worst_second *worst = &worker->setup.worst_seconds[lane->end];
    struct second_feed *fed = &worker->fed[lane->end];
    if (!plan_streams(lane->plan) || !plan_end_measures(lane->plan, lane->end) ||
        fed->state == WINDOW_CLOSED || lane->now_ns < lane->window.open_after_ns)
        return;
    if (fed->state == WINDOW_AHEAD) {
        *fed = (struct second_feed){WINDOW_OPEN, lane->progress};
        worst_second_begin(worst);
    }
    bool all_arrived =
        lane->run.iterations && lane->progress >= lane->run.iterations * lane->conn_count;
    /* After the last arrival of a counted run, nothing says whether more is to come. */
    if (lane->run.iterations && lane->end == END_PASSIVE && lane->progress == fed->progress)
        return;
    worst_second_add(worst, lane->progress - fed->progress, lane->now_ns);
    fed->progress = lane->progress;
    if (all_arrived || (!measuring && lane->window.state != WINDOW_AHEAD)) {
        fed->state = WINDOW_CLOSED;
        worst_second_end(worst);
    }
}

/* The slow path, once a slice: timeouts, tuning, progress, and the end of an order. */
static void review(struct worker *worker, int64_t now_ns)
{
    bool awaited = false;
    for (unsigned i = 0; i < worker->stepping_count; i++) {
        struct lane *lane = worker->stepping[i];
        lane_tick(lane, now_ns);
        bool owes = worker->order_open && is_awaited(worker, lane);
        bool finished = lane->end == END_ACTIVE && lane->posting && lane_is_drained(lane);
        if (finished)
            lane_stop(lane);
        if (owes || lane->posting)
            check_stall(worker, lane);
        bool measuring =
            lane->window.state == WINDOW_OPEN && (lane->posting || lane->end == END_PASSIVE);
        publish(worker, lane, measuring);
        feed_worst_second(worker, lane, measuring);
        awaited |= owes;
    }
    if (worker->results.fault.code != FAULT_NONE) {
        set_running(worker, false);
        report(worker, WORKER_FAILED);
    } else if (worker->order_open && !awaited) {
        if (worker->order.kind == ORDER_SETTLE)
            set_running(worker, false);
        report(worker, WORKER_IDLE);
    }
}

static bool arm_queues(struct worker *worker)
{
    bool armed = false;
    for (unsigned i = 0; i < worker->stepping_count; i++)
        armed |= queues_arm(worker->stepping[i]);
    return armed;
}

/* Steps the lanes for one slice. True when they are armed and have nothing to do. */
static bool spin(struct worker *worker, int64_t *now)
{
    struct lane *first = worker->stepping[0];
    struct lane *second = worker->stepping[1];
    int64_t now_ns = *now;
    int64_t slice_end_ns = now_ns + LANE_SLICE_NS;
    bool asleep = false;
    while (!asleep && now_ns < slice_end_ns && worker->results.fault.code == FAULT_NONE) {
        const struct lane *moved = first->ops->step(first) ? first : NULL;
        if (second && second->ops->step(second))
            moved = second;
        if (moved) {
            worker->busy_passes++;
            worker->idle_since_ns = now_ns = moved->now_ns;
            continue;
        }
        first->now_ns = now_ns = clock_now_ns();
        /* The wait for the start is no reason to sleep on the first messages. */
        if (worker->idle_passes++ == 0)
            worker->idle_since_ns = now_ns;
        /* Arm, poll again, then sleep: a completion that came before the arming raises nothing. */
        bool drowsy = now_ns - worker->idle_since_ns >= worker->spin_ns;
        first->spins = drowsy ? 1 : worker->trip_spins;
        asleep = drowsy && !arm_queues(worker);
    }
    *now = now_ns;
    return asleep;
}

/* Whether an active lane can post without waiting for a completion. */
static bool has_work(const struct lane *lane)
{
    const struct round_trips *pinger = &lane->pinger;
    if (plan_streams(lane->plan))
        return !STAILQ_EMPTY(&lane->due);
    return !pinger->waiting && pinger->left &&
           (!pinger->conn->qp || work_has_room(lane, pinger->conn));
}

static int64_t sleep_span(const struct worker *worker, int64_t now_ns)
{
    const struct lane *lane = worker->stepping[0];
    if (!lane->posting || !has_work(lane))
        return BACKSTOP_NS;
    int64_t wait_ns = lane->pace_ns > 0 ? (int64_t)lane->next_post_ns - now_ns : 0;
    return number_min(wait_ns, BACKSTOP_NS);
}

/* The time goes last, so that whoever reads it first finds counts that are no older. */
static void publish_progress(struct worker *worker, int64_t polled_ns)
{
    const struct lane *lane = worker->setup.lanes[END_ACTIVE];
    if (!lane)
        return;
    atomic_store_explicit(&worker->progress.posted, lane->counts.posted, memory_order_relaxed);
    atomic_store_explicit(&worker->progress.completed, lane->counts.completed,
                          memory_order_relaxed);
    atomic_store_explicit(&worker->progress.confirmed, lane->progress, memory_order_relaxed);
    atomic_store_explicit(&worker->progress.depth, lane->batching.depth, memory_order_relaxed);
    atomic_store_explicit(&worker->progress.round, lane->batching.round, memory_order_relaxed);
    atomic_store_explicit(&worker->progress.polled_ns, polled_ns, memory_order_release);
}

static void take_turn(struct worker *worker)
{
    if (!worker->running)
        return;
    int64_t now_ns = clock_now_ns();
    uint64_t busy_before = worker->busy_passes;
    int64_t began_ns = now_ns;
    bool asleep = !worker->stepping_count || spin(worker, &now_ns);
    publish_progress(worker, began_ns);
    /* Before the review, whose report may be read at once. */
    if (worker->stepping_count)
        delay_meter_note(&worker->results.meter, now_ns, asleep ? BACKSTOP_NS : 0);
    review(worker, now_ns);
    if (!worker->running || !worker->stepping_count)
        return;
    /* Where the driver works in kernel threads, a fruitless spin may be what holds them up. */
    if (!asleep && worker->busy_passes == busy_before)
        sched_yield();
    struct timeval span = clock_timeval(asleep ? sleep_span(worker, now_ns) : 0);
    evtimer_add(worker->timer, &span);
}

static void on_wake(evutil_socket_t fd, short what, void *arg)
{
    (void)fd, (void)what;
    take_turn(arg);
}

static void set_spin(struct worker *worker, int64_t spin_ns)
{
    worker->spin_ns = spin_ns;
    worker->trip_spins = spin_ns && worker->stepping_count == 1 ? TRIP_SPINS : 1;
}

/* The wait for the first message says nothing: the other side had yet to start, or to wake. */
static void reconsider_spinning(struct worker *worker)
{
    if (worker->thrifty && worker->stepping_count && worker->stepping[0]->counts.received)
        set_spin(worker, clock_now_ns() - worker->idle_since_ns > HOPELESS_NS ? 0 : SPIN_NS);
}

static void on_channel(evutil_socket_t fd, short what, void *arg)
{
    (void)fd, (void)what;
    struct worker *worker = arg;
    struct ibv_cq *cq;
    void *queue;
    if (ibv_get_cq_event(worker->setup.channel, &cq, &queue) == 0) {
        ((struct queue *)queue)->armed = false;
        ibv_ack_cq_events(cq, 1);
    } else if (errno != EAGAIN) {
        fault_call(&worker->results.fault, "ibv_get_cq_event", errno);
    }
    reconsider_spinning(worker);
    take_turn(worker);
}

static void apply_order(const struct order *order, struct lane *lane)
{
    if (order->kind == ORDER_ARM)
        lane_arm(lane, &order->run);
    else if (order->kind == ORDER_START)
        lane_start(lane);
    else
        lane_stop(lane);
}

static void on_order(struct mail *mail)
{
    struct worker *worker = CONTAINER_OF(mail, struct worker, order_mail);
    if (worker->results.fault.code != FAULT_NONE) {
        report(worker, WORKER_FAILED);
        return;
    }
    worker->order = worker->next_order;
    worker->order_open = true;
    const struct lane *active = worker->setup.lanes[END_ACTIVE];
    if (worker->order.kind == ORDER_STOP ||
        (worker->order.kind == ORDER_SETTLE && active && active->posting))
        judge_load(worker);
    for (int end = END_PASSIVE; end >= END_ACTIVE; end--)
        if (worker->setup.lanes[end])
            apply_order(&worker->order, worker->setup.lanes[end]);
    if (worker->order.kind == ORDER_ARM) {
        worker->fed[END_ACTIVE] = worker->fed[END_PASSIVE] = (struct second_feed){0};
        publish_progress(worker, clock_now_ns());
        set_running(worker, true);
    }
    if (worker->order.kind == ORDER_START) {
        worker->busy_passes = worker->idle_passes = 0;
        take_turn(worker);
        return;
    }
    /* These orders are often done at once, and their answer should not wait for a slice. */
    review(worker, clock_now_ns());
    take_turn(worker);
}

static void on_quit(struct mail *mail)
{
    struct worker *worker = CONTAINER_OF(mail, struct worker, quit_mail);
    if (worker->running && worker->stepping_count)
        delay_meter_note(&worker->results.meter, clock_now_ns(), 0);
    set_running(worker, false);
    event_base_loopbreak(worker->base);
}

static void *run(void *arg)
{
    struct worker *worker = arg;
    const struct plan *plan = worker->setup.plan;
    placement_enter(&plan->placement, plan->first_place + worker->setup.index,
                    &worker->results.fault);
    event_base_loop(worker->base, 0);
    worker->results.cpu_ns = clock_thread_cpu_ns();
    return NULL;
}

static int64_t spin_span(const struct plan *plan)
{
    if (plan->completion == COMPLETION_POLL || plan_watches_memory(plan))
        return INT64_MAX;
    bool hopeless = plan->kind == KIND_PING && plan->round_trip_ns > HOPELESS_NS;
    return plan->completion == COMPLETION_EVENT || hopeless ? 0 : SPIN_NS;
}

static void adopt_lanes(struct worker *worker)
{
    const struct plan *plan = worker->setup.plan;
    for (int end = END_ACTIVE; end <= END_PASSIVE; end++) {
        struct lane *lane = worker->setup.lanes[end];
        if (lane)
            lane->fault = &worker->results.fault;
        if (lane && lane->ops)
            worker->stepping[worker->stepping_count++] = lane;
    }
    set_spin(worker, spin_span(plan));
    worker->thrifty = plan->kind == KIND_PING && worker->spin_ns == SPIN_NS;
}

static struct event_base *new_base(const struct plan *plan)
{
    struct event_config *config = event_config_new();
    if (!config)
        return NULL;
    if (plan->rate_limit_bytes_per_s > 0 || plan->gap_ns)
        event_config_set_flag(config, EVENT_BASE_FLAG_PRECISE_TIMER);
    event_config_set_flag(config, EVENT_BASE_FLAG_NO_CACHE_TIME | EVENT_BASE_FLAG_IGNORE_ENV |
                                      EVENT_BASE_FLAG_NOLOCK);
    struct event_base *base = event_base_new_with_config(config);
    event_config_free(config);
    return base;
}

static bool build_loop(struct worker *worker)
{
    const struct ibv_comp_channel *channel = worker->setup.channel;
    worker->base = new_base(worker->setup.plan);
    if (!worker->base)
        return false;
    worker->mailbox = mailbox_new(worker->base);
    worker->timer = evtimer_new(worker->base, on_wake, worker);
    for (unsigned i = 0; i < (channel ? 1 : worker->stepping_count); i++) {
        worker->watches[i] =
            event_new(worker->base, channel ? channel->fd : worker->stepping[i]->epoll_fd,
                      EV_READ | EV_PERSIST, channel ? on_channel : on_wake, worker);
        if (!worker->watches[i])
            return false;
    }
    return worker->mailbox && worker->timer;
}

struct worker *worker_new(const struct worker_setup *setup, struct fault *fault)
{
    struct worker *worker = calloc(1, sizeof *worker);
    if (!worker) {
        fault_call(fault, "calloc", ENOMEM);
        return NULL;
    }
    worker->setup = *setup;
    adopt_lanes(worker);
    int error = build_loop(worker) ? offload_spawn(&worker->thread, "worker", run, worker) : ENOMEM;
    if (error) {
        fault_call(fault, "starting a worker", error);
        worker_free(worker);
        return NULL;
    }
    worker->joinable = true;
    return worker;
}

void worker_order(struct worker *worker, const struct order *order)
{
    enum worker_state idle = WORKER_IDLE;
    if (!atomic_compare_exchange_strong(&worker->results.state, &idle, WORKER_BUSY))
        return;
    worker->next_order = *order;
    mailbox_post(worker->mailbox, &worker->order_mail, on_order);
}

const struct worker_results *worker_results(const struct worker *worker)
{
    return &worker->results;
}

void worker_add_progress(const struct worker *worker, struct progress *sum)
{
    if (!worker->setup.lanes[END_ACTIVE])
        return;
    sum->polled_ns = number_min(sum->polled_ns, worker->progress.polled_ns);
    sum->posted += worker->progress.posted;
    sum->completed += worker->progress.completed;
    sum->confirmed += worker->progress.confirmed;
    sum->depth = (unsigned)number_max(sum->depth, worker->progress.depth);
    sum->round = (unsigned)number_max(sum->round, worker->progress.round);
}

void worker_halt(struct worker *worker)
{
    if (!worker->joinable)
        return;
    mailbox_post(worker->mailbox, &worker->quit_mail, on_quit);
    pthread_join(worker->thread, NULL);
    worker->joinable = false;
}

void worker_free(struct worker *worker)
{
    if (!worker)
        return;
    worker_halt(worker);
    for (unsigned i = 0; i < MAX_WATCHES && worker->watches[i]; i++)
        event_free(worker->watches[i]);
    if (worker->timer)
        event_free(worker->timer);
    mailbox_free(worker->mailbox);
    if (worker->base)
        event_base_free(worker->base);
    free(worker);
}
