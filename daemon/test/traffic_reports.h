/* What the two sides of a test tell each other of the traffic that they have caused, since the
 * target of a write or a read cannot count it. Any thread may call these. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

#include "base/clock.h"

/* How often the sides of a test that may stand down trade reports. */
#define TRAFFIC_REPORT_NS (30 * NS_PER_MS)

/* Bounds on what one side has caused since it attached: sent, then received. */
struct traffic_report {
    double most[2];
    double least[2];
    int64_t known_ns; /* on this host's clock; `most` holds until then */
    bool running;
};

/* A report on its way to the other side, on whose clock its `known_ns` is. */
struct traffic_news {
    int64_t now_ns; /* on the sender's clock; 0 when there is no report */
    struct traffic_report report;
};

/* Starts zeroed, but for its lock. */
struct traffic_reports {
    pthread_mutex_t lock;
    bool trades;
    bool hurries;
    struct traffic_report ours;
    struct traffic_report theirs;
    int64_t peer_ahead_ns; /* the peer's clock is ahead of this host's by at least so much */
    bool peer_heard;
};

void traffic_reports_clear(struct traffic_reports *reports);

void traffic_reports_set_ours(struct traffic_reports *reports, const struct traffic_report *ours,
                              bool hurries);
struct traffic_report traffic_reports_theirs(struct traffic_reports *reports);

/* Ours, for the other side, and then theirs. */
struct traffic_news traffic_reports_write(struct traffic_reports *reports);
void traffic_reports_read(struct traffic_reports *reports, const struct traffic_news *news);

/* Whether reports are due every TRAFFIC_REPORT_NS. */
bool traffic_reports_hurry(struct traffic_reports *reports);
