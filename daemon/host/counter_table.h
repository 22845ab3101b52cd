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

/* Only the kinds less than this can show a fault. Congestion alone is none. */
#define COUNTER_FAULT_KINDS (COUNTER_FLAP + 1)

/* How often an Ethernet interface has lost its link. */
#define COUNTER_OF_CARRIER "carrier_down_count"

/* A byte counter is COUNTER_OTHER; see struct byte_counters for those. */
enum counter_kind counter_kind_of(const char *name);

/* Its common name; NULL for COUNTER_OTHER. */
const char *counter_kind_name(enum counter_kind kind);

/* Whether it counts loss or damage. */
bool counter_means_errors(const char *name);

/* Whether it counts a loss that no counter on the other host shows. */
bool counter_is_one_ended(const char *name);

/* Whether it rises whenever an RC queue pair retransmits. */
bool counter_tells_of_resends(const char *name);

/* Whether it counts the congestion notifications that arrived and were not acted on. */
bool counter_is_ignored_cnps(const char *name);

#define COUNTER_PRIORITIES 8

/* The Ethernet priority whose bytes it counts in that direction, or -1. */
int counter_priority_of_bytes(const char *name, bool received);

/* Whether it is a narrow counter that has stopped at its maximum. */
bool counter_is_saturated(const char *name, uint64_t value);

/* Which of an interface's thousands of ethtool statistics are about the wire. */
bool counter_is_wanted_statistic(const char *name);

/* If this counter marks a driver that updates its byte counters only at intervals, that interval.
 * Else 0. */
int64_t counter_refresh_ns(const char *name);

/* One way in which a driver counts a port's RDMA bytes. */
struct byte_counters {
    const char *names[2][2]; /* sent, then received: one name, or two that add up */
    unsigned unit;
};

/* The known ways, best first. NULL past the last. */
const struct byte_counters *counter_table_bytes(size_t index);
