/* Why a device cannot be used: a fault of the host, which goes into its `error`, or the way that
 * the host is meant to be, which makes it `excluded`. */
#pragma once

#include "host/inventory.h"

/* For a call that failed with an errno value of either sign. The first error stays. */
void unusable_note_call(struct device *device, const char *call, int error);

/* For ibv_open_device. */
void unusable_note_open(struct device *device, int error);

/* For a device that the kernel has and libibverbs does not list. Blocks. */
void unusable_note_unlisted(struct device *device);
