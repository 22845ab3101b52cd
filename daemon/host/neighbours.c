#include "host/neighbours.h"

#include <endian.h>
#include <stdatomic.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "host/gateway.h"
#include "host/lldp_cache.h"

#define SOLICIT_EVERY_NS (30 * NS_PER_S)
#define SOLICIT_WAITS 5
#define SOLICIT_WAIT_US 10000

static bool lacks_mac(const struct port *port)
{
    return port->state == IBV_PORT_ACTIVE && port->neighbour.point_to_point &&
           !port->neighbour.gateway_mac[0];
}

static void find_missing_macs(struct inventory *inventory, bool fresh)
{
    static _Atomic int64_t due_ns;
    if (!fresh && clock_now_ns() < due_ns)
        return;
    bool missing = false;
    FOR_EACH_PORT (device, port, inventory)
        if (lacks_mac(port)) {
            gateway_solicit(port);
            missing = true;
            due_ns = clock_now_ns() + SOLICIT_EVERY_NS;
        }
    for (int wait = 0; fresh && missing && wait < SOLICIT_WAITS; wait++) {
        usleep(SOLICIT_WAIT_US);
        missing = false;
        FOR_EACH_PORT (device, port, inventory)
            missing |= lacks_mac(port) && !gateway_describe(port);
    }
}

static void describe(const struct device *device, struct port *port)
{
    text_copy(port->netdev, sizeof port->netdev, port_interface(port));
    text_copy(port->base_netdev, sizeof port->base_netdev, port->netdev);
    if (port->fabric == FABRIC_INFINIBAND && port->address_count > 0)
        port->port_guid = be64toh(port->addresses[0].gid.global.interface_id);
    if (fabric_is_ethernet(port->fabric))
        port_netdev_find(device->verbs, port->number, port->netdev, port->base_netdev);
    gateway_describe(port);
}

static bool hears_lldp(const struct port *port)
{
    return fabric_is_ethernet(port->fabric) && port->base_netdev[0];
}

void neighbours_read(struct inventory *inventory, bool fresh)
{
    bool any_ethernet = false;
    FOR_EACH_PORT (device, port, inventory) {
        if (!port->excluded)
            describe(device, port);
        any_ethernet |= hears_lldp(port);
    }
    if (!any_ethernet)
        return;
    find_missing_macs(inventory, fresh);
    lldp_cache_refresh(fresh);
    FOR_EACH_PORT (device, port, inventory)
        if (hears_lldp(port))
            lldp_cache_find(port->base_netdev, &port->neighbour);
}
