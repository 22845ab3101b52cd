/* The kinds of value that any table of fields can use. */
#include <ctype.h>
#include <math.h>
#include <string.h>

#include "request/field.h"

bool field_scalar(const json_t *value, char out[FIELD_TEXT_BYTES], char *why)
{
    if (json_is_boolean(value)) {
        text_copy(out, FIELD_TEXT_BYTES, json_is_true(value) ? "true" : "false");
        return true;
    }
    if (json_is_integer(value)) {
        text_format(out, FIELD_TEXT_BYTES, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
        return true;
    }
    if (json_is_real(value)) {
        text_format(out, FIELD_TEXT_BYTES, "%.15g", json_real_value(value));
        return true;
    }
    if (!json_is_string(value))
        return false;

    const char *text = json_string_value(value);
    size_t length = json_string_length(value);
    for (; length > 0 && isspace((unsigned char)*text); length--)
        text++;
    while (length > 0 && isspace((unsigned char)text[length - 1]))
        length--;
    if (length >= FIELD_TEXT_BYTES || memchr(text, '\0', length)) {
        text_copy(why, FIELD_WHY_BYTES,
                  length >= FIELD_TEXT_BYTES ? "the text is too long" : "the text holds a NUL");
        return false;
    }
    memcpy(out, text, length);
    out[length] = '\0';
    return true;
}

static bool read_number(const struct field *field, const json_t *value, void *member, char *why)
{
    double *number = member;
    char text[FIELD_TEXT_BYTES];
    if (json_is_number(value))
        *number = json_number_value(value) + 0.0;
    else if (!json_is_string(value) || !field_scalar(value, text, why) ||
             !units_parse(text, field->unit, number, why))
        return false;
    return *number >= field->min && *number <= field->max;
}

void field_allowed_range(const struct field *field, char *out, size_t size)
{
    char min[UNITS_TEXT_BYTES];
    char max[UNITS_TEXT_BYTES];
    if (field->unit == UNIT_COUNT || field->unit == UNIT_RATIO)
        text_format(out, size, "%.16g to %.16g", field->min, field->max);
    else
        text_format(out, size, "%s to %s", units_format(field->min, field->unit, min),
                    units_format(field->max, field->unit, max));
}

void field_clear_integer(const struct field *field, void *member)
{
    (void)field;
    *(int64_t *)member = FIELD_UNSET;
}

static bool read_integer(const struct field *field, const json_t *value, void *member, char *why)
{
    double number = 0;
    if (!read_number(field, value, &number, why))
        return false;
    if (number != floor(number))
        return text_refuse(why, FIELD_WHY_BYTES, "%.15g is not a whole number", number);
    *(int64_t *)member = (int64_t)number;
    return true;
}

json_t *field_echo_integer(const struct field *field, const void *member)
{
    (void)field;
    int64_t number = *(const int64_t *)member;
    return number < 0 ? json_null() : json_integer(number);
}

const struct field_type field_integer = {
    field_clear_integer, read_integer, field_echo_integer, field_allowed_range, NULL, false,
};

static void clear_number(const struct field *field, void *member)
{
    (void)field;
    *(double *)member = FIELD_UNSET;
}

static json_t *echo_number(const struct field *field, const void *member)
{
    (void)field;
    double number = *(const double *)member;
    bool whole = number == floor(number) && number < 0x1p53;
    return number < 0 ? json_null() : whole ? json_integer((json_int_t)number) : json_real(number);
}

const struct field_type field_number = {
    clear_number, read_number, echo_number, field_allowed_range, NULL, false,
};

static bool read_bool(const struct field *field, const json_t *value, void *member, char *why)
{
    (void)field;
    char text[FIELD_TEXT_BYTES];
    return field_scalar(value, text, why) && units_parse_bool(text, member);
}

static json_t *echo_bool(const struct field *field, const void *member)
{
    (void)field;
    return json_boolean(*(const bool *)member);
}

const struct field_type field_bool = {NULL, read_bool, echo_bool, NULL, "true or false", false};

const char *field_choice_name(const struct field *field, size_t index)
{
    if (index >= field->choice_count)
        return NULL;
    return *(const char *const *)((const char *)field->choices + index * field->choice_bytes);
}

static void clear_choice(const struct field *field, void *member)
{
    (void)field;
    *(int *)member = FIELD_UNSET;
}

static bool read_choice(const struct field *field, const json_t *value, void *member, char *why)
{
    char text[FIELD_TEXT_BYTES];
    if (!field_scalar(value, text, why))
        return false;
    for (char *dash = text; (dash = strchr(dash, '-'));)
        *dash = '_';
    for (size_t i = 0; i < field->choice_count; i++) {
        if (strcasecmp(text, field_choice_name(field, i)) == 0) {
            *(int *)member = (int)i;
            return true;
        }
    }
    return false;
}

static json_t *echo_choice(const struct field *field, const void *member)
{
    const char *name = field_choice_name(field, (size_t) * (const int *)member);
    return name ? json_string(name) : json_null();
}

void field_allowed_choices(const struct field *field, char *out, size_t size)
{
    text_copy(out, size, field_choice_name(field, 0));
    for (size_t i = 1; i < field->choice_count; i++)
        text_append(out, size, "%s%s", i + 1 < field->choice_count ? ", " : " or ",
                    field_choice_name(field, i));
}

const struct field_type field_choice = {
    clear_choice, read_choice, echo_choice, field_allowed_choices, NULL, false,
};

static bool read_text(const struct field *field, const json_t *value, void *member, char *why)
{
    char text[FIELD_TEXT_BYTES];
    if (json_is_boolean(value) || !field_scalar(value, text, why) || strlen(text) >= field->size)
        return false;
    for (const char *c = text; *c; c++)
        if (iscntrl((unsigned char)*c))
            return false;
    strncpy(member, text, field->size);
    return true;
}

json_t *field_echo_text(const struct field *field, const void *member)
{
    (void)field;
    return *(const char *)member ? json_string(member) : json_null();
}

static void allowed_text(const struct field *field, char *out, size_t size)
{
    text_format(out, size, "one line of text, up to %zu bytes", field->size - 1);
}

const struct field_type field_text = {NULL, read_text, field_echo_text, allowed_text, NULL, false};

static bool read_json(const struct field *field, const json_t *value, void *member, char *why)
{
    (void)field;
    *why = '\0';
    *(const json_t **)member = value;
    return true;
}

static json_t *echo_json(const struct field *field, const void *member)
{
    (void)field;
    const json_t *value = *(const json_t *const *)member;
    return value ? json_deep_copy(value) : json_null();
}

const struct field_type field_json = {NULL, read_json, echo_json, NULL, "any JSON", false};
