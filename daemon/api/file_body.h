/* Reads a POST whose body may bring files, which do not count against body_bytes. */
#pragma once

#include "api/collection.h"

/* On another thread: replaces what is large in `body`, beyond its topology, with what is needed of
 * it. False and `problem` when it is refused. */
typedef bool file_body_shrink_fn(json_t *body, struct problem *problem);

/* For a collection's `screen`. The findings are a struct topology_files, or NULL. `shrink` may be
 * NULL, and is not called for a body that is small as it is. */
void file_body_screen(struct exchange *exchange, struct api *api, file_body_shrink_fn *shrink,
                      collection_proceed_fn *proceed, void *arg);
