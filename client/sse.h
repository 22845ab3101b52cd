/* A reader of server-sent events whose data is JSON. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

/* Past any sane size of an event or a reply. */
#define SSE_MAX_BYTES ((size_t)256 << 20)

struct evbuffer;

/* Set the first two members, and zero the rest. */
struct sse {
    void (*event)(const char *name, json_t *data, void *arg); /* both are lent */
    void *arg;
    /* If set, sees each event first, with its `signature` field, and may end the stream. */
    bool (*admit)(const char *name, const char *data, size_t size, const char *signature,
                  void *arg);
    void *admit_arg;
    char name[32];
    char signature[80];
    struct evbuffer *unread;
    struct evbuffer *data;
};

/* Takes the stream in pieces of any size. Comments, and data that is no JSON, are passed over.
 * False when an event is too large to hold, or is not admitted. */
bool sse_feed(struct sse *sse, const char *bytes, size_t count);

void sse_free(struct sse *sse);
