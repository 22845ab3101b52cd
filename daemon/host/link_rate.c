#include "host/link_rate.h"

#include <limits.h>
#include <string.h>

#include "base/text.h"
#include "rdma/sysfs.h"

#define SPEED_NDR 128
#define FASTEST_MBITS 100000000 /* some drivers say 2^32 - 1 for unknown */

/* Verbs gives a width or a speed as one bit; `values` has what each bit stands for. */
static int64_t decode_bit(unsigned bit, const int64_t *values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (bit == 1U << i)
            return values[i];
    return 0;
}

int64_t link_rate_of_port(const struct device *device, int number, const struct ibv_port_attr *attr)
{
    static const int64_t lanes[] = {1, 4, 8, 12, 2};
    static const int64_t lane_mbits[] = {2500, 5000, 10000, 10000, 14000, 25000, 50000, 100000};
    if (attr->state == IBV_PORT_DOWN)
        return 0;
    int64_t mbits = decode_bit(attr->active_width, lanes, ARRAY_LENGTH(lanes)) *
                    decode_bit(attr->active_speed, lane_mbits, ARRAY_LENGTH(lane_mbits));
    /* The 8 bits of active_speed end at NDR, so only sysfs can tell it from what is faster. */
    if (mbits == 0 || attr->active_speed == SPEED_NDR) {
        char name[32];
        uint64_t gbits;
        text_format(name, sizeof name, "ports/%d/rate", number);
        if (sysfs_read_number(device->sysfs_path, name, &gbits) && gbits < INT_MAX)
            mbits = (int64_t)gbits * 1000;
    }
    return mbits * 1000000;
}

/* A bond over ports that the driver has not merged gives each of them its GIDs. */
static int count_ports_under(const struct inventory *inventory, const char *netdev)
{
    int count = 0;
    for (size_t d = 0; d < inventory->device_count; d++)
        for (size_t p = 0; p < inventory->devices[d].port_count; p++) {
            const struct port *port = &inventory->devices[d].ports[p];
            count += port->link_bits_per_s > 0 && strcmp(port_interface(port), netdev) == 0;
        }
    return count;
}

struct members {
    int all; /* 0 unless it is a bond */
    int down;
    int standby;
};

static bool member_says(const char *name, const char *file, const char *word)
{
    char directory[PATH_MAX];
    char text[16];
    text_format(directory, sizeof directory, "%s/class/net/%s/bonding_slave", sysfs_root(), name);
    return sysfs_read_text(directory, file, text, sizeof text) && strcmp(text, word) == 0;
}

static struct members count_members(const char *directory)
{
    char names[256];
    struct members members = {0};
    sysfs_read_text(directory, "bonding/slaves", names, sizeof names);
    for (char *rest = names, *name; (name = strtok_r(rest, " ", &rest)); members.all++) {
        if (member_says(name, "mii_status", "down"))
            members.down++;
        else
            members.standby += member_says(name, "state", "backup");
    }
    return members;
}

static void correct_port(const struct inventory *inventory, const struct device *device,
                         struct port *port)
{
    const char *netdev = port_interface(port);
    char directory[PATH_MAX];
    uint64_t mbits = 0;
    text_format(directory, sizeof directory, "%s/class/net/%s", sysfs_root(), netdev);
    if (!fabric_is_ethernet(port->fabric) || port->link_bits_per_s == 0 || !netdev[0] ||
        !sysfs_read_number(directory, "speed", &mbits) || mbits == 0 || mbits > FASTEST_MBITS)
        return;
    struct members members = count_members(directory);
    int sending = members.all - members.down - members.standby;
    int sharers = members.all ? count_ports_under(inventory, netdev) : 1;
    int64_t bits_per_s = (int64_t)mbits * 1000000 / (sharers > 1 ? sharers : 1);
    /* A container sees only a VLAN or macvlan of the bond, but mlx5's own rate can be trusted. */
    if (!members.all && device->vendor_id == VENDOR_MELLANOX)
        sending = (int)(bits_per_s / port->link_bits_per_s);
    port->bond_members = sending > 1 && sharers <= 1 ? sending : 0;
    port->bond_members_down = members.down;
    port->link_bits_per_s = bits_per_s;
}

void link_rate_correct(struct inventory *inventory)
{
    for (size_t d = 0; d < inventory->device_count; d++)
        for (size_t p = 0; p < inventory->devices[d].port_count; p++)
            correct_port(inventory, &inventory->devices[d], &inventory->devices[d].ports[p]);
}
