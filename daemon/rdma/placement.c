#include "rdma/placement.h"

#include <errno.h>
#include <numa.h>
#include <pthread.h>
#include <unistd.h>

#include "base/cpulist.h"

/* libnuma fills its table of each node's CPUs on first use, without a lock. */
static pthread_mutex_t libnuma_lock = PTHREAD_MUTEX_INITIALIZER;

/* Leaves `cpus` empty when the node is unknown. */
static void find_node_cpus(int node, cpu_set_t *cpus)
{
    CPU_ZERO(cpus);
    if (node < 0 || node > numa_max_node())
        return;
    pthread_mutex_lock(&libnuma_lock);
    struct bitmask *mask = numa_allocate_cpumask();
    if (numa_node_to_cpus(node, mask) == 0)
        for (unsigned cpu = 0; cpu < CPU_SETSIZE; cpu++)
            if (numa_bitmask_isbitset(mask, cpu))
                CPU_SET(cpu, cpus);
    numa_free_cpumask(mask);
    pthread_mutex_unlock(&libnuma_lock);
}

/* libnuma's own parser would write its complaints to stderr. */
static bool parse_list(const char *text, cpu_set_t *cpus)
{
    for (unsigned long first, last; cpulist_take_range(&text, &first, &last); text++) {
        for (unsigned long cpu = first; cpu <= last; cpu++)
            CPU_SET(cpu, cpus);
        if (*text != ',')
            return *text == '\0';
    }
    return false;
}

static bool is_subset(const cpu_set_t *part, const cpu_set_t *whole)
{
    cpu_set_t both;
    CPU_AND(&both, part, whole);
    return CPU_EQUAL(&both, part);
}

bool placement_choose(struct placement *placement, const char *cpus, int numa_node,
                      struct fault *fault)
{
    /* The process's mask: the calling thread may have been moved already. */
    cpu_set_t allowed;
    cpu_set_t own;
    if (sched_getaffinity(getpid(), sizeof allowed, &allowed) != 0 ||
        sched_getaffinity(0, sizeof own, &own) != 0)
        return fault_call(fault, "sched_getaffinity", errno);
    cpu_set_t near;
    find_node_cpus(numa_node, &near);

    *placement = (struct placement){.pinned = cpus[0] != '\0'};
    if (!placement->pinned) {
        CPU_AND(&placement->cpus, &allowed, &near);
        if (CPU_COUNT(&placement->cpus) == 0)
            placement->cpus = allowed;
    } else if (!parse_list(cpus, &placement->cpus) || !is_subset(&placement->cpus, &allowed)) {
        char list[256];
        cpulist_format(&allowed, list, sizeof list);
        fault_set(fault, FAULT_UNSUPPORTED, "cpus is \"%s\", but the daemon may only use CPUs %s",
                  cpus, list);
        return fault_hint(fault, "Choose among those, or widen the daemon's CPU affinity.");
    }
    placement->moves = placement->pinned || !CPU_EQUAL(&placement->cpus, &own);
    placement->off_node = numa_node >= 0 && !is_subset(&placement->cpus, &near);
    return true;
}

bool placement_choose_on(struct placement *placement, const char *cpus, int node, int nic_node,
                         struct fault *fault)
{
    if (node < 0)
        return placement_choose(placement, cpus, nic_node, fault);
    if (!placement_choose(placement, cpus, node, fault))
        return false;
    bool has_memory = numa_bitmask_isbitset(numa_all_nodes_ptr, (unsigned)node);
    if (!has_memory || (placement->off_node && !placement->pinned))
        return fault_set(fault, FAULT_UNSUPPORTED,
                         "numa_node is %d, but that node has no %s that the daemon may use", node,
                         has_memory ? "CPU" : "memory");
    placement->off_node = nic_node >= 0 && (placement->off_node || node != nic_node);
    return true;
}

/* -1 for a node without memory. */
static int node_of_first(const cpu_set_t *cpus)
{
    int cpu = 0;
    while (!CPU_ISSET(cpu, cpus))
        cpu++;
    pthread_mutex_lock(&libnuma_lock);
    int node = numa_node_of_cpu(cpu);
    pthread_mutex_unlock(&libnuma_lock);
    return node >= 0 && numa_bitmask_isbitset(numa_all_nodes_ptr, (unsigned)node) ? node : -1;
}

void placement_confine(struct placement *placement, const char *affinity, int nic_node, int *node)
{
    cpu_set_t wanted = {0};
    cpu_set_t allowed;
    if (placement->pinned || !parse_list(affinity, &wanted) ||
        sched_getaffinity(getpid(), sizeof allowed, &allowed) != 0)
        return;
    CPU_AND(&wanted, &wanted, &allowed);
    if (CPU_COUNT(&wanted) == 0)
        return;
    placement->moves = true;
    CPU_AND(&placement->cpus, &placement->cpus, &wanted);
    if (CPU_COUNT(&placement->cpus) > 0)
        return;
    placement->cpus = wanted;
    placement->off_node = nic_node >= 0;
    if (*node < 0)
        *node = node_of_first(&wanted);
}

void placement_leave(void)
{
    cpu_set_t allowed;
    if (sched_getaffinity(getpid(), sizeof allowed, &allowed) == 0)
        sched_setaffinity(0, sizeof allowed, &allowed);
}

bool placement_enter(const struct placement *placement, unsigned index, struct fault *fault)
{
    cpu_set_t cpus = placement->cpus;
    if (placement->pinned) {
        unsigned turn = index % (unsigned)CPU_COUNT(&cpus);
        unsigned seen = 0;
        for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
            if (CPU_ISSET(cpu, &cpus) && seen++ != turn)
                CPU_CLR(cpu, &cpus);
    }
    return !placement->moves || sched_setaffinity(0, sizeof cpus, &cpus) == 0 ||
           fault_call(fault, "sched_setaffinity", errno);
}
