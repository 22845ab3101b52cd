#include <config.h>

#include "host/description.h"

#include <inttypes.h>

#include "base/text.h"
#include "host/findings.h"
#include "host/member.h"
#include "host/port_counters.h"
#include "host/port_list.h"

static json_t *describe_counters(const struct device *device, const struct port *port)
{
    struct counters counters = {0};
    if (!port->excluded) {
        struct counted_port counted =
            port_counters_locate(device->verbs, port->number, port_interface(port));
        counters = port_counters_read(&counted);
    }
    json_t *values = json_object();
    for (size_t i = 0; i < counters.count; i++)
        if (counters.items[i].value <= INT64_MAX) /* above it, drivers mean "not available" */
            json_object_set_new(values, counters.items[i].name,
                                json_integer((json_int_t)counters.items[i].value));
    counters_free(&counters);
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

static json_t *describe_port(const struct device *device, const struct port *port)
{
    json_t *json = port_list_port_to_json(port);
    json_t *more = json_pack(
        "{so so so so so}", "routes", describe_routes(port), "netdev",
        member_text(port_interface(port)), "max_mtu", member_number(port->max_mtu, 1),
        "sm_lid", member_number(port->sm_lid, 1), "counters", describe_counters(device, port));
    if (json_object_update_new(json, more) == 0)
        return json;
    json_decref(json);
    return NULL;
}

static json_t *speed_or_null(double gt_per_s)
{
    return gt_per_s > 0 ? json_real(gt_per_s) : json_null();
}

static json_t *describe_narrowest_hop(const struct device *device)
{
    struct pci_hop hop = pci_narrowest_hop(device->sysfs_path);
    if (hop.bits_per_s <= 0)
        return json_null();
    return json_pack("{ss sf si sf}", "pci", hop.address, "gt_per_s", hop.gt_per_s, "width",
                     hop.width, "bits_per_s", hop.bits_per_s);
}

static json_t *describe_pcie(const struct device *device)
{
    struct pci_link link = inventory_pci_link(device);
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
        ports = member_append(ports, describe_port(device, &device->ports[p]));
    char guid[24] = "";
    if (device->guid)
        text_format(guid, sizeof guid, "0x%016" PRIx64, device->guid);
    // clang-format off
    return json_pack("{ss so so so so so so so ss? so so}",
        "name", device->name,
        "guid", member_text(guid),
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

json_t *host_describe(const struct config *config)
{
    struct inventory *inventory = inventory_read(config);
    if (!inventory)
        return NULL;
    json_t *devices = json_array();
    for (size_t d = 0; d < inventory->device_count; d++)
        devices = member_append(devices, describe_device(&inventory->devices[d]));
    struct memlock memlock = memlock_raise();
    json_t *host =
        json_pack("{ss ss so so so}", "host", config->host_name, "version", PACKAGE_VERSION,
                  "devices", devices, "memlock", describe_memlock(&memlock), "findings",
                  findings_list(inventory, &memlock, config));
    inventory_free(inventory);
    return host;
}
