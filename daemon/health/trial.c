#include "health/trial.h"

#include <event2/event.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/mailbox.h"
#include "base/text.h"
#include "control/tests.h"
#include "control/wire.h"
#include "peer/peers.h"

#define METHOD "trial"

/* The part of a trial's time that is left for cleaning up and explaining, after timeout_s. */
#define CLEAN_UP_RATIO 0.2
#define SHORTEST_S 0.01

struct trial {
    struct test *test; /* at most one of these two */
    struct peer_call *call;
    struct test_watcher watcher;
    struct event *deadline;
    struct fault fault; /* what the deadline reports */
    bool queued;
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
    if (event == TEST_EVENT_STATE && *wire_text(data, "queued_on"))
        trial->queued = true;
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
    json_t *echo = request_to_json(request);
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

void trial_serve(struct trial_services *services)
{
    peers_serve(services->peers, METHOD, run_errand, services);
}
