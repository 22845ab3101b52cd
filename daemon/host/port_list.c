#include "host/port_list.h"

#include <stdlib.h>
#include <string.h>

#include "base/number.h"
#include "base/text.h"
#include "host/member.h"
#include "host/rails.h"

#define MOST_EXCLUDED_PORTS 32
#define MOST_BOND_MEMBERS 256

static json_t *addresses_to_json(const struct port *port)
{
    json_t *list = json_array();
    for (size_t i = 0; i < port->address_count && i < PORT_LIST_MAX_ADDRESSES; i++) {
        const struct port_address *address = &port->addresses[i];
        list = member_append(list,
                             json_pack("{si so ss so so}", "gid_index", address->gid_index, "gid",
                                       member_gid(&address->gid), "gid_type",
                                       port_gid_type_name(address->gid_type), "ip",
                                       address->has_ip ? member_subnet(&address->ip) : json_null(),
                                       "netdev", member_text(address->netdev)));
    }
    return list;
}

static json_t *pkeys_to_json(const struct port *port)
{
    json_t *list = json_array();
    for (size_t i = 0; i < port->pkey_count; i++)
        list = member_append(list, json_integer(port->pkeys[i]));
    return list;
}

json_t *port_list_port_to_json(const struct port *port)
{
    const char *source = port->excluded ? NULL : rails_source_name(port->rail_source);
    // clang-format off
    return json_pack("{ss si ss ss so so so so sb so so sb sb ss? so ss? so so so}",
        "device", port->device,
        "port", port->number,
        "state", port_state_name(port->state),
        "link_layer", port_fabric_name(port->fabric),
        "link_bits_per_s", member_number(port->link_bits_per_s, 1),
        "bond_members", member_number(port->bond_members, 1),
        "mtu", member_number(port->mtu, 1),
        "lid", member_number(port->lid, 1),
        "grh_required", port->grh_required,
        "numa_node", member_number(port->numa_node, 0),
        "pci", member_text(port->pci),
        "virtual_function", port->virtual_function,
        "excluded", port->excluded != EXCLUSION_NONE,
        "excluded_by", port_exclusion_name(port->excluded),
        "rail", member_text(port->rail),
        "rail_source", source,
        "rail_index", member_number(port->rail_index, 0),
        "gids", addresses_to_json(port),
        "pkeys", pkeys_to_json(port));
    // clang-format on
}

static json_t *port_with_rates(const struct port *port)
{
    json_t *json = port_list_port_to_json(port);
    if (port->pcie_bits_per_s > 0)
        json_object_set_new(json, "pcie_bits_per_s", json_real(port->pcie_bits_per_s));
    if (port->usable_bits_per_s > 0)
        json_object_set_new(json, "usable_bits_per_s", json_real(port->usable_bits_per_s));
    return json;
}

static void note_device(struct port_list *port_list, const struct device *device)
{
    bool withheld = device->excluded == EXCLUSION_WITHHELD;
    if (!withheld && (device->excluded || !device->error[0]))
        return;
    if (withheld)
        text_append(port_list->withheld, sizeof port_list->withheld, "%s%s",
                    port_list->withheld[0] ? ", " : "", device->name);
    else
        text_append(port_list->trouble, sizeof port_list->trouble, "%s%s (%s)",
                    port_list->trouble[0] ? ", " : "", device->name, device->error);
    if (!withheld || !port_list->hint[0])
        text_copy(port_list->hint, sizeof port_list->hint, device->hint);
}

/* Hundreds of representors or lent functions must not crowd out the rails. */
json_t *port_list_to_json(const struct inventory *inventory, const struct config *config)
{
    struct port_list port_list = {0};
    text_copy(port_list.host, sizeof port_list.host, config->host_name);
    json_t *ports = json_array();
    size_t excluded = 0;
    for (size_t d = 0; d < inventory->device_count; d++) {
        const struct device *device = &inventory->devices[d];
        note_device(&port_list, device);
        for (size_t p = 0; p < device->port_count && json_array_size(ports) < PORT_LIST_MAX_PORTS;
             p++)
            if (!device->ports[p].excluded || ++excluded <= MOST_EXCLUDED_PORTS)
                ports = member_append(ports, port_with_rates(&device->ports[p]));
    }
    return json_pack("{ss sI so so so so}", "host", port_list.host, "most_qps",
                     number_min(config->limits.qps, INT32_MAX), "trouble",
                     member_text(port_list.trouble), "withheld", member_text(port_list.withheld),
                     "hint", member_text(port_list.hint), "ports", ports);
}

static bool read_address(const json_t *json, struct port_address *address)
{
    char ip[SUBNET_TEXT_BYTES];
    if (!member_read_gid(json, &address->gid, &address->gid_index, &address->gid_type) ||
        !member_read_text(json, "netdev", address->netdev, sizeof address->netdev) ||
        !member_read_text(json, "ip", ip, sizeof ip))
        return false;
    address->has_ip = ip[0] != '\0';
    return !address->has_ip || subnet_parse(ip, &address->ip);
}

static bool read_addresses(const json_t *list, struct port *port)
{
    if (!json_is_array(list) || json_array_size(list) > PORT_LIST_MAX_ADDRESSES)
        return false;
    port->addresses = calloc(json_array_size(list) + 1, sizeof *port->addresses);
    if (!port->addresses)
        return false;
    port->address_count = json_array_size(list);
    for (size_t i = 0; i < port->address_count; i++)
        if (!read_address(json_array_get(list, i), &port->addresses[i]))
            return false;
    return true;
}

static bool read_pkeys(const json_t *list, struct port *port)
{
    if (json_array_size(list) > PORT_MAX_PKEYS)
        return false;
    port->pkey_count = json_array_size(list);
    for (size_t i = 0; i < port->pkey_count; i++)
        port->pkeys[i] = (uint16_t)json_integer_value(json_array_get(list, i));
    return true;
}

/* An unknown word reads as the weakest: state unknown, a rail by PCI order. */
static bool read_words(const json_t *json, struct port *port)
{
    char state[32];
    char source[32];
    char exclusion[32];
    if (!member_read_text(json, "excluded_by", exclusion, sizeof exclusion) ||
        !member_read_text(json, "state", state, sizeof state) ||
        !member_read_text(json, "rail_source", source, sizeof source))
        return false;
    for (int i = IBV_PORT_DOWN; i <= IBV_PORT_ACTIVE_DEFER; i++)
        if (strcmp(state, port_state_name(i)) == 0)
            port->state = i;
    for (int i = RAIL_SOURCE_PCI_ORDER; i <= RAIL_SOURCE_CONFIG; i++)
        if (strcmp(source, rails_source_name(i)) == 0)
            port->rail_source = i;
    for (int i = EXCLUSION_CONFIG; i < EXCLUSION_COUNT; i++)
        if (strcmp(exclusion, port_exclusion_name(i)) == 0)
            port->excluded = i;
    return true;
}

static bool read_port(const json_t *json, struct port *port)
{
    port->usable_bits_per_s = json_number_value(json_object_get(json, "usable_bits_per_s"));
    port->virtual_function = json_is_true(json_object_get(json, "virtual_function"));
    port->grh_required = json_is_true(json_object_get(json, "grh_required"));
    return member_read_text(json, "device", port->device, sizeof port->device) && port->device[0] &&
           member_read_int(json, "port", 0, UINT8_MAX, &port->number) && port->number > 0 &&
           member_read_link(json, &port->fabric, &port->mtu, &port->link_bits_per_s) &&
           member_read_int(json, "lid", 0, UINT16_MAX, &port->lid) &&
           member_read_int(json, "numa_node", -1, UINT16_MAX, &port->numa_node) &&
           member_read_text(json, "pci", port->pci, sizeof port->pci) &&
           member_read_text(json, "rail", port->rail, sizeof port->rail) &&
           member_read_int(json, "rail_index", -1, UINT16_MAX, &port->rail_index) &&
           read_words(json, port) && read_pkeys(json_object_get(json, "pkeys"), port) &&
           member_read_int(json, "bond_members", 0, MOST_BOND_MEMBERS, &port->bond_members) &&
           read_addresses(json_object_get(json, "gids"), port);
}

bool port_list_from_json(const json_t *json, struct port_list *port_list)
{
    *port_list = (struct port_list){0};
    const json_t *ports = json_object_get(json, "ports");
    if (!json_is_array(ports) || json_array_size(ports) > PORT_LIST_MAX_PORTS ||
        !member_read_text(json, "host", port_list->host, sizeof port_list->host) ||
        !member_read_text(json, "trouble", port_list->trouble, sizeof port_list->trouble) ||
        !member_read_text(json, "withheld", port_list->withheld, sizeof port_list->withheld) ||
        !member_read_int(json, "most_qps", 0, INT32_MAX, &port_list->most_qps) ||
        !member_read_text(json, "hint", port_list->hint, sizeof port_list->hint))
        return false;
    port_list->ports = calloc(json_array_size(ports) + 1, sizeof *port_list->ports);
    if (!port_list->ports)
        return false;
    port_list->port_count = json_array_size(ports);
    for (size_t i = 0; i < port_list->port_count; i++)
        if (!read_port(json_array_get(ports, i), &port_list->ports[i]))
            return false;
    return true;
}

void port_list_clear(struct port_list *port_list)
{
    for (size_t i = 0; i < port_list->port_count; i++) {
        for (size_t j = 0; j < port_list->ports[i].address_count; j++)
            free(port_list->ports[i].addresses[j].peer_routes);
        free(port_list->ports[i].addresses);
    }
    free(port_list->ports);
    *port_list = (struct port_list){0};
}

json_t *path_end_to_json(const struct path_end *end)
{
    // clang-format off
    return json_pack("{ss si so ss so si ss so sb so so so so so so}",
        "device", end->device,
        "port", end->port,
        "rail", member_text(end->rail),
        "link_layer", port_fabric_name(end->fabric),
        "gid", member_gid(&end->gid),
        "gid_index", end->gid_index,
        "gid_type", port_gid_type_name(end->gid_type),
        "lid", member_number(end->lid, 1),
        "grh_required", end->grh_required,
        "ip", member_text(end->ip),
        "netdev", member_text(end->netdev),
        "mtu", member_number(end->mtu, 1),
        "link_bits_per_s", member_number(end->link_bits_per_s, 1),
        "numa_node", member_number(end->numa_node, 0),
        "pci", member_text(end->pci));
    // clang-format on
}

static bool is_ip_or_empty(const char *text)
{
    struct subnet ip;
    return !text[0] || (!strchr(text, '/') && subnet_parse(text, &ip));
}

bool path_end_from_json(const json_t *json, struct path_end *end)
{
    *end = (struct path_end){.grh_required = json_is_true(json_object_get(json, "grh_required"))};
    return member_read_text(json, "device", end->device, sizeof end->device) && end->device[0] &&
           member_read_int(json, "port", 0, UINT8_MAX, &end->port) && end->port > 0 &&
           member_read_text(json, "rail", end->rail, sizeof end->rail) &&
           member_read_link(json, &end->fabric, &end->mtu, &end->link_bits_per_s) &&
           member_read_gid(json, &end->gid, &end->gid_index, &end->gid_type) &&
           member_read_int(json, "lid", 0, UINT16_MAX, &end->lid) &&
           member_read_text(json, "ip", end->ip, sizeof end->ip) && is_ip_or_empty(end->ip) &&
           member_read_text(json, "netdev", end->netdev, sizeof end->netdev) &&
           member_read_int(json, "numa_node", -1, UINT16_MAX, &end->numa_node) &&
           member_read_text(json, "pci", end->pci, sizeof end->pci);
}
