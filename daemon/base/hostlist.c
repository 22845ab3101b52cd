#include "base/hostlist.h"

#include <ctype.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/mailbox.h"
#include "base/text.h"

#define MAX_DIGITS 9
#define MAX_REPEATS (16 * (size_t)HOSTLIST_MAX_HOSTS) /* bounds the work of overlapping ranges */
#define SEPARATORS ", \t\r\n"

struct indexed_name {
    int index;
    char name[];
};

struct range {
    unsigned long first;
    unsigned long last;
    int width;
};

/* One item of a list, such as `rack[1-2]n[1-4]`. */
struct item {
    const char *start;
    const char *end;
};

static bool refuse(struct hostlist *list, const struct item *item, const char *why)
{
    long length = item->end - item->start;
    return text_refuse(list->error, sizeof list->error, "\"%.*s\" %s",
                       (int)(length > 80 ? 80 : length), item->start, why);
}

static bool refuse_too_long(struct hostlist *list)
{
    list->too_long = true;
    return text_refuse(list->error, sizeof list->error, "it names more than %d hosts",
                       HOSTLIST_MAX_HOSTS);
}

static bool out_of_memory(struct hostlist *list)
{
    return text_refuse(list->error, sizeof list->error, "out of memory");
}

static int compare_names(const void *left, const void *right)
{
    return strcasecmp(left, right);
}

int hostlist_find(const struct hostlist *list, const char *name)
{
    char *const *found = tfind(name, &list->index, compare_names);
    return found ? CONTAINER_OF(*found, struct indexed_name, name)->index : -1;
}

static bool append(struct hostlist *list, const char *name)
{
    if (list->count == HOSTLIST_MAX_HOSTS)
        return refuse_too_long(list);
    if (list->count == list->capacity) {
        size_t capacity = list->capacity ? 2 * list->capacity : 16;
        char **names = reallocarray(list->names, capacity, sizeof *names);
        if (!names)
            return out_of_memory(list);
        list->names = names;
        list->capacity = capacity;
    }
    size_t size = strlen(name) + 1;
    struct indexed_name *entry = malloc(sizeof *entry + size);
    if (!entry)
        return out_of_memory(list);
    entry->index = (int)list->count;
    memcpy(entry->name, name, size);
    if (!tsearch(entry->name, &list->index, compare_names)) {
        free(entry);
        return out_of_memory(list);
    }
    list->names[list->count++] = entry->name;
    return true;
}

static bool read_number(const char **at, unsigned long *number)
{
    size_t digits = strspn(*at, "0123456789");
    if (digits == 0 || digits > MAX_DIGITS)
        return false;
    *number = strtoul(*at, NULL, 10);
    *at += digits;
    return true;
}

/* Reads `7` or `01-16`, and stops on the comma or bracket after it. */
static bool read_range(const char **at, struct range *range)
{
    *at += strspn(*at, " ");
    const char *start = *at;
    if (!read_number(at, &range->first))
        return false;
    range->width = (int)(*at - start);
    range->last = range->first;
    if (**at == '-') {
        ++*at;
        if (!read_number(at, &range->last))
            return false;
    }
    *at += strspn(*at, " ");
    return range->first <= range->last && (**at == ',' || **at == ']');
}

/* Whether the bracket at `at` opens an IPv6 address and not a range. */
static bool opens_address(const struct item *item, const char *at)
{
    return at == item->start && at[strcspn(at, ":]")] == ':';
}

static bool is_name_character(char c)
{
    return isalnum((unsigned char)c) || c == '.' || c == '-' || c == '_' || c == ':' || c == '%';
}

/* Checks the item's syntax, and counts its names without making them. */
static bool measure(struct hostlist *list, const struct item *item, size_t *count)
{
    bool in_address = false;
    size_t length = 0;
    *count = 1;
    for (const char *at = item->start; at < item->end; at++, length++) {
        if (*at == '[' && !memchr(at, ']', (size_t)(item->end - at)))
            return refuse(list, item, "has a [ that is not closed");
        if (*at == '[' && opens_address(item, at)) {
            in_address = true;
        } else if (*at == ']' && in_address) {
            in_address = false;
        } else if (*at == '[') {
            size_t choices = 0;
            do {
                struct range range;
                at++;
                if (!read_range(&at, &range))
                    return refuse(list, item, "has a bad range; write rising numbers: [01-16,20]");
                choices += range.last - range.first + 1;
            } while (*at == ',');
            if (choices > HOSTLIST_MAX_HOSTS || (*count *= choices) > HOSTLIST_MAX_HOSTS)
                return refuse_too_long(list);
            length += MAX_DIGITS;
        } else if (!is_name_character(*at)) {
            return refuse(list, item, "has a character that no host name has");
        }
    }
    if (in_address)
        return refuse(list, item, "has a [ that is not closed");
    return length < HOSTLIST_NAME_BYTES || refuse(list, item, "is too long for a host name");
}

/* Adds every name that starts with the `length` bytes in `name` and goes on as the item does from
 * `at`. Each bracket lengthens the name, which bounds the recursion. */
// NOLINTNEXTLINE(misc-no-recursion)
static bool expand(struct hostlist *list, const struct item *item, const char *at, char *name,
                   size_t length)
{
    while (at < item->end && (*at != '[' || opens_address(item, at)))
        name[length++] = *at++;
    if (at == item->end) {
        name[length] = '\0';
        if (hostlist_find(list, name) < 0)
            return append(list, name);
        list->repeats++;
        return true;
    }
    const char *rest = strchr(at, ']') + 1;
    do {
        struct range range = {0};
        at++;
        read_range(&at, &range);
        for (unsigned long number = range.first; number <= range.last; number++) {
            int digits = snprintf(name + length, MAX_DIGITS + 1, "%0*lu", range.width, number);
            if (!expand(list, item, rest, name, length + (size_t)digits))
                return false;
        }
    } while (*at == ',');
    return true;
}

static bool add_item(struct hostlist *list, const struct item *item)
{
    char name[HOSTLIST_NAME_BYTES];
    size_t count;
    size_t repeats = list->repeats;
    if (!measure(list, item, &count) || !expand(list, item, item->start, name, 0))
        return false;
    if (count == 1)
        list->repeats = repeats; /* a host file may well name each host once for every slot */
    return list->repeats <= MAX_REPEATS || refuse(list, item, "repeats hosts too often");
}

size_t hostlist_next_item(const char **text)
{
    const char *at = *text += strspn(*text, SEPARATORS);
    for (bool inside = false; *at && (inside || !strchr(SEPARATORS, *at)); at++)
        inside = *at == '[' || (inside && *at != ']');
    return (size_t)(at - *text);
}

bool hostlist_add(struct hostlist *list, const char *text)
{
    for (size_t length; (length = hostlist_next_item(&text)); text += length)
        if (!add_item(list, &(struct item){text, text + length}))
            return false;
    return true;
}

static int compare_in_order(const void *left, const void *right)
{
    return strverscmp(*(char *const *)left, *(char *const *)right);
}

void hostlist_sort(struct hostlist *list)
{
    if (list->count > 0)
        qsort(list->names, list->count, sizeof *list->names, compare_in_order);
    for (size_t i = 0; i < list->count; i++)
        CONTAINER_OF(list->names[i], struct indexed_name, name)->index = (int)i;
}

static void free_entry(void *name)
{
    free(CONTAINER_OF(name, struct indexed_name, name));
}

void hostlist_free(struct hostlist *list)
{
    tdestroy(list->index, free_entry);
    free(list->names);
    *list = (struct hostlist){0};
}
