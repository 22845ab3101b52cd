/* The C library's view of the simulated interfaces, beside this machine's own. */
#include "nic.h"

#include <dlfcn.h>
#include <ifaddrs.h>
#include <net/ethernet.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <netinet/in.h>
#include <netpacket/packet.h>
#include <stdio.h>

#define NEXT(function) ((__typeof__(&(function)))dlsym(RTLD_NEXT, #function))

struct listed_interface {
    struct ifaddrs link, ip;
    struct sockaddr_ll hardware;
    struct sockaddr_in address, mask;
    char name[IF_NAMESIZE]; /* a copy, since ThreadSanitizer takes the list as just written */
};

/* What getifaddrs gives is the first member of this. */
struct listing {
    struct listed_interface interfaces[MAX_PORTS];
    struct ifaddrs *real;
};

/* The variable spares all other processes from joining the fabric for a look at their sockets. */
unsigned interface_ports(struct port **first)
{
    if (!getenv("SIMNIC_INTERFACES") || fabric_attach())
        return 0;
    *first = &here.fabric->ports[(size_t)here.host_index * MAX_PORTS];
    return (unsigned)here.host->port_count;
}

struct port *interface_named(const char *name)
{
    struct port *ports = NULL;
    for (unsigned i = 0, count = interface_ports(&ports); i < count; i++)
        if (strcmp(ports[i].interface.name, name) == 0)
            return &ports[i];
    return NULL;
}

EXPORT unsigned if_nametoindex(const char *ifname)
{
    const struct port *port = interface_named(ifname);
    return port ? (unsigned)port->interface.index : NEXT(if_nametoindex)(ifname);
}

EXPORT char *if_indextoname(unsigned ifindex, char ifname[IF_NAMESIZE])
{
    struct port *ports = NULL;
    for (unsigned i = 0, count = interface_ports(&ports); i < count; i++)
        if (ports[i].interface.index == ifindex)
            return memcpy(ifname, ports[i].interface.name, IF_NAMESIZE);
    return NEXT(if_indextoname)(ifindex, ifname);
}

static void describe(struct port *port, struct listed_interface *listed, struct ifaddrs *next)
{
    struct interface *interface = &port->interface;
    unsigned lid = fabric_lid(port);
    struct ifaddrs entry = {
        .ifa_name = listed->name,
        .ifa_flags = IFF_UP | IFF_BROADCAST | (port->flaps % 2 ? 0 : IFF_RUNNING),
    };
    *listed = (struct listed_interface){
        .link = entry,
        .ip = entry,
        .hardware = {.sll_family = AF_PACKET,
                     .sll_ifindex = (int)interface->index,
                     .sll_hatype = ARPHRD_ETHER,
                     .sll_halen = ETH_ALEN,
                     .sll_addr = {2, 0, 0x51, 0, (uint8_t)(lid >> 8), (uint8_t)lid}},
        .address = {.sin_family = AF_INET, .sin_addr = {htonl((uint32_t)interface->address)}},
        .mask = {.sin_family = AF_INET, .sin_addr = {htonl(~0U << (32 - interface->prefix))}},
    };
    listed->link.ifa_addr = (struct sockaddr *)&listed->hardware;
    listed->link.ifa_next = &listed->ip;
    listed->ip.ifa_addr = (struct sockaddr *)&listed->address;
    listed->ip.ifa_netmask = (struct sockaddr *)&listed->mask;
    listed->ip.ifa_next = next;
    snprintf(listed->name, sizeof(listed->name), "%s", interface->name);
}

EXPORT int getifaddrs(struct ifaddrs **ifap)
{
    struct port *ports = NULL;
    unsigned count = interface_ports(&ports);
    int status = NEXT(getifaddrs)(ifap);
    if (status != 0 || !count)
        return status;
    struct listing *listing = malloc(sizeof(*listing));
    if (!listing)
        abort();
    listing->real = *ifap;
    while (count--) {
        describe(&ports[count], &listing->interfaces[count], *ifap);
        *ifap = &listing->interfaces[count].link;
    }
    return 0;
}

EXPORT void freeifaddrs(struct ifaddrs *ifa)
{
    struct port *ports;
    struct listing *listing = ifa && interface_ports(&ports) ? (struct listing *)ifa : NULL;
    NEXT(freeifaddrs)(listing ? listing->real : ifa);
    free(listing);
}
