#include "host/unusable.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/text.h"
#include "rdma/sysfs.h"

#define NODES "/dev/infiniband"

static void note_withheld(struct device *device)
{
    device->excluded = EXCLUSION_WITHHELD;
    device->hint = "Give the container or service the device's node in " NODES ": request the "
                   "RDMA resource in the pod, or pass --device. On a host, check that udev runs.";
}

void unusable_note_call(struct device *device, const char *call, int error)
{
    char buffer[96];
    if (device->error[0])
        return;
    text_format(device->error, sizeof device->error, "%s failed: %s", call,
                strerror_r(abs(error), buffer, sizeof buffer));
    device->hint = abs(error) == EACCES
                       ? "Let the daemon's user read and write " NODES "/uverbs*; rdma-core's "
                         "udev rules do."
                       : "Look in the kernel log, and check that the provider library suits the "
                         "driver.";
}

/* File permissions give EACCES; a cgroup's rules for devices give EPERM. */
void unusable_note_open(struct device *device, int error)
{
    if (error == EPERM)
        note_withheld(device);
    else
        unusable_note_call(device, "ibv_open_device", error);
}

/* Returns how many devices have an entry for verbs. `node` gets the name of this one's. */
static size_t find_node(const char *name, char node[NAME_MAX + 1])
{
    char class[IBV_SYSFS_PATH_MAX];
    text_format(class, sizeof class, "%s/class/infiniband_verbs", sysfs_root());
    DIR *directory = opendir(class);
    size_t count = 0;
    node[0] = '\0';
    for (struct dirent *entry; directory && (entry = readdir(directory));) {
        char path[PATH_MAX];
        char owner[IBV_SYSFS_NAME_MAX];
        text_format(path, sizeof path, "%s/%s", class, entry->d_name);
        count += sysfs_read_text(path, "ibdev", owner, sizeof owner);
        if (strcmp(owner, name) == 0)
            text_copy(node, NAME_MAX + 1, entry->d_name);
    }
    if (directory)
        closedir(directory);
    return count;
}

void unusable_note_unlisted(struct device *device)
{
    char node[NAME_MAX + 1];
    char path[PATH_MAX];
    struct stat status;
    size_t entries = find_node(device->name, node);
    text_format(path, sizeof path, NODES "/%s", node);
    if (entries == 0) {
        text_copy(device->error, sizeof device->error, "the kernel offers no device to programs");
        device->hint = "Load the kernel module ib_uverbs.";
    } else if (!node[0]) {
        device->excluded = EXCLUSION_NO_VERBS;
    } else if (stat(path, &status) != 0 && errno == ENOENT) {
        note_withheld(device);
    } else {
        text_copy(device->error, sizeof device->error, "libibverbs has no provider for it");
        device->hint = "Install the provider library: ibverbs-providers with apt, libibverbs with "
                       "dnf, or the vendor's own for a NIC newer than they are.";
    }
}
