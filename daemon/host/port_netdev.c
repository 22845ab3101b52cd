#include "host/port_netdev.h"

#include <dirent.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "base/text.h"
#include "rdma/sysfs.h"

#define LOWER_PREFIX "lower_"

static void netdev_path(const char *netdev, char path[PATH_MAX])
{
    text_format(path, PATH_MAX, "%s/class/net/%s", sysfs_root(), netdev);
}

static bool look_up(const char *directory, const char *name, struct stat *status)
{
    char path[PATH_MAX];
    text_format(path, sizeof path, "%s/%s", directory, name);
    return stat(path, status) == 0;
}

static bool has_same_hardware(const char *device_path, const char *netdev)
{
    char path[PATH_MAX];
    struct stat ours;
    struct stat its;
    netdev_path(netdev, path);
    return look_up(device_path, "device", &ours) && look_up(path, "device", &its) &&
           ours.st_ino == its.st_ino;
}

/* Only its own namespace has a port's counters. In any other, the name that its GID gives may be
 * that of an unrelated interface. */
static bool is_at_home(const char *port_path)
{
    struct stat status;
    return look_up(port_path, "hw_counters", &status) || look_up(port_path, "counters", &status);
}

static bool has_rdma_device(const char *netdev)
{
    char path[PATH_MAX];
    struct stat status;
    netdev_path(netdev, path);
    return look_up(path, "device/infiniband", &status);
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
            shared |= has_rdma_device(members.names[i]);
    }
    if (own && shared)
        text_copy(netdev, IF_NAMESIZE, own);
}

void port_netdev_find(struct ibv_device *device, int port, const char *fallback,
                      char out[IF_NAMESIZE])
{
    char device_path[IBV_SYSFS_PATH_MAX];
    char port_path[PATH_MAX];
    device_name_path(device, device_path);
    text_format(port_path, sizeof port_path, "%s/ports/%d", device_path, port);
    if (!sysfs_read_text(port_path, "gid_attrs/ndevs/0", out, IF_NAMESIZE) || !out[0] ||
        !(is_at_home(port_path) || has_same_hardware(device_path, out)))
        text_copy(out, IF_NAMESIZE, fallback);
    narrow_to_own_member(device_path, out);
}

/* Adds the interfaces right under it, and returns whether it has any. */
static bool add_lower(struct netdev_members *members, const char *netdev)
{
    char path[PATH_MAX];
    netdev_path(netdev, path);
    DIR *directory = opendir(path);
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
    char path[PATH_MAX];
    netdev_path(netdev, path);
    return netdev[0] && sysfs_read_number(path, file, value);
}
