#include "service/watch.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/text.h"
#include "base/textfile.h"
#include "localize/mesh_marks.h"

#define LOOK_NS (2 * NS_PER_S)
#define RARELY_LOOKS 32
#define MOST_FILES (6 + CONFIG_MAX_PATHS)
#define SMALL_BYTES ((size_t)64 << 10)

static size_t list_files(const struct config *config, const char *paths[MOST_FILES])
{
    const char *const fixed[] = {config->path,
                                 config->token_file,
                                 config->read_token_file,
                                 config->tls.certificate_file,
                                 config->tls.key_file,
                                 config->tls.ca_file};
    size_t count = 0;
    for (size_t i = 0; i < ARRAY_LENGTH(fixed); i++)
        if (fixed[i])
            paths[count++] = fixed[i];
    for (size_t i = 0; i < config->topology_files.count; i++)
        paths[count++] = config->topology_files.items[i];
    return count;
}

/* The kubelet keeps a volume's files in a directory such as ..2026_01_31_12_00_00.123. */
static bool is_in_kubelet_volume(const char *path)
{
    char *real = realpath(path, NULL);
    bool found = real && strstr(real, "/..");
    free(real);
    return found;
}

bool watch_is_wanted(const struct config *config)
{
    if (config_line(config, "watch_files"))
        return config->watch_files;
    const char *paths[MOST_FILES];
    for (size_t i = list_files(config, paths); i-- > 0;)
        if (is_in_kubelet_volume(paths[i]))
            return true;
    return false;
}

/* Small files go by their text, since the kubelet writes all of a volume anew when one changes. */
static uint64_t stamp_file(uint64_t earlier, const char *path)
{
    struct stat status = {0};
    char facts[128];
    char *text =
        stat(path, &status) == 0 && S_ISREG(status.st_mode) && (size_t)status.st_size < SMALL_BYTES
            ? textfile_read_up_to(path, SMALL_BYTES, facts, sizeof facts)
            : NULL;
    text_format(facts, sizeof facts, "%llu %lld %lld %ld", (unsigned long long)status.st_ino,
                (long long)status.st_size, (long long)status.st_ctim.tv_sec,
                status.st_ctim.tv_nsec);
    uint64_t stamp = fault_digest(fault_digest(earlier, path), text ? text : facts);
    if (text)
        explicit_bzero(text, strlen(text));
    free(text);
    return stamp;
}

uint64_t watch_stamp(const struct config *config)
{
    const char *paths[MOST_FILES];
    uint64_t stamp = 1;
    for (size_t i = list_files(config, paths); i-- > 0;)
        stamp = stamp_file(stamp, paths[i]);
    return stamp;
}

static void look(struct job *job)
{
    struct watch *watch = CONTAINER_OF(job, struct watch, job);
    watch->stamp = watch_stamp(watch->looked_at);
}

/* A refused config is tried again, since what it lacked may be a file that only it names. */
static bool is_due(unsigned same_looks)
{
    return same_looks > 0 &&
           ((same_looks & (same_looks - 1)) == 0 || same_looks % RARELY_LOOKS == 0);
}

static void take_look(struct job *job)
{
    struct watch *watch = CONTAINER_OF(job, struct watch, job);
    bool is_current = watch->looked_at == watch->config;
    config_unref(watch->looked_at);
    watch->looked_at = NULL;
    if (!is_current)
        return;
    watch->same_looks = watch->stamp == watch->seen ? watch->same_looks + 1 : 0;
    watch->seen = watch->stamp;
    if ((watch->stamp == watch->config->files_stamp && !watch->is_owed) ||
        !is_due(watch->same_looks))
        return;
    watch->is_owed = true;
    watch->changed(watch->arg);
}

static void on_timer(void *arg)
{
    struct watch *watch = arg;
    if (watch->looked_at)
        return;
    watch->looked_at = config_ref(watch->config);
    offload_submit_low(watch->offload, &watch->job, look, take_look);
}

void watch_init(struct watch *watch, struct event_base *base, struct offload *offload,
                void (*changed)(void *arg), void *arg)
{
    *watch = (struct watch){.offload = offload, .changed = changed, .arg = arg};
    timer_init_periodic(&watch->timer, base, on_timer, watch);
}

void watch_set_config(struct watch *watch, const struct config *config)
{
    const struct config *old = watch->config;
    watch->config = config && config->files_stamp ? config_ref(config) : NULL;
    config_unref(old);
    watch->seen = 0;
    watch->is_owed = false;
    if (watch->config)
        timer_start(&watch->timer, LOOK_NS);
    else
        timer_stop(&watch->timer);
}
