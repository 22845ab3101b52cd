/* One line of a token file, read alike by the daemon and the client. */
#pragma once

#define TOKEN_MAX_LENGTH 512

/* Removes any quotes from a trimmed line, in place. Returns NULL, or why the line is not a valid
 * token. The reason never contains the line. */
const char *token_line_unquote(char **line);
