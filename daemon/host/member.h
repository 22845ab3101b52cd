/* JSON members for what describes a port, in which null stands for unknown. Readers take anything,
 * since it comes from another host, and return false unless it is what they expect. */
#pragma once

#include <jansson.h>

#include "host/port.h"

/* New references: null for empty text, and for a number below `least`. */
json_t *member_text(const char *text);
json_t *member_number(int64_t value, int64_t least);
json_t *member_gid(const union ibv_gid *gid);
json_t *member_subnet(const struct subnet *subnet);

/* Appends `value`, which it takes. When that fails it releases `array` too and returns NULL. */
json_t *member_append(json_t *array, json_t *value);

/* Null, or no such member, reads as empty. */
bool member_read_text(const json_t *object, const char *key, char *out, size_t size);

/* Null, or no such member, reads as `least`. */
bool member_read_int(const json_t *object, const char *key, int least, int most, int *out);

bool member_read_gid(const json_t *object, union ibv_gid *gid, int *index, enum ibv_gid_type *type);

/* `link_layer`, `mtu` and `link_bits_per_s` */
bool member_read_link(const json_t *object, enum fabric *fabric, int *mtu, int64_t *bits_per_s);
