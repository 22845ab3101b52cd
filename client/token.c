#include "token.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"

#define USUAL_FILE "/etc/rdmabenchd/token"

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

/* `text` is NULL when `source` is a file. */
static bool take(struct token *token, const char *source, const char *text)
{
    char why[256];
    bool taken = text ? tokens_parse(&token->keys, text, why, sizeof why)
                      : tokens_read_file(&token->keys, source, why, sizeof why);
    text_copy(token->source, sizeof token->source, source);
    if (!taken) {
        token->keys = (struct tokens){0};
        text_append(token->source, sizeof token->source, ": %s", why);
    }
    return taken;
}

/* When none can be read, the first one says why. */
static void take_unnamed(struct token *token, const struct local_config *local, bool for_own_daemon)
{
    const char *paths[] = {for_own_daemon ? local->token_file : "", USUAL_FILE, local->token_file,
                           local->read_token_file};
    for (size_t i = 0; i < ARRAY_LENGTH(paths) && token->keys.count == 0; i++) {
        struct token found;
        if (*paths[i] && (take(&found, paths[i], NULL) || !token->source[0]))
            *token = found;
    }
}

bool token_load(struct token *token, const char *file, const struct local_config *local,
                bool for_own_daemon, char *error, size_t error_size)
{
    const char *given = file ? NULL : variable("RDMABENCH_TOKEN");
    const char *named = file ? file : variable("RDMABENCH_TOKEN_FILE");
    *token = (struct token){0};
    if (given && strcmp(given, "none") == 0) {
        text_copy(token->source, sizeof token->source, "RDMABENCH_TOKEN is none");
    } else if (!given && !named) {
        take_unnamed(token, local, for_own_daemon);
    } else if (!take(token, given ? "RDMABENCH_TOKEN" : named, given)) {
        text_format(error, error_size, "cannot get the token from %s", token->source);
        return false;
    }
    return true;
}
