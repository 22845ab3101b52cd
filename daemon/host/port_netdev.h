/* The network interfaces that carry a port's packets. Calls block. */
#pragma once

#include <infiniband/verbs.h>
#include <net/if.h>
#include <stdbool.h>
#include <stdint.h>

#define PORT_NETDEV_MAX_MEMBERS 16

/* The port's own interface, since a VLAN on it has no statistics; else `fallback`, the GID's. */
void port_netdev_find(struct ibv_device *device, int port, const char *fallback,
                      char out[IF_NAMESIZE]);

struct netdev_members {
    char names[PORT_NETDEV_MAX_MEMBERS][IF_NAMESIZE];
    size_t count;
};

/* The lowest interfaces under a bond or a VLAN; else `netdev` itself, unless it is empty. */
struct netdev_members port_netdev_members(const char *netdev);

/* A file in its directory in sysfs. False when `netdev` is empty. */
bool port_netdev_read_number(const char *netdev, const char *file, uint64_t *value);
