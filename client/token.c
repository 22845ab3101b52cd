#include "token.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "base/textfile.h"

#define USUAL_FILE "/etc/rdmabenchd/token"

/* Takes the first token of several, as during a rotation. Returns why it failed, or NULL. */
static const char *take_first(struct token *token, char *text)
{
    char *line = NULL;
    while ((line = textfile_next_line(&text)) && (!*line || *line == '#'))
        continue;
    if (!line)
        return "holds no token";
    const char *why = token_line_unquote(&line);
    if (!why)
        text_copy(token->text, sizeof token->text, line);
    return why;
}

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

bool token_load(struct token *token, const char *file, char *error, size_t error_size)
{
    const char *given = file ? NULL : variable("RDMABENCH_TOKEN");
    const char *named = file ? file : variable("RDMABENCH_TOKEN_FILE");
    const char *path = named ? named : USUAL_FILE;
    *token = (struct token){0};
    text_copy(token->source, sizeof token->source, given ? "RDMABENCH_TOKEN" : path);

    char unreadable[256] = "out of memory";
    char *text = given ? strdup(textfile_skip_bom(given))
                       : textfile_read(path, unreadable, sizeof unreadable);
    const char *why = text ? take_first(token, text) : unreadable;
    free(text);
    if (!why)
        return true;
    text_append(token->source, sizeof token->source, ": %s", why);
    text_format(error, error_size, "cannot get the token from %s", token->source);
    return !given && !named;
}
