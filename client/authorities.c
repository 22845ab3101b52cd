#include "authorities.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/authority.h"
#include "base/text.h"
#include "base/textfile.h"
#include "peer/trust.h"

static bool is_readable(const char *path)
{
    return *path && access(path, R_OK) == 0;
}

/* The daemon's own certificate helps when it is signed by itself. */
static const char *own_certificate(const struct http *http)
{
    return http->own_daemon ? http->local.certificate_file : "";
}

static bool exist(const struct http *http)
{
    if (http->cacert)
        return http->authorities == AUTHORITIES_NAMED;
    if (http->authorities == AUTHORITIES_SITE)
        return is_readable(http->local.ca_file) || is_readable(own_certificate(http));
    if (http->authorities == AUTHORITIES_FLEET)
        return http->token.keys.count > 0 || is_readable(http->local.authority_file);
    return http->authorities == AUTHORITIES_SYSTEM;
}

bool authorities_next(struct http *http)
{
    while (http->authorities < AUTHORITIES_SYSTEM) {
        http->authorities++;
        if (exist(http))
            return true;
    }
    return false;
}

/* Frees `pem`, which may be NULL. */
static void add(int fd, char *pem)
{
    if (pem)
        dprintf(fd, "%s\n", pem);
    free(pem);
}

/* libcurl on GnuTLS takes authorities only as a path. */
static bool trust_copy(const struct http *http, CURL *curl, int *fd)
{
    char why[256];
    if (*fd >= 0)
        close(*fd);
    if ((*fd = memfd_create("authorities", MFD_CLOEXEC)) < 0)
        return false;
    if (http->authorities == AUTHORITIES_SITE) {
        add(*fd, textfile_read(http->local.ca_file, why, sizeof why));
        add(*fd, textfile_read(own_certificate(http), why, sizeof why));
    } else {
        /* The file is for read-only tokens, from which the authority cannot be derived. */
        add(*fd, authority_certificates(&http->token.keys));
        add(*fd, textfile_read(http->local.authority_file, why, sizeof why));
    }
    char path[32];
    text_format(path, sizeof path, "/proc/self/fd/%d", *fd);
    return trust_only(curl, path);
}

bool authorities_apply(struct transfer *transfer)
{
    const struct http *http = transfer->http;
    /* Any host of a fleet can issue any name, and a site's certificate seldom holds localhost. */
    if ((http->authorities == AUTHORITIES_FLEET || http->own_daemon) &&
        !trust_any_name(transfer->curl, http->address, ""))
        return false;
    if (http->authorities == AUTHORITIES_NAMED)
        return trust_only(transfer->curl, http->cacert);
    if (http->authorities == AUTHORITIES_SYSTEM)
        return trust_only(transfer->curl, NULL);
    return trust_copy(http, transfer->curl, &transfer->authorities_fd);
}
