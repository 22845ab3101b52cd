/* Which TLS certificates a libcurl handle trusts, for peers and the client alike. */
#pragma once

#include <curl/curl.h>
#include <stdbool.h>

/* Trusts the authorities in the file at `path`, and no others; with NULL, the system's. Each new
 * connection reads them again. False when out of memory. */
bool trust_only(CURL *handle, const char *path);

/* Whether a transfer ended so because the certificate was not trusted. */
bool trust_was_refused(CURLcode result);

/* Whether the last transfer refused a certificate as expired or not yet valid. */
bool trust_failed_on_dates(CURL *handle);

/* Sets the URL for a daemon whose certificate need not hold its name. `address` is HOST:PORT, and a
 * name needs destination_apply too. False when out of memory. */
bool trust_any_name(CURL *handle, const char *address, const char *path);
