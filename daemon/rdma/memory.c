#include "rdma/memory.h"

#include <errno.h>
#include <inttypes.h>
#include <numa.h>
#include <numaif.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/log.h"
#include "base/number.h"
#include "memory/limit.h"
#include "rdma/memlock.h"

/* More than any host has, and small enough that sums of it cannot overflow. */
#define ABSURD_BYTES (UINT64_C(1) << 56)
/* Touched between two looks at what the host has left. */
#define STEP_BYTES (INT64_C(16) << 20)
/* The kernel may know it where libc does not. */
#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif

struct memory {
    enum memory_kind kind;
    char *address;
    int64_t bytes;
    int64_t pinned_bytes;   /* with its queues */
    struct gpu_buffer *gpu; /* or NULL */
};

/* What all live allocations hold. */
static struct {
    pthread_mutex_t lock;
    int64_t bytes;
    int64_t host_bytes; /* the part that counts as locked memory */
} held = {.lock = PTHREAD_MUTEX_INITIALIZER};

static bool fits(const struct memory *memory, int64_t pinned_limit, struct fault *fault)
{
    if (pinned_limit > 0 && held.bytes + memory->pinned_bytes > pinned_limit)
        return fault_set(fault, FAULT_LIMIT_EXCEEDED,
                         "the test needs %" PRId64 " bytes of pinned memory, with %" PRId64
                         " held already, but the daemon's limit pinned_bytes is %" PRId64,
                         memory->pinned_bytes, held.bytes, pinned_limit);
    int64_t allowed = memlock_raise().allowed_bytes;
    if (!memory_is_gpu(memory->kind) && allowed != MEMLOCK_UNLIMITED &&
        held.host_bytes + memory->bytes > allowed)
        return fault_set(fault, FAULT_MEMLOCK_LIMIT,
                         "the test needs %" PRId64 " bytes of locked memory, with %" PRId64
                         " held already, but the memlock limit (RLIMIT_MEMLOCK) allows %" PRId64,
                         memory->bytes, held.host_bytes, allowed);
    return true;
}

static void count(const struct memory *memory, int sign)
{
    held.bytes += sign * memory->pinned_bytes;
    if (!memory_is_gpu(memory->kind))
        held.host_bytes += sign * memory->bytes;
}

static bool reserve(const struct memory *memory, int64_t pinned_limit, struct fault *fault)
{
    pthread_mutex_lock(&held.lock);
    bool ok = fits(memory, pinned_limit, fault);
    if (ok)
        count(memory, +1);
    pthread_mutex_unlock(&held.lock);
    return ok;
}

static void unreserve(const struct memory *memory)
{
    pthread_mutex_lock(&held.lock);
    count(memory, -1);
    pthread_mutex_unlock(&held.lock);
}

static int64_t page_bytes(enum memory_kind kind)
{
    int64_t huge = memory_kinds[kind].huge_pages ? limit_huge_pages("").page_bytes : 0;
    return huge > 0 ? huge : sysconf(_SC_PAGESIZE);
}

int64_t memory_rounded_bytes(enum memory_kind kind, size_t bytes)
{
    int64_t page = page_bytes(kind);
    int64_t capped = (int64_t)(bytes < ABSURD_BYTES ? bytes : ABSURD_BYTES);
    return capped ? (capped + page - 1) / page * page : page;
}

static bool refuse_mapping(const struct memory *memory, const char *call, int error,
                           struct fault *fault)
{
    if (!memory_kinds[memory->kind].huge_pages)
        return fault_call(fault, call, error);
    int64_t page = page_bytes(memory->kind);
    fault_set(fault, FAULT_UNSUPPORTED,
              "the test needs %" PRId64 " huge page(s) of %" PRId64
              " KiB and could not get them; the host has %" PRId64 " free",
              memory->bytes / page, page / 1024, limit_huge_pages("").free_count);
    return fault_hint(fault, "Reserve huge pages with `sysctl vm.nr_hugepages=N`, or set memory "
                             "to host.");
}

/* Preferred and not strict: a full node must not bring the OOM killer down on a host's real job. */
static void bind_to_node(const struct memory *memory, int node)
{
    if (node < 0 || node > numa_max_node())
        return;
    struct bitmask *nodes = numa_allocate_nodemask();
    numa_bitmask_setbit(nodes, (unsigned)node);
    if (mbind(memory->address, (size_t)memory->bytes, MPOL_PREFERRED, nodes->maskp, nodes->size + 1,
              0) != 0)
        log_debug("cannot bind memory to NUMA node %d: errno %d", node, errno);
    numa_free_nodemask(nodes);
}

/* Faults the pages in now, so that a shortage is an error here and no signal later. */
static int touch(char *address, int64_t bytes)
{
    if (madvise(address, (size_t)bytes, MADV_POPULATE_WRITE) == 0)
        return 0;
    if (errno != EINVAL)
        return errno;
    memset(address, 0, (size_t)bytes); /* Linux before 5.14 */
    return 0;
}

/* A large buffer takes seconds, in which a job or another daemon may take the same memory. Huge
 * pages are this process's from the mapping on. */
static bool populate(const struct memory *memory, struct reservation *reservation,
                     struct fault *fault)
{
    bool huge = memory_kinds[memory->kind].huge_pages;
    for (int64_t done = 0, step; done < memory->bytes; done += step) {
        step = huge ? memory->bytes : number_min(memory->bytes - done, STEP_BYTES);
        if (reservation && !huge && !reservation_check(reservation, step, fault))
            return false;
        int error = touch(memory->address + done, step);
        if (error)
            return refuse_mapping(memory, "madvise", error, fault);
        if (reservation)
            reservation_touch(reservation, huge ? 0 : step, huge ? step : 0);
    }
    return true;
}

static bool map_host(struct memory *memory, const struct memory_request *request,
                     struct fault *fault)
{
    int flags =
        MAP_PRIVATE | MAP_ANONYMOUS | (memory_kinds[memory->kind].huge_pages ? MAP_HUGETLB : 0);
    memory->address = mmap(NULL, (size_t)memory->bytes, PROT_READ | PROT_WRITE, flags, -1, 0);
    if (memory->address == MAP_FAILED)
        return refuse_mapping(memory, "mmap", errno, fault);
    bind_to_node(memory, request->numa_node);
    /* After a fork, copy-on-write would move the pages from under the NIC. */
    madvise(memory->address, (size_t)memory->bytes, MADV_DONTFORK);
    if (populate(memory, request->reservation, fault))
        return true;
    munmap(memory->address, (size_t)memory->bytes);
    return false;
}

static bool map_gpu(struct memory *memory, const struct memory_request *request,
                    struct fault *fault)
{
    memory->gpu = gpu_buffer_new(request->spec, request->nic, (size_t)memory->bytes, fault);
    if (memory->gpu)
        memory->address = (char *)(uintptr_t)gpu_buffer_address(memory->gpu);
    return memory->gpu;
}

struct memory *memory_new(const struct memory_request *request, struct fault *fault)
{
    struct memory *memory = calloc(1, sizeof *memory);
    if (!memory) {
        fault_call(fault, "calloc", ENOMEM);
        return NULL;
    }
    memory->kind = request->spec.kind;
    memory->bytes = memory_rounded_bytes(memory->kind, request->bytes);
    memory->pinned_bytes = memory->bytes + (int64_t)request->queue_bytes;
    if (reserve(memory, request->pinned_limit, fault)) {
        if (memory_is_gpu(memory->kind) ? map_gpu(memory, request, fault)
                                        : map_host(memory, request, fault))
            return memory;
        unreserve(memory);
    }
    free(memory);
    return NULL;
}

void memory_free(struct memory *memory)
{
    if (!memory)
        return;
    if (memory->gpu)
        gpu_buffer_free(memory->gpu);
    else
        munmap(memory->address, (size_t)memory->bytes);
    unreserve(memory);
    free(memory);
}

char *memory_address(const struct memory *memory)
{
    return memory->address;
}

struct gpu_use memory_gpu_use(const struct memory *memory)
{
    return memory->gpu ? gpu_buffer_use(memory->gpu) : (struct gpu_use){0};
}

struct ibv_mr *memory_register(struct memory *memory, struct ibv_pd *pd, size_t offset,
                               size_t bytes, unsigned access, struct fault *fault)
{
    if (memory->gpu)
        return gpu_buffer_register(memory->gpu, pd, offset, bytes, access, fault);
    struct ibv_mr *mr = ibv_reg_mr(pd, memory->address + offset, bytes, access);
    if (!mr)
        memlock_fail_call(fault, "ibv_reg_mr", errno);
    return mr;
}
