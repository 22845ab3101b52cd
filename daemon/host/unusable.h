/* Records why a device cannot be used. A fault of the host goes into its `error`. An intended
 * cause, such as a container that was not given the device, makes it `excluded`. */
#pragma once

#include "host/inventory.h"

/* For a call that failed with an errno value of either sign. Only the first error is kept. */
void unusable_note_call(struct device *device, const char *call, int error);

/* For ibv_open_device. */
void unusable_note_open(struct device *device, int error);

/* For a device that the kernel has and libibverbs does not list. Blocks. */
void unusable_note_unlisted(struct device *device);
