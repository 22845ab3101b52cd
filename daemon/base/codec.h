/* Structs to JSON and back, by a table of their members, for peer calls and stored documents. A
 * member that is unset is left out, and one that is left out reads as unset. Unset means zero, or
 * NaN for a CODEC_FIGURE. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/text.h"

#define CODEC_MAX_LIST_BYTES ((size_t)16 << 20)

enum codec_form {
    CODEC_FORM_FLAG,
    CODEC_FORM_INT32,
    CODEC_FORM_UINT32, /* enums too */
    CODEC_FORM_INT64,  /* these two stay far enough from overflow to be added up */
    CODEC_FORM_UINT64,
    CODEC_FORM_BITS,   /* all 64 */
    CODEC_FORM_REAL,   /* not negative; NaN is null */
    CODEC_FORM_FIGURE, /* the same, but 0 is written and NaN is left out */
    CODEC_FORM_TEXT,
    CODEC_FORM_JSON,  /* a reference */
    CODEC_FORM_BYTES, /* as they lie in memory, in base64; a whole list is one string */
    CODEC_FORM_STRUCT,
    CODEC_FORM_CUSTOM,
};

/* A table of these ends with {0}. */
struct codec_member {
    const char *name;
    size_t offset;
    size_t size; /* of one value */
    enum codec_form form;
    uint32_t limit; /* of an enum, which is below it; else 0 */
    const struct codec_member *members;
    json_t *(*write)(const void *value);
    bool (*read)(const json_t *json, void *value);
    size_t length; /* of an array; else 0 */
    bool is_list;  /* a pointer to as many values as the size_t at `count_offset` says */
    size_t count_offset;
    bool required; /* it is written even when unset, and reading fails without it */
};

// clang-format off
// NOLINTBEGIN(bugprone-macro-parentheses,bugprone-sizeof-expression): they take types and members
#define CODEC_AT(T, m) (((T *)0)->m)
#define CODEC_FORM(value) .form = _Generic((value),                                                \
    bool: CODEC_FORM_FLAG, int: CODEC_FORM_INT32, unsigned: CODEC_FORM_UINT32,                     \
    int64_t: CODEC_FORM_INT64, uint64_t: CODEC_FORM_UINT64, double: CODEC_FORM_REAL,               \
    char *: CODEC_FORM_TEXT, json_t *: CODEC_FORM_JSON)
#define CODEC_ONE(T, m, ...) {#m, offsetof(T, m), sizeof CODEC_AT(T, m), __VA_ARGS__}
#define CODEC_EACH(T, m, ...) {#m, offsetof(T, m), sizeof CODEC_AT(T, m)[0], __VA_ARGS__}
#define CODEC_ARRAY(T, m, ...) CODEC_EACH(T, m, .length = ARRAY_LENGTH(CODEC_AT(T, m)), __VA_ARGS__)
#define CODEC_LIST(T, m, count, ...)                                                               \
    CODEC_EACH(T, m, .is_list = true, .count_offset = offsetof(T, count), __VA_ARGS__)

#define CODEC_VALUE(T, m) CODEC_ONE(T, m, CODEC_FORM(CODEC_AT(T, m)))
#define CODEC_ENUM(T, m, count) CODEC_ONE(T, m, .form = CODEC_FORM_UINT32, .limit = count)
#define CODEC_BITS(T, m) CODEC_ONE(T, m, .form = CODEC_FORM_BITS)
#define CODEC_FIGURE(T, m) CODEC_ONE(T, m, .form = CODEC_FORM_FIGURE)
#define CODEC_VALUES(T, m) CODEC_ARRAY(T, m, CODEC_FORM(CODEC_AT(T, m)[0]))
#define CODEC_VALUE_LIST(T, m, count) CODEC_LIST(T, m, count, CODEC_FORM(CODEC_AT(T, m)[0]))
/* The last argument of CODEC_ONE, CODEC_ARRAY or CODEC_LIST, where the values are structs. */
#define CODEC_OF(table) .form = CODEC_FORM_STRUCT, .members = table
// NOLINTEND(bugprone-macro-parentheses,bugprone-sizeof-expression)
// clang-format on

extern const struct codec_member fault_members[]; /* of a struct fault */

/* A new reference, or NULL when out of memory. */
json_t *codec_write(const struct codec_member *members, const void *value);

/* Fills a zeroed `value` from anything, NULL too. False when a member has the wrong type or is out
 * of range, or memory ran out; the others are read all the same. Call codec_clear either way. */
bool codec_read(const struct codec_member *members, const json_t *json, void *value);

/* Releases the lists and references in `value`. */
void codec_clear(const struct codec_member *members, void *value);
