/* fleet-ca.pem, beside the token file: the authority's certificate, for callers that cannot derive
 * it, such as curl and Prometheus. The daemon does not depend on it. These calls block. */
#pragma once

#include <limits.h>

#include "base/tokens.h"

void authority_file_path(const char *token_file, char path[PATH_MAX]);

/* Whether the file holds the authorities of these tokens, and no others. */
bool authority_file_is_current(const char *path, const struct tokens *tokens);

/* Replaces the file in one step with one that everybody can read. False and errno. */
bool authority_file_write(const char *path, const struct tokens *tokens);
