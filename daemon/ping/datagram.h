/* A UD queue pair that sends to any port. Only the first bytes of a datagram mean anything, and the
 * rest is padding. One thread at a time uses it, and its calls block. */
#pragma once

#include "base/interrupt.h"
#include "rdma/open_port.h"

#define DATAGRAM_HEAD_BYTES 64
#define DATAGRAM_ROUTES 128

struct datagram_qp;

/* What an address handle is made from. It has no padding, so routes compare as bytes. */
struct datagram_route {
    union ibv_gid gid;
    uint32_t flow_label;
    uint32_t qpn;
    uint16_t lid;
    uint16_t grh_required;
    uint16_t traffic_class;
    uint16_t service_level;
};

/* `nic` must outlive it. NULL and `fault` on failure. */
struct datagram_qp *datagram_qp_new(const struct open_port *nic, struct fault *fault);
void datagram_qp_free(struct datagram_qp *qp); /* takes NULL */
uint32_t datagram_qp_number(const struct datagram_qp *qp);

/* The route's number, which is below DATAGRAM_ROUTES, or -1. One that is new, or was made before
 * `oldest_ns`, takes the number of the one that has been unused for longest, and on RoCE may wait a
 * second for its next hop. */
int datagram_find_route(struct datagram_qp *qp, const struct datagram_route *route,
                        int64_t oldest_ns);

/* `head` has DATAGRAM_HEAD_BYTES, and `bytes` is at most the MTU. */
bool datagram_send(struct datagram_qp *qp, int route, const void *head, uint32_t bytes);

/* Fills `head` and returns the datagram's length. -1 at the deadline, when interrupted, or once the
 * queue pair has failed. */
int datagram_receive(struct datagram_qp *qp, void *head, const struct interrupt *interrupt,
                     int64_t deadline_ns);
