#include "test/side.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "base/timer.h"
#include "test/endpoint.h"

#define HOLD_NS NS_PER_S

enum job_kind {
    JOB_NONE,
    JOB_OPERATION,
    JOB_WATCH,
    JOB_CLOSE,
};

struct side {
    struct side_host *host;
    struct ticket ticket;
    struct half half;
    struct timer meeting_timer;
    struct interval_sampler *sampler; /* NULL without intervals */
    struct fault ended;
    struct pause_detector pauses;
    int64_t first_run_ns; /* 0 before it */
    bool counted;         /* the armed run ends by iterations, not by the clock */
    bool tcp;
    /* The config's duration_s, which the counted runs spend between them. */
    struct timer run_limit;
    int64_t run_left_ns;  /* before the run in hand */
    int64_t run_since_ns; /* its start; 0 between runs */

    int64_t seq;
    struct operation *unstarted; /* that of `seq`, while the thread finishes something older */
    struct outcome *outcome;     /* of `seq`; NULL until it is known */
    struct outcome *coming;      /* the same, while it is being filled in */
    bool awaits_port;

    side_reply_fn *reply; /* NULL when none is owed */
    void *reply_arg;
    int64_t seen;
    struct timer hold_timer;
    struct timer watch_timer;

    void (*closed)(void *arg);
    void *closed_arg;

    /* During a job, these, `coming` and the endpoint are the thread's. */
    enum job_kind job_kind;
    struct offload *thread; /* NULL between jobs while the endpoint is closed */
    struct job job;
    struct operation *job_operation;
    struct fault watched;
    struct interrupt interrupt;
    struct endpoint endpoint;
};

static struct side_reply gather_news(struct side *side, int64_t seen)
{
    struct side_reply reply = {.seq = side->seq,
                               .now_ns = clock_now_ns(),
                               .ended = side->ended,
                               .traffic = traffic_reports_write(side_reports(side))};
    if (side->sampler)
        reply.intervals = interval_sampler_collect(side->sampler, seen, &reply.interval_count);
    return reply;
}

static void send_owed_reply(void *arg)
{
    struct side *side = arg;
    side_reply_fn *send = side->reply;
    if (!send)
        return;
    side->reply = NULL;
    timer_stop(&side->hold_timer);
    struct side_reply reply = gather_news(side, side->seen);
    reply.outcome = side->outcome;
    send(&reply, side->reply_arg);
}

static void conclude(struct side *side)
{
    side->outcome = side->coming;
    side->coming = NULL;
    send_owed_reply(side);
}

static void conclude_acquire(struct ticket *ticket)
{
    struct side *side = CONTAINER_OF(ticket, struct side, ticket);
    const struct ticket *other = port_queue_other_holder(&side->host->ports, ticket);
    if (!side->awaits_port)
        return;
    struct outcome *outcome = side->coming;
    side->awaits_port = false;
    outcome->acquired.granted = ticket->granted;
    outcome->acquired.of_sweep = other && other->of_sweep;
    text_copy(outcome->acquired.holder, sizeof outcome->acquired.holder,
              other ? other->holder : "");
    conclude(side);
}

static void acquire(struct side *side, const struct operation *operation)
{
    struct ticket *ticket = &side->ticket;
    const char *device = operation->acquire.device;
    if (!ticket->queued || ticket->port != operation->acquire.port ||
        strcmp(ticket->device, device) != 0) {
        port_queue_release(&side->host->ports, ticket);
        text_copy(ticket->device, sizeof ticket->device, device);
        ticket->port = operation->acquire.port;
        if (*device)
            port_queue_request(&side->host->ports, ticket);
    }
    side->awaits_port = true;
    if (ticket->granted || !operation->acquire.wait)
        conclude_acquire(ticket);
}

static void stop_waiting(struct side *side)
{
    side->awaits_port = false;
    server_halves_leave(&side->host->halves, &side->half);
    timer_stop(&side->meeting_timer);
}

static void conclude_meeting(void *side)
{
    stop_waiting(side);
    conclude(side);
}

static void on_met(struct half *half, const struct half *server)
{
    struct side *side = CONTAINER_OF(half, struct side, half);
    side->coming->met.remote = json_incref(server->remote);
    text_copy(side->coming->met.tool, sizeof side->coming->met.tool, server->terms.tool);
    conclude_meeting(side);
}

static void meet(struct side *side, const struct operation *operation)
{
    side->half.terms = operation->meet;
    timer_start(&side->meeting_timer, clock_ns(fmin(fmax(operation->meet.wait_s, 0), INT32_MAX)));
    server_halves_enter(&side->host->halves, &side->half);
}

static void work(struct job *job)
{
    struct side *side = CONTAINER_OF(job, struct side, job);
    if (side->job_kind == JOB_OPERATION)
        endpoint_perform(&side->endpoint, side->job_operation, side->coming);
    else if (side->job_kind == JOB_WATCH)
        endpoint_watch(&side->endpoint, &side->watched);
    else
        endpoint_close(&side->endpoint);
}

static void on_job_done(struct job *job);

static void begin_job(struct side *side, enum job_kind job_kind)
{
    side->job_kind = job_kind;
    side->watched = (struct fault){0};
    timer_stop(&side->watch_timer);
    offload_submit(side->thread, &side->job, work, on_job_done);
}

static void begin_watching(void *side)
{
    begin_job(side, JOB_WATCH);
}

static void destroy(struct side *side)
{
    port_queue_release(&side->host->ports, &side->ticket);
    spares_give(&side->host->endpoints, side->thread);
    interval_sampler_free(side->sampler);
    timer_stop(&side->pauses.timer);
    timer_stop(&side->run_limit);
    interrupt_close(&side->interrupt);
    timer_stop(&side->hold_timer);
    timer_stop(&side->watch_timer);
    operation_unref(side->unstarted);
    outcome_unref(side->coming);
    outcome_unref(side->outcome);
    config_unref(side->endpoint.config);
    free(side);
}

static void on_run_limit_spent(void *arg)
{
    struct side *side = arg;
    struct fault fault = {0};
    fault_set(&fault, FAULT_LIMIT_EXCEEDED,
              "the iterations did not finish within this host's limit of %lld s (duration_s under "
              "[limits] in its config)",
              (long long)side->endpoint.config->limits.duration_s);
    side_end(side, &fault);
}

static void note_run(struct side *side, const struct operation *operation)
{
    if (operation->of_load)
        return;
    if (operation->op == OP_ARM && !side->first_run_ns)
        side->first_run_ns = clock_now_ns();
    if (operation->op == OP_START && side->sampler && operation->start.intervals)
        interval_sampler_start(side->sampler, operation->start.warmup_ns);
    if ((operation->op == OP_START || operation->op == OP_WARM_UP) && side->counted &&
        !side->run_since_ns) {
        side->run_since_ns = clock_now_ns();
        timer_start(&side->run_limit, side->run_left_ns);
    }
    if (operation->op == OP_ARM || operation->op == OP_WARM_UP)
        side->counted = operation->run.iterations > 0;
}

static void begin_operation(struct side *side)
{
    struct operation *operation = side->unstarted;
    side->unstarted = NULL;
    outcome_unref(side->coming);
    if (!(side->coming = outcome_new(operation->op))) {
        struct fault fault = {0};
        fault_call(&fault, "calloc", ENOMEM);
        side_end(side, &fault);
    } else if (operation->op == OP_ACQUIRE) {
        acquire(side, operation);
    } else if (operation->op == OP_MEET) {
        meet(side, operation);
    } else if (!side->thread && !(side->thread = spares_take(&side->host->endpoints))) {
        fault_call(&side->coming->fault, "starting a thread", errno);
        conclude(side);
    } else {
        note_run(side, operation);
        side->job_operation = operation_ref(operation);
        begin_job(side, JOB_OPERATION);
    }
    operation_unref(operation);
}

/* Gives the thread its next job, once it has dropped the last. */
static void advance(struct side *side)
{
    if (side->job_kind != JOB_NONE) {
        interrupt_raise(&side->interrupt);
    } else if (side->closed && side->endpoint.stage != ENDPOINT_CLOSED) {
        begin_job(side, JOB_CLOSE);
    } else if (side->closed) {
        void (*closed)(void *arg) = side->closed;
        void *arg = side->closed_arg;
        destroy(side);
        closed(arg);
    } else if (side->unstarted) {
        begin_operation(side);
    }
}

/* Adds what only the main thread knows. */
static void complete_outcome(struct side *side, struct outcome *outcome)
{
    if (outcome->op == OP_OPEN) {
        text_copy(outcome->opened.instance, sizeof outcome->opened.instance, side->host->instance);
        text_copy(outcome->opened.host, sizeof outcome->opened.host,
                  side->endpoint.config->host_name);
    }
    if (side->first_run_ns && (outcome->op == OP_HALT || outcome->op == OP_CEASE))
        outcome->halted.readings.pause_ns =
            pause_detector_longest_ns(&side->pauses, side->first_run_ns);
    if (side->sampler && outcome->fault.code == FAULT_NONE &&
        side->endpoint.stage != ENDPOINT_STARTED)
        interval_sampler_finish(side->sampler);
}

static void on_job_done(struct job *job)
{
    struct side *side = CONTAINER_OF(job, struct side, job);
    enum job_kind kind = side->job_kind;
    if (kind == JOB_OPERATION)
        complete_outcome(side, side->coming);
    if (side->run_since_ns && side->endpoint.stage != ENDPOINT_STARTED) {
        side->run_left_ns -= clock_now_ns() - side->run_since_ns;
        side->run_since_ns = 0;
        timer_stop(&side->run_limit);
    }
    operation_unref(side->job_operation);
    side->job_operation = NULL;
    side->job_kind = JOB_NONE;
    interrupt_clear(&side->interrupt);
    if (side->endpoint.stage == ENDPOINT_CLOSED) {
        spares_give(&side->host->endpoints, side->thread);
        side->thread = NULL;
        side->endpoint.earlier_cpu_ns = 0;
    }

    if (side->unstarted || side->closed) {
        advance(side);
    } else if (kind == JOB_WATCH) {
        side_end(side, &side->watched);
    } else {
        if (endpoint_needs_watching(&side->endpoint))
            timer_start(&side->watch_timer, WATCH_READ_NS);
        conclude(side);
    }
}

void side_handle(struct side *side, const struct side_call *call, side_reply_fn *reply, void *arg)
{
    if (call->seq == 0 || call->seq >= side->seq)
        traffic_reports_read(side_reports(side), &call->traffic);
    if (call->seq < side->seq || call->seq == 0) {
        struct side_reply news = gather_news(side, call->seen);
        reply(&news, arg);
        return;
    }
    send_owed_reply(side);
    side->reply = reply;
    side->reply_arg = arg;
    side->seen = call->seen;
    timer_start(&side->hold_timer,
                traffic_reports_hurry(side_reports(side)) ? TRAFFIC_REPORT_NS : HOLD_NS);
    if (call->seq == side->seq) {
        if (side->outcome)
            send_owed_reply(side);
        return;
    }
    side->seq = call->seq;
    /* It may start again. */
    if (side->ended.code == FAULT_PORT_IN_USE && call->operation->op == OP_HALT)
        side->ended = (struct fault){0};
    stop_waiting(side);
    text_copy(side->half.test_id, sizeof side->half.test_id, call->id);
    outcome_unref(side->outcome);
    operation_unref(side->unstarted);
    side->outcome = NULL;
    side->unstarted = operation_ref(call->operation);
    advance(side);
}

struct traffic_reports *side_reports(struct side *side)
{
    return &side->endpoint.watch.reports;
}

const struct path_end *side_used_port(const struct side *side)
{
    bool halted = side->job_kind == JOB_NONE && side->endpoint.stage == ENDPOINT_CLOSED;
    return halted && side->first_run_ns && !side->tcp ? &side->endpoint.nic.local : NULL;
}

struct pause_detector *side_pauses(struct side *side)
{
    return &side->pauses;
}

void side_end(struct side *side, const struct fault *cause)
{
    if (side->ended.code == FAULT_NONE || side->ended.code == FAULT_PORT_IN_USE)
        side->ended = *cause;
    send_owed_reply(side);
}

void side_close(struct side *side, void (*done)(void *arg), void *arg)
{
    send_owed_reply(side);
    stop_waiting(side);
    side->closed = done;
    side->closed_arg = arg;
    advance(side);
}

static bool add_sampler(struct side *side, const struct request *request, struct fault *fault)
{
    side->sampler = interval_sampler_new(side->host->base, (unsigned)request->threads,
                                         clock_ns(request->interval_s), send_owed_reply, side);
    if (!side->sampler)
        return fault_call(fault, "calloc", ENOMEM);
    side->endpoint.live_counts = interval_sampler_counts(side->sampler);
    return true;
}

struct side *side_new(struct side_host *host, const struct config *config,
                      const struct request *request, enum role role, const char *holder,
                      struct fault *fault)
{
    struct side *side = calloc(1, sizeof *side);
    if (!side) {
        fault_call(fault, "calloc", ENOMEM);
        return NULL;
    }
    side->host = host;
    side->tcp = transport_of(request->transport)->sockets;
    side->endpoint.watch = TRAFFIC_WATCH_CLOSED(host->usages);
    side->endpoint.role = role;
    side->endpoint.config = config_ref(config);
    side->endpoint.interrupt = &side->interrupt;
    side->endpoint.streams = request->kind == KIND_BANDWIDTH || request->load.on;
    side->endpoint.threads = request->threads;
    side->ticket.on_grant = conclude_acquire;
    side->ticket.shares = request->share_port;
    side->half.met = on_met;
    text_copy(side->ticket.holder, sizeof side->ticket.holder, holder);
    for (size_t i = 0; i < request->labels.count; i++)
        side->ticket.of_sweep |= strcmp(request->labels.items[i].name, "sweep") == 0;
    side->run_left_ns = config->limits.duration_s * NS_PER_S;
    timer_init(&side->run_limit, host->base, on_run_limit_spent, side);
    timer_init(&side->meeting_timer, host->base, conclude_meeting, side);
    timer_init(&side->hold_timer, host->base, send_owed_reply, side);
    timer_init(&side->watch_timer, host->base, begin_watching, side);
    pause_detector_start(&side->pauses, host->base);
    if (!interrupt_open(&side->interrupt))
        fault_call(fault, "eventfd", errno);
    else if (request->interval_s <= 0 || add_sampler(side, request, fault))
        return side;
    destroy(side);
    return NULL;
}
