/* What LLDP has heard on this host's interfaces, and the switch that this means. No I/O. */
#pragma once

#include <stddef.h>

#include "host/neighbour.h"
#include "host/port_netdev.h"

#define LLDP_MAX_ENTRIES 1024

/* As IEEE 802.1AB numbers them. */
#define LLDP_PORT_ID_MAC 3
#define LLDP_PORT_ID_ADDRESS 4
#define LLDP_PORT_ID_NAME 5
#define LLDP_BRIDGE 0x04
#define LLDP_ROUTER 0x10

/* One neighbour on one interface. Its text is whatever the far end sent. */
struct lldp_entry {
    char netdev[IF_NAMESIZE];
    char chassis[64];
    char name[64];
    long capabilities; /* those that are enabled */
    long port_id_kind;
    char port_id[64];
    char port_description[64];
};

struct lldp_table {
    char own_chassis[64];
    struct lldp_entry *entries;
    size_t count;
};

/* Fills in the LLDP part of a zeroed `neighbour`, if each member has exactly one switch. Where they
 * have different switches or ports, it joins their names with '+'. */
void lldp_choose(const struct lldp_table *table, const struct netdev_members *members,
                 struct neighbour *neighbour);
