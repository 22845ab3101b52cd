#include "fleet/json_stream.h"

#include <ctype.h>
#include <event2/buffer.h>

#include "base/text.h"

#define ITEM_DEPTH 2
#define FAIL(stream, ...) text_refuse((stream)->why, JSON_STREAM_WHY_BYTES, __VA_ARGS__)

enum edge {
    EDGE_NONE,
    EDGE_ITEM_BEGINS,
    EDGE_ITEM_ENDS,
    EDGE_OBJECT_ENDS,
};

/* Only finds the edges. Whether the text is JSON is left to jansson. */
static enum edge step(struct json_stream *stream, char c)
{
    if (stream->in_string) {
        stream->in_string = stream->escaped || c != '"';
        stream->escaped = !stream->escaped && c == '\\';
    } else if (c == '"') {
        stream->in_string = true;
    } else if (c == '{' || c == '[') {
        if (stream->depth == 1)
            stream->in_array = c == '[';
        if (stream->depth++ == ITEM_DEPTH && c == '{' && stream->in_array && stream->take_item)
            return EDGE_ITEM_BEGINS;
    } else if ((c == '}' || c == ']') && stream->depth > 0) {
        if (--stream->depth == 0)
            return EDGE_OBJECT_ENDS;
        if (stream->depth == ITEM_DEPTH && stream->in_item)
            return EDGE_ITEM_ENDS;
    }
    return EDGE_NONE;
}

static bool keep(struct json_stream *stream, const char *bytes, size_t size)
{
    struct evbuffer *piece = stream->in_item ? stream->item : stream->object;
    if (evbuffer_get_length(piece) + size > JSON_STREAM_MAX_PIECE_BYTES)
        return FAIL(stream, "an object is over %zu MiB", JSON_STREAM_MAX_PIECE_BYTES >> 20);
    return evbuffer_add(piece, bytes, size) == 0 || FAIL(stream, "out of memory");
}

static bool hand_over(struct json_stream *stream, struct evbuffer *piece, json_stream_take_fn *take)
{
    size_t size = evbuffer_get_length(piece);
    json_error_t error;
    json_t *value =
        json_loadb((const char *)evbuffer_pullup(piece, -1), size, JSON_ALLOW_NUL, &error);
    evbuffer_drain(piece, size);
    bool taken = value ? take(value, stream->arg, stream->why)
                       : FAIL(stream, "it is not JSON: %s", error.text);
    json_decref(value);
    return taken;
}

static bool cross(struct json_stream *stream, enum edge edge, const char *bytes, size_t size)
{
    if (edge == EDGE_ITEM_BEGINS) {
        if (!keep(stream, bytes, size - 1) || !keep(stream, "0", 1))
            return false;
        stream->in_item = true;
        return keep(stream, "{", 1);
    }
    if (!keep(stream, bytes, size))
        return false;
    stream->in_item = false;
    return edge == EDGE_ITEM_ENDS ? hand_over(stream, stream->item, stream->take_item)
                                  : hand_over(stream, stream->object, stream->take_object);
}

bool json_stream_add(struct json_stream *stream, const char *bytes, size_t size)
{
    if (*stream->why)
        return false;
    if ((!stream->object && !(stream->object = evbuffer_new())) ||
        (!stream->item && !(stream->item = evbuffer_new())))
        return FAIL(stream, "out of memory");
    size_t kept = 0;
    for (size_t i = 0; i < size; i++) {
        if (stream->depth == 0 && bytes[i] != '{' && !isspace((unsigned char)bytes[i]))
            return FAIL(stream, "it is not a JSON object");
        enum edge edge = step(stream, bytes[i]);
        if (edge == EDGE_NONE)
            continue;
        if (!cross(stream, edge, bytes + kept, i + 1 - kept))
            return false;
        kept = i + 1;
    }
    return keep(stream, bytes + kept, size - kept);
}

void json_stream_clear(struct json_stream *stream)
{
    if (stream->object)
        evbuffer_free(stream->object);
    if (stream->item)
        evbuffer_free(stream->item);
    stream->object = stream->item = NULL;
}
