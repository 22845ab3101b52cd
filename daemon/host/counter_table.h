/* What each driver's counters mean. It goes by their names alone, so it also serves for results
 * that another host sent or that were stored. docs/counters.md has the same table. No I/O. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum counter_kind {
    COUNTER_OTHER,
    COUNTER_LOSS,   /* packets were lost or sent again, anywhere between the two ports */
    COUNTER_DAMAGE, /* what came over this port's own cable was damaged */
    COUNTER_FLAP,   /* the link went down */
    COUNTER_ECN,    /* packets arrived with a mark of congestion */
    COUNTER_CNP_SENT,
    COUNTER_CNP_RECEIVED,
    COUNTER_PAUSE_SENT,
    COUNTER_PAUSE_RECEIVED,
    COUNTER_KIND_COUNT,
};

/* The kinds below this can tell of a fault. Congestion alone never does. */
#define COUNTER_FAULT_KINDS (COUNTER_FLAP + 1)

/* How often an Ethernet interface has lost its link. */
#define COUNTER_OF_CARRIER "carrier_down_count"

/* COUNTER_OTHER for bytes too, which are in struct byte_counters. */
enum counter_kind counter_kind_of(const char *name);

/* Its common name; NULL for COUNTER_OTHER. */
const char *counter_kind_name(enum counter_kind kind);

/* Whether it is of loss or of damage. */
bool counter_means_errors(const char *name);

/* Whether it is of a loss that no counter at the other end shows. */
bool counter_is_one_ended(const char *name);

/* Whether it rises whenever a queue pair on RC goes back to a lost packet. */
bool counter_tells_of_resends(const char *name);

/* Whether it is a narrow counter that has stopped at its maximum. */
bool counter_is_saturated(const char *name, uint64_t value);

/* Which of an interface's thousands of ethtool statistics are about the wire. */
bool counter_is_wanted_statistic(const char *name);

/* A port that has this counter has its bytes brought up to date only so often. Else 0. */
int64_t counter_refresh_ns(const char *name);

/* One way in which a driver counts a port's RDMA bytes. */
struct byte_counters {
    const char *names[2][2]; /* sent, then received: one name, or two that add up */
    unsigned unit;
};

/* The best first, and NULL after the last. */
const struct byte_counters *counter_table_bytes(size_t index);
