#include "test/side.h"

#include <event2/event.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "test/chain.h"
#include "test/endpoint.h"
#include "test/interval_sampler.h"
#include "test/protocol.h"
#include "test/run_limit.h"

#define HOLD_NS NS_PER_S
/* A ping is over by then, and the initiator asks for news far less often. */
#define WATCH_AFTER_NS (250 * NS_PER_MS)

enum job_kind {
    JOB_NONE,
    JOB_OPERATION,
    JOB_WATCH,
    JOB_CLOSE,
};

struct side {
    struct side_host *host;
    struct ticket ticket;
    struct interval_sampler *sampler; /* NULL without intervals */
    struct fault ended;
    struct pause_detector pauses;
    int64_t first_run_ns; /* 0 before it */
    bool counted;         /* the armed run ends by iterations, not by the clock */
    bool tcp;
    struct run_limit run_limit;

    int64_t seq;
    json_t *unstarted; /* the message of `seq`, while the thread finishes something older */
    json_t *outcome;   /* {result} or {fault} of `seq`; NULL until it is known */
    json_t *so_far;    /* the results of the operations that led to the one in hand */
    bool awaits_port;

    side_reply_fn *reply; /* NULL when none is owed */
    void *reply_arg;
    int64_t seen;
    struct event *hold_timer;
    struct event *watch_timer;

    void (*closed)(void *arg);
    void *closed_arg;

    /* During a job, these and the endpoint are the thread's. */
    enum job_kind job_kind;
    struct offload *thread; /* NULL between jobs while the endpoint is closed */
    struct job job;
    json_t *job_message;
    json_t *job_result;
    struct fault job_fault;
    struct interrupt interrupt;
    struct endpoint endpoint;
};

static json_t *news(struct side *side, int64_t seen)
{
    json_t *reply = json_pack("{s:I, s:I}", "now_ns", clock_now_ns(), "seq", side->seq);
    if (side->ended.code != FAULT_NONE)
        json_object_set_new(reply, "ended", wire_fault_to_json(&side->ended));
    if (side->sampler)
        json_object_set_new(reply, "intervals", interval_sampler_collect(side->sampler, seen));
    json_t *traffic = traffic_reports_write(side_reports(side));
    if (traffic)
        json_object_set_new(reply, "traffic", traffic);
    return reply;
}

static void send_owed_reply(void *arg)
{
    struct side *side = arg;
    side_reply_fn *reply = side->reply;
    if (!reply)
        return;
    side->reply = NULL;
    evtimer_del(side->hold_timer);
    json_t *json = news(side, side->seen);
    if (side->outcome)
        json_object_update(json, side->outcome);
    reply(json, side->reply_arg);
}

static void on_hold_over(evutil_socket_t fd, short what, void *arg)
{
    (void)fd, (void)what;
    send_owed_reply(arg);
}

static void conclude(struct side *side, json_t *outcome)
{
    side->outcome = outcome;
    send_owed_reply(side);
}

static void conclude_acquire(struct ticket *ticket)
{
    struct side *side = CONTAINER_OF(ticket, struct side, ticket);
    const struct ticket *other = port_queue_other_holder(&side->host->ports, ticket);
    if (!side->awaits_port)
        return;
    side->awaits_port = false;
    conclude(side, json_pack("{s:{s:b, s:s?, s:b}}", "result", "granted", ticket->granted, "holder",
                             other ? other->holder : NULL, "of_sweep", other && other->of_sweep));
}

/* With no device named, it only gives up the port that it has. */
static void acquire(struct side *side, const json_t *args)
{
    struct ticket *ticket = &side->ticket;
    const char *device = wire_text(args, "device");
    int port = (int)wire_integer(args, "port");
    if (!ticket->queued || ticket->port != port || strcmp(ticket->device, device) != 0) {
        port_queue_release(&side->host->ports, ticket);
        text_copy(ticket->device, sizeof ticket->device, device);
        ticket->port = port;
        if (*device)
            port_queue_request(&side->host->ports, ticket);
    }
    side->awaits_port = true;
    if (ticket->granted || !wire_flag(args, "wait"))
        conclude_acquire(ticket);
}

static void work(struct job *job)
{
    struct side *side = CONTAINER_OF(job, struct side, job);
    if (side->job_kind == JOB_OPERATION)
        side->job_result = chain_perform(&side->endpoint, side->job_message, &side->job_fault);
    else if (side->job_kind == JOB_WATCH)
        endpoint_watch(&side->endpoint, &side->job_fault);
    else
        endpoint_close(&side->endpoint);
}

static void on_job_done(struct job *job);

static void begin_job(struct side *side, enum job_kind job_kind)
{
    side->job_kind = job_kind;
    side->job_fault = (struct fault){0};
    evtimer_del(side->watch_timer);
    offload_submit(side->thread, &side->job, work, on_job_done);
}

static void begin_watching(evutil_socket_t fd, short what, void *side)
{
    (void)fd, (void)what;
    begin_job(side, JOB_WATCH);
}

static void destroy(struct side *side)
{
    port_queue_release(&side->host->ports, &side->ticket);
    spares_give(side->host->endpoints, side->thread);
    interval_sampler_free(side->sampler);
    pause_detector_stop(&side->pauses);
    run_limit_close(&side->run_limit);
    interrupt_close(&side->interrupt);
    if (side->hold_timer)
        event_free(side->hold_timer);
    if (side->watch_timer)
        event_free(side->watch_timer);
    json_decref(side->unstarted);
    json_decref(side->so_far);
    json_decref(side->outcome);
    config_unref(side->endpoint.config);
    traffic_watch_destroy(&side->endpoint.watch);
    free(side);
}

static bool is_op(const json_t *message, const char *op)
{
    return strcmp(wire_text(message, "op"), op) == 0;
}

static void on_run_limit_spent(struct run_limit *run_limit)
{
    struct side *side = CONTAINER_OF(run_limit, struct side, run_limit);
    struct fault fault = {0};
    fault_set(&fault, FAULT_LIMIT_EXCEEDED,
              "the iterations did not finish within this host's limit of %lld s (duration_s under "
              "[limits] in its config)",
              (long long)side->endpoint.config->limits.duration_s);
    side_end(side, &fault);
}

static void begin_operation(struct side *side)
{
    json_t *message = side->unstarted;
    const json_t *args = json_object_get(message, "args");
    side->unstarted = NULL;
    if (is_op(message, "acquire")) {
        acquire(side, args);
        json_decref(message);
        return;
    }
    if (!side->thread && !(side->thread = spares_take(side->host->endpoints))) {
        struct fault fault = {0};
        fault_call(&fault, "starting a thread", errno);
        json_decref(message);
        conclude(side, json_pack("{s:o}", "fault", wire_fault_to_json(&fault)));
        return;
    }
    if (side->sampler && is_op(message, "start") && wire_flag(args, "intervals"))
        interval_sampler_start(side->sampler, wire_integer(args, "warmup_ns"));
    if (is_op(message, "arm") && !side->first_run_ns)
        side->first_run_ns = clock_now_ns();
    if (is_op(message, "arm"))
        side->counted = wire_integer(args, "iterations") > 0;
    if (side->counted && chain_find(message, "start")) /* what is chained to it counts too */
        run_limit_spend(&side->run_limit);
    side->job_message = message;
    begin_job(side, JOB_OPERATION);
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

static json_t *take_outcome(struct side *side)
{
    json_t *result = side->job_result;
    side->job_result = NULL;
    if (!result)
        return json_pack("{s:o}", "fault", wire_fault_to_json(&side->job_fault));
    if (chain_find(side->job_message, "open"))
        json_object_update_new(result, json_pack("{s:s, s:s}", "instance", side->host->instance,
                                                 "host", side->endpoint.config->host_name));
    if (side->first_run_ns &&
        (chain_find(side->job_message, "halt") || chain_find(side->job_message, "cease")))
        json_object_set_new(
            result, "pause_ns",
            json_integer(pause_detector_longest_ns(&side->pauses, side->first_run_ns)));
    if (side->sampler && side->endpoint.stage != ENDPOINT_STARTED)
        interval_sampler_finish(side->sampler);
    if (side->so_far)
        json_object_update_missing(result, side->so_far);
    return json_pack("{s:o}", "result", result);
}

/* After a success, makes the rest of the chain the next, unless a newer message has come. */
static void take_sequel(struct side *side, const json_t *outcome)
{
    json_t *sequel = chain_rest(side->job_message);
    json_t *result = json_object_get(outcome, "result");
    if (!result || !sequel || side->unstarted)
        return;
    json_decref(side->so_far);
    side->so_far = json_incref(result);
    side->unstarted = json_incref(sequel);
}

static void on_job_done(struct job *job)
{
    struct side *side = CONTAINER_OF(job, struct side, job);
    enum job_kind job_kind = side->job_kind;
    json_t *outcome = job_kind == JOB_OPERATION ? take_outcome(side) : NULL;
    bool started =
        chain_find(side->job_message, "start") && side->endpoint.stage == ENDPOINT_STARTED;
    if (side->endpoint.stage != ENDPOINT_STARTED)
        run_limit_pause(&side->run_limit);
    take_sequel(side, outcome);
    json_decref(side->job_message);
    side->job_message = NULL;
    side->job_kind = JOB_NONE;
    interrupt_clear(&side->interrupt);
    if (side->endpoint.stage == ENDPOINT_CLOSED) {
        spares_give(side->host->endpoints, side->thread);
        side->thread = NULL;
        side->endpoint.earlier_cpu_ns = 0;
    }

    if (side->unstarted || side->closed) {
        json_decref(outcome);
        advance(side);
    } else if (job_kind == JOB_WATCH) {
        side_end(side, &side->job_fault);
    } else {
        bool is_ping = side->endpoint.watch.terms.ping_bytes > 0;
        struct timeval delay = clock_timeval(is_ping ? WATCH_AFTER_NS : WATCH_READ_NS);
        if (started)
            evtimer_add(side->watch_timer, &delay);
        conclude(side, outcome);
    }
}

void side_handle(struct side *side, const json_t *message, side_reply_fn *reply, void *arg)
{
    int64_t seq = wire_integer(message, "seq");
    if (seq == 0 || seq >= side->seq)
        traffic_reports_read(side_reports(side), json_object_get(message, "traffic"));
    if (seq < side->seq || seq == 0) {
        reply(news(side, wire_integer(message, "seen")), arg);
        return;
    }
    send_owed_reply(side);
    side->reply = reply;
    side->reply_arg = arg;
    side->seen = wire_integer(message, "seen");
    struct timeval hold =
        clock_timeval(traffic_reports_hurry(side_reports(side)) ? TRAFFIC_REPORT_NS : HOLD_NS);
    evtimer_add(side->hold_timer, &hold);
    if (seq == side->seq) {
        if (side->outcome)
            send_owed_reply(side);
        return;
    }
    side->seq = seq;
    if (side->ended.code == FAULT_PORT_IN_USE && is_op(message, "halt")) /* it may start again */
        side->ended = (struct fault){0};
    side->awaits_port = false;
    json_decref(side->outcome);
    json_decref(side->unstarted);
    json_decref(side->so_far);
    side->outcome = side->so_far = NULL;
    side->unstarted = json_pack("{s:s, s:O?}", "op", wire_text(message, "op"), "args",
                                json_object_get(message, "args"));
    advance(side);
}

struct traffic_reports *side_reports(struct side *side)
{
    return &side->endpoint.watch.reports;
}

bool side_is_halted(const struct side *side)
{
    return side->job_kind == JOB_NONE && side->endpoint.stage == ENDPOINT_CLOSED;
}

const struct path_end *side_used_port(const struct side *side)
{
    return side_is_halted(side) && side->first_run_ns && !side->tcp ? &side->endpoint.nic.local
                                                                    : NULL;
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
    side->awaits_port = false;
    side->closed = done;
    side->closed_arg = arg;
    advance(side);
}

static bool equip(struct side *side, const struct request *request, struct fault *fault)
{
    struct event_base *base = side->host->base;
    if (!interrupt_open(&side->interrupt))
        return fault_call(fault, "eventfd", errno);
    if (request->interval_s > 0) {
        side->sampler = interval_sampler_new(base, (unsigned)request->threads,
                                             clock_ns(request->interval_s), send_owed_reply, side);
        if (!side->sampler)
            return fault_call(fault, "calloc", ENOMEM);
        side->endpoint.live_counts = interval_sampler_counts(side->sampler);
    }
    side->hold_timer = evtimer_new(base, on_hold_over, side);
    side->watch_timer = evtimer_new(base, begin_watching, side);
    if (!side->hold_timer || !side->watch_timer || !pause_detector_start(&side->pauses, base) ||
        !run_limit_open(&side->run_limit, base, side->endpoint.config->limits.duration_s * NS_PER_S,
                        on_run_limit_spent))
        return fault_call(fault, "calloc", ENOMEM);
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
    side->tcp = request->transport == TRANSPORT_TCP;
    traffic_watch_init(&side->endpoint.watch, host->usages);
    side->endpoint.role = role;
    side->endpoint.config = config_ref(config);
    side->endpoint.interrupt = &side->interrupt;
    side->endpoint.streams = request->kind == KIND_BANDWIDTH;
    side->endpoint.threads = request->threads;
    side->ticket.on_grant = conclude_acquire;
    text_copy(side->ticket.holder, sizeof side->ticket.holder, holder);
    for (size_t i = 0; i < request->labels.count; i++)
        side->ticket.of_sweep |= strcmp(request->labels.items[i].name, "sweep") == 0;
    if (equip(side, request, fault))
        return side;
    destroy(side);
    return NULL;
}
