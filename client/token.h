/* Where the client's token comes from. */
#pragma once

#include "base/tokens.h"
#include "local_config.h"

struct token {
    struct tokens keys; /* for every token of the file; none, as loopback allows */
    char source[320];   /* where it was found, or why there is none */
};

/* Looks in `file`, which may be NULL, then RDMABENCH_TOKEN, RDMABENCH_TOKEN_FILE and the files of
 * this host's daemon. False and `error` when the first that was named holds no usable token. */
bool token_load(struct token *token, const char *file, const struct local_config *local,
                bool for_own_daemon, char *error, size_t error_size);
