/* The file that all processes of a fabric map. tests/harness/simnic_layout.py mirrors it.
 * It holds no lock, so a dead or frozen process cannot hold up the others. */
#ifndef SIMNIC_FABRIC_H
#define SIMNIC_FABRIC_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    MAX_HOSTS = 1024,
    MAX_PORTS = 8, /* a host; each is a device of its own */
    MAX_PROCESSES = 64,
    MAX_PATHS = 64,
    MAX_GIDS = 8,
    MAX_PKEYS = 4,
    PRIORITIES = 8,
    MAX_SWITCHES = 512,
    MAX_UPLINKS = 16, /* a switch */
    SRD_SEND_BYTES = 8928,
    SRD_RDMA_BYTES = 1 << 30,
};

typedef _Atomic uint64_t shared_u64;

enum call {
#define CALL(name) CALL_##name,
#include "calls.def"
#undef CALL
    CALL_COUNT
};

enum counter {
    XMIT_BYTES,
    RCV_BYTES,
    XMIT_PACKETS,
    RCV_PACKETS,
    PACKET_SEQ_ERR,
    OUT_OF_SEQUENCE,
    OUT_OF_BUFFER,
    ACK_TIMEOUT_ERR,
    ECN_MARKED, /* only a switch's queue moves the rest */
    CNP_SENT,
    CNP_HANDLED,
    CNP_IGNORED,
    SENT_ON_PRIORITY, /* these three have one for each priority */
    RECEIVED_ON_PRIORITY = SENT_ON_PRIORITY + PRIORITIES,
    PAUSED_ON_PRIORITY = RECEIVED_ON_PRIORITY + PRIORITIES,
    COUNTER_COUNT = PAUSED_ON_PRIORITY + PRIORITIES
};

enum object {
    OBJ_CONTEXT,
    OBJ_PD,
    OBJ_MR,
    OBJ_CHANNEL,
    OBJ_CQ,
    OBJ_SRQ,
    OBJ_QP,
    OBJ_AH,
    OBJ_PINNED_BYTES,
    OBJ_COUNT
};

enum memlock_rule {
    MEMLOCK_AS_KERNEL,
    MEMLOCK_ALWAYS,
    MEMLOCK_NEVER
};

/* One direction of a port, or of the path between two ports. All zero is a perfect one. */
struct lane {
    shared_u64 bits_per_s;
    shared_u64 burst_ns; /* how much of an idle spell may be made up at once */
    shared_u64 free_at_ns;
    shared_u64 loss_ppb;
    shared_u64 blocked_from_bytes; /* packets with this much payload, less one, are dropped */
    shared_u64 delay_ns;
};

/* The switch's queue towards a port. */
struct queue {
    shared_u64 buffer_bytes; /* 0: there is none */
    shared_u64 ecn_bytes;    /* 0: it marks nothing */
    shared_u64 lossless_priorities;
    shared_u64 clears_dscp;
    shared_u64 drops_cnps;
};

struct gid {
    uint8_t raw[16];
    uint64_t type;
};

/* An IPv4 interface. Addresses here are in host order. */
struct interface {
    char name[16];
    uint64_t index; /* 0: the port has none */
    shared_u64 address;
    shared_u64 prefix;
    shared_u64 gateway; /* 0: it needs none */
};

struct port {
    char name[32];
    char firmware[32];
    uint64_t guid;
    uint64_t link_layer; /* unspecified on EFA */
    uint64_t network;    /* only ports of one network reach each other */
    uint64_t mtu;
    uint64_t speed;
    uint64_t width;
    uint64_t pkeys[MAX_PKEYS];
    struct gid gids[MAX_GIDS];
    shared_u64 gid_changes;
    shared_u64 flaps;    /* odd while the port is down */
    shared_u64 removals; /* odd while the device is gone */
    shared_u64 open_errno;
    shared_u64 hanging_calls; /* a bit for each enum call that does not return */
    shared_u64 corrupt_countdown;
    shared_u64 corrupt_offset;
    shared_u64 corrupt_size; /* 0: a message of any size */
    struct lane send;
    struct lane receive;
    struct queue queue;
    shared_u64 ignores_cnps;
    shared_u64 leaf;     /* its switch's number; 0 in a fabric without switches */
    shared_u64 stranded; /* its address is not valid where it is plugged in */
    struct interface interface;
    uint64_t word_bytes; /* the unit in which its files count bytes */
    shared_u64 counters[COUNTER_COUNT];
};

struct call_record {
    shared_u64 count;
    shared_u64 fail_from;
    shared_u64 fail_until;
    shared_u64 fail_errno;
    shared_u64 failed;
    shared_u64 delay_ns;
};

struct host {
    uint64_t port_count;
    uint64_t max_qp;
    uint64_t max_qp_wr;
    uint64_t max_cqe;
    uint64_t max_inline;
    uint64_t max_rd_atomic;
    uint64_t max_srq;
    uint64_t atomics;
    uint64_t memlock_rule;
    uint64_t rc_paging;      /* its rc_odp_caps */
    shared_u64 access_seen;  /* every flag that memory was registered with */
    shared_u64 vectors_seen; /* a bit for each that a CQ was made on */
    uint64_t clock_khz;      /* 0: completions have no timestamps */
    uint64_t clock_wraps_ns; /* when that clock reads 0 */
    shared_u64 next_process;
    shared_u64 pids[MAX_PROCESSES];
    struct call_record calls[CALL_COUNT];
    shared_u64 objects[MAX_PROCESSES][OBJ_COUNT];
};

struct path {
    uint64_t from_lid;
    uint64_t to_lid;
    struct lane lane;
};

/* A cable from a switch to one of the next tier. Parallel ones follow each other. */
struct uplink {
    uint64_t upper; /* that switch's number */
    uint64_t lower_address;
    uint64_t upper_address;
    struct lane up;
    struct lane down;
};

struct fabric_switch {
    uint64_t tier;               /* 0 for a leaf */
    shared_u64 silent;           /* it answers no trace */
    shared_u64 loopback_address; /* it answers from this, or if 0 from where a packet came in */
    struct lane lane;            /* all that crosses it */
    uint64_t uplink_count;
    struct uplink uplinks[MAX_UPLINKS];
};

struct fabric {
    shared_u64 host_count;
    shared_u64 path_count;
    shared_u64 spraying;
    struct path paths[MAX_PATHS];
    struct port ports[MAX_HOSTS * MAX_PORTS]; /* by LID, less one */
    struct host hosts[MAX_HOSTS];
    struct fabric_switch switches[MAX_SWITCHES]; /* by number, less one */
};

/* This process's place in the fabric; constant once fabric_attach has succeeded. */
struct place {
    struct fabric *fabric;
    struct host *host;
    unsigned host_index;
    unsigned process;
    bool instant;
    char directory[80];
    char sysfs[128];
};
extern struct place here;

/* Joins the fabric that the environment names, once. Returns 0 or an errno. */
int fabric_attach(void);

/* Counts a call. Returns the errno it has to fail with (also left in errno), or 0. */
int fabric_call(enum call call);

void fabric_count(enum object object, int64_t change);
uint64_t fabric_counted(enum object object);

/* NULL when no port has that LID. */
struct port *fabric_port(unsigned lid);
unsigned fabric_lid(const struct port *port);
bool fabric_gid_is_set(const struct gid *gid);

#endif
