/* The listening socket. Its address is `HOST[:PORT]`, or `:PORT` for every address of the host. */
#pragma once

#include "base/address.h"
#include "base/config.h"

struct listener {
    int fd;
    int port;
    char text[ADDRESS_HOST_BYTES]; /* with the port that it got */
};

/* Every address comes out as :: or 0.0.0.0, and there is always a port. */
bool listener_parse(const char *text, struct address *address);

bool listener_is_loopback(const struct config *config);

/* Whether the address is well formed, and safe with the config's tokens. Looks nothing up. */
bool listener_check(const struct config *config, char error[CONFIG_ERROR_BYTES]);

bool listener_open(struct listener *listener, const struct config *config,
                   char error[CONFIG_ERROR_BYTES]);

/* A socket that listens on every IPv4 address and never blocks, or -1 and errno. */
int listener_open_any(int port);
