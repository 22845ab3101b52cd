#include "host/device_stamp.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "host/device.h"
#include "host/port_netdev.h"
#include "rdma/device_job.h"
#include "rdma/sysfs.h"

/* A table has up to 1024 GIDs, but the kernel gives a new one the first free index. */
#define LONGEST_GID_GAP 8
#define FNV_PRIME UINT64_C(0x100000001b3)

struct stamp {
    uint64_t hash;
    const char *directory;
    char text[64]; /* of the file that was added last */
};

static void add_number(struct stamp *stamp, uint64_t number)
{
    stamp->hash = (stamp->hash ^ number) * FNV_PRIME;
}

static void add_text(struct stamp *stamp, const char *text)
{
    for (size_t i = 0; i <= strlen(text); i++)
        add_number(stamp, (unsigned char)text[i]);
}

/* Returns its text, which is empty when it cannot be read. */
static const char *add_file(struct stamp *stamp, const char *name)
{
    sysfs_read_text(stamp->directory, name, stamp->text, sizeof stamp->text);
    add_text(stamp, stamp->text);
    return stamp->text;
}

/* Returns whether the port has a table. An entry that is not in use is unreadable, or ends in
 * zeroes. An interface that is made again keeps its name, but not its index. */
static bool add_gids(struct stamp *stamp, int last_index)
{
    char gid[48];
    for (int index = 0, gap = 0; index <= last_index || gap < LONGEST_GID_GAP; index++, gap++) {
        if (!sysfs_read_text(stamp->directory, PATH_OF("gids/%d", index), gid, sizeof gid) ||
            strstr(gid, "0000:0000:0000:0000:0000:0000:0000"))
            continue;
        gap = -1;
        add_number(stamp, (uint64_t)index);
        add_text(stamp, gid);
        add_file(stamp, PATH_OF("gid_attrs/types/%d", index));
        if (add_file(stamp, PATH_OF("gid_attrs/ndevs/%d", index))[0])
            add_number(stamp, if_nametoindex(stamp->text));
    }
    return sysfs_has(stamp->directory, "gids/0");
}

/* Sysfs does not show a port's MTU. On InfiniBand it is settled when the link comes up. False when
 * that cannot be seen, as in a container. */
static bool add_infiniband(struct stamp *stamp, const char *device_path, int port)
{
    uint16_t pkeys[PORT_MAX_PKEYS];
    for (size_t left = pkeys_read(device_path, port, pkeys, PORT_MAX_PKEYS); left > 0; left--)
        add_number(stamp, pkeys[left - 1]);
    add_file(stamp, "lid");
    add_file(stamp, "sm_lid");
    const char *downs = add_file(stamp, "counters/link_downed");
    return downs[0] && !counter_is_saturated("link_downed", strtoull(downs, NULL, 10));
}

/* On Ethernet it follows the port's own interface, which may be another namespace's. */
static bool add_ethernet(struct stamp *stamp, struct ibv_device *device, int port)
{
    char netdev[IF_NAMESIZE];
    uint64_t mtu = 0;
    port_netdev_find(device, port, "", netdev);
    bool known = port_netdev_read_number(netdev, "mtu", &mtu);
    add_number(stamp, mtu);
    return known;
}

uint64_t device_stamp(struct ibv_device *device, int last_gid_index)
{
    const char *path = PATH_OF_DEVICE(device);
    const char *node = PATH_OF(DEVICE_NODES "/%s", device->dev_name);
    struct stamp stamp = {.hash = FNV_PRIME, .directory = path};
    struct stat status;
    if (stat(path, &status) != 0)
        return 0;
    add_number(&stamp, status.st_ino); /* new whenever the driver registers the device */
    add_number(&stamp, access(node, R_OK | W_OK) == 0); /* which heeds cgroups too */
    add_number(&stamp, device_job_failed_opens());
    add_number(&stamp, sysfs_has(path, "device/physfn")); /* which may come after the driver */
    add_file(&stamp, "fw_ver");
    add_file(&stamp, "node_guid");
    for (int port = 1;; port++) {
        stamp.directory = PATH_OF("%s/ports/%d", path, port);
        if (!sysfs_has(stamp.directory, "."))
            return port > 1 ? stamp.hash : 0;
        long state = strtol(add_file(&stamp, "state"), NULL, 10);
        add_file(&stamp, state == IBV_PORT_DOWN ? "phys_state" : "rate");
        bool has_gids = add_gids(&stamp, last_gid_index);
        bool mtu_shows = true; /* EFA's is fixed */
        if (strcmp(add_file(&stamp, "link_layer"), "InfiniBand") == 0)
            mtu_shows = add_infiniband(&stamp, path, port);
        else if (strcmp(stamp.text, "Ethernet") == 0)
            mtu_shows = add_ethernet(&stamp, device, port);
        if (!state || (state == IBV_PORT_ACTIVE && has_gids && !mtu_shows))
            return 0;
    }
}
