/* Port counters: kept in the fabric, and copied to files by whoever changed them. The harness gives
 * those their names in sysfs. */
#include "nic.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>

/* A file is written at once, but not again before this is over. */
#define PUBLISH_EVERY_NS (4 * NS_PER_MS)

enum {
    HEADER_BYTES = 26, /* InfiniBand's LRH, BTH and two checksums */
    FILE_BYTES = 24,   /* the harness fills it with newlines, so it never has to grow */
    MAX_OPEN = 64
};

/* The counters that this process has changed. */
static struct open_counter {
    struct port *port;
    enum counter counter;
    char *text; /* the file, mapped */
    bool behind;
    uint64_t written_ns;
} opened[MAX_OPEN];
static unsigned opened_count;
static uint64_t due_ns = UINT64_MAX;

static void publish(struct open_counter *file)
{
    file->behind = false;
    file->written_ns = nic_now();
    bool of_bytes = file->counter == XMIT_BYTES || file->counter == RCV_BYTES;
    uint64_t unit = of_bytes ? file->port->word_bytes : 1;
    /* Another process may have written a newer value just before ours; then write again. */
    for (int attempt = 0; attempt < 3; attempt++) {
        uint64_t value = file->port->counters[file->counter];
        char text[FILE_BYTES];
        int length = snprintf(text, sizeof(text), "%" PRIu64 "\n", value / unit);
        memcpy(file->text, text, (size_t)length);
        if (value == file->port->counters[file->counter])
            break;
    }
}

void counters_publish(void)
{
    for (unsigned i = 0; i < opened_count; i++)
        if (opened[i].behind)
            publish(&opened[i]);
    due_ns = UINT64_MAX;
}

static void close_all(void)
{
    counters_publish();
    while (opened_count)
        munmap(opened[--opened_count].text, FILE_BYTES);
}

static char *map_file(const char *path)
{
    int fd = open(path, O_RDWR | O_CLOEXEC);
    if (fd < 0)
        return NULL;
    char *text = mmap(NULL, FILE_BYTES, PROT_WRITE, MAP_SHARED, fd, 0);
    close(fd);
    return text == MAP_FAILED ? NULL : text;
}

static struct open_counter *open_counter(struct port *port, enum counter counter)
{
    for (unsigned i = 0; i < opened_count; i++)
        if (opened[i].port == port && opened[i].counter == counter)
            return &opened[i];
    if (opened_count == MAX_OPEN)
        close_all();
    char path[256];
    snprintf(path, sizeof(path), "%s/counters/%u/%d", here.directory, fabric_lid(port), counter);
    opened[opened_count] =
        (struct open_counter){.port = port, .counter = counter, .text = map_file(path)};
    return opened[opened_count].text ? &opened[opened_count++] : NULL;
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
    struct open_counter *file = open_counter(port, counter);
    if (!file || file->behind)
        return;
    uint64_t next_ns = file->written_ns + PUBLISH_EVERY_NS;
    file->behind = nic_now() < next_ns;
    if (file->behind)
        due_ns = MIN(due_ns, next_ns);
    else
        publish(file);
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
