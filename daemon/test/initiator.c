/* The tests that this host starts: a driver on a thread, its calls, and the local side. */
#include <errno.h>
#include <stdlib.h>

#include "base/spares.h"
#include "base/text.h"
#include "result/document.h"
#include "test/driver.h"
#include "test/registry.h"

struct initiator {
    struct test *test;
    struct request request; /* as asked; the driver changes its own copy */
    struct offload *thread; /* NULL while the test is queued */
    bool ended;
    struct job job;
    struct driver driver;
};

static void drive(struct job *job)
{
    struct initiator *initiator = CONTAINER_OF(job, struct initiator, job);
    initiator->ended = driver_run(&initiator->driver);
}

static void finish(struct initiator *initiator)
{
    json_t *final = initiator->driver.document;
    initiator->driver.document = NULL;
    initiator->test->span = initiator->driver.span;
    driver_clear(&initiator->driver);
    rpc_retire(initiator->driver.rpc);
    registry_finish(initiator->test, final);
}

static void on_driven(struct job *job);

/* Without a thread the peer is not told, and its lease ends the test there. */
static void on_waited(void *arg)
{
    struct test *test = arg;
    struct initiator *initiator = test->owner;
    initiator->thread = spares_take(test->tests->drivers);
    if (initiator->thread) {
        offload_submit(initiator->thread, &initiator->job, drive, on_driven);
        return;
    }
    struct fault fault = {.side = FAULT_SIDE_LOCAL, .stage = "queue"};
    fault_call(&fault, "starting a thread", errno);
    document_end(initiator->driver.document, &fault);
    finish(initiator);
}

static void on_driven(struct job *job)
{
    struct initiator *initiator = CONTAINER_OF(job, struct initiator, job);
    struct driver *driver = &initiator->driver;
    spares_give(initiator->test->tests->drivers, initiator->thread);
    initiator->thread = NULL;
    if (initiator->ended)
        finish(initiator);
    else
        rpc_ask_later(driver->rpc, &driver->queued.call, &driver->fault, on_waited);
}

static void on_rpc_event(void *arg, enum test_event event, json_t *data)
{
    struct test *test = arg;
    if (event == TEST_EVENT_STATE)
        registry_publish(test, data);
    else
        registry_notify(test, event, data ? data : test->document);
}

static void stop(struct test *test, const struct fault *cause)
{
    struct initiator *initiator = test->owner;
    rpc_stop(initiator->driver.rpc, cause);
}

static void release(struct test *test)
{
    struct initiator *initiator = test->owner;
    if (!initiator)
        return;
    spares_give(test->tests->drivers, initiator->thread);
    rpc_free(initiator->driver.rpc);
    json_decref(initiator->driver.document);
    free(initiator);
}

void test_open_gate(struct test *test)
{
    struct initiator *initiator = test->owner;
    if (test->phase == TEST_LIVE && test->stop == stop)
        rpc_open_gate(initiator->driver.rpc);
}

bool test_is_behind_sweep(const struct test *test)
{
    const struct initiator *initiator = test->owner;
    return test->phase == TEST_LIVE && test->stop == stop && initiator->driver.behind_sweep;
}

json_t *test_past_intervals(const struct test *test)
{
    const struct initiator *initiator = test->owner;
    bool measuring = test->phase == TEST_LIVE && test->stop == stop;
    return measuring ? rpc_past_intervals(initiator->driver.rpc) : NULL;
}

static bool equip(struct test *test, const struct request *request,
                  const struct test_options *options, struct fault *fault)
{
    struct tests *tests = test->tests;
    struct initiator *initiator = test->owner = calloc(1, sizeof *initiator);
    if (!initiator)
        return fault_call(fault, "calloc", ENOMEM);
    struct driver *driver = &initiator->driver;
    initiator->test = test;
    initiator->request = driver->request = *request;
    driver->measurement.asked = &initiator->request;
    driver->keep = options->keep;
    driver->gated = options->gated;
    text_copy(driver->group, sizeof driver->group, options->group);
    initiator->thread = spares_take(tests->drivers);
    if (!initiator->thread)
        return fault_call(fault, "starting a thread", errno);
    test->sides[ROLE_LOCAL] = side_new(&tests->host, tests->config, request, ROLE_LOCAL,
                                       *driver->group ? driver->group : test->id, fault);
    if (!test->sides[ROLE_LOCAL])
        return false;
    driver->document = document_copy(test->document);
    driver->rpc = rpc_new(&(struct rpc_setup){&tests->host, tests->peers, test->sides[ROLE_LOCAL],
                                              test->id, &initiator->request, on_rpc_event, test});
    return (driver->document && driver->rpc) || fault_call(fault, "calloc", ENOMEM);
}

static void discard(void *test)
{
    release(test);
    registry_discard(test);
}

static struct test *refuse(const struct fault *fault, struct problem *problem)
{
    if (fault->code == FAULT_LIMIT_EXCEEDED)
        problem_set(problem, 429, "limit_exceeded", "%s", fault->detail);
    else
        problem_set(problem, 503, "unavailable", "%s", fault->detail);
    return NULL;
}

struct test *tests_start(struct tests *tests, const struct request *request,
                         const struct test_options *options, struct problem *problem)
{
    static const struct test_options usual = {.keep = TEST_KEEP_ALWAYS};
    struct fault fault = {0};
    char id[TEST_ID_BYTES];
    options = options ? options : &usual;
    text_random_hex(id, sizeof id);
    json_t *document = document_new(id, request, tests->config->host_name);
    if (options->asked)
        json_object_set(document, "asked", options->asked);
    struct test *test = registry_add(tests, id, options->keep, document, &fault);
    if (!test)
        return refuse(&fault, problem);
    test->stop = stop;
    test->release = release;
    if (!equip(test, request, options, &fault)) {
        if (test->sides[ROLE_LOCAL])
            side_close(test->sides[ROLE_LOCAL], discard, test);
        else
            discard(test);
        return refuse(&fault, problem);
    }
    struct initiator *initiator = test->owner;
    registry_publish(test, test->document);
    offload_submit(initiator->thread, &initiator->job, drive, on_driven);
    return test;
}
