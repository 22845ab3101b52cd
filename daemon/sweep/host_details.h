/* What a host tells of itself beyond its ports, when a hello asks for details: its cards, its
 * error counters and its findings. */
#pragma once

#include "base/codec.h"
#include "host/known_ports.h"

struct port_details {
    char device[PORT_NAME_BYTES];
    int number;
    uint64_t guid; /* the port's own on InfiniBand, else its device's */
    char firmware[64];
    uint32_t vendor_id;
    uint32_t part_id;
    struct pci_link pcie;
    struct pci_hop narrowest;
    enum port_use use;
    struct counters counters; /* of flaps, damage and loss; only their names and values */
};

struct host_details {
    char kernel[80];
    char boot_id[40];
    struct port_details *ports;
    size_t port_count;
    struct finding_details {
        char code[32];
        char device[PORT_NAME_BYTES];
        char detail[512];
    } * findings;
    size_t finding_count;
};

/* Blocks, as known_ports_read does. A new reference, or NULL when out of memory. */
json_t *host_details_write(struct known_ports *known, const struct config *config);

/* Takes anything. `details` starts zeroed, and needs host_details_clear either way. */
bool host_details_read(const json_t *json, struct host_details *details);
void host_details_clear(struct host_details *details);

/* Lent; NULL when there is none. */
const struct port_details *host_details_port(const struct host_details *details, const char *device,
                                             int number);
