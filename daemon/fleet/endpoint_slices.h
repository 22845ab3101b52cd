/* The EndpointSlices of one Service, and the members that they come to. No I/O. */
#pragma once

#include "base/members.h"
#include "fleet/json_stream.h"

#define ENDPOINT_SLICES_MAX HOSTLIST_MAX_HOSTS
/* Each host in two families, and twice while it moves between slices. */
#define ENDPOINT_SLICES_MAX_ENDPOINTS (4 * (size_t)HOSTLIST_MAX_HOSTS)
#define ENDPOINT_SLICES_VERSION_BYTES 64

/* Starts zeroed. */
struct endpoint_slices {
    struct endpoint_slice *slices;
    size_t count;
    size_t endpoint_count;
    /* From which to watch, in letters and digits. Empty when they must be listed. */
    char version[ENDPOINT_SLICES_VERSION_BYTES];
    bool changed; /* set by each change, for the owner to clear */
};

/* A stream that adds a list to empty slices, or applies the events of a watch. */
struct json_stream endpoint_slices_list_stream(struct endpoint_slices *slices);
struct json_stream endpoint_slices_watch_stream(struct endpoint_slices *slices);

/* One member for each node. NULL and a clause in `why` when there is none, or there are too many.
 */
struct members *endpoint_slices_members(const struct endpoint_slices *slices, bool prefer_ipv6,
                                        char why[JSON_STREAM_WHY_BYTES]);

/* Leaves them zeroed. */
void endpoint_slices_clear(struct endpoint_slices *slices);
