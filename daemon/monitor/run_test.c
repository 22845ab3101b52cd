#include "monitor/run_test.h"

#include <math.h>
#include <stdlib.h>

#include "base/mailbox.h"
#include "base/text.h"
#include "base/wire_values.h"
#include "peer/long_poll.h"
#include "ping/peer_ping.h"
#include "sweep/protocol.h"

#define SHARE_METHOD "trial_result"
#define SHARE_NS NS_PER_S

/* The part of the time that is left for cleaning up and explaining, after timeout_s. */
#define CLEAN_UP_RATIO 0.2
#define SHORTEST_S 0.01
/* How much of the time a ping between endpoints has to itself. A whole test then starts beside it,
 * since the ping may be lost, or only slow on a busy host. */
#define PING_RATIO 0.125
#define LONGEST_PING_S 0.5

struct run_test {
    struct run_test_services *services;
    struct request request;
    struct peer_ping *ping; /* these four are for a test on this host */
    int64_t pinged_ns;
    struct timer head_start;
    struct test *test;
    struct long_poll poll; /* these three are for a test on another host */
    char host[HOSTLIST_NAME_BYTES];
    json_t *order;
    struct test_watcher watcher;
    struct timer deadline;
    struct fault fault; /* what the deadline reports */
    struct timer patience;
    bool queued; /* at any time */
    run_test_done_fn *done;
    void *arg;
};

bool run_test_fit(struct request *request, double span_s)
{
    request->timeout_s = fmin(request->timeout_s, span_s * (1 - CLEAN_UP_RATIO));
    return request->timeout_s > fmax(request_traffic_s(request), SHORTEST_S);
}

static void release(struct run_test *run)
{
    if (run->test)
        test_unwatch(&run->watcher);
    if (run->ping)
        peer_ping_cancel(run->ping);
    long_poll_stop(&run->poll);
    timer_stop(&run->head_start);
    timer_stop(&run->patience);
    timer_stop(&run->deadline);
    json_decref(run->order);
    free(run);
}

static void cancel_test(struct run_test *run)
{
    struct test *test = run->test;
    run->test = NULL;
    if (test) {
        test_unwatch(&run->watcher);
        test_cancel(test);
    }
}

static void finish(struct run_test *run, struct test_summary *summary)
{
    run_test_done_fn *done = run->done;
    void *arg = run->arg;
    /* It got the port too late. */
    summary->stood_aside |= run->queued && summary->fault == FAULT_TIMEOUT;
    release(run);
    done(summary, arg);
}

static void on_test_event(struct test_watcher *watcher, enum test_event event, json_t *data)
{
    struct run_test *run = CONTAINER_OF(watcher, struct run_test, watcher);
    const struct test_result *result = test_result(run->test);
    (void)data;
    run->queued |= result->waits;
    if (event == TEST_EVENT_DONE) {
        struct test_summary summary;
        summary_from_result(&summary, result);
        finish(run, &summary);
    }
}

static json_t *write_order(void *arg)
{
    const struct run_test *run = arg;
    return json_incref(run->order);
}

static void on_reply(json_t *reply, const struct fault *call_fault, void *arg)
{
    struct run_test *run = arg;
    struct round_status status = {0};
    struct report report;
    if (!protocol_read_reply(reply, call_fault, round_status_members, &status, &run->fault)) {
        protocol_fail_report(&report, &run->fault);
        finish(run, &report.summary);
    } else if (status.reports) {
        protocol_read_report(json_array_get(status.reports, 0), 0, &report);
        finish(run, &report.summary);
    } else {
        long_poll_call(&run->poll);
    }
    codec_clear(round_status_members, &status);
}

static const struct long_poll_terms poll_terms = {.method = PROTOCOL_ROUND,
                                                  .timeout_ns = PROTOCOL_TIMEOUT_NS,
                                                  .write = write_order,
                                                  .replied = on_reply};

/* A test that is late has passed its own timeout_s, and ends by itself. */
static void on_deadline(void *arg)
{
    struct run_test *run = arg;
    struct test_summary summary;
    run->fault.side = run->fault.code == FAULT_NONE ? FAULT_SIDE_PATH : FAULT_SIDE_LOCAL;
    fault_set(&run->fault, FAULT_TIMEOUT, "the test gave no result in time");
    summary_from_fault(&summary, &run->fault);
    finish(run, &summary);
}

static void on_patience_ended(void *arg)
{
    struct run_test *run = arg;
    if (!run->test || !test_result(run->test)->waits)
        return;
    struct fault fault = {.side = FAULT_SIDE_PATH};
    struct test_summary summary;
    fault_set(&fault, FAULT_QUEUE_TIMEOUT, "other tests held the ports");
    summary_from_fault(&summary, &fault);
    cancel_test(run);
    finish(run, &summary);
}

static void start_test(void *arg)
{
    struct run_test *run = arg;
    struct problem problem;
    double spent_s = run->pinged_ns ? clock_seconds(clock_now_ns() - run->pinged_ns) : 0;
    run->request.timeout_s = fmax(run->request.timeout_s - spent_s, SHORTEST_S);
    run->test = tests_start(run->services->tests, &run->request,
                            &(struct test_options){.keep = TEST_KEEP_FAILED}, &problem);
    if (run->test) {
        test_watch(run->test, &run->watcher);
        return;
    }
    fault_set(&run->fault, problem.status == 429 ? FAULT_LIMIT_EXCEEDED : FAULT_SETUP_FAILED, "%s",
              problem.detail);
    timer_start(&run->deadline, 0);
}

static void on_pinged(const struct test_summary *passed, void *arg)
{
    struct run_test *run = arg;
    run->ping = NULL;
    if (passed) {
        struct test_summary summary = *passed;
        cancel_test(run);
        finish(run, &summary);
    } else if (timer_is_started(&run->head_start)) {
        timer_stop(&run->head_start);
        start_test(run);
    }
}

static void start_here(struct run_test *run)
{
    double timeout_s = run->request.timeout_s;
    run->ping =
        peer_ping_start(run->services->pings, &run->request, clock_ns(timeout_s), on_pinged, run);
    if (!run->ping) {
        start_test(run);
        return;
    }
    run->pinged_ns = clock_now_ns();
    timer_start(&run->head_start, clock_ns(fmin(PING_RATIO * timeout_s, LONGEST_PING_S)));
}

/* To the other host it is a round of a sweep, with one trial. */
static void start_there(struct run_test *run, const char *host)
{
    struct round_order order = {.test = request_to_body(&run->request),
                                .trials = json_pack("[{}]"),
                                .keep = TEST_KEEP_FAILED,
                                .patience_s = PROTOCOL_MAX_PATIENCE_S,
                                .open = true};
    text_random_hex(order.sweep, SWEEP_ID_DIGITS + 1);
    text_copy(run->host, sizeof run->host, host);
    run->order = codec_write(round_order_members, &order);
    codec_clear(round_order_members, &order);
    long_poll_init(&run->poll, &poll_terms, run->services->peers, run->host, run);
    long_poll_call(&run->poll);
}

struct run_test *run_test_start(struct run_test_services *services, const char *host,
                                const struct request *request, run_test_done_fn *done, void *arg)
{
    struct run_test *run = malloc(sizeof *run);
    if (!run)
        return NULL;
    *run = (struct run_test){services, *request, .watcher.notify = on_test_event, .done = done,
                             .arg = arg};
    timer_init(&run->deadline, services->base, on_deadline, run);
    timer_init(&run->head_start, services->base, start_test, run);
    timer_init(&run->patience, services->base, on_patience_ended, run);
    timer_start(&run->deadline, clock_ns(request->timeout_s / (1 - CLEAN_UP_RATIO)));
    if (host)
        start_there(run, host);
    else
        start_here(run);
    return run;
}

void run_test_limit_wait(struct run_test *run, double span_s)
{
    timer_start(&run->patience, clock_ns(span_s));
}

void run_test_cancel(struct run_test *run)
{
    if (!run)
        return;
    cancel_test(run);
    release(run);
}

/* Sharing results. */

static void ignore_reply(json_t *reply, const struct fault *fault, void *arg)
{
    (void)reply, (void)fault, (void)arg;
}

void run_test_share(struct run_test_services *services, const char *peer, const char *self,
                    json_t *terms, const struct test_summary *summary)
{
    json_t *body = json_pack("{s:s, s:o, s:o}", "host", self, "terms", terms, "summary",
                             codec_write(summary_members, summary));
    if (body)
        peers_call(services->peers, peer, SHARE_METHOD, body, SHARE_NS, ignore_reply, NULL);
    json_decref(body);
}

static void take_shared(struct peer_request *caller, json_t *body, void *arg)
{
    struct run_test_services *services = arg;
    struct test_summary summary;
    struct run_test_listener *listener;
    summary_from_json(&summary, json_object_get(body, "summary"));
    LIST_FOREACH (listener, &services->listeners, link)
        listener->notify(listener, wire_text(body, "host"), json_object_get(body, "terms"),
                         &summary);
    peer_request_reply(caller, json_object());
}

void run_test_serve(struct run_test_services *services)
{
    peers_serve(services->peers, SHARE_METHOD, take_shared, services);
}
