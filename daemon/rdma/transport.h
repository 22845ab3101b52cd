/* The one table of what each transport promises and needs. */
#pragma once

#include <infiniband/verbs.h>
#include <stdbool.h>

enum transport {
    TRANSPORT_RC,
    TRANSPORT_UC,
    TRANSPORT_UD,
    TRANSPORT_TCP,
    TRANSPORT_SRD,
    TRANSPORT_COUNT,
};

struct transport_traits {
    const char *name;
    enum ibv_qp_type qp_type;
    unsigned header_bytes; /* what a receive holds in front of the payload */
    bool sockets;          /* the kernel carries it, with no device and no queue pair */
    bool reliable;         /* every message arrives, or the sender learns of it */
    bool ordered;          /* messages, and the bytes of each, arrive and complete in turn */
    bool datagram;         /* it has no connection, so each request names its destination */
    bool one_packet;       /* a message is at most the path's MTU */
    bool signals_all;      /* every request must be signalled */
    bool ack_timeout;      /* the program sets when a packet is sent again */
    bool shares_receives;  /* it can have an SRQ */
    bool managed;          /* the connection manager can connect it */
};

extern const struct transport_traits transport_table[TRANSPORT_COUNT];

static inline const struct transport_traits *transport_of(enum transport transport)
{
    return &transport_table[transport];
}

/* The row of a queue pair that this daemon makes. */
const struct transport_traits *transport_of_qp_type(enum ibv_qp_type type);
