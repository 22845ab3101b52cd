#include "base/cgroup.h"

#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "base/textfile.h"

#define MAX_CONTROLLERS 8
#define MAX_QUOTAS 16

struct location {
    int version; /* 0 if the cgroup is not mounted here */
    char name[PATH_MAX];
    char directory[PATH_MAX];
    size_t mount_length; /* the part of `directory` that is the mount point */
    bool counts_huge_pages;
};

/* A host that runs containers has thousands of mounts, so they are read only after a move. */
static struct known {
    char controller[16];
    char root[PATH_MAX];
    int version;
    struct location location;
} known[MAX_CONTROLLERS];
static pthread_mutex_t known_lock = PTHREAD_MUTEX_INITIALIZER;

/* Consumes the comma-separated `list`. */
static bool lists(char *list, const char *word)
{
    for (const char *item; (item = strsep(&list, ","));)
        if (strcmp(item, word) == 0)
            return true;
    return false;
}

/* Returns the version, or 0. A controller that no v1 hierarchy has is v2's. */
static int read_membership(const char *root, const char *controller, char name[PATH_MAX])
{
    char *text = textfile_read_in(root, "proc/self/cgroup"), *rest = text;
    int version = 0;
    for (char *line; version != 1 && (line = strsep(&rest, "\n"));) {
        (void)strsep(&line, ":");
        char *controllers = strsep(&line, ":");
        if (!line || line[0] != '/' || strlen(line) >= PATH_MAX)
            continue;
        if (*controllers && !lists(controllers, controller))
            continue;
        version = *controllers ? 1 : 2;
        memcpy(name, line, strlen(line) + 1);
    }
    free(text);
    return version;
}

/* mountinfo writes a space or a backslash as \040 or \134. */
static void unescape(char *text)
{
    char *out = text;
    while (*text) {
        if (text[0] == '\\' && strspn(text + 1, "01234567") >= 3) {
            *out++ = (char)((text[1] - '0') << 6 | (text[2] - '0') << 3 | (text[3] - '0'));
            text += 4;
        } else {
            *out++ = *text++;
        }
    }
    *out = '\0';
}

/* Whether a line of mountinfo is of the hierarchy; then `top` is the cgroup at `mount_point`. */
static bool parse_mount(char *line, const char *controller, int version, char **top,
                        char **mount_point)
{
    char *tail = strstr(line, " - ");
    if (!tail)
        return false;
    *tail = '\0';
    tail += strlen(" - ");
    const char *type = strsep(&tail, " ");
    (void)strsep(&tail, " ");
    if (strcmp(type, version == 1 ? "cgroup" : "cgroup2") != 0 ||
        (version == 1 && !lists(tail, controller)))
        return false;
    for (int field = 0; field < 4; field++)
        *top = strsep(&line, " ");
    *mount_point = strsep(&line, " ");
    if (!*mount_point)
        return false;
    unescape(*top);
    unescape(*mount_point);
    return true;
}

/* What `name` has beyond `top`: "" or "/a/b". NULL if it lies elsewhere. */
static const char *path_below(const char *top, const char *name)
{
    size_t length = strcmp(top, "/") == 0 ? 0 : strlen(top);
    const char *rest = strncmp(name, top, length) == 0 ? name + length : NULL;
    if (!rest || (*rest && *rest != '/') || strncmp(rest, "/../", 4) == 0 ||
        strcmp(rest, "/..") == 0)
        return NULL;
    return strcmp(rest, "/") == 0 ? "" : rest;
}

/* Of the mounts that show the cgroup, takes the one that shows the most ancestors. False when the
 * list of mounts cannot be read. */
static bool find_mount(const char *root, const char *controller, int version, struct location *at)
{
    char *text = textfile_read_in(root, "proc/self/mountinfo"), *rest = text;
    size_t longest = 0;
    at->version = 0;
    for (char *line, *top, *mount_point; (line = strsep(&rest, "\n"));) {
        bool counts_huge_pages = strstr(line, ",memory_hugetlb_accounting");
        if (!parse_mount(line, controller, version, &top, &mount_point))
            continue;
        const char *below = path_below(top, at->name);
        if (!below || (at->version && strlen(below) <= longest))
            continue;
        char path[PATH_MAX];
        if (snprintf(path, sizeof path, "%s%s%s", root, mount_point, below) >= (int)sizeof path ||
            access(path, X_OK) != 0)
            continue;
        at->version = version;
        at->counts_huge_pages = counts_huge_pages;
        longest = strlen(below);
        at->mount_length = strlen(path) - longest;
        memcpy(at->directory, path, strlen(path) + 1);
    }
    bool read = text != NULL;
    free(text);
    return read;
}

static void locate(const char *root, const char *controller, struct location *at)
{
    int version = read_membership(root, controller, at->name);
    at->version = 0;
    if (!version)
        return;
    pthread_mutex_lock(&known_lock);
    struct known *entry = known;
    while (entry < known + MAX_CONTROLLERS - 1 && entry->version &&
           strcmp(entry->controller, controller) != 0)
        entry++;
    if (entry->version != version || strcmp(entry->controller, controller) != 0 ||
        strcmp(entry->root, root) != 0 || strcmp(entry->location.name, at->name) != 0) {
        text_copy(entry->controller, sizeof entry->controller, controller);
        text_copy(entry->root, sizeof entry->root, root);
        entry->version = version;
        memcpy(entry->location.name, at->name, strlen(at->name) + 1);
        if (!find_mount(root, controller, version, &entry->location))
            entry->version = 0; /* so that the next call tries again */
    }
    *at = entry->location;
    pthread_mutex_unlock(&known_lock);
}

void cgroup_visit(const char *root, const char *controller, cgroup_visitor *visit, void *arg)
{
    struct location at;
    locate(root, controller, &at);
    while (at.version) {
        const char *name = at.name[0] ? at.name : "/";
        visit(&(struct cgroup){at.version, at.directory, name, at.counts_huge_pages}, arg);
        char *in_directory = strrchr(at.directory + at.mount_length, '/');
        char *in_name = strrchr(at.name, '/');
        if (!in_directory || !in_name)
            return;
        *in_directory = *in_name = '\0';
    }
}

bool cgroup_read(const struct cgroup *cgroup, const char *file, const char *key, int64_t *value)
{
    char *text = textfile_read_in(cgroup->directory, file), *rest = text;
    bool found = false;
    for (char *line; !found && (line = strsep(&rest, "\n"));) {
        if (key && (strcmp(strsep(&line, " "), key) != 0 || !line))
            continue;
        char *end;
        int64_t number = strtoll(line, &end, 10);
        found = end != line;
        if (found)
            *value = number;
    }
    free(text);
    return found;
}

static struct {
    int64_t last_ns[MAX_QUOTAS]; /* by distance from this process's cgroup */
    int64_t total_ns;
} throttled;
static pthread_mutex_t throttled_lock = PTHREAD_MUTEX_INITIALIZER;

struct growth {
    size_t level;
    int64_t most_ns;
};

static void note_throttling(const struct cgroup *cgroup, void *arg)
{
    struct growth *growth = arg;
    size_t level = growth->level++;
    bool v1 = cgroup->version == 1;
    int64_t quota, ns;
    /* The quota first: reading cpu.stat makes the kernel gather figures from every CPU. */
    if (level >= MAX_QUOTAS ||
        !cgroup_read(cgroup, v1 ? "cpu.cfs_quota_us" : "cpu.max", NULL, &quota) || quota < 0 ||
        !cgroup_read(cgroup, "cpu.stat", v1 ? "throttled_time" : "throttled_usec", &ns) || ns < 0 ||
        __builtin_mul_overflow(ns, v1 ? 1 : 1000, &ns))
        return;
    if (ns - throttled.last_ns[level] > growth->most_ns)
        growth->most_ns = ns - throttled.last_ns[level];
    throttled.last_ns[level] = ns;
}

int64_t cgroup_throttled_ns(const char *root)
{
    struct growth growth = {0};
    pthread_mutex_lock(&throttled_lock);
    cgroup_visit(root, "cpu", note_throttling, &growth);
    throttled.total_ns += growth.most_ns;
    int64_t total_ns = throttled.total_ns;
    pthread_mutex_unlock(&throttled_lock);
    return total_ns;
}
