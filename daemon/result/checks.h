/* Holds what a test measured against its request's expectations, and against result/rules.h where
 * the request gives none. */
#pragma once

#include <jansson.h>

#include "result/measurement.h"

/* Where several are missed, the earliest here is the one to report. */
enum check_name {
    CHECK_NONE,
    CHECK_COUNTER,
    CHECK_LOSS,
    CHECK_SHARE,
    CHECK_BITS,
    CHECK_LINK_RATIO,
    CHECK_P99,
    CHECK_WORST_SECOND,
    CHECK_NAME_COUNT,
};

const char *checks_name(enum check_name name);

/* Fills in the document's `checks`, the request's own first, and each direction's `disturbance`.
 * Of a test that did not complete, only a miss that may have ended it can fail. */
void checks_apply(json_t *document, const struct measurement *measurement);
