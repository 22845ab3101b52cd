#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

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

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(workers_take_the_named_cpus_in_turn),
        cmocka_unit_test(a_node_without_usable_cpus_falls_back_and_says_so),
        cmocka_unit_test(a_bad_list_is_unsupported),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
