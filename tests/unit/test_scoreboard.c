#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "base/clock.h"
#include "base/text.h"
#include "monitor/scoreboard.h"

static const struct hostlist no_fleet;

static void add(struct scoreboard *board, int peer, int64_t now_s)
{
    struct test_summary summary;
    summary_init(&summary);
    summary.verdict = VERDICT_PASS;
    text_format(summary.peer, sizeof summary.peer, "n%d", peer);
    scoreboard_add(board, &summary, &no_fleet, now_s * NS_PER_S);
}

static int count(struct scoreboard *board, int64_t now_s, const char *series)
{
    struct exposition out;
    exposition_open(&out);
    scoreboard_expose(board, &no_fleet, now_s * NS_PER_S, &out);
    char *text = exposition_close(&out);
    int found = 0;
    for (const char *at = text; (at = strstr(at, series)); at++)
        found++;
    free(text);
    return found;
}

static void the_oldest_peers_make_room(void **state)
{
    (void)state;
    struct scoreboard *board = scoreboard_new();
    for (int peer = 0; peer < 1000; peer++)
        add(board, peer, peer);
    assert_int_equal(count(board, 1000, "rdmabench_peer_passed{"), SCOREBOARD_MAX_SUMMARIES);
    assert_int_equal(count(board, 1000, "rdmabench_peer_passed{peer=\"n743\","), 0);
    assert_int_equal(count(board, 1000, "rdmabench_peer_passed{peer=\"n744\","), 1);
    free(board);
}

static void figures_expire_unless_they_are_renewed(void **state)
{
    (void)state;
    struct scoreboard *board = scoreboard_new();
    add(board, 1, 0);
    add(board, 2, 0);
    add(board, 2, 10);
    assert_int_equal(count(board, SCOREBOARD_MAX_AGE_S, "rdmabench_peer_passed{"), 2);
    assert_int_equal(count(board, SCOREBOARD_MAX_AGE_S + 1, "rdmabench_peer_passed{"), 1);
    assert_int_equal(count(board, SCOREBOARD_MAX_AGE_S + 11, "rdmabench_peer_"), 0);
    free(board);
}

static void a_loaded_test_gives_its_idle_latency(void **state)
{
    (void)state;
    struct scoreboard *board = scoreboard_new();
    struct test_summary summary;
    summary_init(&summary);
    summary.verdict = VERDICT_PASS;
    summary.load_packets = 1000;
    struct summary_flow *flow = &summary.flows[DIRECTION_FORWARD];
    flow->p50_ns = flow->p99_ns = 7e9;
    flow->idle_p50_ns = flow->idle_p99_ns = 3e9;
    scoreboard_add(board, &summary, &no_fleet, 0);
    assert_int_equal(count(board, 0, "} 3\n"), 2);
    assert_int_equal(count(board, 0, "} 7\n"), 0);
    free(board);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_oldest_peers_make_room),
        cmocka_unit_test(figures_expire_unless_they_are_renewed),
        cmocka_unit_test(a_loaded_test_gives_its_idle_latency),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
