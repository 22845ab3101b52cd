/* What the resolver remembers of a name, as its server answers, fails or hangs. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <dlfcn.h>
#include <event2/event.h>
#include <netdb.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <unistd.h>

#include "base/address.h"
#include "base/mailbox.h"
#include "peer/resolver.h"

#define NAME "node1"

struct asker {
    struct resolver_wait wait;
    int answers;
    struct lookup_answer answer;
};

static struct event_base *base;
static struct resolver *resolver;
static sem_t may_answer;
static const char *_Atomic server_address;
static atomic_int server_error;
static atomic_int server_questions;

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
int getaddrinfo(const char *name, const char *service, const struct addrinfo *hints,
                struct addrinfo **found)
{
    (void)name;
    __typeof__(getaddrinfo) *real = dlsym(RTLD_NEXT, "getaddrinfo");
    server_questions++;
    sem_wait(&may_answer);
    return server_error ? server_error : real(server_address, service, hints, found);
}

/* Lets the one open look-up end, and the resolver hear of it. */
static void serve(const char *address, int error)
{
    server_address = address;
    server_error = error;
    sem_post(&may_answer);
    assert_int_equal(event_base_loop(base, EVLOOP_ONCE), 0);
}

static void take_answer(struct resolver_wait *wait, const struct lookup_answer *answer)
{
    struct asker *asker = CONTAINER_OF(wait, struct asker, wait);
    asker->answers++;
    asker->answer = *answer;
}

static void ask(struct asker *asker, int64_t now_ns)
{
    *asker = (struct asker){.wait.done = take_answer};
    assert_true(resolver_ask(resolver, NAME, now_ns, &asker->wait));
}

static void assert_address(const struct lookup_answer *answer, const char *address)
{
    char text[INET6_ADDRSTRLEN];
    assert_non_null(answer);
    assert_int_equal(answer->count, 1);
    assert_string_equal(address_ip_format(&answer->addresses[0], text), address);
}

static int set_up(void **state)
{
    (void)state;
    base = event_base_new();
    resolver = resolver_new(base);
    server_questions = 0;
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    resolver_free(resolver);
    event_base_free(base);
    return 0;
}

static void askers_share_a_look_up_and_may_leave_it(void **state)
{
    (void)state;
    struct asker askers[3];
    for (int i = 0; i < 3; i++)
        ask(&askers[i], 0);
    resolver_cancel(&askers[1].wait);
    serve("2001:db8::1", 0);
    for (int i = 0; i < 3; i++)
        assert_int_equal(askers[i].answers, i != 1);
    assert_address(&askers[2].answer, "2001:db8::1");
    assert_address(resolver_recall(resolver, NAME, 0), "2001:db8::1");
    assert_int_equal(server_questions, 1);
}

static void failures_and_unused_names_are_not_remembered(void **state)
{
    (void)state;
    struct asker asker;
    ask(&asker, 0);
    serve(NULL, EAI_AGAIN);
    assert_int_equal(asker.answer.error, EAI_AGAIN);
    assert_null(resolver_recall(resolver, NAME, 0));
    ask(&asker, 0);
    serve("192.0.2.1", 0);
    assert_null(resolver_recall(resolver, NAME, RESOLVER_FRESH_NS + 1));
}

static void a_name_in_use_outlasts_its_servers_and_follows_them(void **state)
{
    (void)state;
    static const struct {
        const char *before;
        const char *address;
        int error;
    } renewals[] = {
        {"192.0.2.1", NULL, EAI_AGAIN},
        {"192.0.2.1", "192.0.2.2", 0},
        {"192.0.2.2", NULL, EAI_NONAME},
    };
    int64_t now_ns = 0;
    struct asker asker;
    ask(&asker, now_ns);
    serve("192.0.2.1", 0);
    for (int i = 0; i < 3; i++) {
        for (int step = 0; step < 5; step++) {
            now_ns += RESOLVER_FRESH_NS / 2;
            assert_address(resolver_recall(resolver, NAME, now_ns), renewals[i].before);
        }
        serve(renewals[i].address, renewals[i].error);
    }
    assert_null(resolver_recall(resolver, NAME, now_ns));
    assert_int_equal(server_questions, 4);
}

int main(void)
{
    alarm(300);
    sem_init(&may_answer, 0, 0);
#define WITH_RESOLVER(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        WITH_RESOLVER(askers_share_a_look_up_and_may_leave_it),
        WITH_RESOLVER(failures_and_unused_names_are_not_remembered),
        WITH_RESOLVER(a_name_in_use_outlasts_its_servers_and_follows_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
