/* Holds what a test measured against its request's expectations, and against result/rules.h where
 * the request gives none. */
#pragma once

#include "result/result.h"

const char *checks_name(enum check_name name);

/* Fills in the result's `checks` and its verdict by them. Of a test that did not complete, only a
 * miss that may have ended it can fail. */
void checks_apply(struct test_result *result);
