/* Bytes that grow, always followed by a NUL. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Starts zeroed. */
struct buffer {
    char *bytes;
    size_t length;
    size_t capacity;
};

/* False when out of memory, or past any sane size of a reply. */
bool buffer_add(struct buffer *buffer, const char *bytes, size_t count);

void buffer_free(struct buffer *buffer);
