/* JSON values for what describes a port. Null stands for unknown. Readers take any JSON, and return
 * false unless it is what they expect. */
#pragma once

#include <jansson.h>

#include "host/port.h"

/* New references: null for empty text, and for a number below `least`. */
json_t *member_text(const char *text);
json_t *member_number(int64_t value, int64_t least);
json_t *member_gid(const void *gid); /* or an in6_addr */
json_t *member_subnet(const void *subnet);

/* Appends `value`, which it takes. When that fails it releases `array` too and returns NULL. */
json_t *member_append(json_t *array, json_t *value);

/* Null, or no such member, reads as empty. */
bool member_read_text(const json_t *object, const char *key, char *out, size_t size);

/* Null, or no such member, reads as `least`. */
bool member_read_int(const json_t *object, const char *key, int least, int most, int *out);

bool member_read_gid(const json_t *json, void *gid);
bool member_read_subnet(const json_t *json, void *subnet);

/* The last argument of a member in a table of base/codec.h. */
#define MEMBER_GID .form = CODEC_FORM_CUSTOM, .write = member_gid, .read = member_read_gid
#define MEMBER_SUBNET .form = CODEC_FORM_CUSTOM, .write = member_subnet, .read = member_read_subnet
