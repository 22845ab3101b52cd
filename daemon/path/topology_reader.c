/* What all the parsers do to a topology: add its parts, within the limits, or refuse a line. */
#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "path/topology_reader_internal.h"

#define MAX_DIGITS 16

bool topology_refuse(struct topology_reader *reader, const char *format, ...)
{
    char why[sizeof reader->error->why];
    va_list args;
    va_start(args, format);
    text_vformat(why, sizeof why, format, args);
    va_end(args);
    for (char *c = why; *c; c++)
        if (iscntrl((unsigned char)*c))
            *c = ' ';
    reader->error->text = reader->text;
    if (reader->line == 0)
        return text_refuse(reader->error->why, sizeof why, "%s", why);
    return text_refuse(reader->error->why, sizeof why, "line %d: %s", reader->line, why);
}

bool topology_out_of_memory(struct topology_reader *reader)
{
    reader->error->out_of_memory = true;
    return topology_refuse(reader, "out of memory");
}

void topology_go_to_switch(struct topology_reader *reader, uint32_t index)
{
    reader->text = reader->whole->details[index].text;
    reader->line = reader->whole->details[index].line;
}

/* Returns the array with room for one more than `count`, or NULL. */
static void *with_room(struct topology_reader *reader, void *items, size_t item_bytes,
                       uint32_t count, uint32_t *capacity)
{
    if (count < *capacity)
        return items;
    void *grown = reallocarray(items, 2 * count + 16, item_bytes);
    if (grown)
        *capacity = 2 * count + 16;
    else
        topology_out_of_memory(reader);
    return grown;
}

static bool is_below(struct topology_reader *reader, uint32_t count, uint32_t limit,
                     const char *what)
{
    return count < limit || topology_refuse(reader, "there are more than %u %s", limit, what);
}

static bool add_switch(struct topology_reader *reader, enum topology_source source)
{
    struct topology_whole *whole = reader->whole;
    uint32_t count = whole->topology.switch_count;
    uint32_t capacity = reader->switch_capacity;
    if (!is_below(reader, count, TOPOLOGY_MAX_SWITCHES, "switches"))
        return false;
    struct topology_switch *switches =
        with_room(reader, whole->topology.switches, sizeof *switches, count, &capacity);
    if (!switches)
        return false;
    whole->topology.switches = switches;
    struct topology_switch_detail *details =
        with_room(reader, whole->details, sizeof *details, count, &reader->switch_capacity);
    if (!details)
        return false;
    whole->details = details;
    switches[count] = (struct topology_switch){.source = source, .parent = TOPOLOGY_NONE};
    details[count] = (struct topology_switch_detail){.text = reader->text, .line = reader->line};
    whole->has_source[source] = true;
    whole->topology.switch_count++;
    return true;
}

static uint32_t switch_with_key(struct topology_reader *reader, enum topology_source source,
                                const char *name)
{
    char key[TOPOLOGY_KEY_BYTES];
    snprintf(key, sizeof key, "switch %d %s", source, name);
    uint32_t count = reader->whole->topology.switch_count;
    const uint32_t *index = topology_index_add(reader->whole, key, count);
    if (!index) {
        topology_out_of_memory(reader);
        return TOPOLOGY_NONE;
    }
    if (*index < count)
        return *index;
    if (!add_switch(reader, source))
        return TOPOLOGY_NONE;
    text_copy(reader->whole->topology.switches[count].name, TOPOLOGY_NAME_BYTES, name);
    return count;
}

uint32_t topology_switch_named(struct topology_reader *reader, enum topology_source source,
                               const char *name)
{
    char held[TOPOLOGY_NAME_BYTES];
    text_copy(held, sizeof held, name);
    if (*name && strcmp(held, name) == 0)
        return switch_with_key(reader, source, name);
    topology_refuse(reader, "a switch's name is 1 to %d bytes of UTF-8, which \"%.80s\" is not",
                    TOPOLOGY_NAME_BYTES - 1, name);
    return TOPOLOGY_NONE;
}

uint32_t topology_switch_with_guid(struct topology_reader *reader, uint64_t guid)
{
    char name[TOPOLOGY_NAME_BYTES];
    snprintf(name, sizeof name, "0x%016" PRIx64, guid);
    uint32_t index = switch_with_key(reader, TOPOLOGY_IBNETDISCOVER, name);
    if (index != TOPOLOGY_NONE)
        reader->whole->details[index].guid = guid;
    return index;
}

void topology_define_switch(struct topology_reader *reader, uint32_t index)
{
    struct topology_switch_detail *detail = &reader->whole->details[index];
    detail->defined = true;
    detail->text = reader->text;
    detail->line = reader->line;
}

uint32_t topology_add_cable(struct topology_reader *reader, const struct topology_cable *cable)
{
    struct topology *topology = &reader->whole->topology;
    if (!is_below(reader, topology->cable_count, TOPOLOGY_MAX_CABLES, "cables between switches"))
        return TOPOLOGY_NONE;
    struct topology_cable *cables = with_room(reader, topology->cables, sizeof *cables,
                                              topology->cable_count, &reader->cable_capacity);
    if (!cables)
        return TOPOLOGY_NONE;
    topology->cables = cables;
    cables[topology->cable_count] = *cable;
    return topology->cable_count++;
}

uint32_t topology_add_host_port(struct topology_reader *reader, uint32_t leaf, const char *port)
{
    struct topology_whole *whole = reader->whole;
    if (!is_below(reader, whole->host_port_count, TOPOLOGY_MAX_HOST_PORTS, "ports of hosts"))
        return TOPOLOGY_NONE;
    struct topology_host_port *ports =
        with_room(reader, whole->host_ports, sizeof *ports, whole->host_port_count,
                  &reader->host_port_capacity);
    if (!ports)
        return TOPOLOGY_NONE;
    whole->host_ports = ports;
    struct topology_host_port *added = &ports[whole->host_port_count];
    *added = (struct topology_host_port){.socket.leaf = leaf, .line = reader->line};
    text_copy(added->socket.port, sizeof added->socket.port, port);
    whole->details[leaf].host_port_count++;
    return whole->host_port_count++;
}

bool topology_take_number(const char **at, unsigned base, uint64_t *number)
{
    /* By hand, since strtoull also takes blanks, signs and 0x, and is most of a large file's time.
     */
    const char *start = *at;
    *number = 0;
    for (unsigned char c; isdigit(c = (unsigned char)**at) || (base == 16 && isxdigit(c)); ++*at)
        *number = *number * base + (isdigit(c) ? c - '0' : tolower(c) - 'a' + 10);
    return *at > start && *at - start <= MAX_DIGITS;
}
