/* Small files under /sys and /proc. Every call blocks. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Where libibverbs finds sysfs. */
const char *sysfs_root(void);

/* The first line of `directory`/`name`. False, with `out` empty, when it cannot be read. */
bool sysfs_read_text(const char *directory, const char *name, char *out, size_t size);

/* False unless the file starts with a whole number that is not negative. */
bool sysfs_read_number(const char *directory, const char *name, uint64_t *value);
bool sysfs_read_number_at(int directory, const char *name, uint64_t *value);
