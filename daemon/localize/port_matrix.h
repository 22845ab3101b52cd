/* Which port of each host is on which rail. Hosts name their rails alone, and need not agree, so
 * this lays their ports out in one grid of hosts by rails. No I/O. */
#pragma once

#include "host/port.h"

#define PORT_MATRIX_MAX_RAILS 64
#define PORT_MATRIX_NAME_BYTES 64
#define PORT_MATRIX_NO_PORT UINT32_MAX

/* A port as its own host describes it. */
struct port_facts {
    char device[PORT_MATRIX_NAME_BYTES];
    int number;
    char pci[16];
    enum fabric fabric;
    char rail[PORT_MATRIX_NAME_BYTES];
    enum rail_source rail_source;
    int order; /* among the host's ports, by PCI address */
    bool active;
    bool virtual_function;
    bool reached;             /* it has passed a test with another host before */
    double bits_per_s;        /* these four are 0 when unknown */
    double usable_bits_per_s; /* see struct port */
    double pcie_bits_per_s;   /* as far as its link rate can use it */
    double mtu;
    double bond_members; /* 0 unless it is a bond */
    double flaps;        /* since its counters were last cleared */
    char saturated[40];  /* a damage counter that is stuck at its maximum; else empty */

    /* For finding it in the fabric; see struct port. */
    uint64_t port_guid;
    int lid;
    char netdev[IF_NAMESIZE];
    char base_netdev[IF_NAMESIZE];
    union ibv_gid routed_gid; /* its address in its gateway's subnet, or zero */
    int routed_gid_index;
    struct neighbour neighbour;
    bool datagrams_ignore_labels;
};

struct port_matrix_host {
    bool answered;
    bool duplicate; /* another name of an earlier host: it takes no part */
    bool late;      /* it first answered after the rails were laid out */
    size_t port_count;
    struct port_facts *ports;
};

enum slot_state {
    SLOT_EMPTY,   /* nothing is there, and nothing should be */
    SLOT_UNKNOWN, /* the host did not answer */
    SLOT_MISSING,
    SLOT_DOWN,
    SLOT_ACTIVE,
};

struct slot {
    enum slot_state state;
    const struct port_facts *facts; /* NULL when there is no port */
};

/* Each figure is what most of its ports have. */
struct rail {
    char name[PORT_MATRIX_NAME_BYTES];
    double bits_per_s;
    double usable_bits_per_s;
    double pcie_bits_per_s;
    double mtu;
    double bond_members;
};

/* A "port" elsewhere in localize/ and sweep/ is an index of `slots`. */
struct port_matrix {
    const struct port_matrix_host *hosts;
    uint32_t host_count;
    struct rail rails[PORT_MATRIX_MAX_RAILS];
    uint32_t rail_count;
    struct slot *slots;

    /* Rails without an active port. They are among `rails` only when they were chosen. */
    struct dead_rail {
        char name[PORT_MATRIX_NAME_BYTES];
        const struct port_facts *port; /* one of them */
    } dead_rails[PORT_MATRIX_MAX_RAILS];
    uint32_t dead_rail_count;
};

/* Rails to keep, by name or by position. With none, all are kept. */
struct rail_choice {
    size_t count;
    char names[PORT_MATRIX_MAX_RAILS][PORT_MATRIX_NAME_BYTES];
};

/* `hosts` must outlive the port matrix. False and a sentence in `error` when memory runs out, or
 * when a chosen rail is on no host. The port matrix must be freed either way. */
bool port_matrix_build(struct port_matrix *matrix, const struct port_matrix_host *hosts,
                       uint32_t host_count, const struct rail_choice *choice, char *error,
                       size_t error_size);
void port_matrix_free(struct port_matrix *matrix);

/* Places the ports of the hosts that have answered since it was built. False when out of memory. */
bool port_matrix_admit_late_hosts(struct port_matrix *matrix);

/* Takes a rail out, which renumbers the ports. With `whole_card`, dead rails on its card go too. */
void port_matrix_drop_rail(struct port_matrix *matrix, uint32_t rail, bool whole_card);

/* -1 when there is none. */
int port_matrix_find_rail(const struct port_matrix *matrix, const char *name);

static inline uint32_t port_matrix_size(const struct port_matrix *matrix)
{
    return matrix->host_count * matrix->rail_count;
}

static inline uint32_t port_matrix_port(const struct port_matrix *matrix, uint32_t host,
                                        uint32_t rail)
{
    return host * matrix->rail_count + rail;
}

static inline uint32_t port_matrix_host_of(const struct port_matrix *matrix, uint32_t port)
{
    return port / matrix->rail_count;
}

static inline uint32_t port_matrix_rail_of(const struct port_matrix *matrix, uint32_t port)
{
    return port % matrix->rail_count;
}

/* A rail pair is the rail that a link leaves on and the one that it arrives on. */
static inline uint32_t port_matrix_rail_pair_count(const struct port_matrix *matrix)
{
    return matrix->rail_count * matrix->rail_count;
}

static inline uint32_t port_matrix_rail_pair(const struct port_matrix *matrix, uint32_t from,
                                             uint32_t to)
{
    return port_matrix_rail_of(matrix, from) * matrix->rail_count + port_matrix_rail_of(matrix, to);
}
