/* The routers that one RoCE v2 flow passes, found with UDP datagrams that have its addresses, ports
 * and traffic class, and a rising TTL. It needs no privilege, and none of them reaches the peer. */
#pragma once

#include "base/interrupt.h"
#include "path/topology.h"
#include "rdma/path_end.h"

struct trace_flow {
    union ibv_gid from; /* an address of this host */
    union ibv_gid to;
    char netdev[IF_NAMESIZE];
    uint16_t source_port;
    uint8_t traffic_class;
    uint32_t flow_label; /* for the IPv6 header, which some switches hash too */
};

/* Plain data. Zeroed, nothing could be told. */
struct trace {
    uint8_t count; /* of the routers between the two hosts, whether they answered or not */
    struct in6_addr hops[TOPOLOGY_MAX_HOPS]; /* IPv4 is mapped; all zero where none answered */
    bool open_ended; /* the peer never answered, so there may be more routers than `count` */
};

/* The UDP source port of a flow with this label. */
static inline uint16_t trace_source_port(uint32_t flow_label)
{
    return (uint16_t)(0xc000 | ((flow_label & 0x3fff) ^ (flow_label >> 14)));
}

/* Fills a trace for each flow, side by side. It blocks, at most until `deadline_ns`, or until
 * nothing has answered for about 2 s. `interrupt` may be NULL. Any thread. */
void trace_run(const struct trace_flow *flows, struct trace *traces, size_t count,
               int64_t deadline_ns, const struct interrupt *interrupt);
