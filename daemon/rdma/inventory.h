/* This host's RDMA ports as they are now. Reading blocks, so it is never done on the main thread.
 */
#pragma once

#include <infiniband/verbs.h>
#include <net/if.h>
#include <netinet/in.h>
#include <stdbool.h>

#include "base/config.h"

#define INVENTORY_NAME_BYTES 64

enum fabric {
    FABRIC_INFINIBAND,
    FABRIC_ROCE,
    FABRIC_IWARP,
};

/* One end of a path: all that is needed to open a port and to send to it. Plain data. */
struct endpoint {
    char device[INVENTORY_NAME_BYTES];
    int port;
    char rail[INVENTORY_NAME_BYTES];
    enum fabric fabric;
    int lid;
    union ibv_gid gid;
    int gid_index;
    enum ibv_gid_type gid_type;
    bool grh_required;
    char ip[INET6_ADDRSTRLEN]; /* for the connection manager and TCP; empty when it has none */
    char netdev[IF_NAMESIZE];  /* empty when it has none */
    int mtu;                   /* active, in bytes */
    int64_t link_bits_per_s;   /* 0 when unknown */
    int numa_node;             /* -1 when unknown */
    char pci[16];              /* empty when it is no PCI device */
};
