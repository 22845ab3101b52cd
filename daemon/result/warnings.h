/* What a reader of a result should know before trusting it. Each function adds to `warnings`. */
#pragma once

#include "result/result.h"

const char *warning_name(enum warning_code code);

/* If there is one with this code and side already, it is kept. */
void warnings_add(struct test_result *result, enum warning_code code, enum fault_side side,
                  const char *format, ...) __attribute__((format(printf, 4, 5)));

void warnings_on_method(struct test_result *result, const struct plan *outline);
void warnings_on_readings(struct test_result *result, enum role role);
void warnings_on_run(struct test_result *result, const struct run_figures *run);

/* Takes back what warnings_on_run has added. */
void warnings_drop_runs(struct test_result *result);

/* For each direction its worst size, and the worse direction first. */
void warnings_on_loss(struct test_result *result);
