/* One rank's memory and queues: one small buffer, two CQs, and some queue pairs for each peer.
 * Every call blocks. */
#pragma once

#include "base/interrupt.h"
#include "collective/messages.h"
#include "rdma/open_port.h"
#include "request/request.h"

/* The longest write. The buffer has this much to send from, and then as much to be written to. */
#define RANK_CHUNK_BYTES (INT64_C(256) << 10)
/* A receiver returns this share of its credits at a time, so at most so many returns are under way,
 * and each queue pair has as many receives to spare for them. */
#define RANK_CREDIT_RETURNS 4

/* Zeroed, it is closed. */
struct rank_queues {
    const struct open_port *nic;
    struct collective_group group;
    uint32_t qps_per_peer;
    uint32_t depth; /* of each send queue */
    uint32_t inline_bytes;
    struct rank_address address; /* without its `port` */

    struct reservation *reservation;
    struct ibv_pd *pd;
    struct memory *memory;
    struct ibv_mr *mr;
    struct ibv_comp_channel *channel; /* NULL when it polls */
    struct ibv_cq *sends;
    struct ibv_cq *receives; /* a request's wr_id, on either, is the index of its queue pair */
    struct ibv_qp **qps;     /* by peer; as many as `address.qpn_count` */
};

/* Set the first three members of a closed one. It must be closed again even if this fails. */
bool rank_queues_open(struct rank_queues *queues, const struct request *request,
                      const struct config_limits *limits, const struct interrupt *interrupt,
                      struct fault *fault);
void rank_queues_close(struct rank_queues *queues);

/* Takes one peer's queue pairs to RTS, over `path`, and fills their receive queues. */
bool rank_queues_connect(struct rank_queues *queues, uint32_t index, const struct rank_peer *peer,
                         const struct open_port *path, const struct request *request,
                         struct fault *fault);

bool rank_queues_post_receive(const struct rank_queues *queues, size_t index, struct fault *fault);

int64_t rank_queues_ack_timeout_ns(const struct request *request);
