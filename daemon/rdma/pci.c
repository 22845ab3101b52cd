#include "rdma/pci.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "rdma/sysfs.h"

/* An address as pci_parse packs it: a domain of 32 bits, then bus, device and function. */
#define ADDRESS_BITS 48

int pci_numa_node(const char *directory)
{
    uint64_t node;
    return sysfs_read_number(directory, "numa_node", &node) && node <= INT_MAX ? (int)node : -1;
}

static double read_speed(const char *directory, const char *name)
{
    char text[32];
    sysfs_read_text(directory, name, text, sizeof text);
    double speed = strtod(text, NULL);
    return speed > 0 && speed < 1e4 ? speed : 0;
}

static int read_width(const char *directory, const char *name)
{
    /* A device with no link of its own, such as a virtual function, says 0, 63 or 255. */
    uint64_t width;
    return sysfs_read_number(directory, name, &width) && width <= 32 ? (int)width : 0;
}

struct pci_link pci_read_link(const char *directory)
{
    return (struct pci_link){
        .gt_per_s = read_speed(directory, "current_link_speed"),
        .max_gt_per_s = read_speed(directory, "max_link_speed"),
        .width = read_width(directory, "current_link_width"),
        .max_width = read_width(directory, "max_link_width"),
    };
}

/* A hypervisor's ports claim the slowest link there is, and to be capable of no more. */
static bool is_emulated(const struct pci_link *link)
{
    return link->width == 1 && link->max_width == 1 && link->max_gt_per_s < 5;
}

struct pci_hop pci_narrowest_hop(const char *device_directory)
{
    char directory[PATH_MAX];
    struct pci_hop narrowest = {0};
    if (!realpath(PATH_OF("%s/device", device_directory), directory))
        return narrowest;
    for (char *slash; (slash = strrchr(directory, '/')) && pci_parse(slash + 1) >= 0;
         *slash = '\0') {
        struct pci_link link = pci_read_link(directory);
        double coding = link.gt_per_s < 8 ? 8.0 / 10 : 128.0 / 130;
        struct pci_hop hop = {"", link.gt_per_s, link.width,
                              link.gt_per_s * 1e9 * coding * link.width};
        text_copy(hop.address, sizeof hop.address, slash + 1);
        if (hop.bits_per_s > 0 && !is_emulated(&link) &&
            (narrowest.bits_per_s <= 0 || hop.bits_per_s < narrowest.bits_per_s))
            narrowest = hop;
    }
    return narrowest;
}

bool pci_same_slot(const char *address, const char *other)
{
    return pci_parse(address) >= 0 && pci_parse(address) >> 3 == pci_parse(other) >> 3;
}

/* The device's directory, whose path names every bridge above it. */
static bool find_directory(const char *address, char directory[PATH_MAX])
{
    return realpath(PATH_OF("%s/bus/pci/devices/%s", sysfs_root(), address), directory) != NULL;
}

static bool find_root(const char *address, char directory[PATH_MAX])
{
    if (!find_directory(address, directory))
        return false;
    for (char *slash; (slash = strrchr(directory, '/')) && pci_parse(slash + 1) >= 0;)
        *slash = '\0';
    return true;
}

bool pci_same_root(const char *address, const char *other)
{
    char ours[PATH_MAX];
    char theirs[PATH_MAX];
    return find_root(address, ours) && find_root(other, theirs) && strcmp(ours, theirs) == 0;
}

int64_t pci_nearness(const char *address, const char *other)
{
    char ours[PATH_MAX];
    char theirs[PATH_MAX];
    int64_t level = 0;
    if (find_directory(address, ours) && find_directory(other, theirs)) {
        for (size_t i = 0; ours[i] && ours[i] == theirs[i]; i++)
            level += ours[i] == '/' ? 2 : 0;
        level += pci_numa_node(ours) == pci_numa_node(theirs);
    }
    return (level << ADDRESS_BITS) - llabs(pci_parse(address) - pci_parse(other));
}
