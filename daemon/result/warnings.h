/* What a reader of a result should know before trusting it. Each function adds to `warnings`. */
#pragma once

#include <jansson.h>

#include "result/measurement.h"

struct plan;

enum warning_code {
    WARNING_WATCHES_MEMORY,
    WARNING_VERIFY_USES_IMMEDIATE,
    WARNING_DELIVERY_UNKNOWN,
    WARNING_NUMA_MISMATCH,
    WARNING_DAEMON_PAUSED,
    WARNING_RETRANSMISSIONS,
    WARNING_PFC_MISMATCH,
    WARNING_COUNTER_SATURATED,
    WARNING_FOREIGN_TRAFFIC,
    WARNING_LOAD_UNKNOWN,
    WARNING_PATH_PASSED_OVER,
    WARNING_CPU_BOUND,
    WARNING_CPU_THROTTLED,
    WARNING_LOSS,
    WARNING_COUNT,
};

const char *warning_name(enum warning_code code);

/* Of several with one code and side, the first stands. */
void warnings_add(json_t *document, enum warning_code code, enum fault_side side,
                  const char *format, ...) __attribute__((format(printf, 4, 5)));

void warnings_on_method(json_t *document, const struct plan *outline);

/* `prepared` and `halted` are that side's results of those operations, and may be NULL. */
void warnings_on_placement(json_t *document, enum role role, const json_t *prepared);
void warnings_on_pause(json_t *document, enum role role, const json_t *halted);
void warnings_on_counters(json_t *document, enum role role, const json_t *halted);
void warnings_on_traffic(json_t *document, enum role role, const json_t *halted);

void warnings_on_run(json_t *document, const struct run_figures *run);

/* Takes back what warnings_on_run has added. */
void warnings_drop_runs(json_t *document);

/* For each direction its worst size, and the worse direction first. */
void warnings_on_loss(json_t *document, const struct measurement *measurement);
