/* Lists of CPUs, such as "0-3,8". */
#pragma once

#include <stdbool.h>

/* Reads "8" or "0-3" and the space around it, and moves `text` past them. */
bool cpulist_take_range(const char **text, unsigned long *first, unsigned long *last);
