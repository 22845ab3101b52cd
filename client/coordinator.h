/* What `sweep` and `accept` share: their hosts, and the one of them that runs the request. */
#pragma once

#include "base/hostlist.h"
#include "http.h"

/* The members of a struct flag. */
#define HOSTFILE_FLAG                                                                              \
    "hostfile", "FILE", "Read hosts from this file, one a line; - is standard input"
#define TOPOLOGY_FLAG                                                                              \
    "topology", "FILE",                                                                            \
        "A map of the fabric: ibnetdiscover's or dump_fts's output, Slurm's topology, or a "       \
        "cabling plan in CSV; give it again for a further file"
#define VIA_FLAG                                                                                   \
    "via", "HOST",                                                                                 \
        "The daemon that runs it; by default the first host that answers, of those tried in 30 s"

/* Puts the hosts of the argument and of --hostfile in `hosts` and in the body. With neither, and if
 * they are `needed`, it takes the Slurm job's. False after printing what is wrong. */
bool coordinator_gather_hosts(struct invocation *invocation, bool needed, struct hostlist *hosts);

/* False when `http` says why not. */
bool coordinator_open(struct http *http, const struct invocation *invocation,
                      const struct hostlist *hosts);

/* Starts the invocation's body in `collection`, prints its id, and gives the exit status. */
int coordinator_detach(const struct invocation *invocation, struct http *http,
                       const char *collection);
