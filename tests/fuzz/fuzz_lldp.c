/* What LLDP may hear, through to a port's place. A line is a neighbour: its interface, chassis,
 * name, capabilities, kind of port id, port id and port description, parted by '|'. */
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "host/lldp.h"
#include "localize/cabling.h"
#include "targets.h"

#define MOST_ENTRIES 16
#define TAKE(out, line) text_copy(out, sizeof(out), strsep(line, "|"))

static void read_entry(char *line, struct lldp_entry *entry)
{
    char number[16];
    TAKE(entry->netdev, &line);
    TAKE(entry->chassis, &line);
    TAKE(entry->name, &line);
    TAKE(number, &line);
    entry->capabilities = strtol(number, NULL, 0);
    TAKE(number, &line);
    entry->port_id_kind = strtol(number, NULL, 0);
    TAKE(entry->port_id, &line);
    TAKE(entry->port_description, &line);
}

static void check_text(const char *text)
{
    json_t *json = json_string(text);
    FUZZ_CHECK(json && !strpbrk(text, "\n\r\x1b"));
    json_decref(json);
}

bool fuzz_lldp(char *text, size_t size)
{
    static const struct netdev_members ports[] = {
        {{"eth0"}, 1}, {{"eth1"}, 1}, {{"eth0", "eth1"}, 2}};
    struct lldp_entry entries[MOST_ENTRIES];
    struct lldp_table table = {"own", entries, 0};
    struct place places[ARRAY_LENGTH(ports)];
    struct cabled_port cabled[ARRAY_LENGTH(ports)];
    while (size && text && table.count < MOST_ENTRIES)
        read_entry(strsep(&text, "\n"), &entries[table.count++]);
    for (uint32_t i = 0; i < ARRAY_LENGTH(ports); i++) {
        struct neighbour neighbour = {0};
        lldp_choose(&table, &ports[i], &neighbour);
        places[i] = place_find(NULL, &(struct topology_port){0}, &neighbour);
        text_copy(places[i].planned_name, sizeof places->planned_name, "leaf1");
        text_copy(places[i].planned_port, sizeof places->planned_port, "Eth1/1");
        cabled[i] = (struct cabled_port){.rail = i};
    }
    struct fabric_map *map = fabric_map_new(NULL, ARRAY_LENGTH(ports));
    FUZZ_CHECK(map && place_reconcile(places, ARRAY_LENGTH(ports)));
    for (uint32_t i = 0; i < ARRAY_LENGTH(ports); i++) {
        check_text(places[i].name);
        check_text(places[i].port);
        FUZZ_CHECK(!places[i].id[0] == !places[i].name[0]);
        fabric_map_place(map, i, &places[i]);
    }
    struct miscabled_ports found = {0};
    FUZZ_CHECK(cabling_inspect(map, cabled, &found) && found.count <= ARRAY_LENGTH(ports));
    free(found.items);
    fabric_map_free(map);
    return places[0].id[0] != '\0';
}
