/* One datagram of a trace, and the ICMP error that it draws. The kernel hands those to an ordinary
 * UDP socket. Nothing here waits. */
#pragma once

#include "path/trace.h"

struct trace_datagram {
    const struct trace_flow *flow; /* for all but the ports */
    uint16_t source_port;          /* 0 for any */
    uint16_t port;
    int ttl;
    uint64_t token; /* its payload, which is too short to be taken for a RoCE packet */
};

enum trace_answer {
    TRACE_ANSWER_NONE,
    TRACE_ANSWER_EXPIRED, /* at a router */
    TRACE_ANSWER_ARRIVED, /* at the peer */
};

/* Returns a socket, which the caller polls and closes; or -1, as when the source port is in use. */
int trace_socket_send(const struct trace_datagram *datagram);

/* Reads one error. Those of other datagrams, such as an earlier one from this port, are none. */
enum trace_answer trace_socket_read(int fd, const struct trace_datagram *datagram,
                                    struct in6_addr *sender);
