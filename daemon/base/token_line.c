#include "base/token_line.h"

#include <string.h>

const char *token_line_unquote(char **line)
{
    char *token = *line;
    size_t length = strlen(token);
    if (length > 2 && strchr("\"'", token[0]) && token[length - 1] == token[0]) {
        token[length - 1] = '\0';
        *line = ++token;
    }
    for (const unsigned char *c = (const unsigned char *)token; *c; c++)
        if (*c <= ' ' || *c > '~')
            return "a token is one word of printable ASCII, alone on its line";
    return strlen(token) > TOKEN_MAX_LENGTH ? "a token has at most 512 characters" : NULL;
}
