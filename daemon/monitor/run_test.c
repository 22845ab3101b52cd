#include "monitor/run_test.h"

#include <event2/event.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/mailbox.h"
#include "base/text.h"
#include "peer/peers.h"
#include "test/protocol.h"
#include "test/tests.h"

#define METHOD "trial"
#define SHARE_METHOD "trial_result"
#define SHARE_NS NS_PER_S

/* The part of a trial's time that is left for cleaning up and explaining, after timeout_s. */
#define CLEAN_UP_RATIO 0.2
#define SHORTEST_S 0.01

struct trial {
    struct test *test; /* at most one of these two */
    struct peer_call *call;
    struct test_watcher watcher;
    struct event *deadline;
    struct fault fault; /* what the deadline reports */
    struct event *patience;
    bool queued; /* at any time */
    bool waiting;
    trial_done_fn *done;
    void *arg;
};

static const struct test_options failures_only = {.keep = TEST_KEEP_FAILED};

bool trial_fit(struct request *request, double span_s)
{
    request->timeout_s = fmin(request->timeout_s, span_s * (1 - CLEAN_UP_RATIO));
    return request->timeout_s > fmax(request_traffic_s(request), SHORTEST_S);
}

static void release(struct trial *trial)
{
    if (trial->test)
        test_unwatch(&trial->watcher);
    if (trial->call)
        peer_call_cancel(trial->call);
    if (trial->patience)
        event_free(trial->patience);
    event_free(trial->deadline);
    free(trial);
}

static void finish(struct trial *trial, struct test_summary *summary)
{
    trial_done_fn *done = trial->done;
    void *arg = trial->arg;
    /* It got the port too late. */
    summary->stood_aside |=
        trial->queued && strcmp(summary->code, fault_code_name(FAULT_TIMEOUT)) == 0;
    release(trial);
    done(summary, arg);
}

static void on_test_event(struct test_watcher *watcher, enum test_event event, json_t *data)
{
    struct trial *trial = CONTAINER_OF(watcher, struct trial, watcher);
    if (event == TEST_EVENT_STATE)
        trial->waiting = *wire_text(data, "queued_on") != '\0';
    trial->queued |= trial->waiting;
    if (event == TEST_EVENT_DONE) {
        struct test_summary summary;
        summary_from_test(&summary, data);
        finish(trial, &summary);
    }
}

static void on_reply(json_t *reply, const struct fault *fault, void *arg)
{
    struct trial *trial = arg;
    struct test_summary summary;
    trial->call = NULL;
    if (fault)
        summary_from_fault(&summary, fault);
    else
        summary_from_test(&summary, json_object_get(reply, "test"));
    finish(trial, &summary);
}

/* A test that is late has passed its own timeout_s, and ends by itself. */
static void on_deadline(evutil_socket_t fd, short what, void *arg)
{
    (void)fd, (void)what;
    struct trial *trial = arg;
    struct test_summary summary;
    trial->fault.side = trial->fault.code == FAULT_NONE ? FAULT_SIDE_PATH : FAULT_SIDE_LOCAL;
    fault_set(&trial->fault, FAULT_TIMEOUT, "the test gave no result in time");
    summary_from_fault(&summary, &trial->fault);
    finish(trial, &summary);
}

static bool start_here(struct trial *trial, struct trial_services *services,
                       const struct request *request)
{
    struct problem problem;
    trial->test = tests_start(services->tests, request, &failures_only, &problem);
    if (!trial->test)
        return fault_set(&trial->fault,
                         problem.status == 429 ? FAULT_LIMIT_EXCEEDED : FAULT_SETUP_FAILED, "%s",
                         problem.detail);
    test_watch(trial->test, &trial->watcher);
    return true;
}

static bool start_there(struct trial *trial, struct trial_services *services, const char *host,
                        const struct request *request, int64_t span_ns)
{
    json_t *echo = request_to_body(request);
    trial->call =
        echo ? peers_call(services->peers, host, METHOD, echo, span_ns, on_reply, trial) : NULL;
    json_decref(echo);
    return trial->call || fault_set(&trial->fault, FAULT_SETUP_FAILED, "out of memory");
}

struct trial *trial_start(struct trial_services *services, const char *host,
                          const struct request *request, trial_done_fn *done, void *arg)
{
    struct trial *trial = malloc(sizeof *trial);
    struct event *deadline = trial ? evtimer_new(services->base, on_deadline, trial) : NULL;
    if (!deadline) {
        free(trial);
        return NULL;
    }
    *trial = (struct trial){
        .watcher.notify = on_test_event, .deadline = deadline, .done = done, .arg = arg};
    int64_t span_ns = clock_ns(request->timeout_s / (1 - CLEAN_UP_RATIO));
    bool started = host ? start_there(trial, services, host, request, span_ns)
                        : start_here(trial, services, request);
    struct timeval span = clock_timeval(started ? span_ns : 0);
    evtimer_add(deadline, &span);
    return trial;
}

static void on_patience_ended(evutil_socket_t fd, short what, void *arg)
{
    (void)fd, (void)what;
    struct trial *trial = arg;
    if (!trial->waiting)
        return;
    struct fault fault = {.side = FAULT_SIDE_PATH};
    struct test_summary summary;
    fault_set(&fault, FAULT_QUEUE_TIMEOUT, "other tests held the ports");
    summary_from_fault(&summary, &fault);
    test_unwatch(&trial->watcher);
    test_cancel(trial->test);
    trial->test = NULL;
    finish(trial, &summary);
}

void trial_limit_wait(struct trial *trial, double span_s)
{
    struct timeval span = clock_timeval(clock_ns(span_s));
    trial->patience = evtimer_new(event_get_base(trial->deadline), on_patience_ended, trial);
    if (trial->patience)
        evtimer_add(trial->patience, &span);
}

void trial_cancel(struct trial *trial)
{
    if (!trial)
        return;
    struct test *test = trial->test;
    release(trial);
    if (test)
        test_cancel(test);
}

/* The other end of start_there. */

struct errand {
    struct test_watcher watcher;
    struct peer_request *caller;
};

static void on_errand_event(struct test_watcher *watcher, enum test_event event, json_t *data)
{
    struct errand *errand = CONTAINER_OF(watcher, struct errand, watcher);
    if (event != TEST_EVENT_DONE)
        return;
    peer_request_reply(errand->caller, json_pack("{s:O}", "test", data));
    free(errand);
}

static void run_errand(struct peer_request *caller, json_t *body, void *arg)
{
    struct trial_services *services = arg;
    struct request request;
    struct problem problem;
    struct errand *errand = malloc(sizeof *errand);
    struct test *test = errand && request_parse_echo(body, services->config, &request, &problem)
                            ? tests_start(services->tests, &request, &failures_only, &problem)
                            : NULL;
    if (!test) {
        free(errand);
        peer_request_reply(caller, json_pack("{s:n}", "test"));
        return;
    }
    *errand = (struct errand){.watcher.notify = on_errand_event, .caller = caller};
    test_watch(test, &errand->watcher);
}

/* Sharing results. */

static void ignore_reply(json_t *reply, const struct fault *fault, void *arg)
{
    (void)reply, (void)fault, (void)arg;
}

void trial_share(struct trial_services *services, const char *peer, const char *self, json_t *terms,
                 const struct test_summary *summary)
{
    json_t *body = json_pack("{s:s, s:o, s:o}", "host", self, "terms", terms, "summary",
                             summary_to_json(summary));
    if (body)
        peers_call(services->peers, peer, SHARE_METHOD, body, SHARE_NS, ignore_reply, NULL);
    json_decref(body);
}

static void take_shared(struct peer_request *caller, json_t *body, void *arg)
{
    struct trial_services *services = arg;
    struct test_summary summary;
    struct trial_listener *listener;
    summary_from_json(&summary, json_object_get(body, "summary"));
    LIST_FOREACH (listener, &services->listeners, link)
        listener->notify(listener, wire_text(body, "host"), json_object_get(body, "terms"),
                         &summary);
    peer_request_reply(caller, json_object());
}

void trial_serve(struct trial_services *services)
{
    peers_serve(services->peers, METHOD, run_errand, services);
    peers_serve(services->peers, SHARE_METHOD, take_shared, services);
}
