/* What a collective's coordinator tells a host's ranks, and what they answer, with the tables that
 * send it. Release what codec_read has filled with codec_clear. */
#pragma once

#include "base/codec.h"
#include "base/fault.h"
#include "collective/schedule.h"
#include "host/port_list.h"
#include "result/summary.h"

#define RANK_MAX_PORTS 64 /* of one host */
#define RANK_MAX_RING 16384
#define RANK_MAX_ALL_TO_ALL 1024

/* In the order in which they are asked for. Every host must finish a step before any gets the next.
 * After `probe` or any earlier step, `prepare` may come again, with other groups. */
enum rank_step {
    /* Takes all the ports at once, or else gives back any that it holds. */
    RANK_TRY_PORTS,
    /* Queues for them. So that nothing deadlocks, only while every host whose instance is later, by
     * strcmp, holds none. It waits until the next order comes. */
    RANK_AWAIT_PORTS,
    RANK_RELEASE_PORTS,
    RANK_OPEN,    /* opens the devices, and looks for others' traffic as `if_in_use` says */
    RANK_PREPARE, /* makes memory and queue pairs */
    RANK_CONNECT,
    RANK_PROBE, /* sends full packets to each peer; a blocked path fails within some seconds */
    RANK_RUN,   /* every size, with barriers over RDMA; then it reads the counters */
    RANK_STEP_COUNT,
};

/* How to reach a rank. The coordinator only passes it on, through rank_address_for. */
struct rank_address {
    json_t *port;
    uint64_t buffer;
    uint32_t key;
    uint32_t credits; /* the messages that each queue pair takes before it gives more */
    uint32_t *qpns;   /* equally many for each peer */
    size_t qpn_count;
};

struct rank_peer {
    char host[HOSTLIST_NAME_BYTES]; /* as the coordinator calls it */
    struct rank_address address;
    uint32_t flow_label; /* of its first queue pair, the others counting up; 0 for the request's */
};

/* One port's part in an order. */
struct rank_port_order {
    char device[PORT_NAME_BYTES];
    int port;
    uint32_t ranks; /* `prepare`: of its group; with less than 2 the port takes no further part */
    uint32_t rank;
    uint32_t qps;            /* `prepare`: for each peer, the same in the whole group; 0 for one */
    struct rank_peer *peers; /* `connect`: in the order of collective_peer_rank */
    size_t peer_count;
};

/* Every order lists the same ports in the same order. */
struct rank_order {
    enum rank_step step;
    /* `connect`: the coordinator's, from allowlist_digest. Ranks make no call that allow_peers
     * could refuse, so a host with another list connects only to the names and addresses in it. */
    uint64_t allow_peers;
    struct rank_port_order *ports;
    size_t port_count;
};

/* What was sent to one peer at one size. bytes / busy_s is the link's own rate: it leaves out the
 * time that the rank spent waiting for others. */
struct rank_link {
    uint64_t bytes;
    double
        busy_s; /* for which some were posted and not acknowledged, less the way there and back */
};

/* One size, without its warm-up. The group's time for an operation is the longest of its ranks'
 * `elapsed_s`, over `iterations`, which is the same for all. */
struct rank_size {
    uint64_t iterations;
    double elapsed_s;
    double waited_s;         /* of that, for a CPU */
    struct rank_link *links; /* for the first peer in a ring, and else for each */
    size_t link_count;
};

struct rank_port_status {
    /* It takes no further part, until the next `prepare` if it got that far. `side` is local or
     * path, and the detail names the peer. */
    struct fault fault;
    /* The ranks whose links failed: all of them in `probe`, and else the first. The fault is
     * `secondary` when that peer only fell silent, as it does once it has failed itself. */
    uint32_t *failed_ranks;
    size_t failed_rank_count;

    struct rank_address address; /* after `prepare` */
    int mtu;                     /* after `connect`: the least of its paths' */
    /* After `connect`: its routes have changed how it is reached, so `prepare` must come again. */
    bool has_new_address;

    uint64_t sizes_done;     /* so far, during `run` */
    struct rank_size *sizes; /* once it has left `run`: those that it finished */
    size_t size_count;
    struct summary_end end; /* likewise: its counters, and whether others used the port */
};

struct rank_status {
    bool done;          /* every port has finished the last order, or failed */
    bool holds_ports;   /* the outcome of `try_ports` */
    char holder[64];    /* another that has one of the ports, when it does not hold them */
    struct fault fault; /* of the whole host, which has then ended: interrupted, or a bad order */
    double pause_s;     /* the longest for which the daemon did not run, during `run` */
    struct rank_port_status *ports; /* as in the orders */
    size_t port_count;
};

extern const struct codec_member rank_order_members[];
extern const struct codec_member rank_status_members[];

/* The part of `whole`, the address of the rank of `group`, that the rank `peer` needs. It borrows
 * from `whole`. */
struct rank_address rank_address_for(const struct rank_address *whole,
                                     struct collective_group group, uint32_t peer);
