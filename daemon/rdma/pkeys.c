#include "rdma/pkeys.h"

#include <stdlib.h>

#include "base/text.h"
#include "rdma/sysfs.h"

/* Each entry may cost a firmware command, and subnet managers fill the table from its start. */
#define LONGEST_GAP 4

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
    for (int index = 0, gap = 0; count < capacity && gap < LONGEST_GAP; index++) {
        int key = pkeys_read_one(device_directory, port, index);
        if (key < 0)
            break;
        gap = pkey_partition(key) ? 0 : gap + 1;
        if (!gap)
            keys[count++] = (uint16_t)key;
    }
    return count;
}
