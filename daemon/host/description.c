#include <config.h>

#include "host/description.h"

#include "host/member.h"
#include "host/port_list.h"
#include "host/rails.h"

static json_t *describe_counters(const struct counters *counters)
{
    json_t *values = json_object();
    for (size_t i = 0; i < counters->count; i++)
        json_object_set_new(values, counters->items[i].name,
                            json_integer((json_int_t)counters->items[i].value));
    return values;
}

static json_t *describe_routes(const struct port *port)
{
    if (!port->routes_known)
        return json_null();
    json_t *list = json_array();
    for (size_t i = 0; i < port->route_count; i++)
        list = member_append(list, member_subnet(&port->routes[i]));
    return list;
}

static json_t *describe_addresses(const struct port *port)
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

static json_t *describe_pkeys(const struct port *port)
{
    json_t *list = json_array();
    for (size_t i = 0; i < port->pkey_count; i++)
        list = member_append(list, json_integer(port->pkeys[i]));
    return list;
}

static json_t *describe_port(const struct port *port)
{
    const char *source = port->excluded ? NULL : rails_source_name(port->rail_source);
    // clang-format off
    return json_pack("{ss si ss ss so so so so sb so so sb sb ss? so ss? so so so so so so so so}",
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
        "gids", describe_addresses(port),
        "pkeys", describe_pkeys(port),
        "routes", describe_routes(port),
        "netdev", member_text(port_interface(port)),
        "max_mtu", member_number(port->max_mtu, 1),
        "sm_lid", member_number(port->sm_lid, 1),
        "counters", describe_counters(&port->counters));
    // clang-format on
}

static json_t *speed_or_null(double gt_per_s)
{
    return gt_per_s > 0 ? json_real(gt_per_s) : json_null();
}

static json_t *describe_narrowest_hop(const struct device *device)
{
    struct pci_hop hop = device->narrowest;
    if (hop.bits_per_s <= 0)
        return json_null();
    return json_pack("{ss sf si sf}", "pci", hop.address, "gt_per_s", hop.gt_per_s, "width",
                     hop.width, "bits_per_s", hop.bits_per_s);
}

static json_t *describe_pcie(const struct device *device)
{
    struct pci_link link = device->pcie;
    if (link.width == 0 && link.max_width == 0)
        return json_null();
    return json_pack("{so so so so so}", "gt_per_s", speed_or_null(link.gt_per_s), "width",
                     member_number(link.width, 1), "max_gt_per_s", speed_or_null(link.max_gt_per_s),
                     "max_width", member_number(link.max_width, 1), "narrowest",
                     describe_narrowest_hop(device));
}

static json_t *describe_device(const struct device *device)
{
    json_t *ports = json_array();
    for (size_t p = 0; p < device->port_count; p++)
        ports = member_append(ports, describe_port(&device->ports[p]));
    char guid[PORT_GUID_BYTES];
    // clang-format off
    return json_pack("{ss so so so so so so so ss? so so}",
        "name", device->name,
        "guid", member_text(port_format_guid(device->guid, guid)),
        "firmware", member_text(device->firmware),
        "vendor_id", member_number(device->vendor_id, 1),
        "part_id", member_number(device->part_id, 1),
        "pci", member_text(device->pci),
        "numa_node", member_number(device->numa_node, 0),
        "pcie", describe_pcie(device),
        "excluded_by", port_exclusion_name(device->excluded),
        "error", member_text(device->error),
        "ports", ports);
    // clang-format on
}

static json_t *describe_memlock(const struct memlock *memlock)
{
    return json_pack("{so so so sb}", "allowed_bytes", member_number(memlock->allowed_bytes, 0),
                     "soft_bytes", member_number(memlock->soft_bytes, 0), "hard_bytes",
                     member_number(memlock->hard_bytes, 0), "cap_ipc_lock", memlock->exempt);
}

static json_t *describe_finding(const struct finding *finding)
{
    return json_pack("{ss ss so so ss ss}", "code", finding->code, "severity",
                     finding_severity(finding), "device", member_text(finding->device), "port",
                     member_number(finding->port, 1), "detail", finding->detail, "hint",
                     finding->hint);
}

json_t *host_describe(const struct host_reading *reading, const struct config *config)
{
    json_t *devices = json_array();
    json_t *findings = json_array();
    for (size_t d = 0; d < reading->inventory->device_count; d++)
        devices = member_append(devices, describe_device(&reading->inventory->devices[d]));
    for (size_t i = 0; i < reading->findings.count; i++)
        findings = member_append(findings, describe_finding(&reading->findings.items[i]));
    return json_pack("{ss ss so so so}", "host", config->host_name, "version", PACKAGE_VERSION,
                     "devices", devices, "memlock", describe_memlock(&reading->memlock), "findings",
                     findings);
}
