/* The driver's last steps, however the test went: halting the sides, and reaching the verdict. */
#pragma once

#include "test/driver.h"

/* Leaves what the sides said in `driver->halted`. */
void wind_up_halt(struct driver *driver, driver_step *done);

/* Halts the sides unless they have halted, and ends `driver->result`. */
void wind_up_run(struct driver *driver, driver_step *done);
