/* A UD queue pair that sends to any port. Only the first bytes of a datagram mean anything, and the
 * rest is padding. One thread at a time uses it, unless a call says otherwise, and calls block. */
#pragma once

#include "base/interrupt.h"
#include "rdma/open_port.h"

#define DATAGRAM_HEAD_BYTES 64
#define DATAGRAM_WIRE_BYTES 128 /* more than the headers of any packet */
#define DATAGRAM_ROUTES 128
#define DATAGRAM_MAX_LIST 16
#define DATAGRAM_SENDERS 16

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

/* One to be sent. */
struct datagram {
    const void *head; /* DATAGRAM_HEAD_BYTES */
    uint32_t bytes;   /* at most the MTU */
};

enum datagram_use {
    DATAGRAM_PINGING,
    DATAGRAM_ANSWERING,
    DATAGRAM_MESH, /* answering too, and with the NIC's clock if there is one */
};

/* `nic` must outlive it. NULL and `fault` on failure. */
struct datagram_qp *datagram_qp_new(const struct open_port *nic, enum datagram_use use,
                                    struct fault *fault);
void datagram_qp_free(struct datagram_qp *qp); /* takes NULL */

/* Destroys the queue pairs alone, so that no send uses an address handle any more. */
void datagram_qp_stop(struct datagram_qp *qp);

uint32_t datagram_qp_number(const struct datagram_qp *qp);

/* Sender 0 is the queue pair itself. The others only send, for a NIC that takes its UDP source port
 * from the queue pair. Makes that sender if need be, and returns its queue pair's number, or 0.
 * One other thread may call it. */
uint32_t datagram_open_sender(struct datagram_qp *qp, unsigned sender);

/* For any thread. On RoCE it may wait a second for the next hop. The caller destroys the result
 * before datagram_qp_free. */
struct ibv_ah *datagram_create_address(const struct datagram_qp *qp,
                                       const struct datagram_route *route, struct fault *fault);

/* The number of a route that the queue pair keeps, which is below DATAGRAM_ROUTES, or -1. One that
 * is new, or was made before `oldest_ns`, takes the number of the one unused for longest. */
int datagram_find_route(struct datagram_qp *qp, const struct datagram_route *route,
                        int64_t oldest_ns);

bool datagram_send(struct datagram_qp *qp, int route, const void *head, uint32_t bytes);

/* Sends are numbered from 0. These count those that were posted, and that have completed. */
uint64_t datagram_posted(const struct datagram_qp *qp);
uint64_t datagram_completed(struct datagram_qp *qp);

/* As of the last datagram_completed. */
bool datagram_has_room(const struct datagram_qp *qp, size_t count);

/* Posts up to DATAGRAM_MAX_LIST at once. False, with none posted, when the send queue is full. */
bool datagram_send_list(struct datagram_qp *qp, unsigned sender, struct ibv_ah *ah, uint32_t qpn,
                        const struct datagram *list, size_t count);

#define DATAGRAM_FAILED (-1) /* the queue pair has failed, or the wait was interrupted */
#define DATAGRAM_TIMEOUT (-2)

/* Fills `head`, and returns the datagram's length or one of the above. With `may_spin` it polls for
 * a moment before it sleeps. */
int datagram_receive(struct datagram_qp *qp, void *head, const struct interrupt *interrupt,
                     int64_t deadline_ns, bool may_spin);

/* Once a send or a receive has failed, every later one does. */
bool datagram_has_failed(const struct datagram_qp *qp);

/* Whether so many were waiting by the last receive that the NIC may have had to drop some. */
bool datagram_is_backlogged(const struct datagram_qp *qp);

/* The rest is about the NIC's clock, and makes no call to the device. */
bool datagram_is_stamped(const struct datagram_qp *qp);

/* When the last datagram that was received arrived. */
uint64_t datagram_arrival_ticks(const struct datagram_qp *qp);

/* False until datagram_completed has counted that send, and again some dozens of sends later. */
bool datagram_departure_ticks(const struct datagram_qp *qp, uint64_t send, uint64_t *ticks);

/* At most INT32_MAX, which is also what a negative span gives. */
int64_t datagram_ns_between(const struct datagram_qp *qp, uint64_t from_ticks, uint64_t to_ticks);
