/* Where a device sits on the PCI bus. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "rdma/pci_address.h"

/* The NUMA node of the PCI device with this sysfs directory; -1 when unknown. Blocks. */
int pci_numa_node(const char *directory);

/* Each is 0 when unknown. */
struct pci_link {
    double gt_per_s;
    double max_gt_per_s;
    int width;
    int max_width;
};

/* Blocks, and may wake the device. */
struct pci_link pci_read_link(const char *directory);

/* One link on the way from a device to the root. All is 0 when unknown. */
struct pci_hop {
    char address[16]; /* of the device or bridge that reports this link */
    double gt_per_s;
    int width;
    double bits_per_s; /* each way, before packet headers */
};

/* For an RDMA device, by its sysfs directory. Blocks, and may wake the device. */
struct pci_hop pci_narrowest_hop(const char *device_directory);

/* Whether two addresses are functions of one card. */
bool pci_same_slot(const char *address, const char *other);

/* Whether both devices are under one root complex. Blocks. */
bool pci_same_root(const char *address, const char *other);

/* Higher for devices that are nearer each other: by shared bridges, then NUMA node, then address.
 * Blocks. */
int64_t pci_nearness(const char *address, const char *other);
