/* Partition keys. They are read from sysfs here, since ibv_query_pkey looks there under the name
 * that a device had at first. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Two ports can talk in a partition if at least one of them has this bit. */
#define PKEY_FULL_MEMBER 0x8000

/* The entry `index` of a port's table, by its device's directory; -1 when there is none. Blocks. */
int pkeys_read_one(const char *device_directory, int port, int index);

/* The first keys in use, and their number. Blocks. */
size_t pkeys_read(const char *device_directory, int port, uint16_t *keys, size_t capacity);

static inline int pkey_partition(int key)
{
    return key & (PKEY_FULL_MEMBER - 1);
}
