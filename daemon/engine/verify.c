#include "engine/verify.h"

#include <inttypes.h>
#include <string.h>

#include "engine/payload.h"

/* Reads find fixed contents. On UC and UD a slot can be overwritten before it is checked, when a
 * timeout let the sender run ahead. In both cases the payload depends on the slot alone. */
static uint64_t key_of(const struct lane *lane, const struct conn *conn, uint64_t message)
{
    const struct plan *plan = lane->plan;
    if (plan->verb->fetches || plan_is_lossy(plan))
        message &= plan_streams(plan) ? lane->buffers->slots - 1 : 0;
    return payload_key(plan->secret, conn->index, message);
}

/* The last byte of a watched write is its marker. */
static size_t checked_bytes(const struct lane *lane)
{
    return lane->run.size - (size_t)plan_watches_memory(lane->plan);
}

void verify_prepare(const struct lane *lane, const struct conn *conn, struct ibv_send_wr *wr,
                    unsigned slot, uint64_t message)
{
    const struct verb *verb = lane->plan->verb;
    char *payload = lane_payload(lane, conn, slot);
    if (verb->atomic)
        memset(payload, 0xff, VERB_ATOMIC_BYTES);
    else if (verb->fetches)
        payload_spoil(payload, checked_bytes(lane), key_of(lane, conn, message));
    else
        payload_fill(payload, checked_bytes(lane), key_of(lane, conn, message));
    if (verb->opcode == IBV_WR_ATOMIC_CMP_AND_SWP) {
        wr->wr.atomic.compare_add = message;
        wr->wr.atomic.swap = message + 1;
    }
}

static bool check_atomic(struct lane *lane, const struct conn *conn, const char *payload,
                         uint64_t message)
{
    uint64_t value;
    memcpy(&value, payload, sizeof value);
    return value == message ||
           fault_set(lane->fault, FAULT_DATA_CORRUPT,
                     "message %" PRIu64 " of queue pair %u is wrong at offset %d: %s returned "
                     "%" PRIu64 ", not %" PRIu64,
                     message, conn->index, __builtin_ctzll(value ^ message) / 8,
                     lane->plan->verb->name, value, message);
}

bool verify_check(struct lane *lane, const struct conn *conn, const char *payload, uint64_t message)
{
    if (lane->plan->verb->atomic)
        return check_atomic(lane, conn, payload, message);
    uint64_t key = key_of(lane, conn, message);
    size_t offset = payload_check(payload, checked_bytes(lane), key);
    return offset == checked_bytes(lane) ||
           fault_set(lane->fault, FAULT_DATA_CORRUPT,
                     "message %" PRIu64 " of queue pair %u (%" PRIu32 " bytes) is wrong at offset "
                     "%zu: 0x%02x, not 0x%02x",
                     message, conn->index, lane->run.size, offset, (uint8_t)payload[offset],
                     payload_byte(key, offset));
}

void verify_fill_targets(const struct plan *plan, const struct buffers *buffers)
{
    for (unsigned qp = 0; qp < buffers->regions; qp++)
        for (unsigned slot = 0; slot < buffers->slots; slot++)
            payload_fill(buffers->base + qp * buffers->region_bytes + slot * buffers->slot_bytes,
                         plan->largest_size,
                         payload_key(plan->secret, qp, plan_streams(plan) ? slot : 0));
}
