/* The lowest rate that a flow had over any one second of a run, in constant memory. All of the
 * flow's workers feed it, about once a millisecond, and it reads their sum ten times a second. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>

#define WORST_SECOND_SAMPLES 16

/* Zero it. */
struct worst_second {
    _Atomic uint64_t messages;
    _Atomic unsigned lanes_to_begin;
    _Atomic int64_t next_sample_ns; /* INT64_MAX once a lane has ended */
    pthread_mutex_t lock;           /* for the rest */
    struct worst_second_sample {
        int64_t at_ns;
        uint64_t messages;
    } samples[WORST_SECOND_SAMPLES];
    uint64_t sample_count;
    double messages_per_s;
};

/* Before each run, while no worker feeds it. */
void worst_second_reset(struct worst_second *worst, unsigned lanes);

/* Seconds count from when the last lane has begun until the first has ended. Each begins once. */
void worst_second_begin(struct worst_second *worst);
void worst_second_add(struct worst_second *worst, uint64_t messages, int64_t now_ns);
void worst_second_end(struct worst_second *worst);

/* Messages a second; NaN when the run had no whole second. */
double worst_second_rate(struct worst_second *worst);
