#include "engine/footprint.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/number.h"
#include "engine/batching.h"
#include "engine/queues.h"
#include "rdma/sysfs.h"

#define KIB INT64_C(1024)
#define MIB (KIB * KIB)

/* Its stacks, its event loop, and its lanes with their histogram. */
#define THREAD_BYTES (192 * KIB)
#define REGISTRATION_BYTES (2 * KIB)
/* The page tables, and the driver's and the NIC's lists of pages, take under 1/64 of a buffer. */
#define PAGE_LIST_DIVISOR 64
/* An allowance for what a GPU's library keeps in host memory. */
#define GPU_CONTEXT_BYTES (256 * MIB)
#define SOCKET_BYTES (16 * KIB)
/* Hosts are tuned to allow far more than a round trip within a cluster makes a buffer grow to. */
#define LIKELY_SOCKET_BUFFER_BYTES (8 * MIB)
/* More than any host has, and small enough to be added up. */
#define ABSURD_BYTES (INT64_C(1) << 50)

/* The last of a TCP setting's three numbers, or 0. */
static int64_t read_tcp_maximum(const char *name)
{
    char text[96], *rest = text;
    int64_t value = 0;
    sysfs_read_text("/proc/sys/net/ipv4", name, text, sizeof text);
    for (int i = 0; i < 3; i++)
        value = strtoll(rest, &rest, 10);
    return number_clamp(value, 0, INT32_MAX);
}

static int64_t socket_buffer_bytes(const struct plan *plan, enum end end)
{
    int64_t most = read_tcp_maximum(end == END_ACTIVE ? "tcp_wmem" : "tcp_rmem");
    int64_t bytes =
        most ? number_min(most, LIKELY_SOCKET_BUFFER_BYTES) : LIKELY_SOCKET_BUFFER_BYTES;
    if (plan_streams(plan))
        return plan->qps * bytes;
    /* A worker has one message under way at a time. */
    return plan->threads * number_min(2 * (int64_t)plan->largest_size, bytes);
}

static int64_t sockets_bytes(const struct plan *plan)
{
    int64_t sockets = 0, buffers = 0;
    for (int end = END_ACTIVE; end <= END_PASSIVE; end++)
        if (plan->ends[end]) {
            sockets += plan->qps * SOCKET_BYTES;
            buffers += socket_buffer_bytes(plan, end);
        }
    int64_t host_most = read_tcp_maximum("tcp_mem") * sysconf(_SC_PAGESIZE);
    return sockets + (host_most ? number_min(buffers, host_most) : buffers);
}

struct memory_need footprint_of_threads(unsigned threads, enum memory_kind kind)
{
    return (struct memory_need){.bytes = memory_is_gpu(kind) ? GPU_CONTEXT_BYTES : 0,
                                .later_bytes = threads * THREAD_BYTES};
}

void footprint_add_buffer(struct memory_need *need, enum memory_kind kind, size_t bytes)
{
    if (memory_is_gpu(kind))
        return;
    int64_t buffer = number_min(memory_rounded_bytes(kind, bytes), ABSURD_BYTES);
    *(memory_kinds[kind].huge_pages ? &need->huge_bytes : &need->bytes) += buffer;
    need->bytes += buffer / PAGE_LIST_DIVISOR;
}

static void add_end(struct memory_need *need, const struct plan *plan, enum end end)
{
    struct buffers buffers;
    buffers_lay_out(&buffers, plan);
    footprint_add_buffer(need, plan->memory.kind, buffers_bytes(&buffers));

    size_t round = end == END_ACTIVE && plan_streams(plan) ? batching_longest_round(plan) : 1;
    size_t prebuilt = round * (sizeof(struct ibv_send_wr) + sizeof(struct ibv_sge));
    need->bytes += (int64_t)(plan->qps * (sizeof(struct conn) + prebuilt));
    if (end == END_ACTIVE)
        need->bytes += (int64_t)(sizeof(uint64_t) * plan->kept_samples * plan->qps);
    if (plan_transport(plan)->sockets)
        return;
    need->bytes += queues_bytes(plan, end);
    if (plan->mr_per_buffer)
        need->bytes +=
            number_min((int64_t)buffers.regions * buffers.slots, BUFFERS_MAX_REGISTRATIONS) *
            REGISTRATION_BYTES;
}

struct memory_need footprint_of(const struct plan *plan)
{
    struct memory_need need = footprint_of_threads(plan->threads, plan->memory.kind);
    for (int end = END_ACTIVE; end <= END_PASSIVE; end++)
        if (plan->ends[end])
            add_end(&need, plan, end);
    if (plan_transport(plan)->sockets)
        need.later_bytes += sockets_bytes(plan);
    return need;
}
