#include "engine/verb.h"

#define RC (1U << TRANSPORT_RC)
#define UC (1U << TRANSPORT_UC)
#define UD (1U << TRANSPORT_UD)
#define TCP (1U << TRANSPORT_TCP)
#define SRD (1U << TRANSPORT_SRD)

const struct verb verb_table[VERB_COUNT] = {
    [VERB_WRITE] = {"write", IBV_WR_RDMA_WRITE, IBV_WR_RDMA_WRITE_WITH_IMM, RC | UC | SRD,
                    IBV_ACCESS_REMOTE_WRITE, false, false, false},
    [VERB_SEND] = {"send", IBV_WR_SEND, IBV_WR_SEND_WITH_IMM, RC | UC | UD | SRD | TCP, 0, true,
                   false, false},
    [VERB_WRITE_IMM] = {"write_imm", IBV_WR_RDMA_WRITE_WITH_IMM, IBV_WR_RDMA_WRITE_WITH_IMM,
                        RC | UC | SRD, IBV_ACCESS_REMOTE_WRITE, true, false, false},
    [VERB_SEND_IMM] = {"send_imm", IBV_WR_SEND_WITH_IMM, IBV_WR_SEND_WITH_IMM, RC | UC | UD | SRD,
                       0, true, false, false},
    [VERB_READ] = {"read", IBV_WR_RDMA_READ, IBV_WR_RDMA_READ, RC | SRD, IBV_ACCESS_REMOTE_READ,
                   false, true, false},
    [VERB_FETCH_ADD] = {"fetch_add", IBV_WR_ATOMIC_FETCH_AND_ADD, IBV_WR_ATOMIC_FETCH_AND_ADD, RC,
                        IBV_ACCESS_REMOTE_ATOMIC, false, true, true},
    [VERB_CMP_SWAP] = {"cmp_swap", IBV_WR_ATOMIC_CMP_AND_SWP, IBV_WR_ATOMIC_CMP_AND_SWP, RC,
                       IBV_ACCESS_REMOTE_ATOMIC, false, true, true},
};
