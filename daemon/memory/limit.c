#include "memory/limit.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <numaif.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/cgroup.h"
#include "base/cpulist.h"
#include "base/log.h"
#include "base/number.h"
#include "base/text.h"
#include "base/textfile.h"

#define KIB INT64_C(1024)
/* cgroup v1 writes "no limit" as a number. Sums of numbers below this cannot overflow. */
#define UNLIMITED_BYTES (INT64_C(1) << 56)
#define NODES "sys/devices/system/node"

struct reader {
    const char *root;
    int64_t enough_bytes;
    int64_t huge_page_bytes;
    limit_visitor *visit;
    void *arg;
    bool above_own; /* the daemon's own cgroup has been visited */
};

/* What follows the word `label`, or NULL. */
static const char *after_label(const char *text, const char *label)
{
    for (const char *at = text; at && (at = strstr(at, label)); at++)
        if (at == text || at[-1] == '\n' || at[-1] == ' ')
            return at + strlen(label);
    return NULL;
}

static int64_t number_after(const char *text, const char *label)
{
    const char *digits = after_label(text, label);
    return digits ? number_clamp(strtoll(digits, NULL, 10), 0, UNLIMITED_BYTES / KIB) : 0;
}

static int64_t bytes_after(const char *meminfo, const char *label)
{
    return number_after(meminfo, label) * KIB;
}

/* Shared memory and tmpfs are on neither list of file pages. Dirty pages may take long to write,
 * and some of the slab that is called reclaimable is in use. */
static int64_t reclaimable(int64_t file, int64_t dirty, int64_t slab)
{
    return number_max(file - dirty, 0) + slab / 2;
}

static struct huge_pages parse_huge_pages(const char *meminfo)
{
    int64_t count =
        number_after(meminfo, "HugePages_Free:") - number_after(meminfo, "HugePages_Rsvd:");
    return (struct huge_pages){bytes_after(meminfo, "Hugepagesize:"), number_max(count, 0)};
}

struct huge_pages limit_huge_pages(const char *root)
{
    char *meminfo = textfile_read_in(root, "proc/meminfo");
    struct huge_pages pages = parse_huge_pages(meminfo);
    free(meminfo);
    return pages;
}

/* Beyond its pool the kernel refuses huge pages, unless it may make them out of other memory. */
static int64_t exempt_huge_bytes(const char *root, const char *meminfo)
{
    char *overcommit = textfile_read_in(root, "proc/sys/vm/nr_overcommit_hugepages");
    bool grows = number_after(overcommit, "") > 0;
    free(overcommit);
    struct huge_pages pool = parse_huge_pages(meminfo);
    int64_t bytes;
    return grows && !__builtin_mul_overflow(pool.free_count, pool.page_bytes, &bytes) ? bytes
                                                                                      : INT64_MAX;
}

/* Lists of nodes are written like lists of CPUs. */
static cpu_set_t read_nodes(const char *root, const char *file, const char *label)
{
    cpu_set_t nodes;
    CPU_ZERO(&nodes);
    char *text = textfile_read_in(root, file);
    const char *list = after_label(text, label);
    for (unsigned long first, last; list && cpulist_take_range(&list, &first, &last);) {
        for (; first <= last && first < CPU_SETSIZE; first++)
            CPU_SET(first, &nodes);
        list = *list == ',' ? list + 1 : NULL;
    }
    free(text);
    return nodes;
}

/* False unless some node with memory is out of the daemon's reach. */
static bool find_confinement(const char *root, cpu_set_t *nodes)
{
    cpu_set_t all = read_nodes(root, NODES "/has_memory", "");
    if (CPU_COUNT(&all) < 2)
        return false;
    cpu_set_t allowed = read_nodes(root, "proc/self/status", "Mems_allowed_list:\t");
    CPU_AND(nodes, &all, CPU_COUNT(&allowed) ? &allowed : &all);
    int policy;
    cpu_set_t bound;
    if (get_mempolicy(&policy, (unsigned long *)&bound, CPU_SETSIZE + 1, NULL, 0) == 0 &&
        (policy & UCHAR_MAX) == MPOL_BIND) /* the higher bits are flags */
        CPU_AND(nodes, nodes, &bound);
    return CPU_COUNT(nodes) && !CPU_EQUAL(nodes, &all);
}

static int64_t free_or_reclaimable(const char *meminfo)
{
    return bytes_after(meminfo, "MemFree:") +
           reclaimable(bytes_after(meminfo, "Active(file):") +
                           bytes_after(meminfo, "Inactive(file):"),
                       bytes_after(meminfo, "Dirty:") + bytes_after(meminfo, "Writeback:"),
                       bytes_after(meminfo, "SReclaimable:"));
}

static void visit_nodes(const struct reader *reader, const struct limit *host, const char *meminfo)
{
    cpu_set_t nodes;
    if (!find_confinement(reader->root, &nodes))
        return;
    struct limit limit = {.kind = LIMIT_NODES, .exempt_huge_bytes = host->exempt_huge_bytes};
    char list[96] = "";
    for (int node = 0; node < CPU_SETSIZE; node++) {
        if (!CPU_ISSET(node, &nodes))
            continue;
        char file[64];
        text_format(file, sizeof file, NODES "/node%d/meminfo", node);
        char *text = textfile_read_in(reader->root, file);
        limit.size_bytes =
            number_min(limit.size_bytes + bytes_after(text, "MemTotal:"), UNLIMITED_BYTES);
        limit.available_bytes =
            number_min(limit.available_bytes + free_or_reclaimable(text), UNLIMITED_BYTES);
        free(text);
        text_append(list, sizeof list, "%s%d", *list ? "," : "", node);
    }
    /* A node has no MemAvailable. What the kernel keeps back from the host's may all lie here. */
    int64_t kept = number_max(free_or_reclaimable(meminfo) - host->available_bytes, 0);
    limit.available_bytes = number_max(limit.available_bytes - kept, 0);
    text_format(limit.name, sizeof limit.name, "the memory of NUMA node%s %s",
                CPU_COUNT(&nodes) > 1 ? "s" : "", list);
    if (limit.size_bytes)
        reader->visit(&limit, reader->arg);
}

static void visit_host(const struct reader *reader)
{
    char *meminfo = textfile_read_in(reader->root, "proc/meminfo");
    if (after_label(meminfo, "MemAvailable:")) {
        struct limit host = {
            .kind = LIMIT_HOST,
            .name = "the host's memory",
            .size_bytes = bytes_after(meminfo, "MemTotal:"),
            .available_bytes = bytes_after(meminfo, "MemAvailable:"),
            .exempt_huge_bytes = exempt_huge_bytes(reader->root, meminfo),
        };
        reader->visit(&host, reader->arg);
        visit_nodes(reader, &host, meminfo);
    }
    free(meminfo);
}

static int64_t cgroup_bytes(const struct cgroup *cgroup, const char *file, const char *key)
{
    int64_t bytes = 0;
    cgroup_read(cgroup, file, key, &bytes);
    return number_clamp(bytes, 0, UNLIMITED_BYTES);
}

static int64_t stat_bytes(const struct cgroup *cgroup, const char *key)
{
    return cgroup_bytes(cgroup, "memory.stat", key);
}

/* Version 1 does not say how much of its kernel memory is cache, but little else grows large. */
static int64_t cgroup_reclaimable(const struct cgroup *cgroup)
{
    if (cgroup->version == 1)
        return reclaimable(
            stat_bytes(cgroup, "total_active_file") + stat_bytes(cgroup, "total_inactive_file"),
            stat_bytes(cgroup, "total_dirty") + stat_bytes(cgroup, "total_writeback"),
            cgroup_bytes(cgroup, "memory.kmem.usage_in_bytes", NULL));
    return reclaimable(stat_bytes(cgroup, "active_file") + stat_bytes(cgroup, "inactive_file"),
                       stat_bytes(cgroup, "file_dirty") + stat_bytes(cgroup, "file_writeback"),
                       stat_bytes(cgroup, "slab_reclaimable"));
}

/* The limit is in `file`, under `key` unless that is NULL. */
static void visit_cgroup_limit(const struct reader *reader, const struct cgroup *cgroup,
                               enum limit_kind kind, const char *file, const char *key,
                               const char *usage_file)
{
    bool huge_counts = kind == LIMIT_HUGETLB || cgroup->counts_huge_pages;
    struct limit limit = {.kind = kind, .exempt_huge_bytes = huge_counts ? 0 : INT64_MAX};
    if (!cgroup_read(cgroup, file, key, &limit.size_bytes) || limit.size_bytes < 0 ||
        limit.size_bytes >= UNLIMITED_BYTES)
        return;
    int64_t available = limit.size_bytes - cgroup_bytes(cgroup, usage_file, NULL);
    if (kind == LIMIT_CGROUP && available < reader->enough_bytes)
        available += cgroup_reclaimable(cgroup);
    limit.available_bytes = number_clamp(available, 0, limit.size_bytes);
    text_format(limit.name, sizeof limit.name, "%s of the cgroup %s", key ? key : file,
                cgroup->name);
    reader->visit(&limit, reader->arg);
}

static void visit_memory_cgroup(const struct cgroup *cgroup, void *arg)
{
    struct reader *reader = arg;
    if (cgroup->version == 2) {
        /* Above memory.high the kernel stalls the whole cgroup, and systemd-oomd may kill it. */
        visit_cgroup_limit(reader, cgroup, LIMIT_CGROUP, "memory.high", NULL, "memory.current");
        visit_cgroup_limit(reader, cgroup, LIMIT_CGROUP, "memory.max", NULL, "memory.current");
        return;
    }
    /* This one tells of ancestors that a container cannot see. */
    if (!reader->above_own)
        visit_cgroup_limit(reader, cgroup, LIMIT_CGROUP, "memory.stat", "hierarchical_memory_limit",
                           "memory.usage_in_bytes");
    reader->above_own = true;
    visit_cgroup_limit(reader, cgroup, LIMIT_CGROUP, "memory.memsw.limit_in_bytes", NULL,
                       "memory.memsw.usage_in_bytes");
    visit_cgroup_limit(reader, cgroup, LIMIT_CGROUP, "memory.limit_in_bytes", NULL,
                       "memory.usage_in_bytes");
}

void limit_visit(const char *root, int64_t enough_bytes, limit_visitor *visit, void *arg)
{
    struct reader reader = {.root = root, .enough_bytes = enough_bytes, .visit = visit, .arg = arg};
    visit_host(&reader);
    cgroup_visit(root, "memory", visit_memory_cgroup, &reader);
}

static void visit_hugetlb_cgroup(const struct cgroup *cgroup, void *arg)
{
    const struct reader *reader = arg;
    static const char *const counters[] = {".rsvd", ""}; /* pages mapped, and pages touched */
    int64_t size = reader->huge_page_bytes / KIB;
    const char *unit = "KMG";
    for (; size >= KIB && unit[1]; unit++)
        size /= KIB;
    for (size_t i = 0; i < ARRAY_LENGTH(counters); i++) {
        char file[64], usage_file[64];
        text_format(file, sizeof file, "hugetlb.%" PRId64 "%cB%s.", size, *unit, counters[i]);
        text_format(usage_file, sizeof usage_file, "%s%s", file,
                    cgroup->version == 1 ? "usage_in_bytes" : "current");
        text_append(file, sizeof file, cgroup->version == 1 ? "limit_in_bytes" : "max");
        visit_cgroup_limit(reader, cgroup, LIMIT_HUGETLB, file, NULL, usage_file);
    }
}

void limit_visit_hugetlb(const char *root, limit_visitor *visit, void *arg)
{
    struct reader reader = {
        .huge_page_bytes = limit_huge_pages(root).page_bytes, .visit = visit, .arg = arg};
    cgroup_visit(root, "hugetlb", visit_hugetlb_cgroup, &reader);
}

void limit_prefer_self_for_oom(void)
{
    static const char highest[] = "1000";
    int fd = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    if (fd < 0 || write(fd, highest, strlen(highest)) < 0)
        log_warning("cannot raise oom_score_adj (%s), so a kernel that is out of memory may kill "
                    "a job before this daemon",
                    strerror(errno));
    if (fd >= 0)
        close(fd);
}
