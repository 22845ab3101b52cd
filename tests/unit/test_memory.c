#include <ftw.h>
#include <limits.h>
#include <numaif.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmocka.h>

#include "base/cgroup.h"
#include "base/text.h"
#include "memory/limit.h"
#include "memory/reservation.h"
#include "rdma/memory.h"
#include "rdma/sysfs.h"

#define MIB (INT64_C(1) << 20)
#define V2 "sys/fs/cgroup"
#define V1 "sys/fs/cgroup/memory"

static struct memory *allocate(size_t bytes, int numa_node, int64_t limit, struct fault *fault)
{
    *fault = (struct fault){0};
    struct memory_request request = {.bytes = bytes, .numa_node = numa_node, .pinned_limit = limit};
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

/* A made-up host: its /proc and /sys lie under `root`. */
static char root[64];
static struct fault refusal;

__attribute__((format(printf, 2, 3))) static void put(const char *file, const char *format, ...)
{
    char path[PATH_MAX], text[1024];
    text_format(path, sizeof path, "%s/%s", root, file);
    for (char *slash = path + strlen(root) + 1; (slash = strchr(slash, '/')); *slash++ = '/') {
        *slash = '\0';
        mkdir(path, 0700);
    }
    va_list args;
    va_start(args, format);
    text_vformat(text, sizeof text, format, args);
    va_end(args);
    FILE *out = fopen(path, "we");
    assert_non_null(out);
    assert_true(fputs(text, out) >= 0);
    assert_int_equal(fclose(out), 0);
}

static void put_mib(const char *file, long long mib)
{
    put(file, "%lld\n", mib << 20);
}

static void put_host(int total_mib, int available_mib)
{
    put("proc/meminfo",
        "MemTotal: %lld kB\nMemFree: %d kB\nMemAvailable: %d kB\nSwapFree: 99999999 kB\n"
        "HugePages_Free: 60\nHugePages_Rsvd: 10\nHugepagesize: 2048 kB\n",
        total_mib * 1024LL, available_mib * 1024 + 20480, available_mib * 1024);
}

static void put_v2(const char *name, const char *top, const char *options)
{
    put("proc/self/cgroup", "0::%s\n", name);
    put("proc/self/mountinfo",
        "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
        "30 22 0:26 %s /" V2 " rw shared:9 - cgroup2 cgroup2 rw%s\n",
        top, options);
}

static void put_v1(const char *name, const char *top)
{
    put("proc/self/cgroup", "5:cpuset:/\n4:cpu,cpuacct:%s\n3:hugetlb,memory:%s\n0::/\n", name,
        name);
    put("proc/self/mountinfo",
        "30 22 0:26 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw\n"
        "31 22 0:27 / /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset\n"
        "32 22 0:28 %s /sys/fs/cgroup/cpu rw - cgroup cgroup rw,cpu,cpuacct\n"
        "33 22 0:29 %s /" V1 " rw - cgroup cgroup rw,hugetlb,memory\n",
        top, top);
}

static int make_host(void **state)
{
    (void)state;
    text_copy(root, sizeof root, "/tmp/rdmabench-memory-XXXXXX");
    assert_non_null(mkdtemp(root));
    put_host(1600, 1000); /* its margin is 8 + 100 MiB */
    return 0;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

static int remove_host(void **state)
{
    (void)state;
    return nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static struct reservation *reserve(struct memory_need need)
{
    refusal = (struct fault){0};
    return reservation_new(root, need, &refusal);
}

static void assert_says(const char *text, const char *words)
{
    if (!strstr(text, words))
        fail_msg("\"%s\" lacks \"%s\"", text, words);
}

static void assert_granted(struct memory_need need)
{
    struct reservation *reservation = reserve(need);
    if (!reservation)
        fail_msg("%s", refusal.detail);
    reservation_free(reservation);
}

static void assert_refused(struct memory_need need, const char *words)
{
    assert_null(reserve(need));
    assert_int_equal(refusal.code, FAULT_LIMIT_EXCEEDED);
    assert_says(refusal.detail, words);
}

/* So much is granted, and one more MiB is not. */
static void assert_room(int64_t mib, const char *words)
{
    assert_granted((struct memory_need){.bytes = mib * MIB});
    assert_refused((struct memory_need){.bytes = (mib + 1) * MIB}, words);
}

static void assert_huge_room(int64_t mib, const char *words)
{
    assert_granted((struct memory_need){.huge_bytes = mib * MIB});
    assert_refused((struct memory_need){.huge_bytes = (mib + 2) * MIB}, words);
}

static void the_host_keeps_a_margin(void **state)
{
    (void)state;
    put_host(1600, 277);
    assert_room(169, "the test needs 170 MiB of memory, but the host's memory (1.562 GiB) has 277 "
                     "MiB available, and 108 MiB must stay free");
    assert_says(refusal.hint, "size_bytes");
    put_host(2 << 20, 10000);
    assert_room(10000 - 1032, "the host's memory");
}

static void a_small_test_runs_on_a_large_host_that_is_nearly_full(void **state)
{
    (void)state;
    put_host(2 << 20, 200);
    assert_room(96, "the host's memory");
}

static void what_cannot_be_read_is_no_limit(void **state)
{
    (void)state;
    put("proc/meminfo", "MemTotal: 1 kB\n");
    put_v2("/../elsewhere", "/", "");
    put_mib(V2 "/memory.max", 1);
    put_mib("sys/fs/elsewhere/memory.max", 1);
    assert_granted((struct memory_need){.bytes = 5000 * MIB});
}

static void the_tightest_ancestor_decides(void **state)
{
    (void)state;
    put_v2("/a/b/c", "/", "");
    put(V2 "/a/b/c/memory.max", "max\n");
    put_mib(V2 "/a/b/memory.max", 320);
    put_mib(V2 "/a/b/memory.current", 20);
    assert_room(300 - 28, "memory.max of the cgroup /a/b (320 MiB) has 300 MiB available");
    assert_says(refusal.hint, "MemoryMax=");
    put_mib(V2 "/a/memory.max", 800);
    put_mib(V2 "/a/memory.current", 600);
    assert_room(200 - 58, "memory.max of the cgroup /a (800 MiB)");
    put_mib(V2 "/a/b/c/memory.high", 96);
    assert_room(96 - 14, "memory.high of the cgroup /a/b/c (96 MiB)");
}

static void only_clean_page_cache_counts_as_available(void **state)
{
    (void)state;
    put_v2("/", "/", ""); /* as in a cgroup namespace */
    put_mib(V2 "/memory.max", 160);
    put_mib(V2 "/memory.current", 160);
    put(V2 "/memory.stat",
        "file %d\nshmem %d\nfile_dirty %d\nfile_writeback %d\ninactive_file %d\nactive_file %d\n"
        "slab_reclaimable %d\n",
        130 << 20, 30 << 20, 6 << 20, 4 << 20, 70 << 20, 30 << 20, 4 << 20);
    assert_room(92 - 18, "memory.max of the cgroup / (160 MiB) has 92 MiB available");
}

static void a_mount_of_part_of_the_tree_is_found(void **state)
{
    (void)state;
    put_v2("/my pod\\x2d1/app", "/my\\040pod\\134x2d1", "");
    put_mib(V2 "/app/memory.max", 320);
    put_mib(V2 "/memory.max", 96);
    put_mib("sys/fs/memory.max", 1);
    assert_room(96 - 14, "memory.max of the cgroup /my pod\\x2d1 (96 MiB)");
}

static void a_daemon_that_is_moved_has_its_new_limit(void **state)
{
    (void)state;
    put_mib(V2 "/a/memory.max", 96);
    put_mib(V2 "/b/memory.max", 320);
    put_v2("/a", "/", "");
    assert_room(96 - 14, "/a (96 MiB)");
    put_v2("/b", "/", "");
    assert_room(320 - 28, "/b (320 MiB)");
}

static void cgroup_v1_is_read_too(void **state)
{
    (void)state;
    put_v1("/slurm/job", "/");
    put(V1 "/slurm/job/memory.limit_in_bytes", "9223372036854771712\n");
    put_mib(V1 "/slurm/memory.limit_in_bytes", 320);
    put_mib(V1 "/slurm/memory.usage_in_bytes", 300);
    put(V1 "/slurm/memory.stat",
        "inactive_file 0\ntotal_dirty %d\ntotal_inactive_file %d\ntotal_active_file %d\n", 10 << 20,
        100 << 20, 50 << 20);
    assert_room(160 - 28, "memory.limit_in_bytes of the cgroup /slurm (320 MiB) has 160 MiB");
    put_mib(V1 "/slurm/memory.memsw.limit_in_bytes", 320);
    put_mib(V1 "/slurm/memory.memsw.usage_in_bytes", 320);
    assert_room(140 - 28, "memory.memsw.limit_in_bytes");
}

static void a_v1_container_learns_the_limit_of_a_hidden_ancestor(void **state)
{
    (void)state;
    put_v1("/pod/app", "/pod/app");
    put(V1 "/memory.limit_in_bytes", "9223372036854771712\n");
    put_mib(V1 "/memory.usage_in_bytes", 10);
    put(V1 "/memory.stat", "hierarchical_memory_limit %d\n", 96 << 20);
    assert_room(86 - 14, "hierarchical_memory_limit of the cgroup /pod/app (96 MiB)");
}

static void other_tests_count_once_whether_touched_or_not(void **state)
{
    (void)state;
    struct reservation *first =
        reserve((struct memory_need){.bytes = 500 * MIB, .later_bytes = 100 * MIB});
    assert_room(292, "were given 600 MiB, and have yet to take 600 MiB");
    put_host(1600, 800);
    reservation_touch(first, 200 * MIB, 0);
    assert_room(292, "yet to take 400 MiB");
    put_host(1600, 500);
    reservation_touch_all(first);
    assert_room(292, "yet to take 100 MiB");
    put_host(1600, 1000);
    reservation_free(first);
    assert_room(892, "the host's memory");
}

static void *reserve_a_quarter(void *barrier)
{
    pthread_barrier_wait(barrier);
    return reservation_new(root, (struct memory_need){.bytes = 250 * MIB}, &(struct fault){0});
}

static void tests_that_come_at_once_do_not_get_the_same_memory(void **state)
{
    (void)state;
    pthread_t threads[16];
    void *reservations[ARRAY_LENGTH(threads)];
    pthread_barrier_t barrier;
    pthread_barrier_init(&barrier, NULL, ARRAY_LENGTH(threads));
    for (size_t i = 0; i < ARRAY_LENGTH(threads); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, reserve_a_quarter, &barrier), 0);
    for (size_t i = 0; i < ARRAY_LENGTH(threads); i++)
        pthread_join(threads[i], &reservations[i]);
    int granted = 0;
    for (size_t i = 0; i < ARRAY_LENGTH(threads); i++) {
        granted += reservations[i] != NULL;
        reservation_free(reservations[i]);
    }
    pthread_barrier_destroy(&barrier);
    assert_int_equal(granted, 3);
}

static void a_large_test_gives_way_when_half_the_margin_is_gone(void **state)
{
    (void)state;
    struct reservation *small = reserve((struct memory_need){.bytes = MIB});
    struct reservation *large = reserve((struct memory_need){.bytes = 500 * MIB});
    put_host(1600, 54);
    assert_true(reservation_check(large, 0, &refusal));
    put_host(1600, 53);
    assert_true(reservation_check(small, 0, &refusal));
    assert_false(reservation_check(large, 0, &refusal));
    assert_says(refusal.detail, "takes 500 MiB of memory, and was stopped because the host's "
                                "memory (1.562 GiB) has only 53 MiB left");
    reservation_free(small);
    reservation_free(large);
}

static void a_buffer_is_not_filled_once_its_memory_has_gone_to_others(void **state)
{
    (void)state;
    struct memory_request request = {.bytes = 16384, .numa_node = -1};
    request.reservation = reserve((struct memory_need){.bytes = 500 * MIB});
    put_host(1600, 54);
    assert_null(memory_new(&request, &refusal));
    assert_says(refusal.detail, "has only 54 MiB left");
    reservation_free(request.reservation);
}

static void only_the_allowed_numa_nodes_count(void **state)
{
    (void)state;
    put("sys/devices/system/node/has_memory", "0-2\n");
    put("sys/devices/system/node/node0/meminfo",
        "Node 0 MemTotal: 327680 kB\nNode 0 MemFree: 102400 kB\nNode 0 Active(file): 10240 kB\n"
        "Node 0 Inactive(file): 20480 kB\n");
    put("sys/devices/system/node/node2/meminfo",
        "Node 2 MemTotal: 327680 kB\nNode 2 MemFree: 204800 kB\n");
    put("proc/self/status", "Mems_allowed:\t07\nMems_allowed_list:\t0-2\n");
    assert_room(892, "the host's memory");
    /* The kernel keeps 20 MiB of this host's free memory back. */
    put("proc/self/status", "Mems_allowed_list:\t0\n");
    assert_room(110 - 28, "the memory of NUMA node 0 (320 MiB) has 110 MiB available");
    put("proc/self/status", "Mems_allowed_list:\t0,2\n");
    assert_room(310 - 48, "NUMA nodes 0,2 (640 MiB)");
}

static void huge_pages_have_limits_of_their_own(void **state)
{
    (void)state;
    put_host(1600, 50);
    put_v2("/a", "/", "");
    put_mib(V2 "/a/memory.max", 32);
    put_mib(V2 "/a/hugetlb.2MB.max", 80);
    put_mib(V2 "/a/hugetlb.2MB.current", 10);
    assert_huge_room(70, "72 MiB of huge pages, but hugetlb.2MB.max of the cgroup /a (80 MiB)");
    put_mib(V2 "/hugetlb.2MB.rsvd.max", 60);
    assert_huge_room(60, "hugetlb.2MB.rsvd.max of the cgroup /");
    put_v1("/", "/");
    put_mib(V1 "/hugetlb.2MB.limit_in_bytes", 4);
    assert_huge_room(4, "hugetlb.2MB.limit_in_bytes");
    assert_granted((struct memory_need){.bytes = 10 * MIB});
}

static void huge_pages_count_as_memory_where_the_kernel_says_so(void **state)
{
    (void)state;
    put("proc/sys/vm/nr_overcommit_hugepages", "9999\n");
    assert_huge_room(100 + 892, "the host's memory");
    put_v2("/", "/", ",nsdelegate,memory_hugetlb_accounting");
    put_mib(V2 "/memory.max", 96);
    assert_huge_room(96 - 14, "memory.max");
}

static void throttling_is_the_most_of_any_quota(void **state)
{
    (void)state;
    put_v2("/a/b", "/", "");
    put(V2 "/a/b/cpu.max", "max 100000\n");
    assert_int_equal(cgroup_throttled_ns(root), 0);
    put(V2 "/a/b/cpu.max", "50000 100000\n");
    put(V2 "/a/b/cpu.stat", "usage_usec 9\nnr_throttled 1\nthrottled_usec 20\n");
    put(V2 "/a/cpu.max", "50000 100000\n");
    put(V2 "/a/cpu.stat", "throttled_usec 700\n");
    assert_int_equal(cgroup_throttled_ns(root), 700000);
    put(V2 "/a/b/cpu.stat", "throttled_usec 25\n");
    assert_int_equal(cgroup_throttled_ns(root), 705000);

    put_v1("/", "/");
    put("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000\n");
    put("sys/fs/cgroup/cpu/cpu.stat", "throttled_time 0\n");
    assert_int_equal(cgroup_throttled_ns(root), 705000);
    put("sys/fs/cgroup/cpu/cpu.stat", "throttled_time 123\n");
    assert_int_equal(cgroup_throttled_ns(root), 705123);
}

static void the_process_can_ask_to_be_killed_first(void **state)
{
    (void)state;
    uint64_t score;
    limit_prefer_self_for_oom();
    assert_true(sysfs_read_number("/proc/self", "oom_score_adj", &score));
    assert_int_equal(score, 1000);
}

#define ON_MADE_UP_HOST(test) cmocka_unit_test_setup_teardown(test, make_host, remove_host)

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(memory_is_zeroed_aligned_and_on_its_node),
        cmocka_unit_test(the_pinned_limit_counts_whole_pages_of_all_live_allocations),
        ON_MADE_UP_HOST(the_host_keeps_a_margin),
        ON_MADE_UP_HOST(a_small_test_runs_on_a_large_host_that_is_nearly_full),
        ON_MADE_UP_HOST(what_cannot_be_read_is_no_limit),
        ON_MADE_UP_HOST(the_tightest_ancestor_decides),
        ON_MADE_UP_HOST(only_clean_page_cache_counts_as_available),
        ON_MADE_UP_HOST(a_mount_of_part_of_the_tree_is_found),
        ON_MADE_UP_HOST(a_daemon_that_is_moved_has_its_new_limit),
        ON_MADE_UP_HOST(cgroup_v1_is_read_too),
        ON_MADE_UP_HOST(a_v1_container_learns_the_limit_of_a_hidden_ancestor),
        ON_MADE_UP_HOST(other_tests_count_once_whether_touched_or_not),
        ON_MADE_UP_HOST(tests_that_come_at_once_do_not_get_the_same_memory),
        ON_MADE_UP_HOST(a_large_test_gives_way_when_half_the_margin_is_gone),
        ON_MADE_UP_HOST(a_buffer_is_not_filled_once_its_memory_has_gone_to_others),
        ON_MADE_UP_HOST(only_the_allowed_numa_nodes_count),
        ON_MADE_UP_HOST(huge_pages_have_limits_of_their_own),
        ON_MADE_UP_HOST(huge_pages_count_as_memory_where_the_kernel_says_so),
        ON_MADE_UP_HOST(throttling_is_the_most_of_any_quota),
        cmocka_unit_test(the_process_can_ask_to_be_killed_first),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
