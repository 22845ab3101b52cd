/* Files that scripts/embed.sh has compiled into the binary. */
#pragma once

#include <stddef.h>
#include <string.h>

/* A table of these ends with a NULL name. */
struct embedded_file {
    const char *name;           /* without its directory */
    const unsigned char *bytes; /* a NUL follows them */
    size_t size;
};

/* NULL when there is none. */
static inline const struct embedded_file *embedded_find(const struct embedded_file *table,
                                                        const char *name)
{
    for (; table->name; table++)
        if (strcmp(table->name, name) == 0)
            return table;
    return NULL;
}
