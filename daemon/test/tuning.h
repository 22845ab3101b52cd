/* Fits a request to the two devices and to the link that the probe saw, and turns it into the
 * engine's plan. It only computes. */
#pragma once

#include "path/path.h"
#include "rdma/efa.h"
#include "rdma/open_port.h"
#include "request/outline.h"

/* What the initiator settles for both sides, beyond the request's own fields. */
struct tuning {
    int64_t depth; /* of the send queues; the request's stays unset when it is to be fitted */
    int64_t round_trip_ns;
    double bytes_per_s[2]; /* by enum direction */
    int64_t loss_timeout_ns;
    double
        late_ack_s; /* an ACK's wait, if the timeout asked for is shorter; not sent to the peer */
    uint64_t secret;
};

struct device_limits {
    char device[PORT_NAME_BYTES];
    int64_t qps;
    int64_t depth;
    int64_t reads;
    int64_t message_bytes;
    bool atomics;
    bool srq;
    struct srd_limits srd; /* only on EFA */
};

struct device_limits tuning_device_limits(const struct open_port *nic);

/* Settles the verb, the transport, the way to connect, the partition, the MTU, the sizes and the
 * queue pairs for a pair of ports. */
bool tuning_fit_path(struct request *request, const struct path *path, struct fault *fault);

/* What a request that has been fitted to these ports can count on; 0 when unknown. */
double tuning_usable_bits_per_s(const struct request *request, const struct path_end ends[2]);

/* Settles the rest, and on SRD the verb and the sizes, given `tuning->round_trip_ns` and
 * `tuning->bytes_per_s`. Fails with `unsupported`, and the side, where a device falls short. */
bool tuning_fit_link(struct request *request, const struct device_limits limits[2],
                     struct tuning *tuning, struct fault *fault);

/* How long the messages in flight take in the slower direction, once `tuning->depth` is settled. */
double tuning_queue_s(const struct request *request, const struct tuning *tuning);

/* The messages for each queue pair that warm up a run of `size` in less than `warmup_s`, or 0 when
 * its warm-up goes by the clock. */
uint64_t tuning_warmup_messages(const struct request *request, const struct tuning *tuning,
                                int64_t size);

/* Fills in all of `plan` but its placement and its limit on memory. False when a peer sent a
 * request that is not settled, or a tuning that does not suit it. */
bool tuning_make_plan(const struct request *request, const struct tuning *tuning, enum role role,
                      struct plan *plan);

static inline uint32_t tuning_first_psn(const struct tuning *tuning)
{
    return (uint32_t)(tuning->secret >> 40);
}
