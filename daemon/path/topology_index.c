#include <inttypes.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/mailbox.h"
#include "base/text.h"
#include "path/topology_internal.h"

struct indexed_key {
    uint32_t value;
    char key[];
};

/* How a key spells its host. */
enum spelling {
    AS_WRITTEN = '=',
    DOMAIN_DROPPED = '~',
};

static int compare_keys(const void *left, const void *right)
{
    return strcasecmp(left, right);
}

uint32_t *topology_index_find(const struct topology_whole *whole, const char *key)
{
    char *const *found = tfind(key, &whole->index, compare_keys);
    return found ? &CONTAINER_OF(*found, struct indexed_key, key)->value : NULL;
}

uint32_t *topology_index_add(struct topology_whole *whole, const char *key, uint32_t value)
{
    size_t size = strlen(key) + 1;
    struct indexed_key *entry = malloc(sizeof *entry + size);
    if (!entry)
        return NULL;
    entry->value = value;
    memcpy(entry->key, key, size);
    char *const *found = tsearch(entry->key, &whole->index, compare_keys);
    if (found && *found == entry->key)
        return &entry->value;
    free(entry);
    return found ? &CONTAINER_OF(*found, struct indexed_key, key)->value : NULL;
}

static void free_key(void *key)
{
    free(CONTAINER_OF(key, struct indexed_key, key));
}

void topology_index_free(struct topology_whole *whole)
{
    tdestroy(whole->index, free_key);
}

const char *topology_index_guid_key(char key[TOPOLOGY_KEY_BYTES], uint64_t port_guid)
{
    snprintf(key, TOPOLOGY_KEY_BYTES, "port %" PRIx64, port_guid);
    return key;
}

static const char *host_key(char key[TOPOLOGY_KEY_BYTES], enum topology_source source,
                            enum spelling spelling, const char *host, size_t length,
                            const char *adapter)
{
    snprintf(key, TOPOLOGY_KEY_BYTES, "%c%d %.*s %s", spelling, source, (int)length, host, adapter);
    return key;
}

/* The length of a name without its `:port`. */
static size_t without_port(const char *host)
{
    const char *colon = strchr(host, ':');
    return colon && colon == strrchr(host, ':') ? (size_t)(colon - host) : strlen(host);
}

/* The length of a name without its domain; an address has none. */
static size_t without_domain(const char *host, size_t length)
{
    const char *dot = memchr(host, '.', length);
    return dot && strspn(host, "0123456789.") < length ? (size_t)(dot - host) : length;
}

uint32_t *topology_index_add_host(struct topology_whole *whole, enum topology_source source,
                                  const char *host, const char *adapter, uint32_t value)
{
    char key[TOPOLOGY_KEY_BYTES];
    size_t length = strlen(host);
    size_t bare = without_domain(host, length);
    uint32_t *held =
        topology_index_find(whole, host_key(key, source, AS_WRITTEN, host, length, adapter));
    if (held)
        return held;
    held = topology_index_add(whole, key, value);
    if (!held || bare == length)
        return held;
    uint32_t *by_bare = topology_index_add(
        whole, host_key(key, source, DOMAIN_DROPPED, host, bare, adapter), value);
    if (by_bare && *by_bare != value)
        *by_bare = TOPOLOGY_NONE; /* it is in several domains */
    return by_bare ? held : NULL;
}

static const uint32_t *find_loosely(const struct topology_whole *whole, enum topology_source source,
                                    const char *host, const char *adapter)
{
    char key[TOPOLOGY_KEY_BYTES];
    size_t length = without_port(host);
    size_t bare = without_domain(host, length);
    const uint32_t *found =
        topology_index_find(whole, host_key(key, source, AS_WRITTEN, host, length, adapter));
    /* Names in two different domains are two hosts. */
    enum spelling spelling = bare < length ? AS_WRITTEN : DOMAIN_DROPPED;
    return found ? found
                 : topology_index_find(whole, host_key(key, source, spelling, host, bare, adapter));
}

const uint32_t *topology_index_find_host(const struct topology_whole *whole,
                                         enum topology_source source, const char *const hosts[2],
                                         const char *adapter)
{
    char key[TOPOLOGY_KEY_BYTES];
    const uint32_t *found = NULL;
    for (int i = 0; i < 2 && !found; i++)
        if (hosts[i])
            found = topology_index_find(
                whole, host_key(key, source, AS_WRITTEN, hosts[i], strlen(hosts[i]), adapter));
    for (int i = 0; i < 2 && !found; i++)
        if (hosts[i])
            found = find_loosely(whole, source, hosts[i], adapter);
    return found;
}

const char *topology_index_rail(char adapter[TOPOLOGY_NAME_BYTES], const char *rail)
{
    if (strncasecmp(rail, "rail", strlen("rail")) == 0)
        rail += strlen("rail");
    text_format(adapter, TOPOLOGY_NAME_BYTES, "rail%s", rail + strspn(rail, " _-"));
    return adapter;
}
