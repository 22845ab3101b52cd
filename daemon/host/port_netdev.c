#include "host/port_netdev.h"

#include <dirent.h>
#include <string.h>
#include <sys/stat.h>

#include "base/text.h"
#include "rdma/sysfs.h"

#define LOWER_PREFIX "lower_"

static bool has_same_hardware(const char *device_path, const char *netdev)
{
    struct stat ours;
    struct stat its;
    return stat(PATH_OF("%s/device", device_path), &ours) == 0 &&
           stat(PATH_OF("%s/device", PATH_OF_NETDEV(netdev)), &its) == 0 &&
           ours.st_ino == its.st_ino;
}

/* A bond over ports that their driver has not merged gives each of them its GIDs. Each then has
 * one member, and what happens on the others is not its own. */
static void narrow_to_own_member(const char *device_path, char netdev[IF_NAMESIZE])
{
    struct netdev_members members = port_netdev_members(netdev);
    const char *own = NULL;
    bool shared = false;
    for (size_t i = 0; i < members.count && members.count > 1; i++) {
        if (has_same_hardware(device_path, members.names[i]))
            own = members.names[i];
        else
            shared |= sysfs_has(PATH_OF_NETDEV(members.names[i]), "device/infiniband");
    }
    if (own && shared)
        text_copy(netdev, IF_NAMESIZE, own);
}

void port_netdev_find(struct ibv_device *device, int port, const char *fallback,
                      char out[IF_NAMESIZE])
{
    const char *device_path = PATH_OF_DEVICE(device);
    const char *port_path = PATH_OF("%s/ports/%d", device_path, port);
    /* Only its own namespace has a port's counters. In any other, the name that its GID gives may
     * be that of an unrelated interface. */
    bool at_home = sysfs_has(port_path, "hw_counters") || sysfs_has(port_path, "counters");
    if (!sysfs_read_text(port_path, "gid_attrs/ndevs/0", out, IF_NAMESIZE) || !out[0] ||
        !(at_home || has_same_hardware(device_path, out)))
        text_copy(out, IF_NAMESIZE, fallback);
    narrow_to_own_member(device_path, out);
}

/* Adds the interfaces right under it, and returns whether it has any. */
static bool add_lower(struct netdev_members *members, const char *netdev)
{
    DIR *directory = opendir(PATH_OF_NETDEV(netdev));
    if (!directory)
        return false;
    size_t before = members->count;
    const struct dirent *entry;
    while (members->count < PORT_NETDEV_MAX_MEMBERS && (entry = readdir(directory)))
        if (strncmp(entry->d_name, LOWER_PREFIX, strlen(LOWER_PREFIX)) == 0)
            text_copy(members->names[members->count++], IF_NAMESIZE,
                      entry->d_name + strlen(LOWER_PREFIX));
    closedir(directory);
    return members->count > before;
}

struct netdev_members port_netdev_members(const char *netdev)
{
    struct netdev_members all = {.count = netdev[0] != '\0'};
    struct netdev_members lowest = {0};
    text_copy(all.names[0], IF_NAMESIZE, netdev);
    for (size_t i = 0; i < all.count; i++)
        if (!add_lower(&all, all.names[i]))
            text_copy(lowest.names[lowest.count++], IF_NAMESIZE, all.names[i]);
    return lowest;
}

bool port_netdev_read_number(const char *netdev, const char *file, uint64_t *value)
{
    return netdev[0] && sysfs_read_number(PATH_OF_NETDEV(netdev), file, value);
}
