/* The limits at which the kernel would kill or throttle for lack of memory, and what each has
 * left. Reading them blocks. `root` goes before every path, and is "" except in tests. */
#pragma once

#include <stdint.h>

enum limit_kind {
    LIMIT_HOST,
    LIMIT_NODES, /* the NUMA nodes that a cpuset or a memory policy confines the daemon to */
    LIMIT_CGROUP,
    LIMIT_HUGETLB, /* a cgroup's limit on huge pages; other memory does not count against it */
};

struct limit {
    enum limit_kind kind;
    char name[192]; /* such as "memory.max of the cgroup /a" */
    int64_t size_bytes;
    int64_t available_bytes; /* with what the kernel can reclaim; swap is no use to pinned pages */
    int64_t exempt_huge_bytes; /* huge pages that can be had outside this limit */
};

typedef void limit_visitor(const struct limit *limit, void *arg);

/* All but LIMIT_HUGETLB. A cgroup with `enough_bytes` free is not asked what it could reclaim,
 * which is slow on a large host. What cannot be read is no limit. */
void limit_visit(const char *root, int64_t enough_bytes, limit_visitor *visit, void *arg);
void limit_visit_hugetlb(const char *root, limit_visitor *visit, void *arg);

struct huge_pages {
    int64_t page_bytes; /* the default size; 0 where there are none */
    int64_t free_count;
};

struct huge_pages limit_huge_pages(const char *root);

/* Makes this process the one that the kernel kills first. It needs no privilege; a failure is
 * logged. */
void limit_prefer_self_for_oom(void);
