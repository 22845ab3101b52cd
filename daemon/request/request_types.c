/* The kinds of value that only a test request has. */
#include <stdlib.h>
#include <string.h>

#include "base/cpulist.h"
#include "rdma/pci_address.h"
#include "request/request_internal.h"

#define DIGITS "0123456789"
#define MAX_GPU 255

static bool is_word(const json_t *value, const char *word)
{
    char text[FIELD_TEXT_BYTES];
    char why[FIELD_WHY_BYTES];
    return field_scalar(value, text, why) && strcasecmp(text, word) == 0;
}

static bool add_item(const struct field *field, const json_t *value, struct request_list *list,
                     char *why)
{
    if (list->count == REQUEST_MAX_LIST)
        return text_refuse(why, FIELD_WHY_BYTES, "a list holds at most %d values",
                           REQUEST_MAX_LIST);
    return field_integer.read(field, value, &list->items[list->count++], why);
}

/* "65,536" reads as one number too, while nobody means one by "64,128,256". */
static bool may_be_one_number(const struct field *field, const char *text, char *why)
{
    char *end = NULL;
    size_t digits = strspn(text, DIGITS);
    long group = strtol(text, &end, 10);
    double whole = (double)group;
    bool powers_of_two = (group & (group - 1)) == 0;
    if (digits < 1 || digits > 3 || *end != ',' || strspn(end + 1, DIGITS) != 3)
        return false;
    while (*end == ',' && strspn(end + 1, DIGITS) == 3) {
        group = strtol(end + 1, &end, 10);
        whole = whole * 1000 + (double)group;
        powers_of_two &= group >= 100 && (group & (group - 1)) == 0;
    }
    const char *next = strchr(end, ',');
    if ((next && next[1] != ' ') || powers_of_two || whole > field->max)
        return false;
    text_format(why, FIELD_WHY_BYTES,
                "\"%.*s\" could mean %.0f or a list; drop the commas, or put a space after each",
                (int)(end - text), text, whole);
    return true;
}

static bool add_items_in_text(const struct field *field, const json_t *value,
                              struct request_list *list, char *why)
{
    /* A comma with a space after it surely parts two values. */
    for (const char *part = json_string_value(value); part; part = strstr(part, ", ")) {
        part += strspn(part, ", ");
        if (may_be_one_number(field, part, why))
            return false;
    }
    const char *item = json_string_value(value);
    for (const char *end = item + json_string_length(value); item <= end;) {
        const char *comma = memchr(item, ',', (size_t)(end - item));
        size_t length = (size_t)((comma ? comma : end) - item);
        json_t *one = json_stringn(item, length);
        bool added = add_item(field, one, list, why);
        json_decref(one);
        if (!added)
            return false;
        item += length + 1;
    }
    return true;
}

static bool read_list(const struct field *field, const json_t *value, void *member, char *why)
{
    struct request_list *list = member;
    *list = (struct request_list){0};
    if (json_is_string(value))
        return add_items_in_text(field, value, list, why);
    if (!json_is_array(value))
        return add_item(field, value, list, why);
    for (size_t i = 0; i < json_array_size(value); i++)
        if (!add_item(field, json_array_get(value, i), list, why))
            return false;
    return list->count > 0;
}

static json_t *echo_list(const struct field *field, const void *member)
{
    (void)field;
    const struct request_list *list = member;
    if (list->count <= 1)
        return list->count ? json_integer(list->items[0]) : json_null();
    json_t *array = json_array();
    for (size_t i = 0; i < list->count; i++)
        json_array_append_new(array, json_integer(list->items[i]));
    return array;
}

const struct field_type request_type_list = {
    NULL,
    read_list,
    echo_list,
    field_allowed_range,
    ", or a list of up to " TEXT_OF(REQUEST_MAX_LIST),
    false,
};

static bool read_sizes(const struct field *field, const json_t *value, void *member, char *why)
{
    if (!is_word(value, "all"))
        return read_list(field, value, member, why);
    *(struct request_list *)member = (struct request_list){1, {REQUEST_ALL_SIZES}};
    return true;
}

const struct field_type request_type_sizes = {
    NULL,
    read_sizes,
    echo_list,
    field_allowed_range,
    ", a list of up to " TEXT_OF(REQUEST_MAX_LIST) ", or all",
    false,
};

static bool read_inline(const struct field *field, const json_t *value, void *member, char *why)
{
    if (is_word(value, "true") || is_word(value, "auto"))
        *(int64_t *)member = REQUEST_UNSET;
    else if (is_word(value, "false"))
        *(int64_t *)member = 0;
    else
        return field_integer.read(field, value, member, why);
    return true;
}

const struct field_type request_type_inline = {
    field_clear_integer, read_inline,       field_echo_integer,
    field_allowed_range, ", false or auto", false,
};

static bool read_mtu(const struct field *field, const json_t *value, void *member, char *why)
{
    const int64_t *mtu = member;
    return field_integer.read(field, value, member, why) && (*mtu & (*mtu - 1)) == 0;
}

const struct field_type request_type_mtu = {
    field_clear_integer, read_mtu, field_echo_integer, field_allowed_choices, NULL, false,
};

/* The spec's `registration` is another field's. */
static void clear_memory(const struct field *field, void *member)
{
    struct memory_spec *memory = member;
    field_choice.clear(field, &memory->kind);
    memory->gpu = (struct gpu_choice){-1, -1};
}

static bool read_gpu(const char *text, struct gpu_choice *gpu, char *why)
{
    if (strchr(text, ':'))
        return (gpu->pci = pci_parse(text)) >= 0 ||
               text_refuse(why, FIELD_WHY_BYTES, "\"%s\" is not a PCI address such as 0000:1b:00.0",
                           text);
    int64_t ordinal;
    if (!units_parse_integer(text, UNIT_COUNT, 0, MAX_GPU, &ordinal, why))
        return false;
    gpu->ordinal = (int)ordinal;
    return true;
}

static bool read_memory(const struct field *field, const json_t *value, void *member, char *why)
{
    struct memory_spec *memory = member;
    char text[FIELD_TEXT_BYTES];
    if (!field_scalar(value, text, why))
        return false;
    clear_memory(field, member);
    for (enum memory_kind kind = 0; kind < MEMORY_KIND_COUNT; kind++) {
        size_t length = strlen(memory_kinds[kind].name);
        if (memory_is_gpu(kind) && strncasecmp(text, memory_kinds[kind].name, length) == 0 &&
            text[length] == ':') {
            memory->kind = kind;
            return read_gpu(text + length + 1, &memory->gpu, why);
        }
    }
    return field_choice.read(field, value, &memory->kind, why);
}

static json_t *echo_memory(const struct field *field, const void *member)
{
    const struct memory_spec *memory = member;
    if ((int)memory->kind == FIELD_UNSET || !memory_is_gpu(memory->kind) ||
        !gpu_is_chosen(memory->gpu))
        return field_choice.echo(field, &memory->kind);
    const char *kind = memory_kinds[memory->kind].name;
    char pci[PCI_TEXT_BYTES];
    pci_format(memory->gpu.pci, pci);
    return pci[0] ? json_sprintf("%s:%s", kind, pci)
                  : json_sprintf("%s:%d", kind, memory->gpu.ordinal);
}

const struct field_type request_type_memory = {
    clear_memory,
    read_memory,
    echo_memory,
    field_allowed_choices,
    ", or a GPU by its number or address, as in cuda:1 or rocm:0000:1b:00.0",
    false,
};

static bool add_cpus(const json_t *value, char out[FIELD_TEXT_BYTES], char *why)
{
    char text[FIELD_TEXT_BYTES];
    if (!field_scalar(value, text, why))
        return false;
    for (const char *next = text;; next++) {
        unsigned long first;
        unsigned long last;
        if (!cpulist_take_range(&next, &first, &last))
            return false;
        text_append(out, FIELD_TEXT_BYTES, "%s%lu", *out ? "," : "", first);
        if (last > first)
            text_append(out, FIELD_TEXT_BYTES, "-%lu", last);
        if (*next != ',')
            return !*next;
    }
}

static bool read_cpus(const struct field *field, const json_t *value, void *member, char *why)
{
    char list[FIELD_TEXT_BYTES] = "";
    if (!json_is_array(value) && !add_cpus(value, list, why))
        return false;
    for (size_t i = 0; i < json_array_size(value); i++)
        if (!add_cpus(json_array_get(value, i), list, why))
            return false;
    if (!*list || strlen(list) >= field->size)
        return false;
    strncpy(member, list, field->size);
    return true;
}

static void allowed_cpus(const struct field *field, char *out, size_t size)
{
    text_format(out, size, "a list of CPUs below %d such as 0-3,8, in up to %zu characters",
                CPU_SETSIZE, field->size - 1);
}

const struct field_type request_type_cpus = {
    NULL, read_cpus, field_echo_text, allowed_cpus, NULL, false,
};
