/* The known name that a mistyped one most likely meant. */
#pragma once

#include <stddef.h>

/* Set `given`, zero the rest, and offer every known name. */
struct nearest {
    const char *given;
    const char *best; /* one of the names offered, or NULL when none is close */
    size_t cost;
};

void nearest_offer(struct nearest *nearest, const char *name);

/* The same for a list that ends with NULL. */
const char *nearest_name(const char *given, const char *const *names);
