/* An opened port, and the far end that it talks to. Every call blocks. */
#pragma once

#include <sys/socket.h>

#include "base/fault.h"
#include "rdma/path_end.h"

struct link {
    struct endpoint local;
    struct endpoint remote;
    struct ibv_context *context; /* NULL while closed */
    struct ibv_device_attr device;
    uint32_t max_message_bytes;
    int pkey; /* its value; before link_open, the one wanted, or -1 for the port's best */
    int pkey_index;
    int mtu; /* of the path, in bytes */
    int service_level;
    int traffic_class;
};

/* Opens `link->local`, whose GID index it looks up anew, since indexes move. */
bool link_open(struct link *link, struct fault *fault);
void link_close(struct link *link);

/* Fails with device_lost, port_down or completion_error when the device has bad news. */
bool link_check(const struct link *link, struct fault *fault);

/* The same, but only by the events since it was opened or last checked, which is cheap. */
bool link_check_events(const struct link *link, struct fault *fault);

/* Drops those events, and fails only if the port is still unusable. */
bool link_forget_flaps(const struct link *link, struct fault *fault);

/* Sets port_down. Returns false. */
bool link_fail_as_down(const struct link *link, struct fault *fault);

/* A completion channel whose reads never block. */
struct ibv_comp_channel *link_new_channel(const struct link *link, struct fault *fault);

/* The IP address of `end`, which is one of the link's two, as seen from this host. */
bool link_address(const struct link *link, const struct endpoint *end, int port,
                  struct sockaddr_storage *address, struct fault *fault);

bool link_set_nonblocking(int fd, struct fault *fault);
