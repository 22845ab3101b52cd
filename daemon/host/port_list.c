#include "host/port_list.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/number.h"
#include "host/member.h"

#define MOST_EXCLUDED_PORTS 32
#define MOST_BOND_MEMBERS 256

/* Making a list. */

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

static bool add_port(struct port_list *list, const struct port *port, enum port_list_form form)
{
    struct port *ports = reallocarray(list->ports, list->port_count + 1, sizeof *ports);
    if (!ports)
        return false;
    list->ports = ports;
    struct port *copy = &ports[list->port_count++];
    size_t count = form == PORT_LIST_BRIEF ? 0 : MIN(port->address_count, PORT_LIST_MAX_ADDRESSES);
    *copy = *port;
    copy->counters = (struct counters){0};
    copy->addresses = calloc(count + 1, sizeof *copy->addresses);
    for (copy->address_count = 0; copy->addresses && copy->address_count < count;
         copy->address_count++)
        copy->addresses[copy->address_count] = port->addresses[copy->address_count];
    return copy->addresses != NULL;
}

bool port_list_make(const struct host_reading *reading, const struct config *config,
                    enum port_list_form form, struct port_list *list)
{
    *list = (struct port_list){.most_qps = (int)number_min(config->limits.qps, INT32_MAX),
                               .has_lost_ports = port_record_count_lost(&reading->record) > 0,
                               .awaits_device = inventory_awaits(reading->inventory, NULL, NULL)};
    text_copy(list->host, sizeof list->host, config->host_name);
    /* Hundreds of representors or lent functions must not crowd out the rails. */
    int room_for_excluded = form == PORT_LIST_BRIEF ? 0 : MOST_EXCLUDED_PORTS;
    for (size_t d = 0; d < reading->inventory->device_count; d++) {
        const struct device *device = &reading->inventory->devices[d];
        note_device(list, device);
        for (size_t p = 0; p < device->port_count && list->port_count < PORT_LIST_MAX_PORTS; p++)
            if ((!device->ports[p].excluded || room_for_excluded-- > 0) &&
                !add_port(list, &device->ports[p], form))
                return false;
    }
    return true;
}

bool port_list_read(const struct config *config, unsigned parts, struct port_list *list)
{
    struct host_reading reading;
    *list = (struct port_list){0};
    bool ok = host_read(config, parts, &reading) &&
              port_list_make(&reading, config, PORT_LIST_FULL, list);
    host_reading_clear(&reading);
    return ok;
}

/* The peer protocol's form. */

static json_t *write_pkey(const void *pkey)
{
    return json_integer(*(const uint16_t *)pkey);
}

static bool read_pkey(const json_t *json, void *pkey)
{
    *(uint16_t *)pkey = (uint16_t)json_integer_value(json);
    return json_is_integer(json);
}

// clang-format off
#define ADDRESS(member) CODEC_VALUE(struct port_address, member)
static const struct codec_member address_members[] = {
    CODEC_ONE(struct port_address, gid, MEMBER_GID),
    CODEC_ENUM(struct port_address, gid_type, IBV_GID_TYPE_ROCE_V2 + 1),
    CODEC_ONE(struct port_address, ip, MEMBER_SUBNET),
    ADDRESS(gid_index), ADDRESS(has_ip), ADDRESS(netdev), {0},
};

#define NEIGHBOUR(member) CODEC_VALUE(struct neighbour, member)
const struct codec_member neighbour_members[] = {
    NEIGHBOUR(chassis), NEIGHBOUR(name), NEIGHBOUR(port), NEIGHBOUR(gateway),
    NEIGHBOUR(gateway_mac), NEIGHBOUR(point_to_point), {0},
};

#define PORT(member) CODEC_VALUE(struct port, member)
static const struct codec_member port_members[] = {
    CODEC_ENUM(struct port, fabric, FABRIC_EFA + 1),
    CODEC_ENUM(struct port, state, INT32_MAX),
    CODEC_ENUM(struct port, excluded, EXCLUSION_COUNT),
    CODEC_ENUM(struct port, rail_source, RAIL_SOURCE_CONFIG + 1),
    CODEC_ENUM(struct port, use, PORT_ACCEPTED_DOWN + 1),
    CODEC_ARRAY(struct port, pkeys, .form = CODEC_FORM_CUSTOM, .write = write_pkey, .read = read_pkey),
    CODEC_LIST(struct port, addresses, address_count, CODEC_OF(address_members)),
    CODEC_ONE(struct port, neighbour, CODEC_OF(neighbour_members)),
    CODEC_ONE(struct port, routed_gid, MEMBER_GID), CODEC_BITS(struct port, port_guid),
    PORT(routed_gid_index), PORT(netdev), PORT(base_netdev), PORT(datagrams_ignore_labels),
    PORT(device), PORT(number), PORT(lid), PORT(grh_required), PORT(mtu), PORT(link_bits_per_s),
    PORT(bond_members), PORT(numa_node), PORT(pci), PORT(virtual_function), PORT(pkey_count),
    PORT(rail), PORT(rail_index), PORT(routes_known), PORT(pcie_bits_per_s),
    PORT(usable_bits_per_s), PORT(flaps), PORT(saturated), PORT(reached), {0},
};

#define HOST(member) CODEC_VALUE(struct port_list, member)
const struct codec_member port_list_members[] = {
    CODEC_LIST(struct port_list, ports, port_count, CODEC_OF(port_members)),
    HOST(host), HOST(trouble), HOST(withheld), HOST(hint), HOST(most_qps), HOST(has_lost_ports),
    HOST(awaits_device), {0},
};

#define END(member) CODEC_VALUE(struct path_end, member)
static const struct codec_member end_members[] = {
    CODEC_ENUM(struct path_end, fabric, FABRIC_EFA + 1),
    CODEC_ONE(struct path_end, gid, MEMBER_GID),
    CODEC_ENUM(struct path_end, gid_type, IBV_GID_TYPE_ROCE_V2 + 1),
    END(device), END(port), END(rail), END(lid), END(gid_index), END(grh_required), END(ip),
    END(netdev), END(mtu), END(link_bits_per_s), END(numa_node), END(pci), {0},
};
// clang-format on

static bool is_within(int value, int least, int most)
{
    return value >= least && value <= most;
}

static bool is_mtu_or_unknown(int mtu)
{
    return mtu == 0 || (is_within(mtu, 256, 4096) && !(mtu & (mtu - 1)));
}

static bool is_valid(const struct port *port)
{
    for (size_t i = 0; i < port->address_count; i++)
        if (!is_within(port->addresses[i].gid_index, 0, UINT16_MAX))
            return false;
    return port->device[0] && is_within(port->number, 1, UINT8_MAX) &&
           is_mtu_or_unknown(port->mtu) && port->link_bits_per_s >= 0 &&
           is_within(port->lid, 0, UINT16_MAX) && is_within(port->numa_node, -1, UINT16_MAX) &&
           (port->excluded || port->rail[0]) &&
           is_within(port->rail_index, port->excluded ? -1 : 0, UINT16_MAX) &&
           is_within(port->bond_members, 0, MOST_BOND_MEMBERS) &&
           !isnan(port->pcie_bits_per_s + port->usable_bits_per_s + port->flaps) &&
           port->pkey_count <= PORT_MAX_PKEYS && port->address_count <= PORT_LIST_MAX_ADDRESSES;
}

json_t *port_list_to_json(const void *list)
{
    return codec_write(port_list_members, list);
}

bool port_list_from_json(const json_t *json, void *out)
{
    struct port_list *list = out;
    *list = (struct port_list){0};
    bool ok = codec_read(port_list_members, json, list) && list->most_qps > 0 &&
              list->port_count <= PORT_LIST_MAX_PORTS;
    for (size_t i = 0; ok && i < list->port_count; i++)
        ok = is_valid(&list->ports[i]);
    return ok;
}

void port_list_clear(struct port_list *list)
{
    codec_clear(port_list_members, list);
    *list = (struct port_list){0};
}

/* One end of a path. */

json_t *path_end_write(const void *end)
{
    return codec_write(end_members, end);
}

bool path_end_read(const json_t *json, void *out)
{
    struct path_end *end = out;
    struct subnet ip;
    *end = (struct path_end){0};
    return codec_read(end_members, json, end) && end->device[0] &&
           is_within(end->port, 1, UINT8_MAX) && is_mtu_or_unknown(end->mtu) &&
           end->link_bits_per_s >= 0 && is_within(end->lid, 0, UINT16_MAX) &&
           is_within(end->numa_node, -1, UINT16_MAX) && is_within(end->gid_index, 0, UINT16_MAX) &&
           (!end->ip[0] || (!strchr(end->ip, '/') && subnet_parse(end->ip, &ip)));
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
