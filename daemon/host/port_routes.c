#include "host/port_routes.h"

#include "rdma/routes.h"

static bool is_news(const struct port *port, const struct kernel_route *route)
{
    const struct subnet *destination = &route->destination;
    bool leaves_by_port = false;
    for (size_t i = 0; i < port->address_count; i++) {
        const struct port_address *address = &port->addresses[i];
        leaves_by_port |= address->ifindex == route->ifindex;
        if (address->has_ip && address->ip.bits <= destination->bits &&
            subnet_holds(&address->ip, destination))
            return false;
    }
    return leaves_by_port && !subnet_is_link_local(destination);
}

static void add_route(struct port *port, const struct kernel_route *route)
{
    const struct subnet *destination = &route->destination;
    if (route->via_gateway)
        *(subnet_is_ipv4(destination) ? &port->ipv4_gateway : &port->ipv6_gateway) = true;
    for (size_t i = 0; i < port->route_count; i++)
        if (port->routes[i].bits <= destination->bits &&
            subnet_holds(&port->routes[i], destination))
            return;
    /* The last two places are kept for the default route of each family. */
    if (port->route_count < PORT_MAX_ROUTES - 2)
        port->routes[port->route_count++] = *destination;
    else if (port->route_count < PORT_MAX_ROUTES)
        port->routes[port->route_count++] =
            subnet_make(subnet_is_ipv4(destination) ? AF_INET : AF_INET6, &in6addr_any, 0);
}

static void visit_route(const struct kernel_route *route, void *arg)
{
    struct inventory *inventory = arg;
    for (size_t d = 0; d < inventory->device_count; d++)
        for (size_t p = 0; p < inventory->devices[d].port_count; p++)
            if (is_news(&inventory->devices[d].ports[p], route))
                add_route(&inventory->devices[d].ports[p], route);
}

void port_routes_read(struct inventory *inventory)
{
    bool whole = routes_visit(visit_route, inventory);
    for (size_t d = 0; d < inventory->device_count; d++)
        for (size_t p = 0; p < inventory->devices[d].port_count; p++) {
            struct port *port = &inventory->devices[d].ports[p];
            port->routes_known = whole && port_interface(port)[0];
        }
}
