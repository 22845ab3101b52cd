#include "test/responder.h"

#include <errno.h>
#include <event2/event.h>
#include <stdlib.h>
#include <string.h>

#include "base/number.h"
#include "base/text.h"
#include "result/document.h"
#include "test/endpoint.h"
#include "test/peer_session.h"
#include "test/protocol.h"
#include "test/registry.h"

/* After timeout_s, the initiator still has to clean up. */
#define GRACE_NS (30 * NS_PER_S)
/* How long a stopping daemon waits for the initiator to end the test in order. */
#define STOPPING_NS (2 * NS_PER_S)

struct responder {
    struct event *lease;
    int64_t deadline_ns;
    struct fault cause; /* why this host ended the test, if it did */
    struct peer_request *closing;
};

static void reply_to_peer(json_t *reply, void *request)
{
    peer_request_reply(request, reply ? reply : json_object());
}

/* An answer that no side gives, so it stands for whatever operation was asked. */
static void reply_final(struct peer_request *request, const char *key, json_t *value)
{
    reply_to_peer(json_pack("{s:b, s:o}", "final", true, key, value), request);
}

/* This host's copy of the initiator's document, or NULL when it is not one. It shares the parts
 * that are the same. */
static json_t *adopt(const struct tests *tests, const json_t *document, const char *id)
{
    if (strcmp(wire_text(document, "id"), id) != 0 ||
        !json_is_object(document_side(document, ROLE_REMOTE)))
        return NULL;
    json_t *copy = json_copy((json_t *)document);
    json_t *side = json_copy(document_side(document, ROLE_REMOTE));
    json_object_set_new(side, "host", json_string(tests->config->host_name));
    json_object_set_new(copy, "remote", side);
    json_object_set_new(copy, "role", json_string("responder"));
    return copy;
}

static void renew_lease(const struct responder *responder)
{
    struct timeval span =
        clock_timeval(number_min(PEER_SESSION_LEASE_NS, responder->deadline_ns - clock_now_ns()));
    evtimer_add(responder->lease, &span);
}

static void finish(struct test *test, json_t *final)
{
    struct responder *responder = test->owner;
    evtimer_del(responder->lease);
    registry_finish(test, final);
}

static void end_alone(evutil_socket_t fd, short what, void *arg)
{
    (void)fd, (void)what;
    struct test *test = arg;
    struct responder *responder = test->owner;
    struct fault *cause = &responder->cause;
    const char *state = wire_text(test->document, "state");
    if (peer_session_blame_pause(side_pauses(test->sides[ROLE_REMOTE]), cause))
        cause->side = FAULT_SIDE_REMOTE;
    if (clock_now_ns() >= responder->deadline_ns)
        fault_set(cause, FAULT_TIMEOUT, "%s did not end the test within its timeout_s",
                  document_host(test->document, ROLE_LOCAL));
    fault_set(cause, FAULT_PEER_LOST, "%s, which started the test, has said nothing for %.0f s",
              document_host(test->document, ROLE_LOCAL), clock_seconds(PEER_SESSION_LEASE_NS));
    if (strcmp(state, "running") == 0)
        text_copy(cause->stage, sizeof cause->stage, "run");
    else
        text_copy(cause->stage, sizeof cause->stage, strcmp(state, "queued") ? "connect" : "queue");
    json_t *final = json_deep_copy(test->document);
    document_end(final, cause);
    finish(test, final ? final : json_incref(test->document));
}

static void stop(struct test *test, const struct fault *cause)
{
    struct responder *responder = test->owner;
    if (responder->cause.code == FAULT_NONE) {
        responder->cause = *cause;
        responder->cause.side = FAULT_SIDE_REMOTE;
    }
    if (cause->code == FAULT_INTERRUPTED) {
        responder->deadline_ns = clock_now_ns() + STOPPING_NS;
        renew_lease(responder);
    }
    side_end(test->sides[ROLE_REMOTE], cause);
}

static void release(struct test *test)
{
    struct responder *responder = test->owner;
    if (!responder)
        return;
    if (responder->closing)
        reply_final(responder->closing, "result", json_object());
    if (responder->lease)
        event_free(responder->lease);
    free(responder);
}

static bool add_side(struct test *test, const struct request *request, const json_t *args,
                     struct fault *fault)
{
    const char *group = wire_text(args, "group");
    test->sides[ROLE_REMOTE] = side_new(&test->tests->host, test->tests->config, request,
                                        ROLE_REMOTE, *group ? group : test->id, fault);
    return test->sides[ROLE_REMOTE];
}

static struct test *admit(struct tests *tests, const char *id, const struct request *request,
                          const json_t *args, struct fault *fault)
{
    enum test_keep keep = number_clamp(wire_integer(args, "keep"), 0, TEST_KEEP_NEVER);
    struct test *test =
        registry_add(tests, id, keep, adopt(tests, json_object_get(args, "document"), id), fault);
    if (!test)
        return NULL;
    struct responder *responder = test->owner = calloc(1, sizeof *responder);
    test->stop = stop;
    test->release = release;
    if (responder && (responder->lease = evtimer_new(tests->host.base, end_alone, test)) &&
        add_side(test, request, args, fault)) {
        responder->deadline_ns = clock_now_ns() + clock_ns(request->timeout_s) + GRACE_NS;
        registry_publish(test, test->document);
        return test;
    }
    fault_call(fault, "calloc", ENOMEM);
    release(test);
    registry_discard(test);
    return NULL;
}

/* `test` is this host's own in a loopback test, and otherwise NULL. */
static struct test *open_test(struct tests *tests, struct test *test, const json_t *message,
                              struct fault *fault)
{
    const char *id = wire_text(message, "id");
    const json_t *args = json_object_get(message, "args");
    const json_t *document = json_object_get(args, "document");
    struct request request;
    if (!*id || strspn(id, "0123456789abcdef") != strlen(id) || strlen(id) >= TEST_ID_BYTES ||
        strcmp(wire_text(document, "id"), id) != 0 || document_has_ended(document)) {
        fault_set(fault, FAULT_PEER_INCOMPATIBLE, "the initiator sent an unusable test");
        return NULL;
    }
    if (!endpoint_read_request(json_object_get(document, "request"), tests->config, &request,
                               fault))
        return NULL;
    if (!test)
        return admit(tests, id, &request, args, fault);
    return add_side(test, &request, args, fault) ? test : NULL;
}

static bool is_responder(const struct test *test)
{
    return test->stop == stop;
}

static void close_test(struct tests *tests, struct test *test, const json_t *message,
                       struct peer_request *request)
{
    const char *id = wire_text(message, "id");
    const json_t *document = json_object_get(json_object_get(message, "args"), "document");
    json_t *final = NULL;
    if (!test)
        registry_remember_ending(tests, id);
    else if (test->phase == TEST_LIVE && is_responder(test) && document_has_ended(document))
        final = adopt(tests, document, id);
    if (!final) {
        reply_final(request, "result", json_object());
        return;
    }
    ((struct responder *)test->owner)->closing = request;
    finish(test, final);
}

/* Ends a test that passed, unless somebody here wants its result. */
static bool dismiss_test(struct test *test, struct peer_request *request)
{
    if (!test || test->phase != TEST_LIVE || !is_responder(test) ||
        test->keep == TEST_KEEP_ALWAYS || !LIST_EMPTY(&test->watchers) ||
        !side_is_halted(test->sides[ROLE_REMOTE]))
        return false;
    json_t *final = json_copy(test->document);
    if (!final)
        return false;
    document_end(final, &(struct fault){0});
    ((struct responder *)test->owner)->closing = request;
    finish(test, final);
    return true;
}

static void follow_initiator(struct test *test, const json_t *message)
{
    json_t *document = adopt(test->tests, json_object_get(message, "document"), test->id);
    renew_lease(test->owner);
    if (document && !document_has_ended(document))
        registry_publish(test, document);
    json_decref(document);
}

void responder_serve(struct peer_request *request, json_t *body, void *arg)
{
    struct tests *tests = arg;
    const char *id = wire_text(body, "id");
    const char *op = wire_text(body, "op");
    struct test *test = tests_find(tests, id);
    if (strcmp(op, "close") == 0) {
        close_test(tests, test, body, request);
        return;
    }
    if (strcmp(op, "dismiss") == 0 && dismiss_test(test, request))
        return;
    bool opens = test ? test->phase == TEST_LIVE && !test->sides[ROLE_REMOTE]
                      : !registry_has_ended(tests, id);
    struct fault fault = {0};
    if (opens && strcmp(op, "open") == 0 && !(test = open_test(tests, test, body, &fault))) {
        reply_final(request, "fault", wire_fault_to_json(&fault));
        return;
    }
    /* The initiator has moved on, so its "open" must do nothing if it still comes. */
    if (!test && opens)
        registry_remember_ending(tests, id);
    if (!test || !test->sides[ROLE_REMOTE]) {
        reply_to_peer(json_pack("{s:b}", "unknown", true), request);
        return;
    }
    if (is_responder(test))
        follow_initiator(test, body);
    side_handle(test->sides[ROLE_REMOTE], body, reply_to_peer, request);
}
