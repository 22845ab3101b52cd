/* The certificate and key that the server shows. A reload makes a new identity, and each
 * connection keeps the one it began with. Counted on one thread at a time. */
#pragma once

#include <microhttpd.h>

#include "base/config.h"

#define TLS_OPTION_COUNT 4

struct tls_identity;

/* Also checks the `ca` file. NULL and `error` when a file is no good. */
struct tls_identity *tls_identity_load(const struct config *config, char error[CONFIG_ERROR_BYTES]);

/* Takes NULL. */
void tls_identity_unref(struct tls_identity *identity);

/* What libmicrohttpd needs to start with TLS. */
void tls_fill_options(const struct tls_identity *identity,
                      struct MHD_OptionItem options[TLS_OPTION_COUNT]);

/* Has a new connection show `identity`. Returns a reference, to keep until it closes. */
struct tls_identity *tls_identity_present(struct tls_identity *identity,
                                          struct MHD_Connection *http);
