/* Many hosts see one fault of the fabric, each with a map of its own and by other names. Marks let
 * whoever gathers their findings tell which are the same. No I/O. */
#pragma once

#include "localize/fabric_finding.h"

#define FAULT_MAX_MARKS 16

/* Plain data. The lists are of digests, and end at a 0. */
struct fault_marks {
    uint64_t is[FAULT_MAX_MARKS];     /* the parts that it may be */
    uint64_t within[FAULT_MAX_MARKS]; /* larger ones that hold those */
    uint64_t takes_in; /* a switch's: findings about one of its tier that answers no trace; or 0 */
    bool ambiguous;
    uint32_t rank; /* of two findings of one fault, the higher tells more */
};

/* One host's finding. */
struct fault_sighting {
    const struct fault_marks *marks;
    int64_t since_ms;
    int64_t until_ms; /* INT64_MAX while it lasts */
    void *item;       /* the caller's */
    size_t fault;     /* equal for the sightings of one */
};

/* A number that every host gets for the same text. Never 0. */
uint64_t fault_digest(uint64_t earlier, const char *text);

/* Of the finding numbered `index` by fabric_blame for those flows. */
struct fault_marks fault_marks_of(const struct fabric_map *map,
                                  const struct fabric_finding *finding, uint32_t index,
                                  const struct flow_evidence *flows, size_t count);

/* Whether the first is the same kind of finding as the other, and may be more parts. */
bool fault_marks_are_vaguer(const struct fault_marks *one, const struct fault_marks *other);

bool fault_marks_overlap(const struct fault_marks *one, const struct fault_marks *other);

/* Sets `fault`, and sorts them by it and then by `since_ms`. False when out of memory. */
bool fault_sightings_group(struct fault_sighting *sightings, size_t count);
