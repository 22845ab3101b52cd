#include "host/port_record.h"

#include <string.h>

#include "host/member.h"

#define FORMAT 1

static const char *const use_names[] = {"never_up", "has_been_up", "accepted_down"};

/* Merging. */

static bool is_same(const char *a, const char *b)
{
    return *a && strcmp(a, b) == 0;
}

static bool has_guids(const struct port_record *record)
{
    for (size_t i = 0; i < record->count; i++)
        if (record->entries[i].guid[0])
            return true;
    return false;
}

/* A cloned image can bring the host's name along, and a host can be renamed, so GUIDs decide. */
static bool is_same_host(const struct port_record *a, const struct port_record *b)
{
    if (!has_guids(a) || !has_guids(b))
        return is_same(a->host, b->host);
    for (size_t i = 0; i < a->count; i++)
        for (size_t j = 0; j < b->count; j++)
            if (is_same(a->entries[i].guid, b->entries[j].guid))
                return true;
    return false;
}

/* Best first. When a NIC is gone at boot, the next takes its name and perhaps its bus number. */
enum port_likeness {
    SAME_GUID_AND_SLOT,
    SAME_GUID,
    SAME_SLOT, /* the card was replaced */
    SAME_NAME, /* a software device was made again */
    UNLIKE,
};

static enum port_likeness compare(const struct port_entry *a, const struct port_entry *b)
{
    if (a->port != b->port)
        return UNLIKE;
    if (is_same(a->guid, b->guid))
        return is_same(a->pci, b->pci) ? SAME_GUID_AND_SLOT : SAME_GUID;
    if (is_same(a->pci, b->pci))
        return SAME_SLOT;
    return !a->pci[0] && !b->pci[0] && is_same(a->device, b->device) ? SAME_NAME : UNLIKE;
}

void port_record_merge(struct port_record *seen, const struct port_record *record)
{
    if (!is_same_host(seen, record))
        return;
    seen->since_s = record->since_s;
    bool known[PORT_RECORD_MAX] = {0};
    bool found[PORT_RECORD_MAX] = {0};
    for (enum port_likeness likeness = 0; likeness < UNLIKE; likeness++)
        for (size_t old = 0; old < record->count; old++)
            for (size_t now = 0; !found[old] && now < seen->count; now++) {
                struct port_entry *entry = &seen->entries[now];
                if (known[now] || compare(entry, &record->entries[old]) != likeness)
                    continue;
                known[now] = found[old] = true;
                entry->reached |= record->entries[old].reached;
                if (entry->use == PORT_NEVER_UP)
                    entry->use = record->entries[old].use;
            }
    for (size_t old = 0; old < record->count && seen->count < PORT_RECORD_MAX; old++)
        if (!found[old] && !record->entries[old].optional) {
            seen->entries[seen->count] = record->entries[old];
            seen->entries[seen->count++].lost = true;
        }
}

const struct port_entry *port_record_find(const struct port_record *record, const char *device,
                                          int port)
{
    for (const struct port_entry *entry = record->entries; entry < record->entries + record->count;
         entry++)
        if (!entry->lost && entry->port == port && strcmp(entry->device, device) == 0)
            return entry;
    return NULL;
}

size_t port_record_count_lost(const struct port_record *record)
{
    size_t lost = 0;
    for (size_t i = 0; i < record->count; i++)
        lost += record->entries[i].lost;
    return lost;
}

/* The stored form. */

json_t *port_record_to_json(const struct port_record *record)
{
    json_t *ports = json_array();
    for (const struct port_entry *entry = record->entries; entry < record->entries + record->count;
         entry++)
        ports = member_append(
            ports, json_pack("{s:s, s:i, s:o, s:o, s:s, s:b, s:b}", "device", entry->device, "port",
                             entry->port, "pci", member_text(entry->pci), "guid",
                             member_text(entry->guid), "use", use_names[entry->use], "reached",
                             entry->reached, "optional", entry->optional));
    return json_pack("{s:i, s:s, s:I, s:o}", "format", FORMAT, "host", record->host, "since_s",
                     (json_int_t)record->since_s, "ports", ports);
}

static bool read_entry(json_t *json, struct port_entry *entry)
{
    const char *use;
    int reached = 0;
    int optional;
    if (json_unpack(json, "{s:s, s?b, s:b}", "use", &use, "reached", &reached, "optional",
                    &optional) != 0)
        return false;
    *entry = (struct port_entry){.reached = reached, .optional = optional};
    while (entry->use < PORT_ACCEPTED_DOWN && strcmp(use, use_names[entry->use]) != 0)
        entry->use++;
    return strcmp(use, use_names[entry->use]) == 0 &&
           member_read_text(json, "device", entry->device, sizeof entry->device) &&
           entry->device[0] && member_read_int(json, "port", 0, UINT8_MAX, &entry->port) &&
           entry->port > 0 && member_read_text(json, "pci", entry->pci, sizeof entry->pci) &&
           member_read_text(json, "guid", entry->guid, sizeof entry->guid);
}

bool port_record_from_json(json_t *json, struct port_record *record)
{
    json_int_t format;
    json_int_t since_s;
    json_t *ports;
    record->count = 0;
    if (json_unpack(json, "{s:I, s:I, s:o}", "format", &format, "since_s", &since_s, "ports",
                    &ports) != 0 ||
        format != FORMAT || since_s < 0 || !json_is_array(ports) ||
        json_array_size(ports) > PORT_RECORD_MAX ||
        !member_read_text(json, "host", record->host, sizeof record->host))
        return false;
    for (size_t i = 0; i < json_array_size(ports); i++)
        if (!read_entry(json_array_get(ports, i), &record->entries[i]))
            return false;
    record->since_s = since_s;
    record->count = json_array_size(ports);
    return true;
}
