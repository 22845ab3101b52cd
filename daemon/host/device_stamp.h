/* Tells without opening a device whether opening it would show anything new. */
#pragma once

#include <infiniband/verbs.h>

/* A hash of what sysfs shows of the device and its ports, or 0 when a change might not show there.
 * `last_gid_index` is the highest that was in use. The driver is asked, so this can hang. */
uint64_t device_stamp(struct ibv_device *device, int last_gid_index);
