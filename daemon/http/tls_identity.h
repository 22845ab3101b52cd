/* A certificate chain and its key. Each connection keeps a reference to the one that it presented.
 * The reference count is not atomic. */
#pragma once

#include <gnutls/gnutls.h>

#include "base/config.h"

struct tls_identity {
    int references;
    char *certificate; /* these two are PEM */
    char *key;
    gnutls_certificate_credentials_t credentials;
};

/* Takes both texts, which are from malloc. NULL and a GnuTLS `status` when they are no pair. */
struct tls_identity *tls_identity_new(char *certificate, char *key, int *status);

/* From the files under [tls]; also checks `ca`. NULL and `error` when a file is no good. */
struct tls_identity *tls_identity_load(const struct config *config, char error[CONFIG_ERROR_BYTES]);

struct tls_identity *tls_identity_ref(struct tls_identity *identity);

/* Takes NULL. */
void tls_identity_unref(struct tls_identity *identity);
