#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "monitor/partners.h"

#define MOST_HOSTS 70

/* Every host looks the same distances ahead, so host 0 stands for all. */
static void assert_distinct(const struct partners *plan)
{
    size_t last_round[MOST_HOSTS] = {0};
    bool enough_hosts = plan->each * plan->rounds < plan->hosts;
    for (size_t round = 0; round < plan->rounds; round++)
        for (size_t nth = 0; nth < plan->each; nth++) {
            size_t partner = partners_pick(plan, 0, round, nth);
            assert_in_range(partner, 1, plan->hosts - 1);
            assert_true(enough_hosts ? !last_round[partner] : last_round[partner] <= round);
            last_round[partner] = round + 1;
            assert_int_equal(partners_pick(plan, plan->hosts - 1, round, nth), partner - 1);
        }
}

static void partners_are_distinct_and_never_the_host(void **state)
{
    (void)state;
    for (size_t hosts = 0; hosts < MOST_HOSTS; hosts++)
        for (size_t wanted = 1; wanted <= PARTNERS_MAX; wanted++)
            for (size_t rounds = 1; rounds <= 8; rounds++) {
                struct partners plan = partners_plan(hosts, wanted, rounds);
                assert_distinct(&plan);
            }
}

static void the_mesh_meets_every_host_once_and_in_time_every_pair(void **state)
{
    (void)state;
    for (size_t hosts = 2; hosts < MOST_HOSTS; hosts++) {
        bool met[MOST_HOSTS] = {0};
        for (size_t turn = 0; turn < hosts / 2; turn++) {
            bool picked[MOST_HOSTS] = {true};
            for (size_t nth = 0; nth + 1 < hosts; nth++) {
                size_t partner = partners_pick_rotating(hosts, 0, turn, nth);
                assert_false(picked[partner]);
                picked[partner] = true;
                assert_int_equal(partners_pick_rotating(hosts, hosts - 1, turn, nth), partner - 1);
                if (nth + 1 < hosts / 2)
                    assert_int_equal(partners_pick_rotating(hosts, 0, turn + 1, nth),
                                     partners_pick_rotating(hosts, 0, turn, nth + 1));
            }
            size_t first = partners_pick_rotating(hosts, 0, turn, 0);
            met[first] = met[hosts - first] = true;
        }
        for (size_t host = 1; host < hosts; host++)
            assert_true(met[host]);
    }
}

static int find_self(const char *text)
{
    char error[CONFIG_ERROR_BYTES];
    const struct config *config = config_parse(text, &(struct config_flags){0}, error);
    assert_non_null(config);
    int found = partners_find_self(&(struct members){.names = config->hosts}, config, 7);
    config_unref(config);
    return found;
}

static void a_host_finds_itself_in_the_list(void **state)
{
    (void)state;
    assert_int_equal(find_self("host_name = n1.example\n[fleet]\nhosts = n10 N1"), 1);
    assert_int_equal(find_self("host_name = n1\n[fleet]\nhosts = n n1:8 n1.example:7"), 2);
    assert_int_equal(find_self("listen = 127.0.0.3:7\n[fleet]\nhosts = 127.0.0.[1-4]"), 2);
    assert_int_equal(find_self("listen = 0.0.0.0:7\n[fleet]\nhosts = n1 127.0.0.1"), 1);
    assert_int_equal(find_self("host_name = n1\n[fleet]\nhosts = n[2-3]"), -1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(partners_are_distinct_and_never_the_host),
        cmocka_unit_test(the_mesh_meets_every_host_once_and_in_time_every_pair),
        cmocka_unit_test(a_host_finds_itself_in_the_list),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
