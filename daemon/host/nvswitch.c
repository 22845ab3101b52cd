#include "host/nvswitch.h"

#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"

#define MARK "SMDL=SW_MNG"
#define VPD_BYTES 1024
#define REMEMBERED_FUNCTIONS 64

/* The data comes from the card four bytes at a time, and never changes. */
static pthread_mutex_t memo_lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    int64_t address;
    bool marked;
} memos[REMEMBERED_FUNCTIONS];
static size_t memo_count;

static bool recall(int64_t address, bool *marked)
{
    bool known = false;
    pthread_mutex_lock(&memo_lock);
    for (size_t i = 0; i < memo_count && !known; i++) {
        known = memos[i].address == address;
        *marked = known && memos[i].marked;
    }
    pthread_mutex_unlock(&memo_lock);
    return known;
}

static void remember(int64_t address, bool marked)
{
    pthread_mutex_lock(&memo_lock);
    if (memo_count < REMEMBERED_FUNCTIONS) {
        memos[memo_count].address = address;
        memos[memo_count++].marked = marked;
    }
    pthread_mutex_unlock(&memo_lock);
}

static bool is_marked(const struct device *device)
{
    bool marked = false;
    if (recall(pci_parse(device->pci), &marked))
        return marked;
    char path[PATH_MAX];
    text_format(path, sizeof path, "%s/device/vpd", device->sysfs_path);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    char data[VPD_BYTES];
    ssize_t length = read(fd, data, sizeof data);
    close(fd);
    marked = length > 0 && memmem(data, (size_t)length, MARK, strlen(MARK));
    remember(pci_parse(device->pci), marked);
    return marked;
}

static void exclude_card(struct inventory *inventory, const char *pci)
{
    for (size_t d = 0; d < inventory->device_count; d++) {
        struct device *device = &inventory->devices[d];
        for (size_t p = 0; p < device->port_count && pci_same_slot(pci, device->pci); p++)
            device->ports[p].excluded = EXCLUSION_NVSWITCH_BRIDGE;
    }
}

void nvswitch_exclude_bridges(struct inventory *inventory)
{
    for (size_t d = 0; d < inventory->device_count; d++) {
        const struct device *device = &inventory->devices[d];
        if (device->pci[0] && device->port_count > 0 &&
            device->ports[0].fabric == FABRIC_INFINIBAND && is_marked(device))
            exclude_card(inventory, device->pci);
    }
}
