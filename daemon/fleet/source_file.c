/* [fleet] hosts_file */
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/address.h"
#include "base/clock.h"
#include "base/hostfile.h"
#include "base/number.h"
#include "base/text.h"
#include "base/textfile.h"
#include "fleet/source_internal.h"

#define MAX_BYTES ((size_t)16 << 20)
#define STILL_MS 1000 /* a file that changed more lately may be half written */
#define MOST_READINGS 3

static bool same_version(const struct stat *one, const struct stat *other)
{
    return one->st_ino == other->st_ino && one->st_size == other->st_size &&
           one->st_mtim.tv_sec == other->st_mtim.tv_sec &&
           one->st_mtim.tv_nsec == other->st_mtim.tv_nsec;
}

/* The file's text, once it has stood still. */
static char *read_whole(struct source *source, const char *path, char *why)
{
    for (int i = 0; i < MOST_READINGS; i++) {
        struct stat before = {0}, after = {0};
        if (stat(path, &before) == 0 && !S_ISREG(before.st_mode)) {
            text_copy(why, SOURCE_WHY_BYTES, "is not a regular file");
            return NULL;
        }
        char *text = textfile_read_export(path, MAX_BYTES, why, SOURCE_WHY_BYTES);
        if (!text)
            return NULL;
        int64_t age_ms =
            clock_wall_ms() - before.st_mtim.tv_sec * 1000 - before.st_mtim.tv_nsec / NS_PER_MS;
        source_wait(source, (STILL_MS - number_clamp(age_ms, 0, STILL_MS)) * NS_PER_MS);
        if (stat(path, &after) == 0 && same_version(&before, &after))
            return text;
        free(text);
    }
    text_copy(why, SOURCE_WHY_BYTES, "is still being written");
    return NULL;
}

static bool parse(struct hostlist *hosts, const char *text, char *why)
{
    if (!hostfile_read(hosts, text))
        return text_refuse(why, SOURCE_WHY_BYTES, "is refused: %s", hosts->error);
    for (size_t i = 0; i < hosts->count; i++)
        if (!address_parse(hosts->names[i], &(struct address){0}))
            return text_refuse(why, SOURCE_WHY_BYTES,
                               "has \"%s\", which is not a host name or an address",
                               hosts->names[i]);
    return hosts->count > 0 || text_refuse(why, SOURCE_WHY_BYTES, "names no host");
}

static const struct members *read_file(struct source *source, char why[SOURCE_WHY_BYTES])
{
    const char *path = source_config(source)->fleet.hosts_file;
    char cause[SOURCE_WHY_BYTES];
    struct hostlist hosts = {0};
    struct members *members = NULL;
    char *text = read_whole(source, path, cause);
    if (!text || !parse(&hosts, text, cause))
        text_format(why, SOURCE_WHY_BYTES, "%s %s", path, cause);
    else if ((members = members_of(&hosts)))
        hostlist_sort(&members->names);
    hostlist_free(&hosts);
    free(text);
    return members;
}

void source_follow_file(struct source *source)
{
    source_poll(source, read_file);
}
