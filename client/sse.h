/* A reader of server-sent events whose data is JSON. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "buffer.h"

/* Set the first two members, and zero the rest. */
struct sse {
    void (*event)(const char *name, json_t *data, void *arg); /* both are lent */
    void *arg;
    char name[32];
    struct buffer line;
    struct buffer data;
};

/* Takes the stream in pieces of any size. Comments, and data that is no JSON, are passed over.
 * False when an event is too large to hold. */
bool sse_feed(struct sse *sse, const char *bytes, size_t count);

void sse_free(struct sse *sse);
