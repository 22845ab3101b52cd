/* An RDMA port of this host or of a peer, and the names that users see for its enums. No I/O. */
#pragma once

#include "host/counters.h"
#include "host/neighbour.h"
#include "rdma/path_end.h"
#include "rdma/subnet.h"

#define PORT_PCI_BYTES 16
#define PORT_GUID_BYTES 24
#define PORT_MAX_ROUTES 32
#define PORT_MAX_PKEYS 16

/* A NIC has at most this many InfiniBand ports in one PCI slot. An NVSwitch bridge has more. */
#define NVSWITCH_PORTS_OF_OTHER_CARDS 2

/* Why a port, or a whole device, is excluded: listed, but never tested or judged. */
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

enum port_use {
    PORT_NEVER_UP,
    PORT_HAS_BEEN_UP,
    PORT_ACCEPTED_DOWN, /* an operator accepted it as down, and it has not been up since */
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
    int bond_members_down;   /* not counted in `bond_members` */
    int numa_node;           /* -1 when unknown */
    char pci[PORT_PCI_BYTES];
    bool virtual_function;          /* of a card that this host has too */
    uint16_t pkeys[PORT_MAX_PKEYS]; /* on InfiniBand, the first of its table */
    size_t pkey_count;

    enum exclusion excluded; /* it then has no rail */
    char rail[PORT_NAME_BYTES];
    enum rail_source rail_source;
    int rail_index; /* its place in PCI order among the ports that are not excluded */

    struct port_address *addresses;
    size_t address_count;

    /* The destinations that the routing tables send through it, beyond its own subnets. They are
     * shown, and help to name its rail. A default route stands for those that do not fit. */
    bool routes_known;
    struct subnet routes[PORT_MAX_ROUTES];
    size_t route_count;
    bool ipv4_gateway;
    bool ipv6_gateway;
    struct in6_addr gateway;      /* on Ethernet, the one that best stands for its leaf; or zero */
    size_t routed_address;        /* of `addresses`, the one that it reaches that gateway from */
    bool datagrams_ignore_labels; /* its driver takes a UD packet's path from the queue pair */

    /* With HOST_NEIGHBOURS of host/reading.h. */
    struct neighbour neighbour;
    uint64_t port_guid;       /* on InfiniBand */
    union ibv_gid routed_gid; /* of `routed_address`, on RoCE v2; else zero */
    int routed_gid_index;
    char netdev[IF_NAMESIZE];      /* of that address, or else of its first */
    char base_netdev[IF_NAMESIZE]; /* its own, under any VLAN */

    /* With HOST_RATES of host/reading.h. Both are 0 when unknown. */
    double pcie_bits_per_s;
    double usable_bits_per_s; /* its share of its card's bandwidth; 0 for a software device */

    /* With HOST_COUNTERS, unless it is excluded. */
    struct counters counters;
    double flaps;
    char saturated[40]; /* a damage counter that is stuck at its maximum; else empty */

    /* From the port record, in a reading by host/known_ports.h. */
    enum port_use use;
    bool reached; /* it has passed a test with another host */
};

/* False when out of memory. */
bool port_add_address(struct port *port, const struct port_address *address);

/* The interface under the port's first GID that has one; empty when none has. */
const char *port_interface(const struct port *port);

/* Whether it has an IP address that is not link-local. */
bool port_has_ip(const struct port *port);

/* Empty for 0. Returns `out`. */
const char *port_format_guid(uint64_t guid, char out[PORT_GUID_BYTES]);

const char *port_state_name(enum ibv_port_state state);
const char *port_exclusion_name(enum exclusion exclusion); /* NULL for none */
const char *port_exclusion_words(enum exclusion exclusion);
const char *port_fabric_name(enum fabric fabric);
const char *port_gid_type_name(enum ibv_gid_type type);
