/* Whether a test's packets get a priority that has priority flow control on their RoCE port, by the
 * kernel's DCB settings. Drivers map packets to priorities in several ways, and it is enough that
 * one of them gives a lossless priority. */
#pragma once

#include "host/port_counters.h"
#include "rdma/netlink.h"

#define PFC_DSCP_COUNT 64

/* Each byte is a set of priorities. Zero it. */
struct pfc_settings {
    uint8_t lossless;
    uint8_t of_dscp[PFC_DSCP_COUNT];
    uint8_t of_roce;   /* by an entry for its UDP port or its EtherType */
    uint8_t of_others; /* by the entry for whatever has none */
};

/* Reads the kernel's reply about one interface, as a callback for netlink_ask. */
int pfc_read_reply(const struct nlmsghdr *reply, void *settings);

/* True, with a warning's text in `out`, when some priority has PFC and packets of this class and
 * service level do not get it. No I/O. */
bool pfc_misses(const struct pfc_settings *settings, uint8_t traffic_class, int service_level,
                char *out, size_t size);

/* The same for a port, and for each member of a bond. Blocks. */
bool pfc_port_misses(const struct counted_port *port, uint8_t traffic_class, int service_level,
                     char *out, size_t size);
