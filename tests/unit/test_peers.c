/* Calls between two daemons' peer layers, over real HTTP on one loop. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <dlfcn.h>
#include <event2/event.h>
#include <event2/thread.h>
#include <netdb.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "api/api.h"
#include "base/clock.h"
#include "base/text.h"
#include "http/listener.h"
#include "http/server.h"
#include "peer/internal.h"
#include "peer/peers.h"
#include "peer/replay.h"

#define PATIENCE_NS (60 * NS_PER_S)

struct host {
    struct api api;
    struct server *server;
    struct listener listener;
    struct peer_request *held;
    int calls;
};

struct answer {
    bool given;
    json_t *reply;
    struct fault fault;
};

static struct event_base *base;
static struct host caller;
static struct host callee;
static atomic_bool resolver_is_stuck;
static sem_t resolver_gate;
static int connects;

/* These two stand in front of libc's. No name goes to a real resolver. */
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
int getaddrinfo(const char *name, const char *service, const struct addrinfo *hints,
                struct addrinfo **found)
{
    if (strcmp(name, "stuck.invalid") == 0) {
        resolver_is_stuck = true;
        sem_wait(&resolver_gate);
    }
    if (strstr(name, ".invalid"))
        return EAI_NONAME;
    __typeof__(getaddrinfo) *real = dlsym(RTLD_NEXT, "getaddrinfo");
    return real("127.0.0.1", service, hints, found);
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
int connect(int fd, __CONST_SOCKADDR_ARG address, socklen_t size)
{
    __typeof__(connect) *real = dlsym(RTLD_NEXT, "connect");
    connects++;
    return real(fd, address, size);
}

static void echo(struct peer_request *request, json_t *body, void *arg)
{
    ((struct host *)arg)->calls++;
    peer_request_reply(request, json_incref(body));
}

static void hold(struct peer_request *request, json_t *body, void *arg)
{
    (void)body;
    ((struct host *)arg)->held = request;
}

static const struct config *configure(const char *text, const char *listen)
{
    char error[CONFIG_ERROR_BYTES];
    const struct config *config =
        config_parse(text, &(struct config_flags){.listen = listen}, error);
    assert_non_null(config);
    return config;
}

static void start_host(struct host *host, const char *listen)
{
    char error[CONFIG_ERROR_BYTES];
    const struct config *config = configure("", listen);
    *host = (struct host){0};
    assert_true(listener_open(&host->listener, config, error));
    host->api.peers = peers_new(base, config, host->listener.port);
    host->server = server_new(base, config, host->listener.fd, host->api.peers, error);
    assert_non_null(host->server);
    server_add_routes(host->server, api_peer_routes, 0, &host->api, NULL);
    peers_serve(host->api.peers, "echo", echo, host);
    peers_serve(host->api.peers, "hold", hold, host);
    config_unref(config);
}

static void stop_host(struct host *host)
{
    server_free(host->server);
    if (host->held)
        peer_request_reply(host->held, json_object());
    peers_free(host->api.peers);
}

static void reconfigure(struct host *host, const char *text)
{
    const struct config *config = configure(text, NULL);
    peers_set_config(host->api.peers, config);
    config_unref(config);
}

static int set_up(void **state)
{
    (void)state;
    base = event_base_new();
    start_host(&caller, "127.0.0.1:0");
    start_host(&callee, "127.0.0.1:0");
    connects = 0;
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    stop_host(&caller);
    stop_host(&callee);
    event_base_free(base);
    return 0;
}

static void take_answer(json_t *reply, const struct fault *fault, void *arg)
{
    struct answer *answer = arg;
    assert_false(answer->given);
    *answer = (struct answer){.given = true, .reply = json_incref(reply)};
    if (fault)
        answer->fault = *fault;
}

static struct peer_call *begin(struct answer *answer, const char *address, const char *method,
                               const json_t *body, int64_t timeout_ns)
{
    *answer = (struct answer){0};
    struct peer_call *call =
        peers_call(caller.api.peers, address, method, body, timeout_ns, take_answer, answer);
    assert_non_null(call);
    assert_false(answer->given);
    return call;
}

static void await(const struct answer *answer)
{
    while (!answer->given)
        event_base_loop(base, EVLOOP_ONCE);
}

/* Takes `body`. */
static void assert_echoed(const char *address, json_t *body)
{
    struct answer answer;
    begin(&answer, address, "echo", body, PATIENCE_NS);
    await(&answer);
    assert_string_equal(answer.fault.detail, "");
    assert_true(json_equal(answer.reply, body));
    json_decref(answer.reply);
    json_decref(body);
}

static void assert_fails(const char *address, const char *method, json_t *body,
                         enum fault_code code, const char *cause)
{
    struct answer answer;
    begin(&answer, address, method, body, PATIENCE_NS);
    await(&answer);
    json_decref(body);
    assert_string_equal(fault_code_name(answer.fault.code), fault_code_name(code));
    assert_non_null(strstr(answer.fault.detail, cause));
}

static json_t *text_of_size(size_t encoded_bytes)
{
    char *text = malloc(encoded_bytes);
    memset(text, 'x', encoded_bytes);
    json_t *json = json_stringn(text, encoded_bytes - 2);
    free(text);
    return json;
}

static void calls_share_one_connection(void **state)
{
    (void)state;
    for (int i = 0; i < 2000; i++)
        assert_echoed(callee.listener.text, json_pack("{s:i}", "n", i));
    assert_int_equal(callee.calls, 2000);
    assert_in_range(connects, 1, 2); /* libcurl 7.61 opens one more */
}

static void many_calls_run_at_once(void **state)
{
    (void)state;
    static struct answer answers[200];
    for (size_t i = 0; i < ARRAY_LENGTH(answers); i++)
        begin(&answers[i], callee.listener.text, "echo", json_true(), PATIENCE_NS);
    for (size_t i = 0; i < ARRAY_LENGTH(answers); i++) {
        await(&answers[i]);
        assert_true(json_is_true(answers[i].reply));
    }
    assert_int_equal(callee.calls, ARRAY_LENGTH(answers));
}

static void a_peer_without_a_port_has_the_callers_own(void **state)
{
    (void)state;
    assert_echoed("127.0.0.1", json_object());
    assert_int_equal(caller.calls, 1);
}

static void bodies_reach_16_mib(void **state)
{
    (void)state;
    assert_echoed(callee.listener.text, text_of_size(PEERS_MAX_BODY_BYTES));
    assert_fails(callee.listener.text, "echo", text_of_size(PEERS_MAX_BODY_BYTES + 1),
                 FAULT_LIMIT_EXCEEDED, "16 MiB");
}

static void a_restarted_peer_is_found_again(void **state)
{
    (void)state;
    struct listener old = callee.listener;
    assert_echoed(old.text, json_object());
    stop_host(&callee);
    start_host(&callee, old.text);
    assert_echoed(old.text, text_of_size(1 << 20));
    assert_int_equal(callee.calls, 1);
}

static void failures_name_their_cause(void **state)
{
    (void)state;
    assert_fails(callee.listener.text, "newer", json_object(), FAULT_PEER_INCOMPATIBLE, "version");
    assert_fails("nobody.invalid", "echo", json_object(), FAULT_PEER_UNREACHABLE, "resolved");
    assert_fails("127.0.0.1/x?", "echo", json_object(), FAULT_PEER_UNREACHABLE, "not a host name");
}

static void a_reply_may_come_late_or_to_nobody(void **state)
{
    (void)state;
    for (int cancel = 0; cancel < 2; cancel++) {
        struct answer answer;
        struct peer_call *call =
            begin(&answer, callee.listener.text, "hold", json_true(), PATIENCE_NS);
        while (!callee.held)
            event_base_loop(base, EVLOOP_ONCE);
        if (cancel)
            peer_call_cancel(call);
        assert_echoed(callee.listener.text, json_object());
        peer_request_reply(callee.held, json_false());
        callee.held = NULL;
        if (!cancel)
            await(&answer);
        assert_echoed(callee.listener.text, json_object());
        assert_int_equal(json_is_false(answer.reply), !cancel);
    }
}

static void a_silent_peer_times_out(void **state)
{
    (void)state;
    struct answer answer;
    begin(&answer, callee.listener.text, "hold", json_true(), 50 * NS_PER_MS);
    await(&answer);
    assert_int_equal(answer.fault.code, FAULT_PEER_UNREACHABLE);
    assert_non_null(strstr(answer.fault.detail, "within 0.05 s"));
}

static void a_stuck_resolver_blocks_nothing(void **state)
{
    (void)state;
    struct answer answer;
    sem_init(&resolver_gate, 0, 0);
    struct peer_call *call = begin(&answer, "stuck.invalid", "echo", json_true(), PATIENCE_NS);
    while (!resolver_is_stuck)
        assert_echoed(callee.listener.text, json_object());
    peer_call_cancel(call);
    assert_echoed(callee.listener.text, json_object());
    sem_post(&resolver_gate);
}

static void the_allow_list_covers_names_and_what_they_stand_for(void **state)
{
    (void)state;
    char name[64];
    text_format(name, sizeof name, "node07:%d", callee.listener.port);
    reconfigure(&caller, "[access]\nallow_peers = node[01-06], 192.0.2.0/24");
    assert_fails(name, "echo", json_object(), FAULT_PEER_UNAUTHORIZED, "allow_peers");
    assert_int_equal(connects, 0);
    reconfigure(&caller, "[access]\nallow_peers = NODE[01-08]");
    assert_echoed(name, json_object());
    assert_fails(callee.listener.text, "echo", json_object(), FAULT_PEER_UNAUTHORIZED, "allow_");
    reconfigure(&caller, "[access]\nallow_peers = 127.0.0.0/30");
    assert_echoed(name, json_object());
    /* Now there is a cached connection. */
    reconfigure(&caller, "[access]\nallow_peers = 127.0.0.4/30");
    assert_fails(name, "echo", json_object(), FAULT_PEER_UNAUTHORIZED, "allow_peers");
    assert_int_equal(callee.calls, 2);
}

static void no_call_is_admitted_twice(void **state)
{
    (void)state;
    enum {
        CALLS = 20000,
    };
    static struct signed_call calls[CALLS];
    static bool admitted[CALLS];
    struct replay *replay = replay_new();
    unsigned seed = 1;
    int64_t now_ms = 0;
    for (int sent = 0; sent < CALLS; sent++) {
        now_ms += rand_r(&seed) % 1000 == 0 ? rand_r(&seed) % 50000 : rand_r(&seed) % 20;
        calls[sent] = (struct signed_call){.clock_ms = now_ms + 4000, .sequence = sent + 1};
        calls[sent].link[0] = (char)('a' + rand_r(&seed) % 3);
        if (rand_r(&seed) % 2) {
            assert_int_equal(replay_admit(replay, &calls[sent], now_ms), OUTCOME_OK);
            admitted[sent] = true;
        }
        int old = sent - rand_r(&seed) % (sent < 3000 ? sent + 1 : 3000);
        enum signature_outcome outcome = replay_admit(replay, &calls[old], now_ms);
        bool recent = sent - old < 1000 && now_ms - calls[old].clock_ms <= REPLAY_LIFETIME_MS;
        if (admitted[old])
            assert_int_not_equal(outcome, OUTCOME_OK);
        else if (recent)
            assert_int_equal(outcome, OUTCOME_OK);
        admitted[old] |= outcome == OUTCOME_OK;
    }
    replay_free(replay);
}

int main(void)
{
    signal(SIGPIPE, SIG_IGN);
    evthread_use_pthreads();
    alarm(300);
#define ON_TWO_HOSTS(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        ON_TWO_HOSTS(a_stuck_resolver_blocks_nothing),
        ON_TWO_HOSTS(calls_share_one_connection),
        ON_TWO_HOSTS(many_calls_run_at_once),
        ON_TWO_HOSTS(a_peer_without_a_port_has_the_callers_own),
        ON_TWO_HOSTS(bodies_reach_16_mib),
        ON_TWO_HOSTS(a_restarted_peer_is_found_again),
        ON_TWO_HOSTS(failures_name_their_cause),
        ON_TWO_HOSTS(a_reply_may_come_late_or_to_nobody),
        ON_TWO_HOSTS(a_silent_peer_times_out),
        ON_TWO_HOSTS(the_allow_list_covers_names_and_what_they_stand_for),
        cmocka_unit_test(no_call_is_admitted_twice),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
