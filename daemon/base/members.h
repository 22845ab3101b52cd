/* The fleet's hosts at one moment: an immutable, reference-counted snapshot that any thread may
 * read. fleet/membership.h has the current one. */
#pragma once

#include "base/config.h"

struct members {
    /* As users know them. [fleet] hosts keeps its order, and the other sources are sorted, so
     * every host has the same one. */
    struct hostlist names;
    char **addresses; /* one for each name, with a port or not; NULL where the names are called */
    char **failures;  /* for each name, NULL or why its temporary daemon did not start; or NULL */
    bool known;       /* false, with no names, until the source has answered for the first time */

    const struct topology *topology; /* by the nodes' labels, or NULL; see members_topology */
    void (*release_topology)(const struct topology *topology);
};

/* Empty and known, for its maker to fill in with what it then owns. NULL when out of memory. */
struct members *members_new(void);

/* The same with a copy of `hosts`, which are called by their names. */
struct members *members_of(const struct hostlist *hosts);

const struct members *members_ref(const struct members *members);

/* Takes NULL. */
void members_unref(const struct members *members);

/* Where the host of that index is called. Lent. */
static inline const char *members_address(const struct members *members, size_t host)
{
    return members->addresses ? members->addresses[host] : members->names.names[host];
}

/* Why the host of that index cannot be called, or NULL. Lent. */
static inline const char *members_failure(const struct members *members, size_t host)
{
    return members->failures ? members->failures[host] : NULL;
}

/* From the config's files or the nodes' labels, of which a config has only one. Lent; or NULL. Two
 * snapshots have the same pointer unless a label changed. */
static inline const struct topology *members_topology(const struct members *members,
                                                      const struct config *config)
{
    return config->topology ? config->topology : members->topology;
}

bool members_equal(const struct members *one, const struct members *other);
