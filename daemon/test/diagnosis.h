/* Finds the cause behind a test's first fault, which is often only a symptom. */
#pragma once

#include "test/driver.h"

/* Replaces `driver->fault` with the best explanation among what the sides reported when they
 * were `halted`, and what a new probe of the path shows. */
void diagnosis_explain(struct driver *driver, const struct rpc_call *halted);
