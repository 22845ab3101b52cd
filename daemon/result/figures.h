/* Turns the two sides' reports of a run into one entry of a test's `results`. It only computes. */
#pragma once

#include <jansson.h>

#include "result/measurement.h"
#include "result/readings.h"

enum figures_ending {
    FIGURES_SETTLED, /* the run ended in order, so that what did not arrive was lost */
    FIGURES_OUT_OF_TIME,
    FIGURES_CUT_SHORT,
};

struct figures_input {
    const struct request *request;
    int64_t size;
    const struct run_report *reports[2];      /* by enum role */
    const struct run_report *idle_reports[2]; /* NULL without a load */
    json_t *intervals[2];                     /* by enum direction, as they are shown; lent */
    int64_t clock_offset_ns;                  /* added to the remote side's times */
    enum figures_ending ending;
};

/* On the initiator's clock; both are 0 when nothing was measured. */
struct figures_span {
    int64_t start_ns;
    int64_t end_ns;
};

/* A new reference. Fills in `run`, and widens `span` to take in the run's windows. */
json_t *figures_of_run(const struct figures_input *input, struct run_figures *run,
                       struct figures_span *span);

/* The messages that both sides posted, saw complete, and saw arrive, whether measured or not. */
int64_t figures_posted(const struct run_report *const reports[2]);
int64_t figures_completed(const struct run_report *const reports[2]);
int64_t figures_received(const struct run_report *const reports[2]);
