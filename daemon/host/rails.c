#include "host/rails.h"

#include <pthread.h>
#include <string.h>

#include "base/text.h"
#include "host/selector.h"

#define REMEMBERED_PORTS 256

/* A link that goes down loses its routes and its IPv6 addresses, which decided its rail. */
struct memo {
    char device[PORT_NAME_BYTES];
    uint64_t guid; /* which outlasts a change of name, where the device has one */
    int port;
    char subnet[SUBNET_TEXT_BYTES]; /* empty for a rail by PCI order */
};

static pthread_mutex_t memo_lock = PTHREAD_MUTEX_INITIALIZER;
static struct memo memos[REMEMBERED_PORTS];
static size_t memos_made;

const char *rails_source_name(enum rail_source source)
{
    static const char *const names[] = {"pci_order", "subnet", "config"};
    return names[source];
}

static bool check_rail(const struct config_entry *entry, char *why, size_t size)
{
    if (!entry->key[0] || strlen(entry->key) >= PORT_NAME_BYTES) {
        text_format(why, size, "its name must have 1 to %d bytes", PORT_NAME_BYTES - 1);
        return false;
    }
    if (!entry->value[strspn(entry->value, ", \t")]) {
        text_copy(why, size, "it names no port");
        return false;
    }
    return selector_check(entry->value, why, size);
}

bool rails_check_config(const struct config *config, char *why, size_t size)
{
    char reason[256];
    for (size_t i = 0; i < config->rails.count; i++) {
        const struct config_entry *entry = &config->rails.items[i];
        if (!check_rail(entry, reason, sizeof reason)) {
            text_format(why, size, "line %d: rail %s: %s", entry->line, entry->key, reason);
            return false;
        }
    }
    if (config->exclude_ports && !selector_check(config->exclude_ports, reason, sizeof reason)) {
        text_format(why, size, "line %d: exclude_ports: %s", config_line(config, "exclude_ports"),
                    reason);
        return false;
    }
    return true;
}

static bool overlaps_port(const struct subnet *subnet, const struct port *port)
{
    for (size_t i = 0; i < port->address_count; i++)
        if (port->addresses[i].has_ip && subnet_overlaps(subnet, &port->addresses[i].ip))
            return true;
    return false;
}

static bool has_gateway(const struct port *port, const struct subnet *subnet)
{
    return subnet_is_ipv4(subnet) ? port->ipv4_gateway : port->ipv6_gateway;
}

/* Whether `subnet` tells `port` from the host's others, and peers are likely to be in it too. */
static bool can_name_rail(const struct inventory *inventory, const struct port *port,
                          const struct subnet *subnet)
{
    if (subnet_is_link_local(subnet) || subnet_is_point_to_point(subnet) ||
        has_gateway(port, subnet))
        return false;
    size_t routed = 0;
    size_t flat = 0;
    FOR_EACH_PORT (device, other, inventory) {
        if (other == port || other->excluded)
            continue;
        if (overlaps_port(subnet, other))
            return false;
        if (other->state == IBV_PORT_ACTIVE && other->fabric == port->fabric)
            *(has_gateway(other, subnet) ? &routed : &flat) += 1;
    }
    /* A port that is down has no routes to show, so it is taken to be like the others. */
    return port->state == IBV_PORT_ACTIVE || routed <= flat;
}

/* IPv4 first, then the lowest, so that the order in which addresses were added does not matter. */
static bool comes_before(const struct subnet *a, const struct subnet *b)
{
    if (subnet_is_ipv4(a) != subnet_is_ipv4(b))
        return subnet_is_ipv4(a);
    return memcmp(&a->address, &b->address, sizeof a->address) < 0;
}

static void find_subnet(const struct inventory *inventory, const struct port *port,
                        char name[SUBNET_TEXT_BYTES])
{
    name[0] = '\0';
    if (!fabric_is_ethernet(port->fabric))
        return;
    const struct subnet *best = NULL;
    for (size_t i = 0; i < port->address_count; i++) {
        const struct subnet *ip = &port->addresses[i].ip;
        if (port->addresses[i].has_ip && (!best || comes_before(ip, best)) &&
            can_name_rail(inventory, port, ip))
            best = ip;
    }
    if (best) {
        struct subnet network = subnet_network(best);
        subnet_format(&network, name);
    }
}

static struct memo *find_memo(const struct port *port)
{
    for (size_t i = 0; i < memos_made && i < REMEMBERED_PORTS; i++)
        if (memos[i].port == port->number && memos[i].guid == port->guid &&
            (port->guid || strcmp(memos[i].device, port->device) == 0))
            return &memos[i];
    return NULL;
}

/* Stores `subnet` for an active port, and replaces it with the stored one for any other. */
static void remember(const struct port *port, char subnet[SUBNET_TEXT_BYTES])
{
    pthread_mutex_lock(&memo_lock);
    struct memo *memo = find_memo(port);
    if (port->state == IBV_PORT_ACTIVE) {
        if (!memo)
            memo = &memos[memos_made++ % REMEMBERED_PORTS];
        memcpy(memo->device, port->device, sizeof memo->device);
        memcpy(memo->subnet, subnet, sizeof memo->subnet);
        memo->guid = port->guid;
        memo->port = port->number;
    } else if (memo) {
        memcpy(subnet, memo->subnet, sizeof memo->subnet);
    }
    pthread_mutex_unlock(&memo_lock);
}

static void name_rail(const struct inventory *inventory, struct port *port,
                      const struct config *config)
{
    for (size_t i = 0; i < config->rails.count; i++)
        if (selector_matches(config->rails.items[i].value, port)) {
            text_copy(port->rail, sizeof port->rail, config->rails.items[i].key);
            port->rail_source = RAIL_SOURCE_CONFIG;
            return;
        }
    char subnet[SUBNET_TEXT_BYTES] = "";
    find_subnet(inventory, port, subnet);
    remember(port, subnet);
    port->rail_source = subnet[0] ? RAIL_SOURCE_SUBNET : RAIL_SOURCE_PCI_ORDER;
    if (subnet[0])
        text_copy(port->rail, sizeof port->rail, subnet);
    else
        text_format(port->rail, sizeof port->rail, "%d", port->rail_index);
}

/* For a device whose ports are unknown. */
static bool is_excluded_whole(const struct config *config, const struct device *device)
{
    struct port whole = {.number = 1};
    memcpy(whole.device, device->name, sizeof whole.device);
    memcpy(whole.pci, device->pci, sizeof whole.pci);
    return selector_matches(config->exclude_ports, &whole);
}

static void number_ports(struct inventory *inventory, const struct config *config)
{
    int index = 0;
    for (size_t d = 0; d < inventory->device_count; d++) {
        struct device *device = &inventory->devices[d];
        if (device->port_count == 0 && is_excluded_whole(config, device))
            device->excluded = EXCLUSION_CONFIG;
        /* A device that cannot be opened keeps its place, or those after it would change rails. */
        if (device->port_count == 0 && !device->excluded)
            index++;
        for (size_t p = 0; p < device->port_count; p++) {
            struct port *port = &device->ports[p];
            if (selector_matches(config->exclude_ports, port))
                port->excluded = EXCLUSION_CONFIG;
            port->rail_index = port->excluded ? -1 : index++;
        }
    }
}

void rails_assign(struct inventory *inventory, const struct config *config)
{
    number_ports(inventory, config);
    FOR_EACH_PORT (device, port, inventory)
        if (!port->excluded)
            name_rail(inventory, port, config);
}
