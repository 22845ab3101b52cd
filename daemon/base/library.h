/* Libraries that the daemon starts without, and loads when they are first needed. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/fault.h"

struct library_symbol {
    const char *name;
    void *slot; /* the address of a function pointer */
};

/* Static, and written with LIBRARY. A library is never closed once used, since it may have started
 * threads. */
struct library {
    const char *const *files; /* names to try in turn, ending with NULL */
    const struct library_symbol *symbols;
    size_t symbol_count;
    void *handle;
};

/* Such as LIBRARY(symbols, "libefa.so.1"). */
#define LIBRARY(table, ...)                                                                        \
    {                                                                                              \
        .files = (const char *const[]){__VA_ARGS__, NULL}, .symbols = (table),                     \
        .symbol_count = sizeof(table) / sizeof *(table)                                            \
    }

/* Fills every slot, once. Otherwise it records `unsupported`, saying what `feature` lacks, and a
 * later call tries again. Any thread; blocks on the disk. */
bool library_load(struct library *library, const char *feature, struct fault *fault);

/* A function that only newer versions of a loaded library have, or NULL. */
void *library_find(const struct library *library, const char *name);
