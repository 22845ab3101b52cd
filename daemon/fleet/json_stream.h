/* Cuts the JSON of Kubernetes' API into pieces as it arrives, so that a list of any length takes
 * the memory of one item. It reads a series of objects: one list, or the events of a watch. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#define JSON_STREAM_MAX_PIECE_BYTES ((size_t)4 << 20)
#define JSON_STREAM_WHY_BYTES 256

struct evbuffer;

/* The piece is lent. False and a clause in `why` end the stream. */
typedef bool json_stream_take_fn(const json_t *piece, void *arg, char why[JSON_STREAM_WHY_BYTES]);

/* Starts zeroed but for the first three. */
struct json_stream {
    json_stream_take_fn *take_item;   /* each object in an outer object's arrays; may be NULL */
    json_stream_take_fn *take_object; /* then the outer one, with 0 for each such item */
    void *arg;
    char why[JSON_STREAM_WHY_BYTES];

    struct evbuffer *object;
    struct evbuffer *item;
    size_t depth;
    bool in_array, in_item, in_string, escaped;
};

/* False and `why`, after which it takes no more. */
bool json_stream_add(struct json_stream *stream, const char *bytes, size_t size);

void json_stream_clear(struct json_stream *stream);
