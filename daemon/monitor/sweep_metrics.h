/* The latest sweep that this host coordinated and that has ended, as Prometheus metrics. Main
 * thread only. */
#pragma once

#include "monitor/exposition.h"
#include "sweep/fields.h"
#include "sweep/sweeps.h"

#define SWEEP_METRICS_MAX_SUSPECTS 64

/* What suspects share, for there may be many on one leaf. */
struct sweep_suspect_labels {
    char scope[16];
    char reason[32];
    char switches[512];
};

/* Plain data. */
struct sweep_metrics {
    int64_t ended_ms; /* 0 while there is none */
    char id[SWEEP_ID_BYTES];
    char verdict[16];
    char pattern[24];
    char kind[16];
    double passed; /* each NaN for a sweep that ended before it had a plan */
    double failed;
    double inconclusive;
    double suspects;
    struct sweep_suspect_labels labels[SWEEP_METRICS_MAX_SUSPECTS]; /* no two are alike */
    size_t label_count;
    struct store *store;
};

/* Keeps a zeroed `latest` up to date, beginning with the history. It must outlive the other two. */
void sweep_metrics_follow(struct sweep_metrics *latest, struct sweeps *sweeps, struct store *store);

void sweep_metrics_expose(const struct sweep_metrics *latest, struct exposition *out);
