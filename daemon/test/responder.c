#include "test/responder.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "peer/lease.h"
#include "result/document.h"
#include "test/registry.h"

/* After timeout_s, the initiator still has to clean up. */
#define GRACE_NS (30 * NS_PER_S)
/* How long a stopping daemon waits for the initiator to end the test in order. */
#define STOPPING_NS (2 * NS_PER_S)

struct responder {
    struct lease lease; /* holds the call that closes the test; the side holds the others */
    struct fault cause; /* why this host ended the test, if it did */
};

static void reply_to_peer(const struct side_reply *reply, void *request)
{
    json_t *json = test_protocol_write_reply(reply);
    peer_request_reply(request, json ? json : json_object());
}

static json_t *write_closed(void *arg)
{
    (void)arg;
    return test_protocol_write_reply(
        &(struct side_reply){.final = true, .outcome = &(struct outcome){.op = OP_CLOSE}});
}

/* An answer that no side gives. A test that was never opened here hears no more. */
static void refuse(struct peer_request *request, const struct side_call *call,
                   const struct fault *fault, bool final)
{
    struct outcome outcome = {.op = call->operation ? call->operation->op : OP_OPEN,
                              .fault = *fault};
    reply_to_peer(&(struct side_reply){.final = final, .seq = call->seq, .outcome = &outcome},
                  request);
}

/* This host's copy of the call's document, if it has one that has ended or not as `ended` says. */
static json_t *adopt(const struct tests *tests, const struct side_call *call, bool ended)
{
    return document_read(call->document).ended == ended
               ? document_adopt(call->document, call->id, tests->config->host_name)
               : NULL;
}

static void end_alone(void *arg)
{
    struct test *test = arg;
    struct responder *responder = test->owner;
    struct fault *cause = &responder->cause;
    const char *initiator = document_read(test->document).hosts[ROLE_LOCAL];
    if (lease_blame_pause(TEST_PROTOCOL_LEASE_NS, side_pauses(test->sides[ROLE_REMOTE]), cause))
        cause->side = FAULT_SIDE_REMOTE;
    if (clock_now_ns() >= responder->lease.deadline_ns)
        fault_set(cause, FAULT_TIMEOUT, "%s did not end the test within its timeout_s", initiator);
    fault_set(cause, FAULT_PEER_LOST, "%s, which started the test, has said nothing for %.0f s",
              initiator, clock_seconds(TEST_PROTOCOL_LEASE_NS));
    json_t *final = document_cut_short(test->document, cause);
    lease_close(&responder->lease);
    registry_finish(test, final ? final : json_incref(test->document));
}

static const struct lease_terms lease_terms = {
    .span_ns = TEST_PROTOCOL_LEASE_NS, .status = write_closed, .expired = end_alone};

static void stop(struct test *test, const struct fault *cause)
{
    struct responder *responder = test->owner;
    if (responder->cause.code == FAULT_NONE) {
        responder->cause = *cause;
        responder->cause.side = FAULT_SIDE_REMOTE;
    }
    if (cause->code == FAULT_INTERRUPTED)
        lease_end_after(&responder->lease, STOPPING_NS);
    side_end(test->sides[ROLE_REMOTE], cause);
}

static void release(struct test *test)
{
    struct responder *responder = test->owner;
    if (responder)
        lease_close(&responder->lease);
    free(responder);
}

static bool add_side(struct test *test, const struct operation *open, struct fault *fault)
{
    const char *holder = open->open.group[0] ? open->open.group : test->id;
    test->sides[ROLE_REMOTE] = side_new(&test->tests->host, test->tests->config, open->request,
                                        ROLE_REMOTE, holder, fault);
    return test->sides[ROLE_REMOTE];
}

static struct test *admit(struct tests *tests, const struct side_call *call, struct fault *fault)
{
    const struct operation *open = call->operation;
    json_t *document = adopt(tests, call, false);
    if (!document || !call->id[0] || strspn(call->id, "0123456789abcdef") != strlen(call->id)) {
        json_decref(document);
        fault_set(fault, FAULT_PEER_INCOMPATIBLE, "the initiator sent an unusable test");
        return NULL;
    }
    struct test *test = registry_add(tests, call->id, open->open.keep, document, fault);
    if (!test)
        return NULL;
    struct responder *responder = test->owner = calloc(1, sizeof *responder);
    test->stop = stop;
    test->release = release;
    if (responder && add_side(test, open, fault)) {
        lease_init(&responder->lease, &lease_terms, tests->host.base, test);
        responder->lease.deadline_ns =
            clock_now_ns() + clock_ns(open->request->timeout_s) + GRACE_NS;
        registry_publish(test, test->document);
        return test;
    }
    fault_call(fault, "calloc", ENOMEM);
    release(test);
    registry_discard(test);
    return NULL;
}

/* In a loopback test, the peer's side belongs to this host's own test. */
static bool is_responder(const struct test *test)
{
    return test->stop == stop;
}

static void close_test(struct tests *tests, struct test *test, const struct side_call *call,
                       struct peer_request *request)
{
    json_t *final = NULL;
    if (!test)
        registry_remember_ending(tests, call->id);
    else if (test->phase == TEST_LIVE && is_responder(test))
        final = adopt(tests, call, true);
    if (!final) {
        peer_request_reply(request, write_closed(NULL));
        return;
    }
    struct responder *responder = test->owner;
    lease_close(&responder->lease);
    lease_hold(&responder->lease, request);
    registry_finish(test, final);
}

static void continue_test(struct test *test, const struct side_call *call,
                          struct peer_request *request)
{
    if (is_responder(test)) {
        struct responder *responder = test->owner;
        bool opens = call->operation && call->operation->op == OP_OPEN;
        json_t *document = opens ? NULL : adopt(test->tests, call, false);
        lease_renew(&responder->lease);
        if (document)
            registry_publish(test, document);
        json_decref(document);
        for (size_t i = 0; i < json_array_size(call->intervals); i++)
            registry_notify(test, TEST_EVENT_INTERVAL, json_array_get(call->intervals, i));
    }
    side_handle(test->sides[ROLE_REMOTE], call, reply_to_peer, request);
}

static void open_test(struct tests *tests, struct test *test, const struct side_call *call,
                      struct peer_request *request)
{
    struct fault fault = {0};
    if (test ? add_side(test, call->operation, &fault)
             : (test = admit(tests, call, &fault)) != NULL)
        continue_test(test, call, request);
    else
        refuse(request, call, &fault, true);
}

static void serve(struct tests *tests, const struct side_call *call, struct peer_request *request)
{
    struct test *test = tests_find(tests, call->id);
    enum op op = call->operation ? call->operation->op : OP_COUNT;
    bool may_open = test ? test->phase == TEST_LIVE && !test->sides[ROLE_REMOTE]
                         : !registry_has_ended(tests, call->id);
    if (op == OP_CLOSE) {
        close_test(tests, test, call, request);
    } else if (op == OP_OPEN && may_open) {
        open_test(tests, test, call, request);
    } else if (test && test->sides[ROLE_REMOTE]) {
        continue_test(test, call, request);
    } else {
        /* The initiator has moved on, so its `open` must do nothing if it still comes. */
        if (!test && may_open)
            registry_remember_ending(tests, call->id);
        reply_to_peer(&(struct side_reply){.unknown = true}, request);
    }
}

void responder_serve(struct peer_request *request, json_t *body, void *arg)
{
    struct tests *tests = arg;
    struct side_call call;
    struct fault fault = {0};
    if (test_protocol_read_call(body, tests->config, &call, &fault)) {
        serve(tests, &call, request);
    } else {
        const struct test *test = tests_find(tests, call.id);
        refuse(request, &call, &fault, !test || !test->sides[ROLE_REMOTE]);
    }
    test_protocol_clear_call(&call);
}
