#include <stdlib.h>

#include "localize/cabling_internal.h"
#include "rdma/pci.h"

static int compare_items(const void *left, const void *right)
{
    uint32_t a = ((const struct miscabled_port *)left)->port;
    uint32_t b = ((const struct miscabled_port *)right)->port;
    return (a > b) - (a < b);
}

bool cabling_inspect(const struct fabric_map *map, const struct cabled_port *ports,
                     struct miscabled_ports *found)
{
    struct inspection inspection = {map, ports, .settled = calloc(map->port_count + 1, 1)};
    bool ok = inspection.settled && cabling_check_plan(&inspection) &&
              cabling_check_rails(&inspection) &&
              (found->items = calloc(inspection.count + 1, sizeof *found->items));
    if (ok) {
        found->count = found->capacity = inspection.count;
        for (size_t i = 0; i < inspection.count; i++)
            found->items[i] = inspection.misplaced[i].item;
        qsort(found->items, found->count, sizeof *found->items, compare_items);
    }
    free(inspection.settled);
    free(inspection.misplaced);
    return ok;
}

bool cabling_inspect_matrix(const struct fabric_map *map, const struct port_matrix *matrix,
                            struct miscabled_ports *found)
{
    struct cabled_port *ports = calloc(map->port_count + 1, sizeof *ports);
    for (uint32_t port = 0; ports && port < map->port_count; port++) {
        const struct port_facts *facts = matrix->slots[port].facts;
        ports[port] = (struct cabled_port){port_matrix_host_of(matrix, port), .rail = FABRIC_NONE};
        if (!facts)
            continue;
        ports[port].rail = port_matrix_rail_of(matrix, port);
        ports[port].order = facts->order;
        ports[port].by_subnet = facts->rail_source == RAIL_SOURCE_SUBNET &&
                                port_matrix_find_rail(matrix, facts->rail) >= 0;
        ports[port].pci = pci_parse(facts->pci) + 1;
    }
    bool ok = ports && cabling_inspect(map, ports, found);
    free(ports);
    return ok;
}
