/* Which port of each host is on which rail. Hosts name their rails alone, and need not agree, so
 * this lays their ports out in one grid of hosts by rails. No I/O. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define ROSTER_MAX_RAILS 64
#define ROSTER_NAME_BYTES 64
#define ROSTER_NO_PORT UINT32_MAX

enum rail_origin {
    RAIL_BY_ORDER,
    RAIL_BY_SUBNET,
    RAIL_BY_CONFIG,
};

/* A port as its own host describes it. */
struct port_facts {
    char device[ROSTER_NAME_BYTES];
    int number;
    char pci[16];
    char link_layer[16];
    char rail[ROSTER_NAME_BYTES];
    enum rail_origin origin;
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
};

struct roster_host {
    bool answered;
    bool duplicate; /* another name of an earlier host: it takes no part */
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
    char name[ROSTER_NAME_BYTES];
    double bits_per_s;
    double usable_bits_per_s;
    double pcie_bits_per_s;
    double mtu;
    double bond_members;
};

/* A "port" elsewhere in localize/ and fleet/ is an index of `slots`. */
struct roster {
    const struct roster_host *hosts;
    uint32_t host_count;
    struct rail rails[ROSTER_MAX_RAILS];
    uint32_t rail_count;
    struct slot *slots;

    /* Rails without an active port. They are among `rails` only when they were chosen. */
    struct dead_rail {
        char name[ROSTER_NAME_BYTES];
        const struct port_facts *port; /* one of them */
    } dead_rails[ROSTER_MAX_RAILS];
    uint32_t dead_rail_count;
};

/* Rails to keep, by name or by position. With none, all are kept. */
struct rail_choice {
    size_t count;
    char names[ROSTER_MAX_RAILS][ROSTER_NAME_BYTES];
};

/* `hosts` must outlive the roster. False and a sentence in `error` when memory runs out, or when a
 * chosen rail is on no host. The roster must be freed either way. */
bool roster_build(struct roster *roster, const struct roster_host *hosts, uint32_t host_count,
                  const struct rail_choice *choice, char *error, size_t error_size);
void roster_free(struct roster *roster);

/* Places the ports of the hosts that have answered since it was built. False when out of memory. */
bool roster_admit_late_hosts(struct roster *roster);

/* Takes a rail out, which renumbers the ports. With `whole_card`, dead rails on its card go too. */
void roster_drop_rail(struct roster *roster, uint32_t rail, bool whole_card);

/* -1 when there is none. */
int roster_find_rail(const struct roster *roster, const char *name);

static inline uint32_t roster_size(const struct roster *roster)
{
    return roster->host_count * roster->rail_count;
}

static inline uint32_t roster_port(const struct roster *roster, uint32_t host, uint32_t rail)
{
    return host * roster->rail_count + rail;
}

static inline uint32_t roster_host_of(const struct roster *roster, uint32_t port)
{
    return port / roster->rail_count;
}

static inline uint32_t roster_rail_of(const struct roster *roster, uint32_t port)
{
    return port % roster->rail_count;
}

/* A lane is the rail that a link leaves on and the one that it arrives on. */
static inline uint32_t roster_lane_count(const struct roster *roster)
{
    return roster->rail_count * roster->rail_count;
}

static inline uint32_t roster_lane(const struct roster *roster, uint32_t from, uint32_t to)
{
    return roster_rail_of(roster, from) * roster->rail_count + roster_rail_of(roster, to);
}
