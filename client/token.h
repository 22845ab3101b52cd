/* Where the client's token comes from. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/token_line.h"

struct token {
    char text[TOKEN_MAX_LENGTH + 1]; /* empty when there is none, as loopback allows */
    char source[320];                /* where it was found, or why there is none */
};

/* Looks in `file`, which may be NULL, then RDMABENCH_TOKEN, RDMABENCH_TOKEN_FILE and the daemon's
 * usual file. False and `error` when the first of these that was named holds no usable token. */
bool token_load(struct token *token, const char *file, char *error, size_t error_size);
