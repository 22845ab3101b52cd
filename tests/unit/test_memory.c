#include <numaif.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <unistd.h>

#include <cmocka.h>

#include "rdma/memory.h"

static struct memory *allocate(size_t bytes, int numa_node, int64_t limit, struct fault *fault)
{
    *fault = (struct fault){0};
    struct memory_request request = {
        .bytes = bytes, .numa_node = numa_node, .nic_pci = "", .pinned_limit = limit};
    return memory_new(&request, fault);
}

static void memory_is_zeroed_aligned_and_on_its_node(void **state)
{
    (void)state;
    static const char zeros[5000];
    struct fault fault;
    struct memory *memory = allocate(sizeof zeros, 0, INT64_MAX, &fault);
    assert_non_null(memory);
    char *address = memory_address(memory);
    assert_int_equal((uintptr_t)address % (unsigned)getpagesize(), 0);
    assert_memory_equal(address, zeros, sizeof zeros);
    /* Where a container forbids memory policies, the allocation must work without one. */
    int policy;
    if (get_mempolicy(&policy, NULL, 0, address, MPOL_F_ADDR) == 0)
        assert_int_equal(policy, MPOL_PREFERRED);
    memory_free(memory);
}

static void the_pinned_limit_counts_whole_pages_of_all_live_allocations(void **state)
{
    (void)state;
    struct fault fault;
    int64_t limit = 2 * getpagesize();
    struct memory *first = allocate(1, -1, limit, &fault);
    assert_non_null(first);
    assert_null(allocate((size_t)getpagesize() + 1, -1, limit, &fault));
    assert_int_equal(fault.code, FAULT_LIMIT_EXCEEDED);
    assert_null(allocate(SIZE_MAX, -1, limit, &fault));
    assert_int_equal(fault.code, FAULT_LIMIT_EXCEEDED);
    memory_free(first);
    struct memory *second = allocate((size_t)limit, -1, limit, &fault);
    assert_non_null(second);
    memory_free(second);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(memory_is_zeroed_aligned_and_on_its_node),
        cmocka_unit_test(the_pinned_limit_counts_whole_pages_of_all_live_allocations),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
