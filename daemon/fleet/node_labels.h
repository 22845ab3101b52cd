/* The topology labels of a cluster's nodes. No I/O. */
#pragma once

#include "fleet/fleet_keys.h"
#include "fleet/json_stream.h"

/* Starts zeroed but for `keys`, which it borrows. */
struct node_labels {
    const struct label_keys *keys;
    struct topology_labelled_host *nodes; /* those with the leaf's label, sorted once `whole` */
    size_t count;
    bool whole; /* the list has ended */
};

/* A stream that reads a list of nodes, or of their metadata. */
struct json_stream node_labels_list_stream(struct node_labels *labels);

bool node_labels_equal(const struct node_labels *one, const struct node_labels *other);

/* Leaves only `keys`. */
void node_labels_clear(struct node_labels *labels);
