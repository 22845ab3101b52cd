#include "rdma/device_name.h"

#include "base/text.h"
#include "rdma/sysfs.h"

/* The directory of its node in /dev keeps its own name. It goes only with the device. */
void device_name(const struct ibv_device *device, char out[IBV_SYSFS_NAME_MAX])
{
    if (!sysfs_read_text(device->dev_path, "ibdev", out, IBV_SYSFS_NAME_MAX))
        text_copy(out, IBV_SYSFS_NAME_MAX, device->name);
}

void device_name_path(const struct ibv_device *device, char out[IBV_SYSFS_PATH_MAX])
{
    char name[IBV_SYSFS_NAME_MAX];
    device_name(device, name);
    text_format(out, IBV_SYSFS_PATH_MAX, "%s/class/infiniband/%s", sysfs_root(), name);
}
