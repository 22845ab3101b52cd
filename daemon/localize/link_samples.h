/* A few of each port's links, which stand for all of a pattern's in the search for faults in the
 * fabric. No I/O. */
#pragma once

#include "localize/judge.h"

#define SAMPLES_PASSED 4
#define SAMPLES_FAILED 3

/* Of one port as a sender, or as a receiver. Each holds a link's index plus one, or 0. */
struct link_samples {
    uint32_t passed[SAMPLES_PASSED];
    uint32_t failed[SAMPLES_FAILED];
    uint32_t doubtful; /* the worst of those whose failure only a test alone can confirm */
    float doubtful_ratio;
    uint32_t counts[2]; /* of all that passed, and that failed */
};

/* `samples` is by port and way. `ratio` is that of the link's figure to its reference. */
void link_samples_add(struct link_samples (*samples)[2], const struct judge_rules *rules,
                      const struct link *link, uint32_t index, double ratio);
