/* Lists of CPUs, such as "0-3,8". */
#pragma once

#include <sched.h>
#include <stdbool.h>

/* Reads "8" or "0-3" and the space around it, and moves `text` past them. */
bool cpulist_take_range(const char **text, unsigned long *first, unsigned long *last);

/* A list that is too long for `out` ends after a whole range. */
void cpulist_format(const cpu_set_t *cpus, char *out, size_t size);
