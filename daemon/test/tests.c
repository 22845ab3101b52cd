#include "test/tests.h"

#include <stdlib.h>

#include "host/port_usage.h"
#include "peer/peers.h"
#include "test/registry.h"
#include "test/responder.h"

struct tests *tests_new(struct event_base *base, const struct config *config, struct peers *peers,
                        struct store *store, struct known_ports *known)
{
    struct tests *tests = calloc(1, sizeof *tests);
    if (!tests)
        return NULL;
    tests->host.mailbox = mailbox_new(base);
    spares_init(&tests->host.endpoints, base, tests->host.mailbox, "endpoint");
    tests->host.usages = port_usages_new();
    if (!tests->host.mailbox || !tests->host.usages) {
        tests_free(tests);
        return NULL;
    }
    tests->host.base = base;
    tests->host.instance = peers_instance(peers);
    TAILQ_INIT(&tests->host.ports);
    TAILQ_INIT(&tests->host.halves);
    tests->config = config_ref(config);
    tests->peers = peers;
    tests->store = store;
    tests->known = known;
    peers_serve(peers, TEST_PROTOCOL_METHOD, responder_serve, tests);
    return tests;
}

void tests_set_config(struct tests *tests, const struct config *config)
{
    config_ref(config);
    config_unref(tests->config);
    tests->config = config;
}

void tests_shutdown(struct tests *tests, void (*done)(void *arg), void *arg)
{
    struct fault cause = {0};
    fault_set(&cause, FAULT_INTERRUPTED, "the daemon was stopped during the test");
    tests->stopping = true;
    if (!tests->live_count) {
        done(arg);
        return;
    }
    tests->stopped = done;
    tests->stopped_arg = arg;
    struct test *next;
    for (struct test *test = LIST_FIRST(&tests->live); test; test = next) {
        next = LIST_NEXT(test, link);
        if (test->phase == TEST_LIVE)
            test->stop(test, &cause);
    }
}

void tests_free(struct tests *tests)
{
    if (!tests)
        return;
    mailbox_free(tests->host.mailbox);
    spares_clear(&tests->host.endpoints);
    port_usages_free(tests->host.usages);
    config_unref(tests->config);
    free(tests);
}

struct port_usages *tests_port_usages(struct tests *tests)
{
    return tests->host.usages;
}

struct server_halves *tests_server_halves(struct tests *tests)
{
    return &tests->host.halves;
}

size_t tests_live_count(const struct tests *tests)
{
    return tests->live_count;
}

void tests_observe(struct tests *tests, void (*ended)(const struct test_result *result, void *arg),
                   void *arg)
{
    tests->observer = ended;
    tests->observer_arg = arg;
}

json_t *test_document(const struct test *test)
{
    return test->document;
}

void test_cancel(struct test *test)
{
    struct fault cause = {0};
    fault_set(&cause, FAULT_CANCELLED, "cancelled");
    if (test->phase == TEST_LIVE)
        test->stop(test, &cause);
}

const struct test_result *test_result(const struct test *test)
{
    return test->result;
}
