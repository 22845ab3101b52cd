#include "sse.h"

#include <string.h>

#include "base/text.h"

static void dispatch(struct sse *sse)
{
    json_t *data = sse->data.length ? json_loadb(sse->data.bytes, sse->data.length, 0, NULL) : NULL;
    if (data)
        sse->event(sse->name[0] ? sse->name : "message", data, sse->arg);
    json_decref(data);
    sse->name[0] = '\0';
    sse->data.length = 0;
}

static bool take_line(struct sse *sse)
{
    char *line = sse->line.bytes;
    size_t length = sse->line.length;
    sse->line.length = 0;
    if (length > 0 && line[length - 1] == '\r')
        line[--length] = '\0';
    if (length == 0)
        dispatch(sse);
    else if (strncmp(line, "event:", 6) == 0)
        text_copy(sse->name, sizeof sse->name, line + 6 + (line[6] == ' '));
    else if (strncmp(line, "data:", 5) == 0)
        return buffer_add(&sse->data, line + 5, length - 5) && buffer_add(&sse->data, "\n", 1);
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
