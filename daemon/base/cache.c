#include "base/cache.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

struct entry {
    const char *key; /* stored after the value */
    TAILQ_ENTRY(entry) link;
    int64_t used_ns;
    max_align_t value[];
};

struct cache {
    void *tree;
    TAILQ_HEAD(, entry) by_use;
    size_t count;
    size_t value_bytes;
    size_t max_count;
    int64_t max_idle_ns;
};

static int compare(const void *a, const void *b)
{
    return strcmp(((const struct entry *)a)->key, ((const struct entry *)b)->key);
}

struct cache *cache_new(size_t value_bytes, size_t max_count, int64_t max_idle_ns)
{
    struct cache *cache = malloc(sizeof *cache);
    if (!cache)
        return NULL;
    *cache = (struct cache){
        .value_bytes = value_bytes, .max_count = max_count, .max_idle_ns = max_idle_ns};
    TAILQ_INIT(&cache->by_use);
    return cache;
}

void cache_free(struct cache *cache)
{
    if (cache)
        tdestroy(cache->tree, free);
    free(cache);
}

/* Forgets idle entries, and then the oldest until at most `keep` are left. */
static void trim(struct cache *cache, size_t keep, int64_t now_ns)
{
    struct entry *entry = TAILQ_FIRST(&cache->by_use);
    while (entry && (cache->count > keep || now_ns - entry->used_ns > cache->max_idle_ns)) {
        struct entry *next = TAILQ_NEXT(entry, link);
        TAILQ_REMOVE(&cache->by_use, entry, link);
        tdelete(entry, &cache->tree, compare);
        free(entry);
        cache->count--;
        entry = next;
    }
}

void *cache_find(struct cache *cache, const char *key, int64_t now_ns)
{
    trim(cache, cache->max_count, now_ns);
    struct entry **found = tfind(&(struct entry){.key = key}, &cache->tree, compare);
    if (!found)
        return NULL;
    struct entry *entry = *found;
    entry->used_ns = now_ns;
    TAILQ_REMOVE(&cache->by_use, entry, link);
    TAILQ_INSERT_TAIL(&cache->by_use, entry, link);
    return entry->value;
}

void *cache_add(struct cache *cache, const char *key, int64_t now_ns)
{
    trim(cache, cache->max_count - 1, now_ns);
    size_t key_bytes = strlen(key) + 1;
    struct entry *entry = calloc(1, sizeof *entry + cache->value_bytes + key_bytes);
    if (!entry)
        return NULL;
    entry->key = memcpy((char *)entry->value + cache->value_bytes, key, key_bytes);
    entry->used_ns = now_ns;
    if (!tsearch(entry, &cache->tree, compare)) {
        free(entry);
        return NULL;
    }
    TAILQ_INSERT_TAIL(&cache->by_use, entry, link);
    cache->count++;
    return entry->value;
}

bool cache_is_full(const struct cache *cache)
{
    return cache->count >= cache->max_count;
}
