/* What a device is called now. libibverbs keeps the `name` and `ibdev_path` that it first saw,
 * which after `rdma dev set NAME name OTHER` are those of no device, or of another. Calls block. */
#pragma once

#include <infiniband/verbs.h>

void device_name(const struct ibv_device *device, char out[IBV_SYSFS_NAME_MAX]);

/* Its directory in sysfs. */
void device_name_path(const struct ibv_device *device, char out[IBV_SYSFS_PATH_MAX]);
