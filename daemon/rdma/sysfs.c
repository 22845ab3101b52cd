#include "rdma/sysfs.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "rdma/path_end.h"

/* Each P_Key may cost a firmware command, and subnet managers fill the table from its start. */
#define LONGEST_PKEY_GAP 4

/* Part of libibverbs' stable ABI, but declared only in its header for providers. */
const char *ibv_get_sysfs_path(void);

const char *sysfs_root(void)
{
    return ibv_get_sysfs_path();
}

bool sysfs_has(const char *directory, const char *name)
{
    char path[PATH_MAX];
    text_format(path, sizeof path, "%s/%s", directory, name);
    return access(path, F_OK) == 0;
}

static bool read_line(int directory, const char *path, char *out, size_t size)
{
    out[0] = '\0';
    int fd = openat(directory, path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    char line[256];
    ssize_t length = read(fd, line, sizeof line - 1);
    close(fd);
    if (length <= 0)
        return false;
    line[length] = '\0';
    line[strcspn(line, "\n")] = '\0';
    text_copy(out, size, line);
    return true;
}

bool sysfs_read_text(const char *directory, const char *name, char *out, size_t size)
{
    char path[PATH_MAX];
    text_format(path, sizeof path, "%s/%s", directory, name);
    return read_line(AT_FDCWD, path, out, size);
}

bool sysfs_read_number_at(int directory, const char *name, uint64_t *value)
{
    char text[32];
    if (!read_line(directory, name, text, sizeof text) || !isdigit((unsigned char)text[0]))
        return false;
    errno = 0;
    *value = strtoull(text, NULL, 10);
    return errno == 0;
}

bool sysfs_read_number(const char *directory, const char *name, uint64_t *value)
{
    char path[PATH_MAX];
    text_format(path, sizeof path, "%s/%s", directory, name);
    return sysfs_read_number_at(AT_FDCWD, path, value);
}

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

int pkeys_read_one(const char *device_directory, int port, int index)
{
    char name[48];
    char text[16];
    text_format(name, sizeof name, "ports/%d/pkeys/%d", port, index);
    if (!sysfs_read_text(device_directory, name, text, sizeof text))
        return -1;
    return (uint16_t)strtoul(text, NULL, 16);
}

size_t pkeys_read(const char *device_directory, int port, uint16_t *keys, size_t capacity)
{
    size_t count = 0;
    for (int index = 0, gap = 0; count < capacity && gap < LONGEST_PKEY_GAP; index++) {
        int key = pkeys_read_one(device_directory, port, index);
        if (key < 0)
            break;
        gap = pkey_partition(key) ? 0 : gap + 1;
        if (!gap)
            keys[count++] = (uint16_t)key;
    }
    return count;
}
