/* Whom a libcurl handle trusts, for peers and the client alike. */
#pragma once

#include <curl/curl.h>
#include <stdbool.h>

/* Trusts the authorities in the file at `path`, and no others. False when out of memory. */
bool trust_only(CURL *handle, const char *path);

/* Whether the last transfer refused a certificate as expired or not yet valid. */
bool trust_failed_on_dates(CURL *handle);

/* Sets the URL for a daemon whose certificate need not hold its name. `address` is HOST:PORT.
 * `*kept` starts as NULL, and is the caller's to free after the transfer. False when out of memory.
 */
bool trust_any_name(CURL *handle, const char *address, const char *path, struct curl_slist **kept);
