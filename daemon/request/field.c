#include "request/field.h"

#include <stdlib.h>
#include <string.h>

#include "base/nearest.h"

#define POINTER_BYTES sizeof((struct problem){0}.pointer)

bool field_refuse(struct problem *problem, const char *code, const char *pointer, const char *given,
                  const char *allowed, const char *format, ...)
{
    char name[POINTER_BYTES];
    text_copy(name, sizeof name, pointer + (*pointer == '/'));
    for (char *slash = name; (slash = strchr(slash, '/'));)
        *slash = '.';

    char why[sizeof problem->detail];
    va_list args;
    va_start(args, format);
    text_vformat(why, sizeof why, format, args);
    va_end(args);

    problem_set(problem, 400, code, "%s: %s.", name, why);
    text_copy(problem->pointer, sizeof problem->pointer, pointer);
    text_copy(problem->given, sizeof problem->given, given);
    text_copy(problem->allowed, sizeof problem->allowed, allowed);
    return false;
}

static const struct field *find_row(const struct field *table, const char *name, size_t length)
{
    for (; table->name; table++)
        if (strncmp(table->name, name, length) == 0 && !table->name[length])
            return table;
    return NULL;
}

void fields_clear(const struct field *table, void *target)
{
    for (const struct field *field = table; field->name; field++) {
        void *member = (char *)target + field->offset;
        if (field->members) {
            if (field->type)
                *(bool *)member = false;
            fields_clear(field->members, member);
            continue;
        }
        memset(member, 0, field->size);
        if (field->type->clear)
            field->type->clear(field, member);
        json_t *fallback = field->fallback ? json_string(field->fallback) : NULL;
        char why[FIELD_WHY_BYTES];
        if (fallback)
            field->type->read(field, fallback, member, why);
        json_decref(fallback);
    }
}

static void extend_pointer(char out[POINTER_BYTES], const char *parent, const char *key)
{
    char raw[POINTER_BYTES + 2];
    size_t length = (size_t)snprintf(raw, POINTER_BYTES, "%s/", parent);
    for (; *key && length < POINTER_BYTES - 1; key++) {
        if (*key == '~' || *key == '/') {
            raw[length++] = '~';
            raw[length++] = *key == '~' ? '0' : '1';
        } else {
            raw[length++] = *key;
        }
    }
    raw[length] = '\0';
    text_copy(out, POINTER_BYTES, raw);
}

static bool refuse_value(const json_t *value, const char *pointer, const char *allowed,
                         const char *why, struct problem *problem)
{
    char *dump = json_dumps(value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
    const char *shown = dump ? dump : "the value";
    const char *given = json_is_string(value) ? json_string_value(value) : dump;
    if (*why)
        field_refuse(problem, "invalid_field", pointer, given, allowed, "%s", why);
    else
        field_refuse(problem, "invalid_field", pointer, given, allowed,
                     "%.100s is not allowed; it takes %s", shown, allowed);
    free(dump);
    return false;
}

/* The row that `key` may have meant: itself in a group it was left out of, else the nearest. */
static void suggest(const struct field *table, const char *key, char *out, size_t size)
{
    struct nearest nearest = {.given = key};
    for (const struct field *field = table; field->name; field++) {
        if (field->members && find_row(field->members, key, strlen(key))) {
            text_format(out, size, "\"%s\" inside \"%s\"", key, field->name);
            return;
        }
        nearest_offer(&nearest, field->name);
    }
    if (nearest.best)
        text_format(out, size, "\"%s\"", nearest.best);
}

static bool refuse_unknown(const struct field *table, const char *key, const char *pointer,
                           struct problem *problem)
{
    char meant[160] = "";
    suggest(table, key, meant, sizeof meant);
    char names[sizeof problem->allowed] = "";
    for (; table->name && strlen(names) + strlen(table->name) + 8 < sizeof names; table++)
        text_append(names, sizeof names, "%s%s", *names ? ", " : "", table->name);
    if (table->name)
        text_append(names, sizeof names, ", ...");
    return field_refuse(problem, "unknown_field", pointer, key, names, "there is no such field%s%s",
                        *meant ? "; the nearest is " : "", meant);
}

void field_allowed(const struct field *field, char *out, size_t size)
{
    *out = '\0';
    if (field->type->allowed)
        field->type->allowed(field, out, size);
    if (field->type->also_allowed)
        text_append(out, size, "%s", field->type->also_allowed);
    if (field->members)
        text_append(out, size, ", or an object");
}

static bool read_value(const struct field *field, const json_t *value, void *member,
                       const char *pointer, struct problem *problem)
{
    char why[FIELD_WHY_BYTES] = "";
    if (field->type->read(field, value, member, why))
        return true;
    char allowed[sizeof problem->allowed];
    field_allowed(field, allowed, sizeof allowed);
    return refuse_value(value, pointer, allowed, why, problem);
}

static bool read_object(const struct field *table, const json_t *object, void *target,
                        const char *parent, struct problem *problem)
{
    if (!json_is_object(object))
        return refuse_value(object, parent, "an object", "", problem);
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach ((json_t *)object, key, value) {
        const struct field *field = find_row(table, key, strlen(key));
        if (field && json_is_null(value))
            continue;
        char pointer[POINTER_BYTES];
        extend_pointer(pointer, parent, key);
        if (!field)
            return refuse_unknown(table, key, pointer, problem);
        void *member = (char *)target + field->offset;
        bool grouped = field->members && (!field->type || json_is_object(value));
        if (grouped && field->type)
            *(bool *)member = true;
        if (grouped ? !read_object(field->members, value, member, pointer, problem)
                    : !read_value(field, value, member, pointer, problem))
            return false;
    }
    return true;
}

bool fields_read(const struct field *table, const json_t *body, void *target,
                 struct problem *problem)
{
    if (!json_is_object(body))
        return problem_set(problem, 400, "invalid_request", "The body must be a JSON object.");
    return read_object(table, body, target, "", problem);
}

static json_t *null_when_empty(json_t *group)
{
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach (group, key, value)
        if (!json_is_null(value))
            return group;
    json_t *nothing = group ? json_null() : NULL;
    json_decref(group);
    return nothing;
}

static json_t *echo_field(const struct field *field, const void *member)
{
    if (!field->members)
        return field->type->echo(field, member);
    if (!field->type)
        return null_when_empty(fields_to_json(field->members, member));
    return *(const bool *)member ? fields_to_json(field->members, member) : json_null();
}

json_t *fields_to_json(const struct field *table, const void *source)
{
    json_t *object = json_object();
    for (const struct field *field = table; object && field->name; field++) {
        json_t *value = echo_field(field, (const char *)source + field->offset);
        if (json_object_set_new_nocheck(object, field->name, value) != 0) {
            json_decref(object);
            return NULL;
        }
    }
    return object;
}

const struct field *fields_find(const struct field *table, const char *key)
{
    size_t length = strcspn(key, ".");
    const struct field *field = find_row(table, key, length);
    if (!field || !key[length])
        return field;
    if (field->members)
        return fields_find(field->members, key + length + 1);
    return field->type->is_map ? field : NULL;
}

static json_t *object_under(json_t *parent, const char *name)
{
    if (!json_is_object(json_object_get(parent, name)))
        json_object_set_new(parent, name, json_object());
    return json_object_get(parent, name);
}

/* Files and command lines may hold bytes that are not UTF-8, which jansson refuses. */
static bool put_text(json_t *object, const char *name, size_t name_length, const char *value)
{
    char key[FIELD_TEXT_BYTES];
    text_format(key, sizeof key, "%.*s", (int)name_length, name);
    size_t size = strlen(value) + 1;
    char *text = malloc(size);
    if (!text)
        return false;
    text_copy(text, size, value);
    bool put = json_object_set_new(object, key, json_string(text)) == 0;
    free(text);
    return put;
}

bool fields_put(const struct field *table, json_t *body, const char *key, const char *value)
{
    size_t length = strcspn(key, ".");
    const char *rest = key[length] ? key + length + 1 : NULL;
    const struct field *field = find_row(table, key, length);
    if (field && field->members && rest)
        return fields_put(field->members, object_under(body, field->name), rest, value);
    if (field && field->members && field->type && json_is_object(json_object_get(body, key)) &&
        strcmp(value, "true") == 0)
        return true; /* its members have switched it on */
    bool is_map = field && field->type && field->type->is_map;
    if (is_map && rest)
        return put_text(object_under(body, field->name), rest, strlen(rest), value);
    const char *equals = is_map ? strchr(value, '=') : NULL;
    if (equals)
        return put_text(object_under(body, field->name), value, (size_t)(equals - value),
                        equals + 1);
    return put_text(body, key, strlen(key), value);
}

bool field_is_given(const json_t *object, const char *name)
{
    const json_t *value = json_object_get(object, name);
    return value && !json_is_null(value);
}
