/* With epoll, libmicrohttpd counts a connection as ready for as long as its TLS handshake waits for
 * the caller, and so spins. Such connections are suspended here until they have something to read.
 */
#pragma once

#include <microhttpd.h>
#include <stdint.h>
#include <sys/queue.h>

struct server;

/* One connection's. It must stay in place from handshake_begin to handshake_end. */
struct handshake {
    LIST_ENTRY(handshake) link;
    struct server *server;
    struct MHD_Connection *http;
    struct event *readable; /* NULL once it is over */
    int64_t deadline_ns;
};

/* Starts zeroed. */
struct handshakes {
    LIST_HEAD(, handshake) running;
    LIST_HEAD(, handshake) suspended;
};

void handshake_begin(struct handshake *handshake, struct server *server,
                     struct MHD_Connection *http, int fd);

/* Takes a zeroed one, and one that has ended. */
void handshake_end(struct handshake *handshake);

/* For after each run of libmicrohttpd. */
void handshakes_suspend(struct handshakes *handshakes);

/* For before it is stopped. */
void handshakes_resume(struct handshakes *handshakes);
