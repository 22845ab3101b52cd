/* Small files under /sys and /proc, and what they tell of a device. Every call blocks. */
#pragma once

#include <infiniband/verbs.h>
#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

/* Where libibverbs finds sysfs. */
const char *sysfs_root(void);

/* These three give a path that lasts until the end of the enclosing block. */
#define PATH_OF(...) sysfs_format_path((char[PATH_MAX]){""}, __VA_ARGS__)
#define PATH_OF_NETDEV(name) PATH_OF("%s/class/net/%s", sysfs_root(), name)
#define PATH_OF_DEVICE(device) device_name_path(device, (char[IBV_SYSFS_PATH_MAX]){""})
__attribute__((format(printf, 2, 3))) const char *sysfs_format_path(char out[PATH_MAX],
                                                                    const char *format, ...);

bool sysfs_has(const char *directory, const char *name);

/* The first line of `directory`/`name`. False, with `out` empty, when it cannot be read. */
bool sysfs_read_text(const char *directory, const char *name, char *out, size_t size);

/* False unless the file starts with a whole number that is not negative. */
bool sysfs_read_number(const char *directory, const char *name, uint64_t *value);

/* What a device is called now. libibverbs keeps the `name` and `ibdev_path` that it first saw,
 * which after `rdma dev set NAME name OTHER` are those of no device, or of another. */
void device_name(const struct ibv_device *device, char out[IBV_SYSFS_NAME_MAX]);

/* Its directory in sysfs. Returns `out`. */
const char *device_name_path(const struct ibv_device *device, char out[IBV_SYSFS_PATH_MAX]);

/* The entry `index` of a port's table, by its device's directory; -1 when there is none.
 * ibv_query_pkey would look under the name that the device had at first. */
int pkeys_read_one(const char *device_directory, int port, int index);

/* The first keys in use, and their number. */
size_t pkeys_read(const char *device_directory, int port, uint16_t *keys, size_t capacity);
