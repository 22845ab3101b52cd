/* An acceptance's limits as a file of `name = value` lines, in the config file's syntax. */
#pragma once

#include <jansson.h>
#include <stddef.h>

/* The request's `limits`, a new reference. NULL and a clause in `error`, which names the line. */
json_t *limits_file_parse(const char *text, char *error, size_t error_size);
