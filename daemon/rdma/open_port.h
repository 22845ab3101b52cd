/* An opened port, and the far end that it talks to. Every call blocks. */
#pragma once

#include <sys/socket.h>

#include "base/fault.h"
#include "rdma/path_end.h"

struct open_port {
    struct path_end local;
    struct path_end remote;
    struct ibv_context *context; /* NULL while closed */
    struct ibv_device_attr device;
    uint32_t max_message_bytes;
    int pkey; /* its value; before open_port_init, the one wanted, or -1 for the port's best */
    int pkey_index;
    bool pkey_by_index; /* that index was asked for */
    int mtu;            /* of the path, in bytes */
    int service_level;
    int traffic_class;
};

/* Opens `nic->local`, whose GID index it looks up anew, since indexes move. */
bool open_port_init(struct open_port *nic, struct fault *fault);
void open_port_close(struct open_port *nic);

/* Finds the GID's and the partition's indexes again, after those of an open port were changed. */
bool open_port_look_up(struct open_port *nic, struct fault *fault);

/* Fails with device_lost, port_down or completion_error if the port's state or the device's
 * asynchronous events show such a fault. */
bool open_port_check(const struct open_port *nic, struct fault *fault);

/* The same, but only by the events since it was opened or last checked, which is cheap. */
bool open_port_check_events(const struct open_port *nic, struct fault *fault);

/* Whether the port still has the name, LID, MTU, GID and partition of `nic`. */
bool open_port_is_unchanged(const struct open_port *nic);

/* Drops those events, and fails only if the port is still unusable. */
bool open_port_forget_flaps(const struct open_port *nic, struct fault *fault);

/* Sets port_down. Returns false. */
bool open_port_fail_as_down(const struct open_port *nic, struct fault *fault);

/* A completion channel whose reads never block. */
struct ibv_comp_channel *open_port_new_channel(const struct open_port *nic, struct fault *fault);

/* The socket address of `end`, which is `nic->local` or `nic->remote`, as seen from this host. */
bool open_port_address(const struct open_port *nic, const struct path_end *end, int port,
                       struct sockaddr_storage *address, struct fault *fault);

bool open_port_set_nonblocking(int fd, struct fault *fault);
