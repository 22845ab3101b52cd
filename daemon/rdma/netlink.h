/* Requests to the kernel over netlink. Every call blocks. */
#pragma once

#include <libmnl/libmnl.h>
#include <stdbool.h>

#define NETLINK_REQUEST_BYTES 256

/* A request that lasts until the end of the enclosing block. Its payload starts with a zeroed
 * header of `header_bytes`. */
#define NETLINK_REQUEST(type, flags, header_bytes)                                                 \
    ((struct nlmsghdr[NETLINK_REQUEST_BYTES / sizeof(struct nlmsghdr)]){                           \
        {.nlmsg_len = NLMSG_SPACE(header_bytes), .nlmsg_type = (type), .nlmsg_flags = (flags)}})

/* A socket for netlink_ask, which the caller closes with mnl_socket_close; NULL on failure. */
struct mnl_socket *netlink_open(int protocol);

/* Sends a request, and calls `take` for each message of the answer. False, with errno set, when the
 * kernel refuses it. */
bool netlink_ask(struct mnl_socket *socket, struct nlmsghdr *request, mnl_cb_t take, void *arg);

/* The same on a socket of its own. */
bool netlink_ask_once(int protocol, struct nlmsghdr *request, mnl_cb_t take, void *arg);

/* The attribute of that type among `length` bytes of attributes, or NULL. */
const struct nlattr *netlink_find(const void *attributes, size_t length, int type);

/* The same among a message's, which follow a header of `header_bytes`. */
const struct nlattr *netlink_find_in_message(const struct nlmsghdr *message, size_t header_bytes,
                                             int type);

/* The same inside another attribute, which may be NULL. */
const struct nlattr *netlink_find_nested(const struct nlattr *nest, int type);

/* 0 for NULL. */
static inline uint32_t netlink_number(const struct nlattr *attribute)
{
    return attribute ? mnl_attr_get_u32(attribute) : 0;
}
