#include "engine/engine.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/cgroup.h"
#include "base/number.h"
#include "engine/connect.h"
#include "engine/flow.h"
#include "engine/footprint.h"
#include "engine/worker.h"
#include "rdma/release.h"

#define HEALTH_CHECK_NS (500 * NS_PER_MS)

struct engine {
    struct plan plan;
    struct flow_context context;
    struct interval_counts *live_counts;
    struct ibv_comp_channel **channels;
    struct flow flows[2]; /* by enum end */
    struct connector connector;
    struct worker **workers;
    unsigned worker_count; /* all of them, once connected */
    int report_fd;
    struct worst_second worst_seconds[2]; /* by enum end */
    int64_t throttled_before_ns;
    struct engine_observer observer;
    int64_t observe_at_ns;
};

static bool open_device(struct engine *engine, struct fault *fault)
{
    engine->context.pd = ibv_alloc_pd(engine->context.nic->context);
    if (!engine->context.pd)
        return fault_call(fault, "ibv_alloc_pd", errno);
    for (unsigned i = 0; i < engine->plan.threads; i++) {
        engine->channels[i] = open_port_new_channel(engine->context.nic, fault);
        if (!engine->channels[i])
            return false;
    }
    return true;
}

static bool build(struct engine *engine, struct fault *fault)
{
    const struct plan *plan = &engine->plan;
    engine->report_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (engine->report_fd < 0)
        return fault_call(fault, "eventfd", errno);
    engine->plan.reservation = reservation_new("", footprint_of(plan), fault);
    if (!plan->reservation)
        return false;
    engine->channels = calloc(plan->threads, sizeof(struct ibv_comp_channel *));
    engine->workers = calloc(plan->threads, sizeof(struct worker *));
    if (!engine->channels || !engine->workers)
        return fault_call(fault, "calloc", ENOMEM);
    if (!plan_transport(plan)->sockets && !open_device(engine, fault))
        return false;
    for (int end = END_ACTIVE; end <= END_PASSIVE; end++)
        if (plan->ends[end] &&
            !flow_open(&engine->flows[end], &engine->context, end, engine->channels, fault))
            return false;
    reservation_touch_all(plan->reservation);
    return connector_listen(&engine->connector, &engine->context, fault);
}

struct engine *engine_new(const struct plan *plan, const struct open_port *nic,
                          struct interval_counts *live_counts, const struct interrupt *interrupt,
                          struct fault *fault)
{
    struct engine *engine = calloc(1, sizeof *engine);
    if (!engine) {
        fault_call(fault, "calloc", ENOMEM);
        return NULL;
    }
    engine->plan = *plan;
    engine->context = (struct flow_context){&engine->plan, nic, NULL, interrupt};
    engine->live_counts = live_counts;
    engine->connector.listener = -1;
    if (build(engine, fault))
        return engine;
    engine_free(engine);
    return NULL;
}

void engine_free(struct engine *engine)
{
    if (!engine)
        return;
    for (unsigned i = 0; i < engine->worker_count; i++)
        worker_free(engine->workers[i]);
    cm_disconnect(engine->connector.cm);
    flow_close(&engine->flows[END_ACTIVE]);
    flow_close(&engine->flows[END_PASSIVE]);
    connector_close(&engine->connector);
    for (unsigned i = 0; engine->channels && i < engine->plan.threads && engine->channels[i]; i++)
        RELEASE(ibv_destroy_comp_channel, engine->channels[i]);
    if (engine->context.pd)
        RELEASE(ibv_dealloc_pd, engine->context.pd);
    if (engine->report_fd >= 0)
        close(engine->report_fd);
    free(engine->channels);
    free(engine->workers);
    reservation_free(engine->plan.reservation);
    free(engine);
}

const struct plan *engine_plan(const struct engine *engine)
{
    return &engine->plan;
}

struct engine_address engine_address(const struct engine *engine)
{
    return (struct engine_address){
        {engine->flows[END_ACTIVE].address, engine->flows[END_PASSIVE].address},
        engine->connector.port};
}

struct gpu_use engine_gpu_use(const struct engine *engine)
{
    enum end end = engine->plan.ends[END_ACTIVE] ? END_ACTIVE : END_PASSIVE;
    return memory_gpu_use(engine->flows[end].buffers.memory);
}

static struct lane *lane_of(const struct engine *engine, enum end end, unsigned worker)
{
    return engine->plan.ends[end] ? engine->flows[end].lanes[worker] : NULL;
}

static bool start_workers(struct engine *engine, struct fault *fault)
{
    for (unsigned i = 0; i < engine->plan.threads; i++) {
        struct worker_setup setup = {
            .plan = &engine->plan,
            .index = i,
            .lanes = {lane_of(engine, END_ACTIVE, i), lane_of(engine, END_PASSIVE, i)},
            .channel = engine->channels[i],
            .live_counts = engine->live_counts,
            .worst_seconds = engine->worst_seconds,
            .report_fd = engine->report_fd,
        };
        engine->workers[i] = worker_new(&setup, fault);
        if (!engine->workers[i])
            return false;
        engine->worker_count++;
    }
    return true;
}

bool engine_connect(struct engine *engine, const struct engine_address *remote,
                    struct engine_observer observer, struct fault *fault)
{
    engine->observer = observer;
    engine->observe_at_ns = clock_now_ns() + engine->observer.period_ns;
    for (int end = END_ACTIVE; end <= END_PASSIVE; end++)
        if (engine->plan.ends[end] &&
            !flow_set_remote(&engine->flows[end], &remote->ends[!end], fault))
            return false;
    return connector_join(&engine->connector, &engine->context, engine->flows, remote->port,
                          fault) &&
           start_workers(engine, fault);
}

static void adopt_fault(struct fault *fault, const struct worker *worker)
{
    const struct fault *own = &worker_results(worker)->fault;
    if (own->code != FAULT_NONE && (fault->code == FAULT_NONE || fault->code == FAULT_CANCELLED))
        *fault = *own;
}

static enum worker_state combined_state(const struct engine *engine, struct fault *fault)
{
    enum worker_state all = WORKER_IDLE;
    for (unsigned i = 0; i < engine->worker_count; i++) {
        enum worker_state state = worker_results(engine->workers[i])->state;
        if (state == WORKER_FAILED) {
            adopt_fault(fault, engine->workers[i]);
            return state;
        }
        if (state == WORKER_BUSY)
            all = state;
    }
    return all;
}

bool engine_check(const struct engine *engine, struct fault *fault)
{
    return combined_state(engine, fault) != WORKER_FAILED;
}

struct progress engine_progress(const struct engine *engine)
{
    struct progress sum = {.polled_ns = clock_now_ns()};
    for (unsigned i = 0; i < engine->worker_count; i++)
        worker_add_progress(engine->workers[i], &sum);
    return sum;
}

static bool check_what_is_due(struct engine *engine, int64_t *check_ns, struct fault *fault)
{
    int64_t now_ns = clock_now_ns();
    if (now_ns >= *check_ns) {
        *check_ns = now_ns + HEALTH_CHECK_NS;
        if (!open_port_check(engine->context.nic, fault) ||
            !reservation_check(engine->plan.reservation, 0, fault))
            return false;
    }
    if (now_ns < engine->observe_at_ns)
        return true;
    bool passed = engine->observer.check(engine->observer.arg, fault);
    engine->observe_at_ns = clock_now_ns() + engine->observer.period_ns;
    return passed;
}

static bool await_workers(struct engine *engine, bool for_ever, struct fault *fault)
{
    int64_t check_ns = clock_now_ns() + HEALTH_CHECK_NS;
    for (;;) {
        enum worker_state state = combined_state(engine, fault);
        if (state == WORKER_FAILED || (state == WORKER_IDLE && !for_ever))
            return state == WORKER_IDLE;
        eventfd_t reports;
        switch (interrupt_wait(engine->context.interrupt, engine->report_fd, POLLIN,
                               number_min(check_ns, engine->observe_at_ns), fault)) {
        case WAIT_READY:
            eventfd_read(engine->report_fd, &reports);
            break;
        case WAIT_TIMEOUT:
            if (!check_what_is_due(engine, &check_ns, fault))
                return false;
            break;
        case WAIT_INTERRUPTED:
            return false;
        }
    }
}

static bool command(struct engine *engine, struct order order, const uint64_t *expected,
                    struct fault *fault)
{
    for (unsigned i = 0; i < engine->worker_count; i++) {
        order.expected = expected ? expected[i] : 0;
        worker_order(engine->workers[i], &order);
    }
    return await_workers(engine, false, fault);
}

void engine_watch(struct engine *engine, struct fault *fault)
{
    await_workers(engine, true, fault);
}

bool engine_arm(struct engine *engine, const struct run *run, struct fault *fault)
{
    for (int end = END_ACTIVE; end <= END_PASSIVE; end++)
        worst_second_reset(&engine->worst_seconds[end], engine->plan.threads);
    engine->throttled_before_ns = cgroup_throttled_ns("");
    return command(engine, (struct order){.kind = ORDER_ARM, .run = *run}, NULL, fault);
}

bool engine_start(struct engine *engine, struct fault *fault)
{
    return command(engine, (struct order){.kind = ORDER_START}, NULL, fault);
}

bool engine_stop(struct engine *engine, struct fault *fault)
{
    return command(engine, (struct order){.kind = ORDER_STOP}, NULL, fault);
}

bool engine_settle(struct engine *engine, const uint64_t *expected, struct fault *fault)
{
    return command(engine, (struct order){.kind = ORDER_SETTLE}, expected, fault);
}

uint64_t engine_posted(const struct engine *engine, unsigned worker)
{
    return engine->worker_count > worker ? worker_results(engine->workers[worker])->posted : 0;
}

int64_t engine_halt(struct engine *engine, struct fault *fault)
{
    int64_t cpu_ns = 0;
    for (unsigned i = 0; i < engine->worker_count; i++) {
        worker_halt(engine->workers[i]);
        adopt_fault(fault, engine->workers[i]);
        cpu_ns += worker_results(engine->workers[i])->cpu_ns;
    }
    return cpu_ns;
}

bool engine_report(struct engine *engine, struct run_report *report)
{
    const struct plan *plan = &engine->plan;
    report->throttled_ns = cgroup_throttled_ns("") - engine->throttled_before_ns;
    for (unsigned i = 0; i < engine->worker_count; i++)
        delays_merge(&report->delays, &worker_results(engine->workers[i])->meter.delays);
    for (int end = END_ACTIVE; end <= END_PASSIVE; end++) {
        struct end_report *own = &report->ends[end];
        if (!plan->ends[end])
            continue;
        if (!report_lanes(plan, engine->flows[end].lanes, own))
            return false;
        own->worst_second = worst_second_rate(&engine->worst_seconds[end]);
        for (unsigned i = 0; i < engine->worker_count; i++)
            own->lanes[i].cpu_bound = plan_streams(plan) && lane_of(engine, end, i)->ops &&
                                      worker_results(engine->workers[i])->cpu_bound;
    }
    return true;
}
