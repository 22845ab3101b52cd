/* This host's end of one direction of a test: its memory, and a lane for each worker. Making,
 * connecting and destroying it block, and happen while no worker runs. */
#pragma once

#include "base/interrupt.h"
#include "engine/lane.h"

/* What every flow of a test is built on; all of it is lent. */
struct flow_context {
    const struct plan *plan;
    const struct open_port *nic;
    struct ibv_pd *pd; /* NULL for TCP */
    const struct interrupt *interrupt;
};

struct flow {
    struct flow_context context;
    enum end end;
    struct buffers buffers;
    struct lane **lanes;
    struct conn **conns; /* of all lanes, by index */
    struct ibv_ah *ahs[PLAN_MAX_FLOW_LABELS];
    struct flow_address address;
    struct flow_address remote;
    unsigned inline_bytes;
};

/* `channels` has one for each worker. Call flow_close after a failure too. */
bool flow_open(struct flow *flow, const struct flow_context *context, enum end end,
               struct ibv_comp_channel *const *channels, struct fault *fault);
void flow_close(struct flow *flow);

/* Copies the address of the other end, and checks that it fits this one. */
bool flow_set_remote(struct flow *flow, const struct flow_address *remote, struct fault *fault);

struct qp_settings flow_settings(const struct flow *flow, unsigned index);

/* By the numbers that the peer sent. */
bool flow_connect_direct(struct flow *flow, struct fault *fault);

/* Takes `socket` as connection `index`, whatever happens. */
bool flow_adopt_socket(struct flow *flow, unsigned index, int socket, struct fault *fault);
