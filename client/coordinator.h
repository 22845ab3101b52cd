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
#define FLEET_TIMEOUT_FLAG                                                                         \
    "fleet-timeout", "TIME",                                                                       \
        "How long to wait for --min-hosts of the fleet to answer; by default 5 min"

/* Puts the hosts of the argument and of --hostfile in `hosts` and in the body. With neither, and if
 * they are `needed`, it takes the Slurm job's, or else leaves them to a named daemon's fleet. False
 * after printing what is wrong. */
bool coordinator_gather_hosts(struct invocation *invocation, bool needed, struct hostlist *hosts);

/* With --min-hosts and no hosts, it first waits for the fleet. False when `http` says why not. */
bool coordinator_open(struct http *http, const struct invocation *invocation,
                      const struct hostlist *hosts);

/* Starts the invocation's body in `collection`, prints its id, and gives the exit status. */
int coordinator_detach(const struct invocation *invocation, struct http *http,
                       const char *collection);
