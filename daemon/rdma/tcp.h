/* The sockets of the TCP baseline, between the link's two addresses. Every call blocks; every
 * socket is non-blocking and the caller's to close. Failure is -1 and a fault. */
#pragma once

#include "base/interrupt.h"
#include "rdma/open_port.h"

/* So many connections can wait in the listener's backlog while their host is dialling too. */
/* How a fault begins that the other end also causes by halting first. */

#define TCP_MAX_CONNECTIONS 1024

int tcp_listen(const struct open_port *nic, int *port, struct fault *fault);

int tcp_dial(const struct open_port *nic, int port, uint64_t secret,
             const struct interrupt *interrupt, struct fault *fault);

/* The next caller who knows `secret`. */
int tcp_accept(const struct open_port *nic, int listener, uint64_t secret,
               const struct interrupt *interrupt, struct fault *fault);
