/* Token files: one token a line, so that old and new can both be valid during a rotation. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define TOKENS_MAX 4
#define TOKENS_DIGEST_BYTES 32

/* Only what is derived from each token is kept, never the token. */
struct tokens {
    size_t count;
    struct {
        unsigned char digest[TOKENS_DIGEST_BYTES];
        unsigned char peer_key[TOKENS_DIGEST_BYTES];
        unsigned char authority_key[TOKENS_DIGEST_BYTES];
    } items[TOKENS_MAX];
    bool weak; /* one is short enough to be guessed */
    bool too_short_for_authority;
};

/* Removes any quotes from a trimmed line, in place. Returns NULL, or why the line is not a valid
 * token. The reason never contains the line. */
const char *tokens_unquote(char **line);

/* Parses a token file's contents. On failure `error` is a clause that names the line. */
bool tokens_parse(struct tokens *tokens, const char *text, char *error, size_t error_size);

/* The same for the file itself, so it blocks. */
bool tokens_read_file(struct tokens *tokens, const char *path, char *error, size_t error_size);

/* Takes the same time however much of `token` is right. */
bool tokens_accept(const struct tokens *tokens, const char *token);

bool tokens_overlap(const struct tokens *a, const struct tokens *b);

/* Creates `path` with a random token, for its owner alone; root's is for the service's group too.
 * Never overwrites. False and errno. */
bool tokens_make_file(const char *path);
