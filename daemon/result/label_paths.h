/* What a test found out about the path of each flow label before it ran. */
#pragma once

#include <jansson.h>

#include "path/trace.h"
#include "rdma/path_probe.h"
#include "request/request.h"

/* The labels that were probed. They begin with the request's own, if it has any. Each set has a bit
 * for each of them. */
struct label_paths {
    struct probed_labels labels;
    uint64_t blocked;
    uint64_t direct; /* of a test that asked for a trace, and crosses no router */
    /* By enum direction, one for each label; lent, or NULL. */
    const struct trace *traces[2];
};

/* Names those of `set`: "flow label 3", "flow labels 3, 4 and 9 more". Returns `out`. */
const char *label_paths_name(const struct probed_labels *labels, uint64_t set, char *out,
                             size_t size);

/* The last router that answered, or NULL. Lent. */
const struct in6_addr *label_paths_last_answer(const struct trace *trace);

/* An entry of `results` that has the labels and no figures, for a test that ended at its probe. A
 * new reference. */
json_t *label_paths_unmeasured_run(const struct label_paths *paths, const struct request *request);

/* A copy of a direction's `flow_labels` in which each has `blocked` and `hops`. */
json_t *label_paths_annotate(const struct label_paths *paths, enum direction direction,
                             const json_t *entries);
