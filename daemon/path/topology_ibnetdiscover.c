/* The output of ibnetdiscover. It lists every cable from both ends, so the records of switches tell
 * all that is needed:
 *
 *     Switch 65 "S-<guid>"  # "MF0;leaf4:MQM9701/U1" enhanced port 0 lid 73 lmc 0
 *     [1]  "H-<guid>"[1](<port guid>)  # "node1 mlx5_5" lid 647 4xNDR
 *     [33] "S-<guid>"[7]  # "MF0;spine1:MQM9701/U1" lid 9 4xNDR
 */
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "path/topology_reader_internal.h"

#define BLANKS " \t"
#define MAX_PORT 254

/* The far end of a switch's cable. */
struct far_end {
    char kind; /* S for a switch, H for an adapter, R for a router */
    uint64_t guid;
    uint64_t port;
    uint64_t port_guid;
    uint64_t lid;
    char description[TOPOLOGY_DESCRIPTION_BYTES];
};

static bool take(const char **at, const char *word)
{
    const char *start = *at + strspn(*at, BLANKS);
    size_t length = strlen(word);
    bool found = strncmp(start, word, length) == 0;
    if (found)
        *at = start + length;
    return found;
}

/* `[7]`, and after it perhaps the number on a chassis' panel, `[ext 3]`. */
static bool take_port(const char **at, uint64_t *port)
{
    uint64_t outside;
    return take(at, "[") && topology_take_number(at, 10, port) && take(at, "]") && *port >= 1 &&
           *port <= MAX_PORT &&
           (!take(at, "[ext ") || (topology_take_number(at, 10, &outside) && take(at, "]")));
}

static bool take_node(const char **at, char *kind, uint64_t *guid)
{
    if (!take(at, "\"") || !**at || !strchr("SHR", **at))
        return false;
    *kind = *(*at)++;
    return take(at, "-") && topology_take_number(at, 16, guid) && take(at, "\"");
}

/* A description may itself hold quotes. */
static bool take_description(const char **at, char description[TOPOLOGY_DESCRIPTION_BYTES])
{
    const char *end = take(at, "#") && take(at, "\"") ? strrchr(*at, '"') : NULL;
    if (!end)
        return false;
    const char *start = *at + strspn(*at, BLANKS);
    *at = end + 1;
    while (end > start && isblank((unsigned char)end[-1]))
        end--;
    text_format(description, TOPOLOGY_DESCRIPTION_BYTES, "%.*s", (int)(end - start), start);
    return true;
}

static bool take_far_end(const char **at, struct far_end *far)
{
    if (!take_node(at, &far->kind, &far->guid) || !take_port(at, &far->port))
        return false;
    if (far->kind != 'S' &&
        !(take(at, "(") && topology_take_number(at, 16, &far->port_guid) && take(at, ")")))
        return false;
    return take_description(at, far->description) && take(at, "lid ") &&
           topology_take_number(at, 10, &far->lid) && far->lid <= UINT16_MAX;
}

/* NULL when out of memory. It lasts until the next call. */
static struct topology_plug *plug_of(struct topology_reader *reader, uint32_t index, uint64_t port)
{
    struct topology_switch_detail *detail = &reader->whole->details[index];
    if (port >= detail->plug_count) {
        struct topology_plug *plugs = reallocarray(detail->plugs, port + 1, sizeof *plugs);
        if (!plugs) {
            topology_out_of_memory(reader);
            return NULL;
        }
        detail->plugs = plugs;
        while (detail->plug_count <= port)
            plugs[detail->plug_count++] = (struct topology_plug){TOPOLOGY_NONE, TOPOLOGY_NONE};
    }
    return &detail->plugs[port];
}

static bool is_free(struct topology_plug plug)
{
    return plug.cable == TOPOLOGY_NONE && plug.host_port == TOPOLOGY_NONE;
}

static bool refuse_contradiction(struct topology_reader *reader)
{
    return topology_refuse(reader, "an earlier line has another cable in one of these two ports; "
                                   "give one run of ibnetdiscover for each subnet");
}

static bool add_cable(struct topology_reader *reader, uint64_t port, const struct far_end *far)
{
    uint32_t own = reader->open_record;
    uint32_t other = topology_switch_with_guid(reader, far->guid);
    if (other == TOPOLOGY_NONE || !plug_of(reader, own, port) || !plug_of(reader, other, far->port))
        return false;
    struct topology_plug *near_plug = &reader->whole->details[own].plugs[port];
    struct topology_plug *far_plug = &reader->whole->details[other].plugs[far->port];
    if (near_plug->cable != TOPOLOGY_NONE && near_plug->cable == far_plug->cable)
        return true;
    if (!is_free(*near_plug) || !is_free(*far_plug))
        return refuse_contradiction(reader);
    struct topology_cable cable = {.switches = {own, other}};
    snprintf(cable.ports[0], TOPOLOGY_PORT_BYTES, "%d", (int)port);
    snprintf(cable.ports[1], TOPOLOGY_PORT_BYTES, "%d", (int)far->port);
    near_plug->cable = far_plug->cable = topology_add_cable(reader, &cable);
    return near_plug->cable != TOPOLOGY_NONE;
}

/* Only to tell which hosts the file lacks: ports are joined by their GUIDs. */
static bool note_host(struct topology_reader *reader, const char *description)
{
    /* Until its host sets it, an adapter's description is its model. */
    if (!*description || strstr(description, "Mellanox Technologies")) {
        reader->whole->has_unnamed_hosts = true;
        return true;
    }
    char host[TOPOLOGY_DESCRIPTION_BYTES];
    text_format(host, sizeof host, "%.*s", (int)strcspn(description, BLANKS), description);
    return topology_index_add_host(reader->whole, TOPOLOGY_IBNETDISCOVER, host, "", 0) ||
           topology_out_of_memory(reader);
}

static bool add_host_port(struct topology_reader *reader, uint64_t port, const struct far_end *far)
{
    struct topology_whole *whole = reader->whole;
    char key[TOPOLOGY_KEY_BYTES];
    char number[TOPOLOGY_PORT_BYTES];
    uint32_t count = whole->host_port_count;
    const uint32_t *index =
        topology_index_add(whole, topology_index_guid_key(key, far->port_guid), count);
    struct topology_plug *plug = plug_of(reader, reader->open_record, port);
    if (!index || !plug)
        return topology_out_of_memory(reader);
    if (plug->host_port == *index)
        return true;
    if (*index != count || !is_free(*plug))
        return refuse_contradiction(reader);
    snprintf(number, sizeof number, "%d", (int)port);
    plug->host_port = topology_add_host_port(reader, reader->open_record, number);
    if (plug->host_port == TOPOLOGY_NONE)
        return false;
    whole->host_ports[count].socket.lid = (int)far->lid;
    memcpy(whole->host_ports[count].description, far->description, sizeof far->description);
    return note_host(reader, far->description);
}

static bool read_port(struct topology_reader *reader, const char *line)
{
    if (reader->in_other_record)
        return true;
    if (reader->open_record == TOPOLOGY_NONE)
        return topology_refuse(reader, "a port comes before the Switch or Ca line that it is of");
    const char *at = line;
    uint64_t port;
    struct far_end far = {0};
    if (!take_port(&at, &port) || !take_far_end(&at, &far))
        return topology_refuse(reader, "ibnetdiscover does not write a switch's port so: %.120s",
                               line);
    if (far.kind == 'S')
        return add_cable(reader, port, &far);
    /* SHARP's aggregation nodes are adapters inside the switches, spines included. */
    return far.kind == 'R' || strstr(far.description, "Aggregation Node") ||
           add_host_port(reader, port, &far);
}

/* `Switch 65`, `Ca 1` or `Rt 2`. */
static bool take_heading(const char **at)
{
    uint64_t ports;
    if (!take(at, "Switch") && !take(at, "Ca") && !take(at, "Rt"))
        return false;
    *at += strspn(*at, BLANKS);
    return topology_take_number(at, 10, &ports);
}

static bool read_heading(struct topology_reader *reader, const char *line)
{
    const char *at = line;
    char kind;
    uint64_t guid;
    char description[TOPOLOGY_DESCRIPTION_BYTES];
    if (!take_heading(&at) || !take_node(&at, &kind, &guid) || !take_description(&at, description))
        return topology_refuse(reader, "neither ibnetdiscover nor dump_fts writes this: %.120s",
                               line);
    reader->whole->topology.has_kind[TOPOLOGY_KIND_IBNETDISCOVER] = true;
    reader->in_other_record = kind != 'S';
    if (reader->in_other_record)
        return true;
    uint32_t index = reader->open_record = topology_switch_with_guid(reader, guid);
    if (index == TOPOLOGY_NONE)
        return false;
    topology_define_switch(reader, index);
    topology_clean_name(reader->whole->topology.switches[index].name, description);
    return true;
}

/* What stands between records, with the headings of --grouping. */
static bool is_preamble(const char *line)
{
    static const char *const starts[] = {"vendid=", "devid=",  "sysimgguid=", "switchguid=",
                                         "caguid=", "rtguid=", "Hostname:",   "Non-Chassis Nodes"};
    for (size_t i = 0; i < ARRAY_LENGTH(starts); i++)
        if (take(&line, starts[i]))
            return true;
    return take(&line, "Chassis ") && isdigit((unsigned char)*line);
}

bool topology_looks_like_ibnetdiscover(const char *line)
{
    return is_preamble(line) || (take_heading(&line) && take(&line, "\""));
}

bool topology_read_ibnetdiscover_line(struct topology_reader *reader, const char *line)
{
    if (*line == '[')
        return read_port(reader, line);
    reader->open_record = TOPOLOGY_NONE;
    reader->in_other_record = false;
    return is_preamble(line) || read_heading(reader, line);
}
