#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "base/cpulist.h"
#include "base/text.h"
#include "rdma/placement.h"

#define NO_SUCH_NODE 999

static void workers_take_the_named_cpus_in_turn(void **state)
{
    (void)state;
    cpu_set_t allowed;
    assert_int_equal(sched_getaffinity(0, sizeof allowed, &allowed), 0);
    int cpus[2] = {0};
    unsigned count = 0;
    char list[32] = "";
    for (int cpu = 0; cpu < CPU_SETSIZE && count < ARRAY_LENGTH(cpus); cpu++)
        if (CPU_ISSET(cpu, &allowed)) {
            text_append(list, sizeof list, "%s%d-%d", count ? ", " : "", cpu, cpu);
            cpus[count++] = cpu;
        }
    struct placement placement;
    struct fault fault = {0};
    assert_true(placement_choose(&placement, list, -1, &fault));
    assert_false(placement.off_node);
    for (unsigned worker = 0; worker < 2 * count; worker++) {
        cpu_set_t now;
        assert_true(placement_enter(&placement, worker, &fault));
        assert_int_equal(sched_getaffinity(0, sizeof now, &now), 0);
        assert_int_equal(CPU_COUNT(&now), 1);
        assert_true(CPU_ISSET(cpus[worker % count], &now));
    }
    assert_int_equal(sched_setaffinity(0, sizeof allowed, &allowed), 0);
}

static void a_node_without_usable_cpus_falls_back_and_says_so(void **state)
{
    (void)state;
    struct placement placement;
    assert_true(placement_choose(&placement, "", NO_SUCH_NODE, &(struct fault){0}));
    assert_true(placement.off_node);
    assert_false(placement.pinned);
    assert_int_not_equal(CPU_COUNT(&placement.cpus), 0);
}

static void a_bad_list_is_unsupported(void **state)
{
    (void)state;
    static const char *const lists[] = {"0-1023", "1024", "1-0", "0,", "-1", "x", "0 1"};
    for (size_t i = 0; i < ARRAY_LENGTH(lists); i++) {
        struct placement placement;
        struct fault fault = {0};
        assert_false(placement_choose(&placement, lists[i], -1, &fault));
        assert_int_equal(fault.code, FAULT_UNSUPPORTED);
    }
}

static void an_affinity_away_from_the_nic_moves_the_workers(void **state)
{
    (void)state;
    cpu_set_t allowed;
    char list[256];
    assert_int_equal(sched_getaffinity(0, sizeof allowed, &allowed), 0);
    cpulist_format(&allowed, list, sizeof list);
    struct placement placement = {0};
    int node = NO_SUCH_NODE;
    CPU_SET(CPU_SETSIZE - 1, &placement.cpus);
    placement_confine(&placement, "1022", 0, &node); /* which the daemon may not use */
    assert_false(placement.moves);
    placement_confine(&placement, list, 0, &node);
    assert_true(CPU_EQUAL(&placement.cpus, &allowed));
    assert_true(placement.moves && placement.off_node && !placement.pinned);
    assert_int_equal(node, NO_SUCH_NODE);
}

static void a_long_list_ends_after_a_whole_range(void **state)
{
    (void)state;
    cpu_set_t cpus = {0};
    char list[20];
    for (int cpu = 1000; cpu < CPU_SETSIZE; cpu += 2)
        CPU_SET(cpu, &cpus);
    cpulist_format(&cpus, list, sizeof list);
    assert_string_equal(list, "1000,1002,1004");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(workers_take_the_named_cpus_in_turn),
        cmocka_unit_test(a_node_without_usable_cpus_falls_back_and_says_so),
        cmocka_unit_test(a_bad_list_is_unsupported),
        cmocka_unit_test(an_affinity_away_from_the_nic_moves_the_workers),
        cmocka_unit_test(a_long_list_ends_after_a_whole_range),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
