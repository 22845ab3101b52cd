/* Connects RC queue pairs through librdmacm, by iWARP's rules: post the receives first, and open
 * the connection from the end that will send first. Every call blocks. */
#pragma once

#include "base/interrupt.h"
#include "rdma/qp.h"

struct cm;

struct cm_pair {
    struct ibv_qp *qp; /* in the state that qp_init leaves */
    struct qp_settings settings;
};

struct cm_pairs {
    const struct cm_pair *items;
    unsigned count;
};

/* Listens on the local address of `nic`, which must outlive it, and stores the port number in
 * `*port`. Accepts only requests that carry `secret`. */
struct cm *cm_new(const struct open_port *nic, uint64_t secret, int *port, struct fault *fault);

/* Joins each of `dialled` to the peer's `accepted` pair of the same index, and the other way round.
 * Both hosts call it at the same time, once. */
bool cm_connect(struct cm *cm, int remote_port, struct cm_pairs dialled, struct cm_pairs accepted,
                const struct interrupt *interrupt, struct fault *fault);

/* Call it before the queue pairs are destroyed, and cm_free after. Both take NULL. */
void cm_disconnect(struct cm *cm);
void cm_free(struct cm *cm);
