/* The figures of tests, as Prometheus metrics. */
#pragma once

#include "monitor/exposition.h"
#include "result/summary.h"

/* Writes the figures as families named PREFIX_.... `labelled` adds peer, rail and kind. */
void figure_metrics_expose(struct exposition *out, const char *prefix,
                           const struct test_summary *summaries, size_t count, bool labelled);
