/* One RDMA device of this host, and what opening it tells. Calls block. */
#pragma once

#include "host/port.h"
#include "rdma/pci.h"

#define DEVICE_NODES "/dev/infiniband"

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

    /* For the inventory's cache. */
    uint64_t stamp; /* of host/device_stamp.h, from just before it was opened */
    int64_t opened_ns;
    bool silent;          /* it did not answer, so its `ports` are those that it last had */
    bool awaited;         /* it is silent, but may only be in a slow firmware command */
    bool vpd_read;        /* its vital product data is slow to read, and never changes */
    bool nvswitch_bridge; /* by that data */
};

/* Starts a device with its name and its place on the bus. `verbs` may be NULL. */
void device_init(struct device *device, const char *name, struct ibv_device *verbs);

/* Opens it, reads its ports and their GIDs, and closes it. A fault of the host goes into `error`.
 * An intended cause, such as a container that was not given the device, makes it `excluded`. */
void device_query(struct device *device);

/* Says in the same way why libibverbs does not list a device that the kernel has. */
void device_explain_unlisted(struct device *device);

/* For a device whose ports have no counters yet. False, with no ports, when out of memory. */
bool device_copy(struct device *copy, const struct device *device);
void device_drop_ports(struct device *device);
