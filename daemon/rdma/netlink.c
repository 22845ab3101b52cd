#include "rdma/netlink.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

/* The most that the kernel puts in one datagram of a dump. */
#define REPLY_BYTES 32768

struct mnl_socket *netlink_open(int protocol)
{
    return mnl_socket_open2(protocol, SOCK_CLOEXEC);
}

/* A dump that fails says so in its last message, which libmnl would take for success. */
static int take_status(const struct nlmsghdr *message, void *arg)
{
    (void)arg;
    int status = 0;
    if (mnl_nlmsg_get_payload_len(message) >= sizeof status)
        memcpy(&status, mnl_nlmsg_get_payload(message), sizeof status);
    errno = abs(status);
    return status ? MNL_CB_ERROR : MNL_CB_STOP;
}

static int take_messages(const void *reply, size_t length, mnl_cb_t take, void *arg)
{
    mnl_cb_t controls[] = {[NLMSG_ERROR] = take_status, [NLMSG_DONE] = take_status};
    return mnl_cb_run2(reply, length, 0, 0, take, arg, controls, ARRAY_LENGTH(controls));
}

bool netlink_ask(struct mnl_socket *socket, struct nlmsghdr *request, mnl_cb_t take, void *arg)
{
    bool dump = request->nlmsg_flags & NLM_F_DUMP;
    request->nlmsg_flags |= NLM_F_REQUEST;
    void *reply = malloc(REPLY_BYTES);
    int status = reply && mnl_socket_sendto(socket, request, request->nlmsg_len) > 0 ? MNL_CB_OK
                                                                                     : MNL_CB_ERROR;
    while (status == MNL_CB_OK) {
        ssize_t length = mnl_socket_recvfrom(socket, reply, REPLY_BYTES);
        if (length < 0 && errno == EINTR)
            continue;
        status = length > 0 ? take_messages(reply, (size_t)length, take, arg) : MNL_CB_ERROR;
        if (!dump)
            break;
    }
    int error = errno;
    free(reply);
    errno = error;
    return status != MNL_CB_ERROR;
}

bool netlink_ask_once(int protocol, struct nlmsghdr *request, mnl_cb_t take, void *arg)
{
    struct mnl_socket *socket = netlink_open(protocol);
    bool answered = socket && netlink_ask(socket, request, take, arg);
    if (socket)
        mnl_socket_close(socket);
    return answered;
}

const struct nlattr *netlink_find(const void *attributes, size_t length, int type)
{
    const char *end = (const char *)attributes + length;
    for (const struct nlattr *at = attributes; mnl_attr_ok(at, (int)(end - (const char *)at));
         at = mnl_attr_next(at))
        if (mnl_attr_get_type(at) == type)
            return at;
    return NULL;
}

const struct nlattr *netlink_find_in_message(const struct nlmsghdr *message, size_t header_bytes,
                                             int type)
{
    return netlink_find(mnl_nlmsg_get_payload_offset(message, header_bytes),
                        mnl_nlmsg_get_payload_len(message) - MNL_ALIGN(header_bytes), type);
}

const struct nlattr *netlink_find_nested(const struct nlattr *nest, int type)
{
    return nest ? netlink_find(mnl_attr_get_payload(nest), mnl_attr_get_payload_len(nest), type)
                : NULL;
}
