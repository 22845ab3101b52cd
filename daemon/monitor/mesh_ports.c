/* The mesh's ports: which there are, and what each has seen in the last second. */
#include <stdlib.h>
#include <string.h>

#include "host/known_ports.h"
#include "localize/doubtful_ports.h"
#include "monitor/mesh_internal.h"
#include "monitor/port_poll.h"
#include "sweep/port_facts.h"

/* Far more than any rule needs, and far from overflow in a window. */
#define MOST_RISE 1000000

struct mesh_port *mesh_find_port(const struct mesh *mesh, const char *device, int number)
{
    for (size_t i = 0; i < mesh->own.port_count; i++)
        if (mesh->ports[i]->end.port == number && strcmp(mesh->ports[i]->end.device, device) == 0)
            return mesh->ports[i];
    return NULL;
}

static void release(struct mesh *mesh, struct mesh_port *port)
{
    FOR_EACH_LIVE_LINK (link, port)
        mesh_end_link(mesh, port, link);
    if (port->kept)
        pinger_release(port->kept);
    port->kept = NULL;
}

static void free_port(struct mesh *mesh, struct mesh_port *port)
{
    release(mesh, port);
    mesh_close_suspect(mesh, &port->suspect, ENDED_UNKNOWN);
    mesh_close_suspect(mesh, &port->miscabled, ENDED_UNKNOWN);
    for (int i = 0; i < MESH_FABRIC_FAULTS; i++)
        mesh_close_suspect(mesh, &port->fabric_suspects[i], ENDED_UNKNOWN);
    mesh_forget_links(port, true);
    free(port->evidence.fabric);
    free(port);
}

/* The ports before and after a reading. */
struct port_lists {
    struct mesh_port *old[MESH_MAX_PORTS]; /* NULL once it is taken over */
    struct port_note old_notes[MESH_MAX_PORTS];
    size_t old_count;
};

/* Appends the port that had this name and slot, or a new one. NULL when there is no room. */
static struct mesh_port *take_over(struct mesh *mesh, struct port_lists *lists, const char *device,
                                   int number, const char *pci)
{
    size_t place = mesh->own.port_count;
    struct mesh_port *port = NULL;
    if (place == MESH_MAX_PORTS)
        return NULL;
    memset(&mesh->notes[place], 0, sizeof *mesh->notes);
    for (size_t i = 0; !port && i < lists->old_count; i++) {
        struct mesh_port *old = lists->old[i];
        if (old && old->end.port == number && strcmp(old->end.device, device) == 0 &&
            strcmp(old->pci, pci) == 0) {
            port = old;
            lists->old[i] = NULL;
            mesh->notes[place] = lists->old_notes[i];
        }
    }
    if (!port && !(port = calloc(1, sizeof *port)))
        return NULL;
    mesh->ports[mesh->own.port_count++] = port;
    port->note = &mesh->notes[place];
    port->note->port = port->end.port = number;
    text_copy(port->note->device, sizeof port->note->device, device);
    text_copy(port->end.device, sizeof port->end.device, device);
    text_copy(port->end.host, sizeof port->end.host, mesh_own_name(mesh));
    text_copy(port->pci, sizeof port->pci, pci);
    text_copy(port->note->pci, sizeof port->note->pci, pci);
    return port;
}

static bool is_awaited(const struct host_reading *reading, const struct port_entry *entry)
{
    return inventory_awaits(reading->inventory, entry->pci[0] ? NULL : entry->device, entry->pci);
}

static bool is_listed(const struct inventory *inventory, const char *pci)
{
    for (size_t i = 0; i < inventory->device_count; i++)
        if (strcmp(inventory->devices[i].pci, pci) == 0)
            return true;
    return false;
}

/* When a NIC vanishes, the ports after it move up in PCI order, and must stay on their rails. One
 * that is still listed has kept its place. */
static int count_lost_before(const struct host_reading *reading, const char *pci)
{
    const struct port_record *record = &reading->record;
    int count = 0;
    for (const struct port_entry *entry = record->entries; entry < record->entries + record->count;
         entry++)
        count += entry->lost && entry->pci[0] && (!*pci || strcmp(entry->pci, pci) < 0) &&
                 !is_listed(reading->inventory, entry->pci);
    return count;
}

static uint64_t digest_addresses(const struct port *port)
{
    uint64_t digest = 1;
    for (size_t i = 0; i < port->address_count; i++) {
        uint64_t state = port->addresses[i].gid.global.subnet_prefix;
        state = number_random(&state) + port->addresses[i].gid.global.interface_id;
        digest += number_random(&state);
    }
    return digest;
}

static void describe(struct mesh *mesh, struct mesh_port *port, const struct port *own,
                     const struct host_reading *reading)
{
    struct port_note *note = port->note;
    struct polled_port polled = port_poll_describe(own);
    note->rail_index = own->rail_index + count_lost_before(reading, own->pci);
    note->by_index = polled.by_index;
    note->in_use = polled.in_use;
    note->fabric = own->fabric;
    if (note->by_index)
        text_format(note->rail, sizeof note->rail, "%d", note->rail_index);
    else
        text_copy(note->rail, sizeof note->rail, own->rail);
    memcpy(port->end.rail, note->rail, sizeof note->rail);
    memcpy(port->netdev, own->netdev, sizeof port->netdev);
    port->by_subnet = !note->by_index && own->rail_source == RAIL_SOURCE_SUBNET;
    port->ignores_labels = own->datagrams_ignore_labels;
    port->state = own->state;
    port->use = own->use;
    port->lost = port->awaited = false;
    port->evidence.is_down = own->state != IBV_PORT_ACTIVE;
    port->evidence.reached = own->reached;

    bool probes =
        own->state == IBV_PORT_ACTIVE && own->fabric != FABRIC_IWARP && own->fabric != FABRIC_EFA;
    if (!port->kept &&
        (port->kept = pinger_keep(mesh->services.pinger, own->device, own->number, probes)))
        port->rises = port->kept->rises;
    if (!port->kept)
        return;
    port->kept->wants_endpoint = probes;
    /* A port that came up before its IP address did has an endpoint on a link-local one. */
    port->kept->reopens |= port->addresses && port->addresses != digest_addresses(own);
    port->addresses = digest_addresses(own);
}

static void add_present(struct mesh *mesh, struct port_lists *lists,
                        const struct host_reading *reading)
{
    struct port_facts facts[MESH_MAX_PORTS];
    struct port_matrix_host host = {.ports = facts};
    for (size_t i = 0; i < reading->port_count; i++) {
        const struct port *own = reading->ports[i];
        struct mesh_port *port = take_over(mesh, lists, own->device, own->number, own->pci);
        if (!port)
            break;
        describe(mesh, port, own, reading);
        facts[host.port_count++] = port_facts_of(own);
    }
    mesh_place_ports(mesh, facts, host.port_count);
    for (size_t i = 0; i < host.port_count; i++) {
        mesh->ports[i]->evidence.doubtful = doubtful_port(&host, &facts[i]) != DOUBT_NONE;
        facts[i].reached = false;
        mesh->ports[i]->evidence.minor = doubtful_port(&host, &facts[i]) == DOUBT_SLOWER;
    }
}

/* A port whose device is only slow to answer stays as it was. */
static void add_lost(struct mesh *mesh, struct port_lists *lists,
                     const struct host_reading *reading)
{
    const struct port_record *record = &reading->record;
    for (const struct port_entry *entry = record->entries; entry < record->entries + record->count;
         entry++) {
        struct mesh_port *port =
            entry->lost ? take_over(mesh, lists, entry->device, entry->port, entry->pci) : NULL;
        if (!port)
            continue;
        port->note->rail_index = port->note->rail[0] ? port->note->rail_index : -1;
        port->awaited = is_awaited(reading, entry);
        if (port->awaited)
            continue;
        port->lost = true;
        port->state = IBV_PORT_NOP;
        release(mesh, port);
    }
}

void mesh_take_ports(struct mesh *mesh, const struct host_reading *reading)
{
    struct port_lists lists;
    lists.old_count = mesh->own.port_count;
    memcpy(lists.old, mesh->ports, sizeof lists.old);
    memcpy(lists.old_notes, mesh->notes, lists.old_count * sizeof *mesh->notes);
    mesh->own.port_count = 0;
    if (reading) {
        add_present(mesh, &lists, reading);
        add_lost(mesh, &lists, reading);
    }
    for (size_t i = 0; i < lists.old_count; i++)
        if (lists.old[i]) {
            lists.old[i]->note = &lists.old_notes[i];
            free_port(mesh, lists.old[i]);
        }
}

/* Each second. */

static void collect_counters(const struct mesh *mesh, struct mesh_port *port)
{
    uint64_t rises[PORT_COUNTERS] = {0};
    for (int kind = COUNTER_LOSS; port->kept && kind < COUNTER_KIND_COUNT; kind++)
        rises[kind < PORT_CONGESTION ? kind : PORT_CONGESTION] +=
            port->kept->rises.totals[kind] - port->rises.totals[kind];
    if (port->kept)
        port->rises = port->kept->rises;
    for (int kind = 0; kind < PORT_COUNTERS; kind++)
        loss_window_add(&port->evidence.counters[kind], mesh->now_s,
                        (struct loss_count){.lost = rises[kind] < MOST_RISE ? (uint32_t)rises[kind]
                                                                            : MOST_RISE});
}

static void collect_flows(const struct mesh_port *port, struct peer_link *link)
{
    struct probe_flow flows[PROBE_MOST_FLOWS];
    struct flow_terms terms = {port->ignores_labels,
                               mesh_link_crosses(&port->evidence, &link->judged),
                               port->evidence.is_troubled};
    size_t count = mesh_probes_take_flows(port->kept->probes, link->keys[ROLE_LOCAL], link->number,
                                          terms, flows);
    if (!link_flows_resize(&link->judged.sent, count, mesh_link_is_routed(port, link)))
        return;
    for (size_t i = 0; i < count; i++)
        link_flows_add(&link->judged.sent, i, flows[i].label, flows[i].source_port, flows[i].tally);
}

static void collect_link(const struct mesh *mesh, struct mesh_port *port, struct peer_link *link)
{
    const struct probe_report *report = &link->report;
    if (link->contact) {
        mesh_read_link(port, link);
        collect_flows(port, link);
    }
    for (enum way way = 0; way < 2; way++) {
        struct loss_count latest = loss_count_since(report->counts[way], link->counted[way]);
        link->counted[way] = report->counts[way];
        link->judged.latest[way] = latest;
        loss_window_add(&link->judged.loss[way], mesh->now_s, latest);
        port->probes[way] += latest.probes;
        port->lost_probes[way] += latest.lost;
    }
    if (!link->samples || report->round_trips == link->round_trips)
        return;
    struct round_trip_sample sample = {report->round_trip, (uint32_t)mesh->now_s};
    link->round_trips = report->round_trips;
    link->samples->seconds[sample.second % ARRAY_LENGTH(link->samples->seconds)] = sample;
    link->samples->steps[sample.second / MESH_SAMPLE_STEP_S % ARRAY_LENGTH(link->samples->steps)] =
        sample;
    if (!port->evidence.reached)
        known_ports_note_reached(mesh->services.known, mesh->config, port->end.device,
                                 port->end.port);
}

void mesh_port_collect(struct mesh *mesh, struct mesh_port *port)
{
    struct ping_address address = port->kept ? port->kept->address : (struct ping_address){0};
    struct mesh_contact *contact;
    if (address.key != port->note->address.key)
        LIST_FOREACH (contact, &mesh->contacts, link)
            contact->is_due = true;
    port->note->address = address;
    port->evidence.key = address.key;
    mesh_fabric_age(&port->evidence, mesh->now_s * NS_PER_S);
    collect_counters(mesh, port);
    FOR_EACH_MESH_LINK (link, &port->evidence)
        collect_link(mesh, port, peer_link_of(link));
    mesh_forget_links(port, false);
}
