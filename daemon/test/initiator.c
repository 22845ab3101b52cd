/* The tests that this host starts: a driver, its calls, and the local side. The steps here are a
 * test's outline, from the last back to the first. */
#include <errno.h>
#include <stdlib.h>

#include "base/text.h"
#include "result/document.h"
#include "test/measuring.h"
#include "test/meeting.h"
#include "test/path_setup.h"
#include "test/registry.h"
#include "test/wind_up.h"

struct initiator {
    struct test *test;
    json_t *final;
    struct driver driver;
};

static struct initiator *initiator_of(struct driver *driver)
{
    return CONTAINER_OF(driver, struct initiator, driver);
}

static void finish(struct driver *driver)
{
    struct initiator *initiator = initiator_of(driver);
    rpc_retire(driver->rpc);
    registry_finish(initiator->test, initiator->final);
}

static void close_peer(struct driver *driver)
{
    struct initiator *initiator = initiator_of(driver);
    initiator->final = document_write(&driver->result);
    if (!initiator->final) {
        struct fault fault = {0};
        fault_call(&fault, "writing the result", ENOMEM);
        initiator->final = document_cut_short(initiator->test->document, &fault);
    }
    registry_store_ahead(initiator->test, initiator->final);
    rpc_share(driver->rpc, initiator->final, true);
    driver_clean_up(driver, NULL, &(struct operation){.op = OP_CLOSE}, finish);
}

static void wind_up(struct driver *driver)
{
    wind_up_run(driver, close_peer);
}

static bool halted_cleanly(const struct outcome *outcome)
{
    return outcome && outcome->halted.of_port.code == FAULT_NONE &&
           outcome->halted.of_workers.code == FAULT_NONE;
}

static void on_path_found(struct driver *driver);

static void start_over(struct driver *driver)
{
    if (!halted_cleanly(driver->halted[ROLE_LOCAL]) ||
        !halted_cleanly(driver->halted[ROLE_REMOTE])) {
        wind_up(driver);
        return;
    }
    enum role side = driver->fault.side == FAULT_SIDE_REMOTE ? ROLE_REMOTE : ROLE_LOCAL;
    struct port_load load = driver->halted[side]->halted.readings.load;
    load.bits_per_s = fmax(load.bits_per_s, 0);
    driver_forget(driver->halted);
    driver->has_halted = false;
    driver->fault = (struct fault){0};
    measuring_drop_runs(driver);
    rpc_resume(driver->rpc);
    path_setup_await_again(driver, side, &load, on_path_found);
}

/* A test that may wait drops what it has measured, and starts over once its ports are idle. One
 * that began together with others cannot. */
static void on_measured(struct driver *driver)
{
    if (driver->fault.code == FAULT_PORT_IN_USE && driver->stage == FAULT_STAGE_RUN &&
        driver->request.if_in_use == IF_IN_USE_WAIT && !*driver->group)
        wind_up_halt(driver, start_over);
    else
        wind_up(driver);
}

static void on_path_found(struct driver *driver)
{
    if (driver->fault.code == FAULT_NONE)
        measuring_run(driver, on_measured);
    else
        wind_up(driver);
}

static void on_met(struct driver *driver)
{
    if (driver->fault.code == FAULT_NONE)
        path_setup_find(driver, on_path_found);
    else
        wind_up(driver);
}

/* The peer may have given its name even if this side failed. */
static void on_opened(struct driver *driver)
{
    const struct outcome *peer = driver->outcomes[ROLE_REMOTE];
    struct result_side *side = &driver->result.sides[ROLE_REMOTE];
    text_copy(side->host, sizeof side->host, peer ? peer->opened.host : "");
    if (driver->fault.code != FAULT_NONE) {
        wind_up(driver);
        return;
    }
    driver_keep(driver, driver->opened);
    meeting_run(driver, on_met);
}

static void open_sides(struct driver *driver)
{
    struct operation open = {.op = OP_OPEN, .open.keep = driver->keep};
    text_copy(open.open.group, sizeof open.open.group, driver->group);
    driver->stage = FAULT_STAGE_CONTACT;
    driver->failed = on_opened;
    driver_ask_both(driver, &open, on_opened);
}

/* What the rest of the daemon sees of it. */

/* A peer that stores every state is sent each. Another would only throw most of them away.
 * Connecting is usually over in a moment, and is told only if it lasts. */
static void publish(struct driver *driver, enum test_event event, json_t *data)
{
    struct test *test = initiator_of(driver)->test;
    if (event == TEST_EVENT_INTERVAL && driver->request.server_half.port != REQUEST_UNSET)
        rpc_share_interval(driver->rpc, data);
    if (event != TEST_EVENT_STATE) {
        registry_notify(test, event, data ? data : test->document);
        return;
    }
    json_t *document = document_write(&driver->result);
    if (document) {
        rpc_share(driver->rpc, document,
                  driver->keep == TEST_KEEP_ALWAYS && driver->result.state != TEST_CONNECTING);
        registry_publish(test, document);
    }
    json_decref(document);
}

static void stop(struct test *test, const struct fault *cause)
{
    struct initiator *initiator = test->owner;
    rpc_stop(initiator->driver.rpc, cause);
}

static void release(struct test *test)
{
    struct initiator *initiator = test->owner;
    test->result = NULL;
    rpc_free(initiator->driver.rpc);
    driver_clear(&initiator->driver);
    free(initiator);
}

void test_open_gate(struct test *test)
{
    struct initiator *initiator = test->owner;
    if (test->phase == TEST_LIVE && test->result)
        rpc_open_gate(initiator->driver.rpc);
}

json_t *test_past_intervals(const struct test *test)
{
    const struct initiator *initiator = test->owner;
    return test->phase == TEST_LIVE && test->result ? measuring_past_intervals(&initiator->driver)
                                                    : NULL;
}

/* Starting one. */

static bool equip(struct test *test, struct initiator *initiator, const struct request *request,
                  const struct test_options *options, struct fault *fault)
{
    struct tests *tests = test->tests;
    struct driver *driver = &initiator->driver;
    test->owner = initiator;
    test->result = &driver->result;
    test->stop = stop;
    test->release = release;
    initiator->test = test;
    driver->config = config_ref(tests->config);
    driver->asked = driver->request = *request;
    driver->result.measurement.asked = &driver->asked;
    driver->keep = options->keep;
    driver->gated = options->gated;
    driver->publish = publish;
    text_copy(driver->group, sizeof driver->group, options->group);
    test->sides[ROLE_LOCAL] = side_new(&tests->host, tests->config, request, ROLE_LOCAL,
                                       *driver->group ? driver->group : test->id, fault);
    if (!test->sides[ROLE_LOCAL])
        return false;
    driver->rpc = rpc_new(&(struct rpc_setup){tests->host.base, tests->peers,
                                              test->sides[ROLE_LOCAL], test->id, &driver->asked,
                                              driver_take_answer, measuring_take_sample, driver});
    return driver->rpc || fault_call(fault, "calloc", ENOMEM);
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
    struct initiator *initiator = calloc(1, sizeof *initiator);
    struct test_result *result = initiator ? &initiator->driver.result : NULL;
    bool made =
        result && result_init(result, id, request, options->asked, tests->config->host_name);
    struct test *test =
        registry_add(tests, id, options->keep, made ? document_write(result) : NULL, &fault);
    if (!test || !initiator) {
        if (initiator)
            result_clear(result);
        free(initiator);
        return refuse(&fault, problem);
    }
    if (!equip(test, initiator, request, options, &fault)) {
        if (test->sides[ROLE_LOCAL])
            side_close(test->sides[ROLE_LOCAL], discard, test);
        else
            discard(test);
        return refuse(&fault, problem);
    }
    rpc_share(initiator->driver.rpc, test->document, true);
    registry_publish(test, test->document);
    open_sides(&initiator->driver);
    return test;
}
