#pragma once

#include <infiniband/verbs.h>
#include <net/if.h>
#include <netinet/in.h>
#include <stdbool.h>

#define PORT_NAME_BYTES 64
#define VENDOR_MELLANOX 0x02c9

/* Two ports can talk in a partition if at least one of them has this bit. */
#define PKEY_FULL_MEMBER 0x8000

enum fabric {
    FABRIC_INFINIBAND,
    FABRIC_ROCE,
    FABRIC_IWARP,
    FABRIC_EFA,
};

/* One end of a path: all that is needed to open a port and to send to it. Plain data. */
struct path_end {
    char device[PORT_NAME_BYTES];
    int port;
    char rail[PORT_NAME_BYTES];
    enum fabric fabric;
    int lid;
    union ibv_gid gid;
    int gid_index;
    enum ibv_gid_type gid_type;
    bool grh_required;
    char ip[INET6_ADDRSTRLEN]; /* for the connection manager and TCP; empty when it has none */
    char netdev[IF_NAMESIZE];  /* empty when it has none */
    int mtu;                   /* in bytes: the port's, or less where its route takes less */
    int64_t link_bits_per_s;   /* 0 when unknown */
    double usable_bits_per_s;  /* as in struct port; known only to the initiator */
    int bond_members;          /* likewise */
    int numa_node;             /* -1 when unknown */
    char pci[16];              /* empty when it is no PCI device */
};

/* Whether ports of this kind are addressed by IP, through an Ethernet interface. */
static inline bool fabric_is_ethernet(enum fabric fabric)
{
    return fabric == FABRIC_ROCE || fabric == FABRIC_IWARP;
}

static inline int pkey_partition(int key)
{
    return key & (PKEY_FULL_MEMBER - 1);
}
