/* What the tests of a round did together: how well they overlapped, what they carried in all, and
 * how they shared the port of an incast. No I/O. */
#pragma once

#include "sweep/link_writer.h"

struct load_sample {
    double bits_per_s[2]; /* forward and reverse; 0 when not measured */
    bool got_nothing;     /* going forward, while the others ran: it was blocked, or starved */
    int64_t start_ns;
    int64_t end_ns;
};

struct round_load {
    struct load_sample *samples; /* by trial of the present round */
    uint32_t rounds;             /* that had an overlap to measure */
    double overlap_sum;
    double least_overlap;
    double peak_bits_per_s;
    json_t *incast; /* the summary's; NULL unless the pattern shares a port */
    size_t incast_members;
};

/* False when out of memory; it must be freed either way. */
bool round_load_init(struct round_load *load, const struct planner *planner);
void round_load_free(struct round_load *load);

void round_load_note(struct round_load *load, size_t trial, const struct report *report);
void round_load_close_round(struct round_load *load, const struct planner *planner,
                            const struct link_writer *writer);
