/* Finds the cause behind a test's first fault, which is often only a symptom. */
#pragma once

#include "test/driver.h"

/* Once the sides have halted. It may replace `driver->fault`, and probe the path again for that. */
void diagnosis_explain(struct driver *driver, driver_step *done);
