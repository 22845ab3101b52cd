/* The fleet's certificate authority. Its key is derived from a token, so hosts that share a token
 * share an authority, and there is no further secret to roll out or to rotate. Any thread. */
#pragma once

#include <time.h>

#include "base/tokens.h"

/* How long before and after its issue a host's certificate is valid, so how far clocks may differ.
 */
#define AUTHORITY_VALID_S ((time_t)365 * 86400)

/* The same for the certificates by which one token's authority signs another's. It is short,
 * because with them one token's holder is trusted by those who trust another. */
#define AUTHORITY_LINK_VALID_S ((time_t)86400)

/* Each token's authority, in PEM; the caller frees it. NULL when GnuTLS fails. */
char *authority_certificates(const struct tokens *tokens);

/* Whether `pem` holds the authorities of these tokens, and no others. */
bool authority_matches(const char *pem, const struct tokens *tokens);

/* Makes a key, and a chain for `names` (host names and IP addresses; NULL ends them) that leads to
 * every token's authority. Both are PEM, and the caller frees them even after a failure. Returns a
 * GnuTLS status. */
int authority_issue(const struct tokens *tokens, const char *const *names, time_t now, char **chain,
                    char **key);
