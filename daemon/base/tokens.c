#include "base/tokens.h"

#include <errno.h>
#include <fcntl.h>
#include <gnutls/crypto.h>
#include <grp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "base/textfile.h"

#define SERVICE_GROUP "rdmabench"

enum {
    MAX_LENGTH = 512,
    MADE_LENGTH = 64,
    STRONG_LENGTH = 16,
    AUTHORITY_LENGTH = 32,
};

static bool derive(const char *token, const char *purpose, unsigned char out[TOKENS_DIGEST_BYTES])
{
    return gnutls_hmac_fast(GNUTLS_MAC_SHA256, purpose, strlen(purpose), token, strlen(token),
                            out) == 0;
}

static bool digest_token(const char *token, unsigned char out[TOKENS_DIGEST_BYTES])
{
    return derive(token, "rdmabenchd bearer", out);
}

static bool has_digest(const struct tokens *tokens, const unsigned char *digest)
{
    bool found = false;
    for (size_t i = 0; i < tokens->count; i++)
        found |= gnutls_memcmp(tokens->items[i].digest, digest, TOKENS_DIGEST_BYTES) == 0;
    return found;
}

const char *tokens_unquote(char **line)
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
    return strlen(token) > MAX_LENGTH ? "a token has at most 512 characters" : NULL;
}

/* Returns why it failed, or NULL. The message never quotes the token. */
static const char *add_token(struct tokens *tokens, char *token)
{
    const char *why = tokens_unquote(&token);
    if (why)
        return why;
    if (tokens->count == TOKENS_MAX)
        return "a file holds at most 4 tokens";
    if (!digest_token(token, tokens->items[tokens->count].digest) ||
        !derive(token, "rdmabenchd peer key", tokens->items[tokens->count].peer_key) ||
        !derive(token, "rdmabenchd authority key", tokens->items[tokens->count].authority_key))
        return "GnuTLS refused to compute HMAC-SHA256";
    tokens->weak |= strlen(token) < STRONG_LENGTH;
    tokens->too_short_for_authority |= strlen(token) < AUTHORITY_LENGTH;
    tokens->count++;
    return NULL;
}

bool tokens_parse(struct tokens *tokens, const char *text, char *error, size_t error_size)
{
    *tokens = (struct tokens){0};
    char *copy = strdup(text);
    const char *why = copy ? NULL : "out of memory";
    int number = 0;
    for (char *rest = copy, *line; !why && (line = textfile_next_line(&rest));) {
        number++;
        if (*line && *line != '#')
            why = add_token(tokens, line);
    }
    if (copy)
        explicit_bzero(copy, strlen(text));
    free(copy);
    if (why)
        text_format(error, error_size, "line %d: %s", number, why);
    else if (tokens->count == 0)
        text_copy(error, error_size, "holds no token; rdmabenchd --make-token FILE makes one");
    return !why && tokens->count > 0;
}

bool tokens_read_file(struct tokens *tokens, const char *path, char *error, size_t error_size)
{
    char *text = textfile_read(path, error, error_size);
    bool parsed = text && tokens_parse(tokens, text, error, error_size);
    if (text)
        explicit_bzero(text, strlen(text));
    free(text);
    return parsed;
}

bool tokens_accept(const struct tokens *tokens, const char *token)
{
    unsigned char digest[TOKENS_DIGEST_BYTES];
    return digest_token(token, digest) && has_digest(tokens, digest);
}

bool tokens_overlap(const struct tokens *a, const struct tokens *b)
{
    for (size_t i = 0; i < a->count; i++)
        if (has_digest(b, a->items[i].digest))
            return true;
    return false;
}

/* What root makes is meant for the service, which runs as a user of its own. */
static bool share_with_service(int fd)
{
    const struct group *group = geteuid() == 0 ? getgrnam(SERVICE_GROUP) : NULL;
    return !group ||
           (fchown(fd, 0, group->gr_gid) == 0 && fchmod(fd, S_IRUSR | S_IWUSR | S_IRGRP) == 0);
}

bool tokens_make_file(const char *path)
{
    char line[MADE_LENGTH + 1];
    text_random_hex(line, sizeof line);
    if (strlen(line) != MADE_LENGTH)
        return false;
    line[MADE_LENGTH] = '\n';

    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (fd < 0)
        return false;
    errno = ENOSPC; /* what a short write means */
    bool written = write(fd, line, sizeof line) == (ssize_t)sizeof line && share_with_service(fd) &&
                   fsync(fd) == 0;
    int failure = errno;
    close(fd);
    if (!written)
        unlink(path);
    errno = failure;
    return written;
}
