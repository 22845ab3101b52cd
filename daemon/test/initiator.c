/* The tests that this host starts: a conductor on a thread, its relay, and the local side. */
#include <errno.h>
#include <stdlib.h>

#include "base/spares.h"
#include "base/text.h"
#include "result/document.h"
#include "test/driver.h"
#include "test/registry.h"

struct initiator {
    struct test *test;
    struct request request; /* as asked; the conductor changes its own copy */
    struct offload *thread; /* NULL while the test is queued */
    bool ended;
    struct job job;
    struct conductor conductor;
};

static void conduct(struct job *job)
{
    struct initiator *initiator = CONTAINER_OF(job, struct initiator, job);
    initiator->ended = conductor_run(&initiator->conductor);
}

static void finish(struct initiator *initiator)
{
    json_t *final = initiator->conductor.document;
    initiator->conductor.document = NULL;
    initiator->test->span = initiator->conductor.span;
    conductor_clear(&initiator->conductor);
    relay_retire(initiator->conductor.relay);
    registry_finish(initiator->test, final);
}

static void on_conducted(struct job *job);

/* Without a thread the peer is not told, and its lease ends the test there. */
static void on_waited(void *arg)
{
    struct test *test = arg;
    struct initiator *initiator = test->owner;
    initiator->thread = spares_take(test->tests->conductors);
    if (initiator->thread) {
        offload_submit(initiator->thread, &initiator->job, conduct, on_conducted);
        return;
    }
    struct fault fault = {.side = FAULT_SIDE_LOCAL, .stage = "queue"};
    fault_call(&fault, "starting a thread", errno);
    document_end(initiator->conductor.document, &fault);
    finish(initiator);
}

static void on_conducted(struct job *job)
{
    struct initiator *initiator = CONTAINER_OF(job, struct initiator, job);
    struct conductor *conductor = &initiator->conductor;
    spares_give(initiator->test->tests->conductors, initiator->thread);
    initiator->thread = NULL;
    if (initiator->ended)
        finish(initiator);
    else
        relay_ask_later(conductor->relay, &conductor->queued.call, &conductor->fault, on_waited);
}

static void on_relay_event(void *arg, enum test_event event, json_t *data)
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
    relay_stop(initiator->conductor.relay, cause);
}

static void release(struct test *test)
{
    struct initiator *initiator = test->owner;
    if (!initiator)
        return;
    spares_give(test->tests->conductors, initiator->thread);
    relay_free(initiator->conductor.relay);
    json_decref(initiator->conductor.document);
    free(initiator);
}

void test_open_gate(struct test *test)
{
    struct initiator *initiator = test->owner;
    if (test->phase == TEST_LIVE && test->stop == stop)
        relay_open_gate(initiator->conductor.relay);
}

bool test_is_behind_sweep(const struct test *test)
{
    const struct initiator *initiator = test->owner;
    return test->phase == TEST_LIVE && test->stop == stop && initiator->conductor.behind_sweep;
}

json_t *test_past_intervals(const struct test *test)
{
    const struct initiator *initiator = test->owner;
    bool measuring = test->phase == TEST_LIVE && test->stop == stop;
    return measuring ? relay_past_intervals(initiator->conductor.relay) : NULL;
}

static bool equip(struct test *test, const struct request *request,
                  const struct test_options *options, struct fault *fault)
{
    struct tests *tests = test->tests;
    struct initiator *initiator = test->owner = calloc(1, sizeof *initiator);
    if (!initiator)
        return fault_call(fault, "calloc", ENOMEM);
    struct conductor *conductor = &initiator->conductor;
    initiator->test = test;
    initiator->request = conductor->request = *request;
    conductor->measurement.asked = &initiator->request;
    conductor->keep = options->keep;
    conductor->gated = options->gated;
    text_copy(conductor->group, sizeof conductor->group, options->group);
    initiator->thread = spares_take(tests->conductors);
    if (!initiator->thread)
        return fault_call(fault, "starting a thread", errno);
    test->sides[ROLE_LOCAL] = side_new(&tests->host, tests->config, request, ROLE_LOCAL,
                                       *conductor->group ? conductor->group : test->id, fault);
    if (!test->sides[ROLE_LOCAL])
        return false;
    conductor->document = document_copy(test->document);
    conductor->relay =
        relay_new(&(struct relay_setup){&tests->host, tests->peers, test->sides[ROLE_LOCAL],
                                        test->id, &initiator->request, on_relay_event, test});
    return (conductor->document && conductor->relay) || fault_call(fault, "calloc", ENOMEM);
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
    offload_submit(initiator->thread, &initiator->job, conduct, on_conducted);
    return test;
}
