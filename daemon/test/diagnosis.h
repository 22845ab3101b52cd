/* Finds the cause behind a test's first fault, which is often only a symptom. */
#pragma once

#include "test/driver.h"

/* Replaces `conductor->fault` with the best explanation among what the sides reported when they
 * were `halted`, and what a new probe of the path shows. */
void diagnosis_explain(struct conductor *conductor, const struct relay_call *halted);
