/* Reads the files of topology.h, each known by its content, into one topology. This takes up to
 * a quarter of a second for each 10 MB, so it is not for the main thread. */
#pragma once

#include "path/topology.h"

#define TOPOLOGY_MAX_TEXT_BYTES ((size_t)16 << 20)
#define TOPOLOGY_MAX_DUMP_BYTES ((size_t)1 << 30) /* a file of ibnetdiscover or dump_fts */
#define TOPOLOGY_MAX_LABELS 4

/* A Kubernetes node. */
struct topology_labelled_host {
    char name[256];
    char labels[TOPOLOGY_MAX_LABELS][TOPOLOGY_NAME_BYTES]; /* from its leaf up; may be empty */
};

struct topology_error {
    size_t text;   /* the index of the text or file at fault */
    char why[400]; /* a clause, which begins "line 7: " when a line is at fault */
    bool out_of_memory;
};

/* Release the result with topology_unref. NULL and `error` on failure. */
const struct topology *topology_read(const char *const *texts, size_t count,
                                     struct topology_error *error);

/* The same from files, so it blocks. */
const struct topology *topology_read_files(const char *const *paths, size_t count,
                                           struct topology_error *error);

/* The same from labels. A host's first empty label ends its list. */
const struct topology *topology_read_labels(const struct topology_labelled_host *hosts,
                                            size_t count, struct topology_error *error);
