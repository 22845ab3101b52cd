/* Port counters: kept in the fabric, and copied to the sysfs files by whoever changed them. */
#include "nic.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#define PUBLISH_AFTER_NS (4 * NS_PER_MS)

enum {
    HEADER_BYTES = 26, /* InfiniBand's LRH, BTH and two checksums */
    MAX_CHANGED = 64
};

static const struct {
    const char *file;
    unsigned unit;
} files[COUNTER_COUNT] = {
    [XMIT_BYTES] = {"counters/port_xmit_data", 4},
    [RCV_BYTES] = {"counters/port_rcv_data", 4},
    [XMIT_PACKETS] = {"counters/port_xmit_packets", 1},
    [RCV_PACKETS] = {"counters/port_rcv_packets", 1},
    [PACKET_SEQ_ERR] = {"hw_counters/packet_seq_err", 1},
    [OUT_OF_SEQUENCE] = {"hw_counters/out_of_sequence", 1},
    [OUT_OF_BUFFER] = {"hw_counters/out_of_buffer", 1},
    [ACK_TIMEOUT_ERR] = {"hw_counters/local_ack_timeout_err", 1},
};

static struct {
    struct port *port;
    enum counter counter;
} changed[MAX_CHANGED];
static unsigned changed_count;
static uint64_t due_ns = UINT64_MAX;

static void publish(struct port *port, enum counter counter)
{
    char path[256];
    snprintf(path, sizeof(path), "%s/%u/sys/class/infiniband/%s/ports/1/%s", here.directory,
             (fabric_lid(port) - 1) / MAX_PORTS, port->name, files[counter].file);
    int fd = open(path, O_WRONLY | O_CLOEXEC);
    if (fd < 0) /* removed, or made unreadable */
        return;
    /* Another process may have written a newer value just before ours; then write again. */
    for (int attempt = 0; attempt < 3; attempt++) {
        uint64_t value = port->counters[counter];
        char text[24];
        int length = snprintf(text, sizeof(text), "%" PRIu64 "\n", value / files[counter].unit);
        if (pwrite(fd, text, (size_t)length, 0) < 0 || value == port->counters[counter])
            break;
    }
    close(fd);
}

void counters_publish(void)
{
    for (unsigned i = 0; i < changed_count; i++)
        publish(changed[i].port, changed[i].counter);
    changed_count = 0;
    due_ns = UINT64_MAX;
}

uint64_t counters_due(void)
{
    return due_ns;
}

void counters_add(struct port *port, enum counter counter, uint64_t amount)
{
    if (!amount)
        return;
    port->counters[counter] += amount;
    for (unsigned i = 0; i < changed_count; i++)
        if (changed[i].port == port && changed[i].counter == counter)
            return;
    if (changed_count == MAX_CHANGED)
        counters_publish();
    if (changed_count == 0)
        due_ns = nic_now() + PUBLISH_AFTER_NS;
    changed[changed_count].port = port;
    changed[changed_count++].counter = counter;
}

void counters_sent(struct port *port, uint32_t bytes, uint32_t mtu)
{
    uint64_t packets = wire_packets(bytes, mtu);
    counters_add(port, XMIT_BYTES, bytes + packets * HEADER_BYTES);
    counters_add(port, XMIT_PACKETS, packets);
}

void counters_received(struct port *port, uint32_t bytes, uint32_t mtu)
{
    uint64_t packets = wire_packets(bytes, mtu);
    counters_add(port, RCV_BYTES, bytes + packets * HEADER_BYTES);
    counters_add(port, RCV_PACKETS, packets);
}
