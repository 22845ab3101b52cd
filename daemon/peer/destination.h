/* Gives a libcurl handle the addresses of a name, for peers and the client alike. libcurl must look
 * up nothing itself: many of its versions wait for their resolver's thread, past any timeout. */
#pragma once

#include <curl/curl.h>
#include <stdbool.h>

#include "base/address.h"
#include "base/lookup.h"

/* Starts zeroed. */
struct destination {
    CURLSH *names; /* its own, since libcurl never forgets an address that it was given */
    struct curl_slist *connect_to;
    struct curl_slist *resolve;
};

/* The handle connects to one of `found`, whichever host its URL has. Every call for one destination
 * must have the same `name` and `found`. False when out of memory. */
bool destination_apply(struct destination *destination, CURL *handle, const struct address *name,
                       const struct lookup_answer *found);

/* For after curl_easy_cleanup. */
void destination_release(struct destination *destination);

/* In place of destination_apply: connects to IP:PORT whatever the URL names, and uses no kept
 * connection to another address. */
bool destination_pin(struct destination *destination, CURL *handle, const char *authority);
