/* What a topology holds for its look-ups. */
#pragma once

#include <stdatomic.h>

#include "path/topology.h"

#define TOPOLOGY_DESCRIPTION_BYTES 65
#define TOPOLOGY_KEY_BYTES 400

/* What is plugged into a port of an InfiniBand switch: one of these, or neither. */
struct topology_plug {
    uint32_t cable;
    uint32_t host_port;
};

struct topology_switch_detail {
    uint64_t guid;
    struct topology_plug *plugs; /* by port number */
    uint32_t plug_count;
    uint8_t *table; /* by LID, the port that leads there, or 0 */
    uint32_t table_size;
    uint32_t host_port_count;
    bool defined; /* and not just mentioned */
    size_t text;  /* where it is defined, or else first mentioned */
    int line;
};

struct topology_host_port {
    struct topology_socket socket;
    char description[TOPOLOGY_DESCRIPTION_BYTES]; /* of an InfiniBand adapter */
    int line;
};

struct topology_whole {
    struct topology topology;
    atomic_int references;
    struct topology_switch_detail *details; /* one for each switch */
    struct topology_host_port *host_ports;
    uint32_t host_port_count;
    bool has_source[TOPOLOGY_SOURCE_COUNT];
    bool has_unnamed_hosts;
    void *index;
};

/* topology_index.c: a map from keys, whose letter case does not count, to numbers. */

/* NULL when the key is absent. */
uint32_t *topology_index_find(const struct topology_whole *whole, const char *key);

/* The key's number, which is `value` if the key is new. NULL when out of memory. */
uint32_t *topology_index_add(struct topology_whole *whole, const char *key, uint32_t value);

void topology_index_free(struct topology_whole *whole);

const char *topology_index_guid_key(char key[TOPOLOGY_KEY_BYTES], uint64_t port_guid);

/* As topology_index_add and topology_index_find, for an adapter of a host, or with "" for the host.
 * A host is found with or without its domain. Either of `hosts` may be NULL. */
uint32_t *topology_index_add_host(struct topology_whole *whole, enum topology_source source,
                                  const char *host, const char *adapter, uint32_t value);
const uint32_t *topology_index_find_host(const struct topology_whole *whole,
                                         enum topology_source source, const char *const hosts[2],
                                         const char *adapter);

/* The adapter by which a plan's rail is indexed; "0" and "rail 0" are one. */
const char *topology_index_rail(char adapter[TOPOLOGY_NAME_BYTES], const char *rail);
