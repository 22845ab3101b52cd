/* Chooses the flows to trace and to test that show which part of the fabric is at fault. No I/O. */
#pragma once

#include "localize/fabric_blame.h"

/* One direction of a flow, to be traced by the host of its first port. */
struct flow_trace {
    uint32_t ends[2];
    uint32_t flow_label;
    struct trace trace; /* zeroed until it is filled in; it may stay so */
};

struct trace_list {
    struct flow_trace *items;
    size_t count;
    size_t capacity;
};

/* Of the links between switches, each direction by itself. */
struct uplink_coverage {
    uint32_t known;
    uint32_t covered;
    uint32_t rounds; /* these two are what covering them takes */
    uint32_t tests;
};
