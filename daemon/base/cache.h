/* A bounded map from text to plain data, which forgets what has not been used lately. One thread.
 * A value is valid until the next call. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct cache;

/* NULL when out of memory. */
struct cache *cache_new(size_t value_bytes, size_t max_count, int64_t max_idle_ns);
void cache_free(struct cache *cache);

/* Counts as a use. NULL when absent. */
void *cache_find(struct cache *cache, const char *key, int64_t now_ns);

/* A zeroed value for a key that is absent. When full, it pushes out the least recently used. NULL
 * when out of memory. */
void *cache_add(struct cache *cache, const char *key, int64_t now_ns);

bool cache_is_full(const struct cache *cache);
