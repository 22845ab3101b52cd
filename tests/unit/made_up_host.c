#include "made_up_host.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "base/text.h"
#include "host/rails.h"

static struct port *add_port(struct made_up_host *host, const char *name, enum fabric fabric)
{
    size_t index = host->inventory.device_count++;
    host->inventory.devices = host->devices;
    struct port *port = &host->ports[index];
    *port = (struct port){
        .number = 1,
        .fabric = fabric,
        .state = IBV_PORT_ACTIVE,
        .mtu = 4096,
        .link_bits_per_s = 100000000000,
        .addresses = host->addresses[index],
        .routes_known = true,
    };
    text_copy(port->device, sizeof port->device, name);
    text_format(port->pci, sizeof port->pci, "0000:%zx0:00.0", index + 1);
    host->devices[index] = (struct device){.ports = port, .port_count = 1};
    text_copy(host->devices[index].name, sizeof host->devices[index].name, name);
    return port;
}

static struct port_address *add_gid(struct port *port, const char *text, enum ibv_gid_type type)
{
    struct port_address *address = &port->addresses[port->address_count];
    *address = (struct port_address){
        .gid_index = (int)port->address_count++, .gid_type = type, .has_ip = true};
    text_copy(address->netdev, sizeof address->netdev, port->device);
    assert_true(subnet_parse(text, &address->ip));
    memcpy(address->gid.raw, &address->ip.address, sizeof address->gid.raw);
    return address;
}

static void format_link_local(char *out, size_t size)
{
    static unsigned made;
    text_format(out, size, "fe80::%x/64", ++made);
}

struct port *made_up_roce(struct made_up_host *host, const char *device, const char *ips)
{
    struct port *port = add_port(host, device, FABRIC_ROCE);
    char list[256];
    format_link_local(list, sizeof list);
    text_append(list, sizeof list, " %s", ips);
    char *rest = list;
    for (const char *ip; (ip = strtok_r(rest, " ", &rest));) {
        add_gid(port, ip, IBV_GID_TYPE_ROCE_V1);
        add_gid(port, ip, IBV_GID_TYPE_ROCE_V2);
    }
    return port;
}

struct port *made_up_infiniband(struct made_up_host *host, const char *device, const char *ip)
{
    struct port *port = add_port(host, device, FABRIC_INFINIBAND);
    char gid[SUBNET_TEXT_BYTES];
    format_link_local(gid, sizeof gid);
    struct port_address *address = add_gid(port, gid, IBV_GID_TYPE_IB);
    address->has_ip = ip && subnet_parse(ip, &address->ip);
    return port;
}

void made_up_route(struct port *port, const char *destination)
{
    struct subnet *route = &port->routes[port->route_count++];
    assert_true(subnet_parse(destination, route));
    *(subnet_is_ipv4(route) ? &port->ipv4_gateway : &port->ipv6_gateway) = true;
}

static const struct made_up_host *asked;

static bool ask_routes(const struct subnet *from, const char *netdev, struct peer_route *routes,
                       size_t count)
{
    (void)from;
    const struct port *port = asked->ports;
    while (strcmp(port->device, netdev) != 0)
        port++;
    for (struct peer_route *route = routes; route < routes + count; route++) {
        route->mtu = asked->interface_mtu;
        for (size_t i = 0; i < port->route_count; i++)
            route->routed |= subnet_holds(&port->routes[i], &(struct subnet){route->to, 128});
    }
    return true;
}

struct peer_routes made_up_answer(const struct made_up_host *host,
                                  const struct peer_routes *question)
{
    asked = host;
    struct peer_routes answer = {0};
    assert_true(peer_routes_answer(question, ask_routes, &answer));
    return answer;
}

const struct config *made_up_configure(struct made_up_host *host, const char *text)
{
    char error[CONFIG_ERROR_BYTES];
    const struct config *config = config_parse(text, &(struct config_flags){0}, error);
    if (!config)
        fail_msg("%s", error);
    rails_assign(&host->inventory, config);
    return config;
}
