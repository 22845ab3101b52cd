/* This host's RDMA devices and their ports. Reading them blocks, so keep it off the main thread. */
#pragma once

#include "base/config.h"
#include "host/port.h"
#include "rdma/pci.h"

struct device {
    char name[PORT_NAME_BYTES];
    char sysfs_path[IBV_SYSFS_PATH_MAX];
    struct ibv_device *verbs; /* NULL when only sysfs lists it */
    enum exclusion excluded;  /* only for one that has no `ports` */
    char error[128];          /* why it, or one of its ports, is unusable; else empty */
    const char *hint;         /* what to do about that, or about its being withheld; or NULL */
    char firmware[64];
    uint64_t guid;
    uint32_t vendor_id;
    uint32_t part_id;
    int numa_node;
    char pci[PORT_PCI_BYTES];
    struct pci_link pcie;     /* with HOST_FINDINGS of host/reading.h */
    struct pci_hop narrowest; /* with that or HOST_RATES */
    struct port *ports;
    size_t port_count;
};

struct inventory {
    struct device *devices; /* in PCI order */
    size_t device_count;
    struct ibv_device **verbs_list;
    int list_error; /* the errno value with which libibverbs refused to list devices, or 0 */
};

/* Reads devices, ports, addresses and routes, and names the rails. Leaves no device open. NULL when
 * out of memory. */
struct inventory *inventory_read(const struct config *config);
void inventory_free(struct inventory *inventory);
