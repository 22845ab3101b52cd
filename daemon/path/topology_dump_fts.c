/* The output of dump_fts: for each switch, the port by which it sends to each LID.
 *
 *     Unicast lids [0x0-0x2f] of switch DR path slid 0; dlid 0; 0,1 guid 0x<guid> (leaf4):
 *       Lid  Out   Destination
 *            Port     Info
 *     0x0001 017 : (Channel Adapter portguid 0x<guid>: 'node1 mlx5_0')
 *     47 valid lids dumped
 */
#include <stdlib.h>
#include <string.h>

#include "base/number.h"
#include "path/topology_reader_internal.h"

#define HEADING "Unicast lids"
#define GUID " guid 0x"
#define MAX_TABLE_MIB 128

static bool begins(const char *line, const char *start)
{
    return strncmp(line, start, strlen(start)) == 0;
}

bool topology_looks_like_dump_fts(const char *line)
{
    return begins(line, HEADING) || begins(line, "Multicast mlids");
}

static bool open_table(struct topology_reader *reader, const char *line)
{
    if (!begins(line, HEADING))
        return topology_refuse(reader, "these are multicast tables; run dump_fts without -M");
    const char *at = strstr(line, GUID);
    uint64_t guid;
    at = at ? at + strlen(GUID) : "";
    if (!topology_take_number(&at, 16, &guid))
        return topology_refuse(reader, "the heading of this table lacks its switch's GUID");
    reader->whole->topology.has_kind[TOPOLOGY_KIND_DUMP_FTS] = true;
    reader->open_table = topology_switch_with_guid(reader, guid);
    return reader->open_table != TOPOLOGY_NONE;
}

static bool grow_table(struct topology_reader *reader, struct topology_switch_detail *detail,
                       uint64_t lid)
{
    uint32_t size = (uint32_t)number_min((int64_t)(lid + lid / 4 + 64), TOPOLOGY_MAX_LID + 1);
    reader->table_bytes += size - detail->table_size;
    if (reader->table_bytes > (size_t)MAX_TABLE_MIB << 20)
        return topology_refuse(reader, "the tables take more than %d MiB of memory", MAX_TABLE_MIB);
    uint8_t *table = realloc(detail->table, size);
    if (!table)
        return topology_out_of_memory(reader);
    memset(table + detail->table_size, 0, size - detail->table_size);
    detail->table = table;
    detail->table_size = size;
    return true;
}

static bool read_route(struct topology_reader *reader, const char *line)
{
    struct topology_switch_detail *detail = &reader->whole->details[reader->open_table];
    const char *at = line + strlen("0x");
    uint64_t lid;
    uint64_t port;
    bool has_lid = topology_take_number(&at, 16, &lid) && lid <= TOPOLOGY_MAX_LID;
    at += strspn(at, " \t");
    if (!has_lid || !topology_take_number(&at, 10, &port) || port > UINT8_MAX ||
        !strchr(" \t:", *at))
        return topology_refuse(reader, "expected a LID and a port, such as 0x002a 017: %.120s",
                               line);
    if (lid >= detail->table_size && !grow_table(reader, detail, lid))
        return false;
    detail->table[lid] = (uint8_t)port;
    reader->whole->topology.has_routes = true;
    return true;
}

bool topology_end_dump_fts(struct topology_reader *reader)
{
    return reader->open_table == TOPOLOGY_NONE ||
           topology_refuse(reader, "a table of dump_fts is cut short here, before its line "
                                   "\"N valid lids dumped\"");
}

bool topology_read_dump_fts_line(struct topology_reader *reader, const char *line)
{
    if (reader->open_table == TOPOLOGY_NONE)
        return open_table(reader, line);
    if (begins(line, "0x"))
        return read_route(reader, line);
    if (begins(line, "Lid") || begins(line, "Port"))
        return true;
    if (strstr(line, " lids dumped"))
        reader->open_table = TOPOLOGY_NONE;
    return topology_end_dump_fts(reader);
}
