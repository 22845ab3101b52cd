/* libcurl's transfers, driven by a libevent loop, over a bounded cache of connections. All that
 * libcurl remembers, such as whom it has verified, ends with it. */
#pragma once

#include <curl/curl.h>
#include <stdbool.h>

struct event_base;
struct transfers;

/* `owner` is the handle's CURLOPT_PRIVATE. The transfer has been stopped. */
typedef void transfers_done_fn(void *owner, CURLcode result);

/* One reference. NULL when out of memory. */
struct transfers *transfers_new(struct event_base *base, transfers_done_fn *done);

struct transfers *transfers_ref(struct transfers *transfers);

/* Every transfer must have been stopped before the last reference goes. Takes NULL. */
void transfers_unref(struct transfers *transfers);

/* `done` never runs before this returns. */
bool transfers_start(struct transfers *transfers, CURL *handle);

/* Harmless for a handle that is not running. */
void transfers_stop(struct transfers *transfers, CURL *handle);
