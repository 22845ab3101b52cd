/* This host's RDMA ports as they are now. Reading blocks, so it is never done on the main thread.
 */
#pragma once

#include "base/config.h"
#include "rdma/path_end.h"
#include "rdma/pci.h"
#include "rdma/routes.h"

#define INVENTORY_PCI_BYTES 16
#define INVENTORY_MAX_ROUTES 32
#define INVENTORY_MAX_PKEYS 16

/* Why a port, or a whole device, is no rail. It is then listed, but never used or judged. */
enum exclusion {
    EXCLUSION_NONE,
    EXCLUSION_CONFIG,
    EXCLUSION_NO_ROCE, /* a switchdev uplink or representor, or RoCE is switched off */
    EXCLUSION_NVSWITCH_BRIDGE,
    EXCLUSION_OTHER_NAMESPACE, /* so are all of its GIDs */
    EXCLUSION_NO_VERBS,        /* a management device such as smi0 */
    EXCLUSION_WITHHELD,        /* from this container or service */
    EXCLUSION_COUNT,
};

enum rail_source {
    RAIL_SOURCE_PCI_ORDER,
    RAIL_SOURCE_SUBNET,
    RAIL_SOURCE_CONFIG,
};

/* A way to address a port. On RoCE the GID is the IP address. On InfiniBand and iWARP the first GID
 * appears once for each IP address of the port's interfaces. */
struct port_address {
    union ibv_gid gid;
    int gid_index;
    enum ibv_gid_type gid_type;
    bool has_ip;
    struct subnet ip;
    unsigned ifindex; /* 0, and `netdev` empty, when it has no interface */
    char netdev[IF_NAMESIZE];

    /* Only in a port list. The way to an address that is not among them is unknown. */
    struct peer_route *peer_routes;
    size_t peer_route_count;
};

struct port {
    char device[PORT_NAME_BYTES];
    uint64_t guid; /* its device's; 0 when unknown */
    int number;
    enum fabric fabric;
    enum ibv_port_state state;
    int physical_state;
    int lid;
    int sm_lid;
    bool grh_required;
    int mtu;
    int max_mtu;
    int64_t link_bits_per_s; /* 0 when unknown */
    int bond_members;        /* the links that make up that rate; 0 unless it is a bond */
    int bond_members_down;   /* not among those */
    int numa_node;           /* -1 when unknown */
    char pci[INVENTORY_PCI_BYTES];
    bool virtual_function;               /* of a card that this host has too */
    uint16_t pkeys[INVENTORY_MAX_PKEYS]; /* on InfiniBand, the first of its table */
    size_t pkey_count;

    /* From port_rates_read, and 0 when unknown. */
    double pcie_bits_per_s;
    double usable_bits_per_s; /* the part of its link rate that it can count on; 0 for software */

    enum exclusion excluded; /* it then has no rail */
    char rail[PORT_NAME_BYTES];
    enum rail_source rail_source;
    int rail_index; /* its place in PCI order among the ports that are not excluded */

    struct port_address *addresses;
    size_t address_count;

    /* What the tables say that it reaches beyond its own subnets, to show and to name its rail.
     * With more routes than fit, a default route. */
    bool routes_known;
    struct subnet routes[INVENTORY_MAX_ROUTES];
    size_t route_count;
    bool ipv4_gateway;
    bool ipv6_gateway;
};

struct device {
    char name[PORT_NAME_BYTES];
    char sysfs_path[IBV_SYSFS_PATH_MAX];
    struct ibv_device *verbs; /* NULL when only sysfs lists it */
    enum exclusion excluded;  /* only for one that has no `ports` */
    char error[128];          /* why it, or one of its ports, is unusable; else empty */
    const char *hint;         /* what to do about that, or about its being withheld; or NULL */
    char firmware[64];
    uint64_t guid;
    uint32_t vendor_id;
    uint32_t part_id;
    int numa_node;
    char pci[INVENTORY_PCI_BYTES];
    struct port *ports;
    size_t port_count;
};

struct inventory {
    struct device *devices; /* in PCI order */
    size_t device_count;
    struct ibv_device **verbs_list;
    int list_error; /* the errno value with which libibverbs refused to list devices, or 0 */
};

/* Reads devices, ports, addresses and routes, and names the rails. Leaves no device open. NULL when
 * out of memory. */
struct inventory *inventory_read(const struct config *config);
void inventory_free(struct inventory *inventory);

/* Read apart, since only reports need it. Blocks. */
struct pci_link inventory_pci_link(const struct device *device);

/* The interface under the port's first GID that has one; empty when none has. */
const char *inventory_port_netdev(const struct port *port);

/* Whether it has an IP address that is not link-local. */
bool inventory_port_has_ip(const struct port *port);

const char *inventory_state_name(enum ibv_port_state state);
const char *inventory_exclusion_name(enum exclusion exclusion); /* NULL for none */
const char *inventory_exclusion_words(enum exclusion exclusion);
const char *inventory_fabric_name(enum fabric fabric);
const char *inventory_gid_type_name(enum ibv_gid_type type);
