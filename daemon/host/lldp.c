#include "host/lldp.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"

/* 0 for this host, another, or a NIC's own agent, which sends no name. A switch need not tell its
 * capabilities. */
static int likeness_to_switch(const struct lldp_table *table, const struct lldp_entry *entry)
{
    if (!entry->chassis[0] || strcmp(entry->chassis, table->own_chassis) == 0)
        return 0;
    if (entry->capabilities & (LLDP_BRIDGE | LLDP_ROUTER))
        return 2;
    return !entry->capabilities && entry->name[0];
}

/* NULL when there is none, or several, as behind a bridge that passes LLDP on. */
static const struct lldp_entry *find_switch(const struct lldp_table *table, const char *netdev)
{
    const struct lldp_entry *found = NULL;
    int best = 0;
    for (size_t i = 0; i < table->count; i++) {
        const struct lldp_entry *entry = &table->entries[i];
        int likeness = strcmp(entry->netdev, netdev) == 0 ? likeness_to_switch(table, entry) : 0;
        if (likeness > best)
            found = entry;
        else if (likeness == best && found && strcmp(found->chassis, entry->chassis) != 0)
            found = NULL;
        best = likeness > best ? likeness : best;
    }
    return found;
}

/* A switch that gives a MAC address or an index for the id has the port's name in the description,
 * unless its operator has put words there. */
static const char *port_name(const struct lldp_entry *entry)
{
    const char *id = entry->port_id;
    bool is_address =
        entry->port_id_kind == LLDP_PORT_ID_MAC || entry->port_id_kind == LLDP_PORT_ID_ADDRESS;
    bool is_index = entry->port_id_kind != LLDP_PORT_ID_NAME && !id[strspn(id, "0123456789")];
    if ((is_address || is_index) && entry->port_description[0] &&
        !strchr(entry->port_description, ' '))
        return entry->port_description;
    return is_address ? "" : id;
}

static int compare_texts(const void *left, const void *right)
{
    return strverscmp(*(const char *const *)left, *(const char *const *)right);
}

/* Each different text once, in order. Of several, each ends before any of `stops`. False when they
 * do not fit. */
static bool join(const char **texts, size_t count, const char *stops, char *out, size_t size)
{
    qsort(texts, count, sizeof *texts, compare_texts);
    bool several = strcmp(texts[0], texts[count - 1]) != 0;
    size_t needed = 0;
    for (size_t i = 0; i < count; i++) {
        if (!texts[i][0] || (i > 0 && strcmp(texts[i], texts[i - 1]) == 0))
            continue;
        size_t length = strcspn(texts[i], several ? stops : "");
        text_append(out, size, "%s%.*s", needed ? "+" : "", (int)length, texts[i]);
        needed += length + 1;
    }
    for (char *byte = out; *byte; byte++)
        if ((unsigned char)*byte < ' ' || *byte == '\x7f')
            *byte = '?';
    return needed <= size;
}

void lldp_choose(const struct lldp_table *table, const struct netdev_members *members,
                 struct neighbour *neighbour)
{
    const char *chassis[PORT_NETDEV_MAX_MEMBERS];
    const char *names[PORT_NETDEV_MAX_MEMBERS];
    const char *ports[PORT_NETDEV_MAX_MEMBERS];
    if (members->count == 0)
        return;
    for (size_t i = 0; i < members->count; i++) {
        const struct lldp_entry *entry = find_switch(table, members->names[i]);
        if (!entry) /* half of a pair of switches would seem a leaf of its own */
            return;
        chassis[i] = entry->chassis;
        names[i] = entry->name;
        ports[i] = port_name(entry);
    }
    join(chassis, members->count, "", neighbour->chassis, sizeof neighbour->chassis);
    join(names, members->count, ".", neighbour->name, sizeof neighbour->name);
    if (!join(ports, members->count, "", neighbour->port, sizeof neighbour->port))
        neighbour->port[0] = '\0';
}
