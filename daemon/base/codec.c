#include "base/codec.h"

#include <inttypes.h>
#include <math.h>
#include <nettle/base64.h>
#include <stdlib.h>
#include <string.h>

#include "base/fault.h"

#define MAX_INTEGER (INT64_C(1) << 60)
#define MAX_REAL 1e18 /* a larger one would overflow as a time */

const struct codec_member fault_members[] = {
    CODEC_ENUM(struct fault, code, FAULT_CODE_COUNT),
    CODEC_ENUM(struct fault, side, FAULT_SIDE_PATH + 1),
    CODEC_ENUM(struct fault, stage, FAULT_STAGE_COUNT),
    CODEC_VALUE(struct fault, secondary),
    CODEC_VALUE(struct fault, detail),
    CODEC_VALUE(struct fault, hint),
    {0},
};

static char *values_of(const struct codec_member *member, const void *outer, size_t *count)
{
    char *at = (char *)outer + member->offset;
    if (member->is_list) {
        *count = *(const size_t *)((const char *)outer + member->count_offset);
        return *(char **)at;
    }
    *count = member->length ? member->length : 1;
    return at;
}

static size_t count_to_write(const struct codec_member *member, const void *outer);

static bool is_unset(const struct codec_member *member, const char *value)
{
    if (member->form == CODEC_FORM_TEXT)
        return !*value;
    if (member->form == CODEC_FORM_FIGURE)
        return !isfinite(*(const double *)value);
    if (member->form != CODEC_FORM_STRUCT)
        return !*value && memcmp(value, value + 1, member->size - 1) == 0;
    for (const struct codec_member *inner = member->members; inner->name; inner++)
        if (count_to_write(inner, value) > 0)
            return false;
    return true;
}

/* An array is written without its unset tail. */
static size_t count_to_write(const struct codec_member *member, const void *outer)
{
    size_t count;
    const char *values = values_of(member, outer, &count);
    while (!member->is_list && !member->required && count > 0 &&
           is_unset(member, values + (count - 1) * member->size))
        count--;
    return count;
}

static json_t *write_bytes(const void *bytes, size_t size)
{
    size_t length = BASE64_ENCODE_RAW_LENGTH(size);
    char *text = malloc(length);
    if (!text)
        return NULL;
    base64_encode_raw(text, size, bytes);
    json_t *json = json_stringn_nocheck(text, length);
    free(text);
    return json;
}

static json_t *write_value(const struct codec_member *member, const void *value)
{
    switch (member->form) {
    case CODEC_FORM_FLAG:
        return json_boolean(*(const bool *)value);
    case CODEC_FORM_INT32:
        return json_integer(*(const int32_t *)value);
    case CODEC_FORM_UINT32:
        return json_integer(*(const uint32_t *)value);
    case CODEC_FORM_INT64:
    case CODEC_FORM_UINT64:
        return json_integer(*(const int64_t *)value);
    case CODEC_FORM_BITS:
        return json_sprintf("%" PRIx64, *(const uint64_t *)value);
    case CODEC_FORM_REAL:
    case CODEC_FORM_FIGURE:
        return isfinite(*(const double *)value) ? json_real(*(const double *)value) : json_null();
    case CODEC_FORM_TEXT:
        return json_string(value);
    case CODEC_FORM_JSON:
        return json_incref(*(json_t *const *)value);
    case CODEC_FORM_BYTES:
        return write_bytes(value, member->size);
    case CODEC_FORM_STRUCT:
        return codec_write(member->members, value);
    default:
        return member->write(value);
    }
}

static json_t *write_values(const struct codec_member *member, const char *values, size_t count)
{
    if (member->is_list && member->form == CODEC_FORM_BYTES)
        return write_bytes(values, count * member->size);
    json_t *array = json_array();
    for (size_t i = 0; i < count; i++)
        if (json_array_append_new(array, write_value(member, values + i * member->size)) != 0) {
            json_decref(array);
            return NULL;
        }
    return array;
}

json_t *codec_write(const struct codec_member *members, const void *value)
{
    json_t *object = json_object();
    for (const struct codec_member *member = members; member->name; member++) {
        size_t count;
        const char *values = values_of(member, value, &count);
        count = count_to_write(member, value);
        if (count == 0)
            continue;
        json_t *json = member->is_list || member->length ? write_values(member, values, count)
                                                         : write_value(member, values);
        if (json_object_set_new_nocheck(object, member->name, json) != 0) {
            json_decref(object);
            return NULL;
        }
    }
    return object;
}

static bool read_integer(const struct codec_member *member, const json_t *json, void *value)
{
    int64_t number = json_integer_value(json);
    bool is_signed = member->form == CODEC_FORM_INT32 || member->form == CODEC_FORM_INT64;
    int64_t max = member->form == CODEC_FORM_INT32    ? INT32_MAX
                  : member->form != CODEC_FORM_UINT32 ? MAX_INTEGER
                                                      : (uint32_t)(member->limit - 1);
    if (!json_is_integer(json) || number > max || number < (is_signed ? -max : 0))
        return false;
    if (member->size == sizeof(uint32_t))
        *(uint32_t *)value = (uint32_t)number;
    else
        *(int64_t *)value = number;
    return true;
}

/* Values of `size` bytes each, which the caller frees. NULL and a `count` of 0 on failure. */
static void *decode_bytes(const json_t *json, size_t size, size_t *count)
{
    size_t length = json_string_length(json);
    size_t decoded = BASE64_DECODE_LENGTH(length);
    uint8_t *bytes =
        json_is_string(json) && decoded <= CODEC_MAX_LIST_BYTES ? malloc(decoded + 1) : NULL;
    struct base64_decode_ctx decoder;
    base64_decode_init(&decoder);
    bool ok = bytes &&
              base64_decode_update(&decoder, &decoded, bytes, length, json_string_value(json)) &&
              base64_decode_final(&decoder) && decoded % size == 0;
    *count = ok ? decoded / size : 0;
    if (ok)
        return bytes;
    free(bytes);
    return NULL;
}

static bool read_bytes(const json_t *json, void *value, size_t size)
{
    size_t count;
    void *bytes = decode_bytes(json, size, &count);
    if (count == 1)
        memcpy(value, bytes, size);
    free(bytes);
    return count == 1;
}

static bool read_value(const struct codec_member *member, const json_t *json, void *value)
{
    switch (member->form) {
    case CODEC_FORM_FLAG:
        *(bool *)value = json_is_true(json);
        return json_is_boolean(json);
    case CODEC_FORM_BITS:
        *(uint64_t *)value = json_is_string(json) ? strtoull(json_string_value(json), NULL, 16) : 0;
        return json_is_string(json);
    case CODEC_FORM_REAL:
    case CODEC_FORM_FIGURE:
        *(double *)value =
            json_is_number(json) ? fmin(fmax(json_number_value(json), 0), MAX_REAL) : NAN;
        return json_is_number(json) || json_is_null(json);
    case CODEC_FORM_TEXT:
        text_copy(value, member->size, json_string_value(json));
        return json_is_string(json);
    case CODEC_FORM_JSON:
        *(json_t **)value = json_incref((json_t *)json);
        return true;
    case CODEC_FORM_BYTES:
        return read_bytes(json, value, member->size);
    case CODEC_FORM_STRUCT:
        return codec_read(member->members, json, value);
    case CODEC_FORM_CUSTOM:
        return member->read(json, value);
    default:
        return read_integer(member, json, value);
    }
}

static bool read_values(const struct codec_member *member, const json_t *array, void *outer)
{
    size_t count = json_array_size(array);
    char *values = (char *)outer + member->offset;
    size_t *list_count = (size_t *)((char *)outer + member->count_offset);
    if (member->is_list && member->form == CODEC_FORM_BYTES) {
        *(char **)values = decode_bytes(array, member->size, list_count);
        return *(char **)values != NULL;
    }
    if (member->is_list) {
        values = *(char **)values =
            count <= CODEC_MAX_LIST_BYTES / member->size ? calloc(count + 1, member->size) : NULL;
        *list_count = values ? count : 0;
    }
    if (!values || !json_is_array(array) || (!member->is_list && count > member->length))
        return false;
    bool ok = true;
    for (size_t i = 0; i < count; i++)
        ok &= read_value(member, json_array_get(array, i), values + i * member->size);
    return ok;
}

/* Zeroed memory is unset already, but for its figures. */
static void unset_figures(const struct codec_member *member, void *outer)
{
    size_t count;
    char *values = values_of(member, outer, &count);
    for (size_t i = 0; member->form == CODEC_FORM_FIGURE && i < count; i++)
        ((double *)values)[i] = NAN;
    for (const struct codec_member *inner = member->members; inner && inner->name; inner++)
        for (size_t i = 0; i < count; i++)
            unset_figures(inner, values + i * member->size);
}

bool codec_read(const struct codec_member *members, const json_t *json, void *value)
{
    bool ok = !json || json_is_object(json);
    for (const struct codec_member *member = members; member->name; member++) {
        const json_t *given = json_object_get(json, member->name);
        bool takes_null = member->form == CODEC_FORM_REAL || member->form == CODEC_FORM_JSON;
        unset_figures(member, value);
        if (!given || (json_is_null(given) && !takes_null))
            ok &= !member->required;
        else if (member->is_list || member->length)
            ok &= read_values(member, given, value);
        else
            ok &= read_value(member, given, (char *)value + member->offset);
    }
    return ok;
}

void codec_clear(const struct codec_member *members, void *value)
{
    for (const struct codec_member *member = members; member->name; member++) {
        size_t count;
        char *values = values_of(member, value, &count);
        for (size_t i = 0; member->members && i < count; i++)
            codec_clear(member->members, values + i * member->size);
        if (member->form == CODEC_FORM_JSON)
            json_decref(*(json_t **)values);
        if (member->is_list)
            free(values);
    }
}
