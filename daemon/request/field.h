/* Tables of fields. One row says how a member of a struct is read from JSON, checked, echoed and
 * described, so nothing else keeps a list of them. A table ends with a row that has no name. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/problem.h"
#include "base/text.h"
#include "base/units.h"

/* A number or choice that was not given and has no fallback. */
#define FIELD_UNSET (-1)

#define FIELD_WHY_BYTES UNITS_WHY_BYTES
#define FIELD_TEXT_BYTES 320

struct field;

/* A kind of value. `member` is the field's place in the struct. */
struct field_type {
    /* Sets the member to "not given". NULL when that is all zeroes. */
    void (*clear)(const struct field *field, void *member);
    /* Reads a value, which is never null. On failure `why` is a clause such as `"x" is not a
     * number`, or stays empty when the list of what is allowed says it all. */
    bool (*read)(const struct field *field, const json_t *value, void *member, char *why);
    /* A new reference; JSON's null for "not given". */
    json_t *(*echo)(const struct field *field, const void *member);
    /* What it takes, as a phrase: "1 to 1024" from the function, and then the text. Either may be
     * NULL. */
    void (*allowed)(const struct field *field, char *out, size_t size);
    const char *also_allowed;
    bool is_map; /* an object with names of the caller's choosing */
};

struct field {
    const char *name;
    /* NULL for a group, or field_bool for one that can be switched on and off. Its struct then
     * starts with that bool, which an object sets too. */
    const struct field_type *type;
    const struct field *members; /* of a group, with offsets from the group's own */
    size_t offset;
    size_t size;
    enum unit unit;
    double min; /* never negative */
    double max;
    const void *choices; /* an array of names, or of structs that start with one */
    size_t choice_bytes;
    size_t choice_count;
    const char *fallback; /* the default, as text, when it depends on no other field */
    const char *help;     /* one line without a full stop */
};

#define FIELD_AT(type, member) .offset = offsetof(type, member), .size = sizeof(((type *)0)->member)
#define FIELD_CHOICES(array)                                                                       \
    .choices = (array), .choice_bytes = sizeof((array)[0]), .choice_count = ARRAY_LENGTH(array)

extern const struct field_type field_integer; /* int64_t */
extern const struct field_type field_number;  /* double */
extern const struct field_type field_bool;    /* bool */
extern const struct field_type field_choice;  /* an enum, by its index in `choices` */
extern const struct field_type field_text;    /* char[], trimmed, without control characters */
extern const struct field_type field_json;    /* const json_t *, lent from the body, unchecked */

/* Parts of those, for other types. */
void field_clear_integer(const struct field *field, void *member);
json_t *field_echo_integer(const struct field *field, const void *member);
json_t *field_echo_text(const struct field *field, const void *member);
void field_allowed_range(const struct field *field, char *out, size_t size);
void field_allowed_choices(const struct field *field, char *out, size_t size);

/* What the field takes, as a phrase. */
void field_allowed(const struct field *field, char *out, size_t size);

/* Gives every member its fallback, or else "not given". */
void fields_clear(const struct field *table, void *target);

/* Sets the members that `body` has; a null counts as not given. The problem is a 400:
 * invalid_request, unknown_field or invalid_field. */
bool fields_read(const struct field *table, const json_t *body, void *target,
                 struct problem *problem);

/* Every field; null where not given, and for a group with nothing in it. A new reference. */
json_t *fields_to_json(const struct field *table, const void *source);

/* The row for a dotted key such as "local.port" or "labels.rack", or NULL. */
const struct field *fields_find(const struct field *table, const char *key);

/* Puts text into `body` under a dotted key, known or not. A map's entry may also be given as
 * "name=value" under the map's own key. False when out of memory. */
bool fields_put(const struct field *table, json_t *body, const char *key, const char *value);

/* Fills in a 400 for the field at `pointer`, whose dotted name starts the detail. `given` and
 * `allowed` may be NULL. Returns false. */
bool field_refuse(struct problem *problem, const char *code, const char *pointer, const char *given,
                  const char *allowed, const char *format, ...)
    __attribute__((format(printf, 6, 7)));

/* For those who write a type: a string without the space around it, a number or a boolean, as
 * text. False, with `why`, for anything else. */
bool field_scalar(const json_t *value, char out[FIELD_TEXT_BYTES], char *why);

/* Whether `object` has that member, and it is not null. */
bool field_is_given(const json_t *object, const char *name);

/* NULL past the last choice. */
const char *field_choice_name(const struct field *field, size_t index);
