/* The registered memory of one end of a flow. Each queue pair has a region, which is divided into
 * slots of one message each. Both hosts derive the same layout from the plan, so it is part of the
 * peer protocol. */
#pragma once

#include "engine/plan.h"

#define BUFFERS_CACHE_LINE 64
#define BUFFERS_MAX_REGISTRATIONS 16384

/* A round trip's two slots. */
enum {
    SLOT_OUTBOX,
    SLOT_INBOX,
};

struct buffers {
    size_t headroom; /* before a slot's payload, for UD's routing header */
    size_t slot_bytes;
    unsigned slots; /* of a region; a power of two */
    size_t region_bytes;
    unsigned regions; /* fewer than the queue pairs where they can share */
    struct memory *memory;
    char *base;
    struct ibv_mr **mrs; /* one, or one for each slot; none for TCP */
    unsigned mr_count;
};

/* Fills in the members up to `regions`, and allocates nothing. */
void buffers_lay_out(struct buffers *buffers, const struct plan *plan);

/* `pd` is NULL for TCP. `queue_bytes` count against the pinned limit while it is open. Call
 * buffers_close after a failure too. */
bool buffers_open(struct buffers *buffers, const struct plan *plan, const struct open_port *nic,
                  struct ibv_pd *pd, unsigned remote_access, size_t queue_bytes,
                  struct fault *fault);
void buffers_close(struct buffers *buffers);

static inline size_t buffers_bytes(const struct buffers *buffers)
{
    return buffers->regions * buffers->region_bytes;
}

static inline size_t buffers_round_up(size_t bytes)
{
    return (bytes + BUFFERS_CACHE_LINE - 1) & ~(size_t)(BUFFERS_CACHE_LINE - 1);
}

/* Which registration, here or at the peer, covers a slot of queue pair `qp`. */
static inline unsigned buffers_key_index(const struct buffers *buffers, unsigned qp, unsigned slot)
{
    return buffers->mr_count > 1 ? qp * buffers->slots + slot : 0;
}
