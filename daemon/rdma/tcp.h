/* The sockets of a TCP test, between the two addresses of `nic`. Every call blocks; every socket is
 * non-blocking and the caller's to close. Failure is -1 and a fault. */
#pragma once

#include "base/interrupt.h"
#include "rdma/open_port.h"

/* The listener's backlog. It must hold them all, since both hosts connect before they accept. */
#define TCP_MAX_CONNECTIONS 1024

int tcp_listen(const struct open_port *nic, int *port, struct fault *fault);

int tcp_dial(const struct open_port *nic, int port, uint64_t secret,
             const struct interrupt *interrupt, struct fault *fault);

/* Accepts the next connection that sends `secret`. */
int tcp_accept(const struct open_port *nic, int listener, uint64_t secret,
               const struct interrupt *interrupt, struct fault *fault);
