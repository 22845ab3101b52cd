/* Confirms a path with RC writes on a throwaway queue pair for each flow label, under this daemon's
 * own timer, and sees roughly how fast it is. Both ends make one, connect it, then run it. Every
 * call blocks. */
#pragma once

#include "base/interrupt.h"
#include "rdma/open_port.h"

#define PATH_PROBE_MAX_LABELS 64

struct path_probe;

/* A set of these has a bit for each index. */
struct probed_labels {
    size_t count; /* at least 1 */
    uint32_t items[PATH_PROBE_MAX_LABELS];
};

static inline uint64_t probed_labels_all(const struct probed_labels *labels)
{
    return labels->count < 64 ? (UINT64_C(1) << labels->count) - 1 : UINT64_MAX;
}

struct path_probe_address {
    uint32_t qpns[PATH_PROBE_MAX_LABELS];
    uint32_t rkey;
    uint64_t base;
};

struct path_probe_result {
    uint64_t acknowledged; /* the labels on which a small write was */
    uint64_t received;     /* those on which the far end's small write arrived */
    uint64_t too_narrow;   /* those that passed a small write, and no full packet */
    uint64_t resent;       /* those on which a write passed only at a later attempt */

    /* Of the first label that was acknowledged. */
    int largest_packet; /* payload bytes that passed; 0 when nothing did */
    int64_t round_trip_ns;
    double bytes_per_s; /* a low estimate; 0 when it was not asked for */
};

/* `nic` must outlive it. */
struct path_probe *path_probe_new(const struct open_port *nic, const struct probed_labels *labels,
                                  struct path_probe_address *address, struct fault *fault);
void path_probe_free(struct path_probe *probe);

bool path_probe_connect(struct path_probe *probe, const struct path_probe_address *remote,
                        struct fault *fault);

/* Waits up to `patience_ns` for each write. A path that passes nothing is a result, not a
 * failure. */
bool path_probe_run(struct path_probe *probe, bool measure_rate, int64_t patience_ns,
                    const struct interrupt *interrupt, struct path_probe_result *result,
                    struct fault *fault);

/* Whether the two ends' results look like loss at random, as of a bad cable, and not like paths
 * that pass all or nothing. Some labels then fail by chance, and none proves the ports. */
bool path_probe_met_random_loss(const struct path_probe_result *one,
                                const struct path_probe_result *other);
