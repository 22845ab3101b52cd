/* How much a test puts on the wire, and what follows for how it shares a port. */
#pragma once

#include "engine/engine.h"
#include "request/request.h"

/* What a queue pair has sent beyond its last acknowledgement. Soft-RoCE allows 128 packets, and on
 * a NIC this passes in far less than the time between two readings of a counter. */
#define VOLUME_UNACKNOWLEDGED_BYTES (512.0 * 1024)

/* A `request` here has been fitted to its path. */

/* Whether its probe must find the link's rate, which takes megabytes. */
bool volume_probes_rate(const struct request *request);

/* What any other probe of so many flow labels can send each way; 0 for that one. */
double volume_of_probe_at_most(const struct request *request, size_t labels);

/* Whether it is a ping that is light enough to skip the queue. */
bool volume_is_light_ping(const struct request *request);

/* What such a ping sends each way, its probe included. 0 for every other test. */
double volume_of_light_ping(const struct request *request, size_t labels);

/* The same, if every packet is sent as often as it can be. */
double volume_of_light_ping_at_most(const struct request *request, size_t labels);

/* Whether it refuses or leaves a port that carries others' traffic. */
bool volume_yields(const struct request *request);

/* Bounds on the bytes that one host's active end has caused in a run: sent, then received. */
struct volume {
    double most[2];   /* by the time of the progress */
    double least[2];  /* by now */
    double posted[2]; /* once all that was posted has gone */
    double resend[2]; /* what one lost packet can add */
};

struct volume volume_of_run(const struct plan *plan, const struct open_port *nic, uint32_t size,
                            const struct progress *progress);

/* At most what so many RC writes, of so many bytes together, make their sender send and receive. */
void volume_of_writes(double messages, double bytes, int mtu, double cost[2]);

/* Whether only the device's counters tell how much was sent again. */
bool volume_has_resends(const struct plan *plan, const struct open_port *nic);
