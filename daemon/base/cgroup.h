/* The control groups that this process is in, on cgroup v1, v2 or a mixture. Thread-safe. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct cgroup {
    int version;            /* 1 or 2 */
    const char *directory;  /* where its files are */
    const char *name;       /* as /proc/self/cgroup would give it */
    bool counts_huge_pages; /* as memory too: the mount option memory_hugetlb_accounting */
};

/* `cgroup` lasts only for the call. */
typedef void cgroup_visitor(const struct cgroup *cgroup, void *arg);

/* Visits this process's cgroup for `controller`, then each ancestor that is mounted here: in a
 * container that may be none. It follows a process that is moved. `root` goes before every path,
 * and is "" except in tests. */
void cgroup_visit(const char *root, const char *controller, cgroup_visitor *visit, void *arg);

/* The number that `file` starts with or, given a `key`, the one on the line "key number". False
 * if there is none, as for "max". */
bool cgroup_read(const struct cgroup *cgroup, const char *file, const char *key, int64_t *value);

/* The time for which CPU quotas have throttled this process, summed over CPUs; 0 without a quota.
 * Each call adds the largest increase among the cgroup and its ancestors since the last call, so an
 * old total in one does not hide new throttling in another. */
int64_t cgroup_throttled_ns(const char *root);
