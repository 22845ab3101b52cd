/* What RDMA netlink tells of a device. Unlike sysfs, it answers in every network namespace that
 * sees the device. It needs no privilege. */
#pragma once

#include <infiniband/verbs.h>

#include "host/counters.h"
#include "rdma/netlink.h"

/* Adds what sysfs has under the port's `hw_counters`. Blocks. */
void nldev_read_counters(struct ibv_device *device, int port, struct counters *counters);

/* Who else could be sending on a device. */
struct holders {
    bool listed;     /* false when the kernel would not tell, or may have left some out */
    char first[96];  /* in words; empty when there is nobody */
    bool has_kernel; /* the list had something of the kernel's */
};

/* Processes other than this one that have a protection domain, which all queue pairs need. The
 * kernel lists those of other containers too. Cheap, but it blocks. */
struct holders nldev_find_processes(struct ibv_device *device);

/* Parts of the kernel, such as file systems, that have a connection on the port. The driver may
 * ask its firmware about each queue pair, so this is slow while there are many. */
struct holders nldev_find_kernel_connections(struct ibv_device *device, int port);

/* The parsers of the three replies above, as callbacks for netlink_ask. */
int nldev_read_counters_reply(const struct nlmsghdr *reply, void *counters);
int nldev_read_domains_reply(const struct nlmsghdr *reply, void *holders);
int nldev_read_queue_pairs_reply(const struct nlmsghdr *reply, void *holders);
