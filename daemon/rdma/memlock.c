#include "rdma/memlock.h"

#include <errno.h>
#include <inttypes.h>
#include <linux/capability.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "rdma/sysfs.h"

static bool call_with_capabilities(long call, struct __user_cap_data_struct *sets)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    return syscall(call, &header, sets) == 0;
}

void memlock_use_capability(void)
{
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    struct __user_cap_data_struct *set = &sets[CAP_TO_INDEX(CAP_IPC_LOCK)];
    /* The systemd unit forbids capset, and permits nothing. */
    if (!call_with_capabilities(SYS_capget, sets) ||
        !(set->permitted & ~set->effective & CAP_TO_MASK(CAP_IPC_LOCK)))
        return;
    set->effective |= CAP_TO_MASK(CAP_IPC_LOCK);
    call_with_capabilities(SYS_capset, sets);
}

static bool has_ipc_lock(void)
{
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    if (!call_with_capabilities(SYS_capget, sets) ||
        !(sets[CAP_TO_INDEX(CAP_IPC_LOCK)].effective & CAP_TO_MASK(CAP_IPC_LOCK)))
        return false;
    /* It counts only in the first user namespace, which maps every id. */
    char map[64];
    return !sysfs_read_text("/proc/self", "uid_map", map, sizeof map) || strstr(map, "4294967295");
}

static int64_t limit_bytes(rlim_t limit)
{
    return limit > INT64_MAX ? MEMLOCK_UNLIMITED : (int64_t)limit;
}

struct memlock memlock_raise(void)
{
    struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
    getrlimit(RLIMIT_MEMLOCK, &limit);
    struct rlimit raised = {limit.rlim_max, limit.rlim_max};
    if (limit.rlim_cur != limit.rlim_max && setrlimit(RLIMIT_MEMLOCK, &raised) == 0)
        limit = raised;
    struct memlock memlock = {
        .soft_bytes = limit_bytes(limit.rlim_cur),
        .hard_bytes = limit_bytes(limit.rlim_max),
        .exempt = has_ipc_lock(),
    };
    memlock.allowed_bytes = memlock.exempt ? MEMLOCK_UNLIMITED : memlock.soft_bytes;
    return memlock;
}

bool memlock_fail_call(struct fault *fault, const char *call, int error)
{
    int64_t allowed = memlock_raise().allowed_bytes;
    if (error != ENOMEM || allowed == MEMLOCK_UNLIMITED)
        return fault_call(fault, call, error);
    return fault_set(fault, FAULT_MEMLOCK_LIMIT,
                     "%s ran out of locked memory: the buffers and queues of the running tests "
                     "need more than the %" PRId64 " bytes that the memlock limit "
                     "(RLIMIT_MEMLOCK) allows",
                     call, allowed);
}
