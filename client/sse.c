#include "sse.h"

#include <string.h>

#include "base/text.h"

static bool dispatch(struct sse *sse)
{
    const char *name = sse->name[0] ? sse->name : "message";
    if (sse->data.length > 0) {
        size_t size = sse->data.length - 1; /* without the last line's end */
        if (sse->admit && !sse->admit(name, sse->data.bytes, size, sse->signature, sse->admit_arg))
            return false;
        json_t *data = json_loadb(sse->data.bytes, size, 0, NULL);
        if (data)
            sse->event(name, data, sse->arg);
        json_decref(data);
    }
    sse->name[0] = sse->signature[0] = '\0';
    sse->data.length = 0;
    return true;
}

/* NULL when the line is another field. */
static const char *value_of(const char *line, const char *field)
{
    size_t length = strlen(field);
    return strncmp(line, field, length) == 0 ? line + length + (line[length] == ' ') : NULL;
}

static bool take_line(struct sse *sse)
{
    char *line = sse->line.bytes;
    size_t length = sse->line.length;
    sse->line.length = 0;
    if (length > 0 && line[length - 1] == '\r')
        line[--length] = '\0';
    if (length == 0)
        return dispatch(sse);
    const char *value;
    if ((value = value_of(line, "event:")))
        text_copy(sse->name, sizeof sse->name, value);
    else if ((value = value_of(line, "signature:")))
        text_copy(sse->signature, sizeof sse->signature, value);
    else if ((value = value_of(line, "data:")))
        return buffer_add(&sse->data, value, length - (size_t)(value - line)) &&
               buffer_add(&sse->data, "\n", 1);
    return true;
}

bool sse_feed(struct sse *sse, const char *bytes, size_t count)
{
    for (const char *end = NULL; (end = memchr(bytes, '\n', count)); bytes = end + 1) {
        if (!buffer_add(&sse->line, bytes, (size_t)(end - bytes)) || !take_line(sse))
            return false;
        count -= (size_t)(end - bytes) + 1;
    }
    return buffer_add(&sse->line, bytes, count);
}

void sse_free(struct sse *sse)
{
    buffer_free(&sse->line);
    buffer_free(&sse->data);
}
