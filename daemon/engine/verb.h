/* The vocabulary of a test, and the one table of what each verb needs. */
#pragma once

#include <infiniband/verbs.h>
#include <stdbool.h>

#include "rdma/transport.h"

enum kind {
    KIND_BANDWIDTH,
    KIND_LATENCY,
    KIND_PING,
};

enum completion {
    COMPLETION_ADAPTIVE,
    COMPLETION_EVENT,
    COMPLETION_POLL,
};

enum posting {
    POSTING_AUTO,
    POSTING_POST_SEND,
    POSTING_WR,     /* ibv_wr_* */
    POSTING_DIRECT, /* past the provider */
};

enum verb_id {
    VERB_WRITE,
    VERB_SEND,
    VERB_WRITE_IMM,
    VERB_SEND_IMM,
    VERB_READ,
    VERB_FETCH_ADD,
    VERB_CMP_SWAP,
    VERB_COUNT,
};

#define VERB_ATOMIC_BYTES 8

struct verb {
    const char *name;
    enum ibv_wr_opcode opcode;
    enum ibv_wr_opcode numbered_opcode; /* its form that carries a sequence number as immediate */
    unsigned transports;                /* a bit for each enum transport */
    unsigned remote_access;             /* what the passive end must allow */
    bool needs_receive;
    bool fetches; /* the data comes back in the completion: read and the atomics */
    bool atomic;
};

extern const struct verb verb_table[VERB_COUNT];

static inline bool verb_runs_on(const struct verb *verb, enum transport transport)
{
    return verb->transports >> transport & 1U;
}
