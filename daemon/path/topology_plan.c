/* A cabling plan: a table with a row for each cable. */
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <time.h>

#include "base/text.h"
#include "path/topology_plan_internal.h"
#include "path/topology_reader_internal.h"

#define DIGITS "0123456789"
#define MAX_HOST_BYTES 255
#define MAX_ADAPTER_PORT 8

struct plan {
    struct topology_reader *reader;
    struct plan_header header;
    struct csv_row row;
    char nothing[1];
    bool has_cables;
};

/* One end of a cable. The texts are in the plan's row. */
struct cable_end {
    char *name;
    char *adapter; /* of a host; may be empty, as may the rest */
    char *port;
    char *rail;
};

static bool is_number(const char *text)
{
    return *text && !text[strspn(text, DIGITS)];
}

static char *cell_of(struct plan *plan, enum plan_column column)
{
    int index = plan->header.columns[column];
    return index >= 0 && (size_t)index < plan->row.count ? plan->row.cells[index] : plan->nothing;
}

/* A program that holds a column as real numbers writes 17 as 17.0, or as 17,0. */
static char *number_cell_of(struct plan *plan, enum plan_column column)
{
    char *cell = cell_of(plan, column);
    char *point = cell + strspn(cell, DIGITS);
    if (point > cell && (*point == '.' || *point == ',') && !point[1 + strspn(point + 1, "0")])
        *point = '\0';
    while (cell[0] == '0' && is_number(cell + 1))
        cell++;
    return cell;
}

static bool is_pci_address(const char *text)
{
    const char *dot = strrchr(text, '.');
    return dot && dot - text >= 5 && dot[-3] == ':' && !text[strspn(text, DIGITS "abcdefABCDEF:.")];
}

/* Whether it is how hosts name a port, and switches do not. */
static bool names_adapter(const char *text)
{
    static const char *const starts[] = {"mlx", "hca", "hfi",  "bnxt", "irdma", "ionic",
                                         "efa", "rxe", "roce", "rdma", "rail",  "nic",
                                         "enp", "ens", "eno",  "ibp",  "ibs",   "ibo"};
    for (size_t i = 0; i < ARRAY_LENGTH(starts); i++)
        if (strncasecmp(text, starts[i], strlen(starts[i])) == 0)
            return true;
    /* Switches have Eth1 and ib1/1. */
    return is_pci_address(text) || (strncmp(text, "eth", 3) == 0 && is_number(text + 3)) ||
           (strncmp(text, "ib", 2) == 0 && is_number(text + 2));
}

/* A spreadsheet takes the port 1/2 for a day. */
static bool is_date(const char *text)
{
    static const char *const forms[] = {"%d-%b", "%b-%d", "%d. %b", "%d-%b-%y", "%Y-%m-%d"};
    for (size_t i = 0; i < ARRAY_LENGTH(forms); i++) {
        struct tm day = {0};
        const char *end = strptime(text, forms[i], &day);
        if (end && (!*end || *end == ' ') && (forms[i][1] != 'Y' || strspn(text, DIGITS) == 4))
            return true;
    }
    size_t length = strspn(text, DIGITS "/.");
    return length >= strlen("1/2/2026") && strchr("/.", text[length - 5]) &&
           strncmp(text + length - 4, "20", 2) == 0;
}

/* Returns the switch, and gives its port. */
static uint32_t read_switch_end(struct topology_reader *reader, const struct cable_end *end,
                                char port[TOPOLOGY_PORT_BYTES])
{
    char name[TOPOLOGY_NAME_BYTES];
    char whole_name[CSV_CELL_BYTES];
    topology_clean_name(name, end->name);
    text_copy(whole_name, sizeof whole_name, end->name);
    text_copy(port, TOPOLOGY_PORT_BYTES, end->port);
    if (strcmp(whole_name, end->name) != 0 || strlen(whole_name) >= sizeof name ||
        strchr(name, '?'))
        topology_refuse(reader,
                        "a switch's name is one line of UTF-8, of at most %d bytes, which "
                        "\"%.80s\" is not",
                        TOPOLOGY_NAME_BYTES - 1, end->name);
    else if (strcmp(port, end->port) != 0 || strpbrk(port, "\r\n"))
        topology_refuse(reader, "\"%.80s\" is not the name of a switch's port", end->port);
    else if (is_date(port))
        topology_refuse(reader,
                        "the port \"%s\" has become a date; format the column as text, and enter "
                        "its ports again",
                        port);
    else
        return topology_switch_named(reader, TOPOLOGY_PLAN, name);
    return TOPOLOGY_NONE;
}

/* Writes how look-ups name the host's port: mlx5_0, mlx5_0:2, ib0, 3b:00.0 or rail3. */
static bool name_adapter(struct topology_reader *reader, const struct cable_end *host,
                         char adapter[TOPOLOGY_NAME_BYTES])
{
    bool has_adapter = *host->adapter && !is_number(host->adapter);
    const char *name = has_adapter ? host->adapter : host->port;
    if (!*name || is_number(name)) {
        topology_index_rail(adapter, host->rail);
        return *host->rail ||
               topology_refuse(reader,
                               "the row does not say which port of %s it is about; give a device "
                               "such as mlx5_0, an interface, a PCI address or a rail",
                               host->name);
    }
    if (is_pci_address(name) && strncmp(name, "0000:", strlen("0000:")) == 0)
        name += strlen("0000:");
    text_copy(adapter, TOPOLOGY_NAME_BYTES, name);
    for (char *slash = adapter; (slash = strchr(slash, '/'));)
        *slash = ':';
    if (!has_adapter || !*host->port || names_adapter(host->port))
        return true;
    long number = is_number(host->port) ? strtol(host->port, NULL, 10) : 0;
    if (number < 1 || number > MAX_ADAPTER_PORT)
        return topology_refuse(reader,
                               "\"%.40s\" is not a port of %s, which count from 1; if it is the "
                               "switch's, head its column \"switch port\"",
                               host->port, adapter);
    text_append(adapter, TOPOLOGY_NAME_BYTES, ":%ld", number);
    return true;
}

static bool is_host_name(const char *name)
{
    size_t length = 0;
    while (name[length] && (isalnum((unsigned char)name[length]) || strchr(".-_:", name[length])))
        length++;
    return !name[length] && length <= MAX_HOST_BYTES;
}

static bool add_host_cable(struct topology_reader *reader, const struct cable_end *host,
                           const struct cable_end *leaf_end)
{
    struct topology_whole *whole = reader->whole;
    char adapter[TOPOLOGY_NAME_BYTES];
    char port[TOPOLOGY_PORT_BYTES];
    if (!is_host_name(host->name))
        return topology_refuse(reader, "\"%.80s\" is not the name of one host", host->name);
    uint32_t leaf = read_switch_end(reader, leaf_end, port);
    if (leaf == TOPOLOGY_NONE || !name_adapter(reader, host, adapter))
        return false;
    whole->topology.has_kind[TOPOLOGY_KIND_PLAN] = true;
    uint32_t count = whole->host_port_count;
    const uint32_t *index =
        topology_index_add_host(whole, TOPOLOGY_PLAN, host->name, adapter, count);
    if (!index || !topology_index_add_host(whole, TOPOLOGY_PLAN, host->name, "", 0))
        return topology_out_of_memory(reader);
    if (*index == count)
        return topology_add_host_port(reader, leaf, port) != TOPOLOGY_NONE;
    const struct topology_host_port *earlier = &whole->host_ports[*index];
    return (earlier->socket.leaf == leaf && strcasecmp(earlier->socket.port, port) == 0) ||
           topology_refuse(reader, "%s of %s already has another cable, to %s, on line %d", adapter,
                           host->name, whole->topology.switches[earlier->socket.leaf].name,
                           earlier->line);
}

static bool add_switch_cable(struct topology_reader *reader, const struct cable_end ends[2])
{
    struct topology_cable cable = {0};
    for (int i = 0; i < 2; i++)
        if ((cable.switches[i] = read_switch_end(reader, &ends[i], cable.ports[i])) ==
            TOPOLOGY_NONE)
            return false;
    /* A plan may list a cable from both its ends. */
    int first = cable.switches[0] > cable.switches[1];
    char key[TOPOLOGY_KEY_BYTES];
    snprintf(key, sizeof key, "cable %u %u %s\n%s", cable.switches[first], cable.switches[!first],
             cable.ports[first], cable.ports[!first]);
    uint32_t count = reader->whole->topology.cable_count;
    const uint32_t *index = topology_index_add(reader->whole, key, count);
    if (!index)
        return topology_out_of_memory(reader);
    return *index != count || topology_add_cable(reader, &cable) != TOPOLOGY_NONE;
}

/* A host is "node1 HCA-2", or has a port such as mlx5_0. */
static bool find_adapter(struct cable_end *end)
{
    char *blank = strrchr(end->name, ' ');
    if (blank && names_adapter(blank + 1) && is_number(end->port) &&
        strncasecmp(blank + 1, "rail", strlen("rail")) != 0) {
        end->adapter = blank + 1;
        end->name[strcspn(end->name, " ")] = '\0';
    }
    return *end->adapter || names_adapter(end->port);
}

static bool read_row(struct plan *plan)
{
    struct topology_reader *reader = plan->reader;
    char *nothing = plan->nothing;
    struct cable_end ends[2] = {
        {cell_of(plan, PLAN_HOST), cell_of(plan, PLAN_ADAPTER),
         number_cell_of(plan, PLAN_HOST_PORT), number_cell_of(plan, PLAN_RAIL)},
        {cell_of(plan, PLAN_SWITCH), nothing, number_cell_of(plan, PLAN_SWITCH_PORT), nothing},
    };
    for (int i = 0; plan->header.by_ends && i < 2; i++)
        ends[i] =
            (struct cable_end){cell_of(plan, i ? PLAN_END : PLAN_START), nothing,
                               number_cell_of(plan, i ? PLAN_END_PORT : PLAN_START_PORT), nothing};
    /* With one end empty it is a spare port, a subtitle or a blank row. */
    for (int i = 0; i < 2; i++)
        if (!*ends[i].name && !*ends[i].adapter && !*ends[i].port)
            return true;
    if (!*ends[0].name || !*ends[1].name)
        return topology_refuse(reader, "the row has a port without its host or switch; if cells "
                                       "were merged, fill each of them in");
    plan->has_cables = true;
    if (!plan->header.by_ends)
        return add_host_cable(reader, &ends[0], &ends[1]);
    bool is_host[2] = {find_adapter(&ends[0]), find_adapter(&ends[1])};
    if (is_host[0] && is_host[1])
        return topology_refuse(reader,
                               "both ends look like ports of hosts, and neither a switch's");
    if (!is_host[0] && !is_host[1])
        return add_switch_cable(reader, ends);
    return add_host_cable(reader, &ends[is_host[1]], &ends[is_host[0]]);
}

/* Rows may repeat the header, or begin another table with other columns. */
static bool read_header_or_row(struct plan *plan)
{
    struct plan_header header;
    if (plan_header_read(&header, &plan->row)) {
        plan->header = header;
        return !header.flaw || topology_refuse(plan->reader, "%s", header.flaw);
    }
    return *plan->row.cells[0] == '#' || read_row(plan);
}

bool topology_looks_like_plan(const char *text)
{
    struct plan_header header;
    struct csv csv;
    return plan_header_find(&header, &csv, text);
}

bool topology_read_plan(struct topology_reader *reader, const char *text)
{
    struct plan plan = {.reader = reader};
    struct csv csv;
    plan_header_find(&plan.header, &csv, text);
    int header_line = reader->line = csv.lines_read;
    if (plan.header.flaw)
        return topology_refuse(reader, "%s", plan.header.flaw);
    while (*csv.rest) {
        bool whole_row = csv_next_row(&csv, &plan.row);
        reader->line = plan.row.line;
        if (!whole_row)
            return topology_refuse(reader, "a quote in this row is not closed");
        if (!read_header_or_row(&plan))
            return false;
    }
    reader->line = header_line;
    return plan.has_cables || topology_refuse(reader, "there is no cable below this header");
}

bool topology_check_plan(struct topology_reader *reader)
{
    const struct topology *topology = &reader->whole->topology;
    for (uint32_t i = 0; !topology->has_kind[TOPOLOGY_KIND_PLAN] && i < topology->switch_count; i++)
        if (topology->switches[i].source == TOPOLOGY_PLAN) {
            topology_go_to_switch(reader, i);
            return topology_refuse(reader, "no cable from here on ends at a host, which shows by a "
                                           "port such as mlx5_0 or a name such as \"node1 HCA-1\"");
        }
    return true;
}
