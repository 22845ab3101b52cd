/* The certificates that a daemon issues to itself. A host cannot know every name and address by
 * which it is called, so each is made when a caller first needs it. One thread at a time. */
#pragma once

#include <time.h>

#include "base/config.h"

struct certificates;
struct tls_identity;

/* Keeps a reference to `config`. NULL when out of memory. */
struct certificates *certificates_new(const struct config *config);

/* Takes NULL. */
void certificates_free(struct certificates *certificates);

/* The identity for a caller that asked for `name` and reached the local `address`; either may be
 * empty. Lent until the next call. NULL and `error` when GnuTLS fails. */
struct tls_identity *certificates_get(struct certificates *certificates, const char *name,
                                      const char *address, time_t now,
                                      char error[CONFIG_ERROR_BYTES]);
