#include "sse.h"

#include <event2/buffer.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

static bool dispatch(struct sse *sse)
{
    const char *name = sse->name[0] ? sse->name : "message";
    size_t length = evbuffer_get_length(sse->data);
    if (length > 0) {
        const char *text = (const char *)evbuffer_pullup(sse->data, -1);
        size_t size = length - 1; /* without the last line's end */
        if (!text || (sse->admit && !sse->admit(name, text, size, sse->signature, sse->admit_arg)))
            return false;
        json_t *data = json_loadb(text, size, 0, NULL);
        if (data)
            sse->event(name, data, sse->arg);
        json_decref(data);
    }
    sse->name[0] = sse->signature[0] = '\0';
    return evbuffer_drain(sse->data, length) == 0;
}

/* NULL when the line is another field. */
static const char *value_of(const char *line, const char *field)
{
    size_t length = strlen(field);
    return strncmp(line, field, length) == 0 ? line + length + (line[length] == ' ') : NULL;
}

static bool take_line(struct sse *sse, const char *line, size_t length)
{
    if (length == 0)
        return dispatch(sse);
    const char *value;
    if ((value = value_of(line, "event:")))
        text_copy(sse->name, sizeof sse->name, value);
    else if ((value = value_of(line, "signature:")))
        text_copy(sse->signature, sizeof sse->signature, value);
    else if ((value = value_of(line, "data:")))
        return evbuffer_add(sse->data, value, length - (size_t)(value - line)) == 0 &&
               evbuffer_add(sse->data, "\n", 1) == 0;
    return true;
}

bool sse_feed(struct sse *sse, const char *bytes, size_t count)
{
    bool ok = (sse->unread || (sse->unread = evbuffer_new())) &&
              (sse->data || (sse->data = evbuffer_new())) &&
              evbuffer_get_length(sse->unread) + evbuffer_get_length(sse->data) < SSE_MAX_BYTES &&
              evbuffer_add(sse->unread, bytes, count) == 0;
    /* A line of megabytes is searched once, not again for each piece. */
    bool ends_line = memchr(bytes, '\n', count);
    size_t length;
    for (char *line;
         ok && ends_line && (line = evbuffer_readln(sse->unread, &length, EVBUFFER_EOL_CRLF));
         free(line))
        ok = take_line(sse, line, length);
    return ok;
}

void sse_free(struct sse *sse)
{
    if (sse->unread)
        evbuffer_free(sse->unread);
    if (sse->data)
        evbuffer_free(sse->data);
}
