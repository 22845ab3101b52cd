/* One line of a token file, read alike by the daemon and the client. */
#pragma once

#define TOKEN_MAX_LENGTH 512

/* Takes any quotes off a trimmed line, in place. Returns why it is no token, without quoting it, or
 * NULL. */
const char *token_line_unquote(char **line);
