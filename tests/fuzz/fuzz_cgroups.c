/* The kernel's files about memory and cgroups. One input is the text of them all, since each
 * reader passes over the lines of the others. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "memory/limit.h"
#include "targets.h"

#define PATH_BYTES 96

static char root[] = "/tmp/rdmabench-fuzz-XXXXXX";
static const char *const directories[] = {"proc", "proc/self", "c", "c/a"};
static const char *const files[] = {
    "proc/meminfo",   "proc/self/cgroup",        "proc/self/mountinfo", "c/memory.max",
    "c/a/memory.max", "c/memory.limit_in_bytes", "c/memory.current",    "c/memory.stat"};

static const char *path_of(const char *name, char path[PATH_BYTES])
{
    text_format(path, PATH_BYTES, "%s/%s", root, name);
    return path;
}

static void remove_tree(void)
{
    char path[PATH_BYTES];
    for (size_t i = 0; i < ARRAY_LENGTH(files); i++)
        unlink(path_of(files[i], path));
    for (size_t i = ARRAY_LENGTH(directories); i--;)
        rmdir(path_of(directories[i], path));
    rmdir(root);
}

/* Returns the one file that all of `files` are. */
static FILE *make_tree(void)
{
    char path[PATH_BYTES], first[PATH_BYTES];
    FUZZ_CHECK(mkdtemp(root) && atexit(remove_tree) == 0);
    for (size_t i = 0; i < ARRAY_LENGTH(directories); i++)
        FUZZ_CHECK(mkdir(path_of(directories[i], path), 0700) == 0);
    FILE *file = fopen(path_of(files[0], first), "we");
    FUZZ_CHECK(file);
    for (size_t i = 1; i < ARRAY_LENGTH(files); i++)
        FUZZ_CHECK(link(first, path_of(files[i], path)) == 0);
    return file;
}

static void check_limit(const struct limit *limit, void *found_cgroup)
{
    fuzz_refused(limit->name);
    FUZZ_CHECK(limit->size_bytes >= 0 && limit->available_bytes >= 0);
    FUZZ_CHECK(limit->exempt_huge_bytes >= 0);
    *(bool *)found_cgroup |= limit->kind == LIMIT_CGROUP;
}

bool fuzz_cgroups(char *text, size_t size)
{
    static FILE *file;
    static bool odd;
    if (!file)
        file = make_tree();
    rewind(file);
    FUZZ_CHECK(fwrite(text, 1, size, file) == size && fflush(file) == 0);
    FUZZ_CHECK(ftruncate(fileno(file), (off_t)size) == 0);
    /* Under the same root as last time, the mounts would not be read again. */
    char path[PATH_BYTES];
    odd = !odd;
    bool found_cgroup = false;
    limit_visit(path_of(odd ? "." : "./.", path), INT64_MAX, check_limit, &found_cgroup);
    return found_cgroup;
}
