/* The peers that a daemon may talk to: names, host lists, addresses and CIDRs. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/hostlist.h"

struct allowlist_network {
    struct in6_addr address; /* IPv4 is mapped */
    int prefix;
};

/* Starts zeroed. */
struct allowlist {
    struct hostlist names;
    struct allowlist_network *networks;
    size_t network_count;
};

/* Appends the items of `text`. On failure `error` is a clause, and the list must still be freed. */
bool allowlist_add(struct allowlist *list, const char *text, char *error, size_t error_size);
void allowlist_free(struct allowlist *list);

bool allowlist_is_empty(const struct allowlist *list);

/* The same for lists that were written alike, and 0 only for an empty one. */
uint64_t allowlist_digest(const struct allowlist *list);

bool allowlist_has_address(const struct allowlist *list, const struct in6_addr *address);

/* Whether `peer`, with or without a port, is listed by name or is an address in a listed network.
 * Looks nothing up. An empty list has nobody. */
bool allowlist_has_peer(const struct allowlist *list, const char *peer);
