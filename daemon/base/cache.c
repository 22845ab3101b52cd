#include "base/cache.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

struct cache_entry {
    const char *key; /* stored after the value */
    TAILQ_ENTRY(cache_entry) link;
    int64_t used_ns;
    max_align_t value[];
};

struct cache {
    void *tree;
    TAILQ_HEAD(, cache_entry) by_use;
    size_t count;
    size_t value_bytes;
    size_t max_count;
    int64_t max_idle_ns;
};

static int compare(const void *a, const void *b)
{
    return strcmp(((const struct cache_entry *)a)->key, ((const struct cache_entry *)b)->key);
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

/* Forgets idle slots, and then the oldest until at most `keep` are left. */
static void trim(struct cache *cache, size_t keep, int64_t now_ns)
{
    struct cache_entry *slot = TAILQ_FIRST(&cache->by_use);
    while (slot && (cache->count > keep || now_ns - slot->used_ns > cache->max_idle_ns)) {
        struct cache_entry *next = TAILQ_NEXT(slot, link);
        TAILQ_REMOVE(&cache->by_use, slot, link);
        tdelete(slot, &cache->tree, compare);
        free(slot);
        cache->count--;
        slot = next;
    }
}

void *cache_find(struct cache *cache, const char *key, int64_t now_ns)
{
    trim(cache, cache->max_count, now_ns);
    struct cache_entry **found = tfind(&(struct cache_entry){.key = key}, &cache->tree, compare);
    if (!found)
        return NULL;
    struct cache_entry *slot = *found;
    slot->used_ns = now_ns;
    TAILQ_REMOVE(&cache->by_use, slot, link);
    TAILQ_INSERT_TAIL(&cache->by_use, slot, link);
    return slot->value;
}

void *cache_add(struct cache *cache, const char *key, int64_t now_ns)
{
    trim(cache, cache->max_count - 1, now_ns);
    size_t key_bytes = strlen(key) + 1;
    struct cache_entry *slot = calloc(1, sizeof *slot + cache->value_bytes + key_bytes);
    if (!slot)
        return NULL;
    slot->key = memcpy((char *)slot->value + cache->value_bytes, key, key_bytes);
    slot->used_ns = now_ns;
    if (!tsearch(slot, &cache->tree, compare)) {
        free(slot);
        return NULL;
    }
    TAILQ_INSERT_TAIL(&cache->by_use, slot, link);
    cache->count++;
    return slot->value;
}

bool cache_is_full(const struct cache *cache)
{
    return cache->count >= cache->max_count;
}
