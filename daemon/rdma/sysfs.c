#include "rdma/sysfs.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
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

const char *sysfs_format_path(char out[PATH_MAX], const char *format, ...)
{
    va_list args;
    va_start(args, format);
    text_vformat(out, PATH_MAX, format, args);
    va_end(args);
    return out;
}

bool sysfs_has(const char *directory, const char *name)
{
    return access(PATH_OF("%s/%s", directory, name), F_OK) == 0;
}

bool sysfs_read_text(const char *directory, const char *name, char *out, size_t size)
{
    char line[256] = "";
    int fd = open(PATH_OF("%s/%s", directory, name), O_RDONLY | O_CLOEXEC);
    bool has_text = fd >= 0 && read(fd, line, sizeof line - 1) > 0;
    if (fd >= 0)
        close(fd);
    line[strcspn(line, "\n")] = '\0';
    text_copy(out, size, line);
    return has_text;
}

bool sysfs_read_number(const char *directory, const char *name, uint64_t *value)
{
    char text[32];
    if (!sysfs_read_text(directory, name, text, sizeof text) || !isdigit((unsigned char)text[0]))
        return false;
    errno = 0;
    *value = strtoull(text, NULL, 10);
    return errno == 0;
}

/* The directory of its node in /dev keeps its own name. It goes only with the device. */
void device_name(const struct ibv_device *device, char out[IBV_SYSFS_NAME_MAX])
{
    if (!sysfs_read_text(device->dev_path, "ibdev", out, IBV_SYSFS_NAME_MAX))
        text_copy(out, IBV_SYSFS_NAME_MAX, device->name);
}

const char *device_name_path(const struct ibv_device *device, char out[IBV_SYSFS_PATH_MAX])
{
    char name[IBV_SYSFS_NAME_MAX];
    device_name(device, name);
    text_format(out, IBV_SYSFS_PATH_MAX, "%s/class/infiniband/%s", sysfs_root(), name);
    return out;
}

int pkeys_read_one(const char *device_directory, int port, int index)
{
    char text[16];
    if (!sysfs_read_text(device_directory, PATH_OF("ports/%d/pkeys/%d", port, index), text,
                         sizeof text))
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
