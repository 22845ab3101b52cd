/* Slurm's topology.conf, and what `scontrol show topology` prints of it. */
#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "base/hostlist.h"
#include "base/text.h"
#include "base/textfile.h"
#include "path/topology_reader_internal.h"

#define BLANKS " \t"
#define MAX_EXPANDED_NAMES 524288

enum meaning {
    MEANS_NAME,
    MEANS_NODES,
    MEANS_CHILDREN,
    MEANS_PRINTED, /* only scontrol writes it */
    MEANS_NO_SWITCH,
    MEANS_NOTHING,
    MEANS_UNKNOWN,
    MEANING_COUNT,
};

static const struct {
    const char *key;
    enum meaning meaning;
} keys[] = {
    {"SwitchName", MEANS_NAME},      {"BlockName", MEANS_NAME},
    {"RingName", MEANS_NAME},        {"Nodes", MEANS_NODES},
    {"Switches", MEANS_CHILDREN},    {"Level", MEANS_PRINTED},
    {"BlockIndex", MEANS_PRINTED},   {"RingIndex", MEANS_PRINTED},
    {"BlockSizes", MEANS_NO_SWITCH}, {"AggregatedBlock", MEANS_NO_SWITCH},
    {"LinkSpeed", MEANS_NOTHING},
};

static bool add_node(struct topology_reader *reader, uint32_t leaf, const char *node)
{
    struct topology_whole *whole = reader->whole;
    uint32_t count = whole->host_port_count;
    uint32_t *index = topology_index_add_host(whole, TOPOLOGY_SLURM, node, "", count);
    if (!index)
        return topology_out_of_memory(reader);
    if (*index == count)
        return topology_add_host_port(reader, leaf, "") != TOPOLOGY_NONE;
    /* It has several leaves, and Slurm does not say which port is on which. */
    whole->host_ports[*index].socket.leaf = TOPOLOGY_NONE;
    return true;
}

static bool add_child(struct topology_reader *reader, uint32_t parent, const char *name)
{
    uint32_t child = topology_switch_named(reader, TOPOLOGY_SLURM, name);
    struct topology_cable cable = {.switches = {child, parent}};
    return child != TOPOLOGY_NONE && topology_add_cable(reader, &cable) != TOPOLOGY_NONE;
}

static bool add_each(struct topology_reader *reader, uint32_t index, const char *range,
                     bool (*add)(struct topology_reader *, uint32_t, const char *))
{
    if (!range || strcmp(range, "(null)") == 0)
        return true;
    struct hostlist list = {0};
    bool added = hostlist_add(&list, range) || topology_refuse(reader, "%s", list.error);
    reader->names_expanded += list.count + list.repeats;
    if (added && reader->names_expanded > MAX_EXPANDED_NAMES)
        added = topology_refuse(reader, "the ranges hold more than %d names", MAX_EXPANDED_NAMES);
    for (size_t i = 0; added && i < list.count; i++)
        added = add(reader, index, list.names[i]);
    hostlist_free(&list);
    return added;
}

bool topology_add_slurm_switch(struct topology_reader *reader, const char *name, const char *nodes,
                               const char *children)
{
    for (const char *c = name; *c; c++)
        if (iscntrl((unsigned char)*c) || strchr("[],", *c))
            return topology_refuse(reader, "\"%.80s\" is not the name of one switch", name);
    uint32_t index = topology_switch_named(reader, TOPOLOGY_SLURM, name);
    if (index == TOPOLOGY_NONE)
        return false;
    const struct topology_switch_detail *detail = &reader->whole->details[index];
    if (detail->defined)
        return topology_refuse(reader, "%s is already defined, on line %d%s", name, detail->line,
                               detail->text == reader->text ? "" : " of an earlier file");
    if (nodes && *nodes && children && *children)
        return topology_refuse(reader, "%s has both nodes and switches below it", name);
    topology_define_switch(reader, index);
    return add_each(reader, index, nodes, add_node) && add_each(reader, index, children, add_child);
}

/* Of the key at the start of `text`. */
static enum meaning meaning_of(const char *text)
{
    size_t length = strcspn(text, BLANKS "=");
    for (size_t i = 0; i < ARRAY_LENGTH(keys); i++)
        if (length == strlen(keys[i].key) && strncasecmp(text, keys[i].key, length) == 0)
            return keys[i].meaning;
    return MEANS_UNKNOWN;
}

/* What follows `Key=` at the start of `text`, or NULL. */
static char *after_key(const char *text)
{
    const char *end = text + strcspn(text, BLANKS "=");
    end += strspn(end, BLANKS);
    return *end == '=' ? (char *)end + 1 : NULL;
}

/* Cuts the value of the `Key=value` at `*rest` off the line. NULL when there is no such pair. */
static char *take_value(char **rest)
{
    char *value = after_key(*rest);
    if (!value)
        return NULL;
    value += strspn(value, BLANKS);
    bool quoted = *value == '"';
    if (!quoted && after_key(value))
        value--; /* the value is empty, and that is the next key */
    char *end = quoted ? strchr(++value, '"') : value + strcspn(value, BLANKS);
    if (!end)
        return NULL;
    *rest = end + (*end != '\0');
    *rest += strspn(*rest, BLANKS);
    *end = '\0';
    return value;
}

static bool read_line(struct topology_reader *reader, char *line)
{
    const char *values[MEANING_COUNT] = {0};
    const char *unknown = NULL;
    while (*line) {
        const char *pair = line;
        enum meaning meaning = meaning_of(pair);
        if (strncasecmp(pair, "Include ", strlen("Include ")) == 0)
            return topology_refuse(reader, "Include is not followed; give that file too, or what "
                                           "`scontrol show topology` prints");
        if (values[meaning] && meaning <= MEANS_CHILDREN)
            return topology_refuse(reader, "the line already has such a key: %.80s", pair);
        if (!(values[meaning] = take_value(&line)))
            return topology_refuse(reader, "expected Key=value, as in topology.conf: %.80s", pair);
        if (meaning == MEANS_UNKNOWN)
            unknown = pair;
    }
    /* A newer scontrol may print more. */
    if (unknown && !values[MEANS_PRINTED])
        return topology_refuse(reader, "topology.conf has no such key: %.80s", unknown);
    if (!values[MEANS_NAME])
        return values[MEANS_NO_SWITCH] ||
               topology_refuse(reader, "the line has no SwitchName or BlockName");
    /* scontrol also lists the nodes under an upper switch. */
    if (values[MEANS_PRINTED] && values[MEANS_CHILDREN])
        values[MEANS_NODES] = NULL;
    return topology_add_slurm_switch(reader, values[MEANS_NAME], values[MEANS_NODES],
                                     values[MEANS_CHILDREN]);
}

/* Without its comment, and joined with the next while it ends in a backslash. */
static char *next_line(char **rest, int *count)
{
    char *line = NULL;
    char *end = NULL;
    for (char *part; (part = textfile_next_line(rest));) {
        ++*count;
        size_t length = strcspn(part, "#");
        while (length > 0 && isblank((unsigned char)part[length - 1]))
            length--;
        bool goes_on = length > 0 && part[length - 1] == '\\';
        if (!line)
            line = end = part;
        /* Trimming took the blank that parts two pairs. */
        else if (after_key(part))
            *end++ = ' ';
        memmove(end, part, length - goes_on);
        end += length - goes_on;
        *end = '\0';
        if (!goes_on)
            break;
    }
    return line ? textfile_trim(line) : NULL;
}

bool topology_looks_like_slurm_conf(const char *line)
{
    return meaning_of(line) != MEANS_UNKNOWN && after_key(line);
}

bool topology_read_slurm_conf(struct topology_reader *reader, char *text)
{
    reader->whole->topology.has_kind[TOPOLOGY_KIND_SLURM_CONF] = true;
    for (int lines_read = 0;;) {
        reader->line = lines_read + 1;
        char *line = next_line(&text, &lines_read);
        if (!line)
            return true;
        if (*line && !read_line(reader, line))
            return false;
    }
}
