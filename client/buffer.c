#include "buffer.h"

#include <stdlib.h>
#include <string.h>

#define MAX_BYTES ((size_t)256 << 20)

bool buffer_add(struct buffer *buffer, const char *bytes, size_t count)
{
    size_t needed = buffer->length + count + 1;
    if (needed > buffer->capacity) {
        char *grown = needed <= MAX_BYTES ? realloc(buffer->bytes, 2 * needed) : NULL;
        if (!grown)
            return false;
        buffer->bytes = grown;
        buffer->capacity = 2 * needed;
    }
    memcpy(buffer->bytes + buffer->length, bytes, count);
    buffer->length += count;
    buffer->bytes[buffer->length] = '\0';
    return true;
}

void buffer_free(struct buffer *buffer)
{
    free(buffer->bytes);
    *buffer = (struct buffer){0};
}
