/* Confirms a path with RC writes on a throwaway queue pair, under this daemon's own timer, and
 * sees roughly how fast it is. Both ends make one, connect it, then run it. Every call blocks. */
#pragma once

#include "base/interrupt.h"
#include "rdma/open_port.h"

struct path_probe;

struct path_probe_address {
    uint32_t qpn;
    uint32_t rkey;
    uint64_t base;
};

struct path_probe_result {
    int largest_packet; /* payload bytes that passed; 0 when nothing did */
    int64_t round_trip_ns;
    double bytes_per_s; /* a low estimate; 0 when it was not asked for */
};

/* `nic` must outlive it. */
struct path_probe *path_probe_new(const struct open_port *nic, struct path_probe_address *address,
                                  struct fault *fault);
void path_probe_free(struct path_probe *probe);

bool path_probe_connect(struct path_probe *probe, const struct path_probe_address *remote,
                        uint32_t flow_label, struct fault *fault);

/* Waits up to `patience_ns` for each write. A path that passes nothing is a result, not a
 * failure. */
bool path_probe_run(struct path_probe *probe, bool measure_rate, int64_t patience_ns,
                    const struct interrupt *interrupt, struct path_probe_result *result,
                    struct fault *fault);
