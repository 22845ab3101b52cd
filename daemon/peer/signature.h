/* The headers of the peer protocol and of the client's requests, which docs/security.md describes.
 *
 *   Rdmabench-Call:    VERSION INSTANCE CLOCK LINK SEQUENCE LENGTH DIGEST MAC[,MAC...]
 *   Rdmabench-Request: the same
 *   Rdmabench-Reply:   VERSION OUTCOME [INSTANCE CLOCK MAC]
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/tokens.h"

#define SIGNATURE_VERSION 4
#define SIGNATURE_CALL_HEADER "Rdmabench-Call"
#define SIGNATURE_REQUEST_VERSION 1 /* apart, so that a client outlasts a change between peers */
#define SIGNATURE_REQUEST_HEADER "Rdmabench-Request"
#define SIGNATURE_REPLY_HEADER "Rdmabench-Reply"
#define SIGNATURE_HEADER_BYTES 512
#define SIGNATURE_ID_BYTES 33
#define SIGNATURE_HEX_BYTES 65
#define SIGNATURE_METHOD_BYTES 96
#define SIGNATURE_CONTENT_BYTES 80
#define SIGNATURE_NO_INSTANCE "-"

enum signature_outcome {
    OUTCOME_OK,
    OUTCOME_STALE, /* for another instance, or another time: sign it anew */
    OUTCOME_REPLAYED,
    OUTCOME_ALTERED,
    OUTCOME_UNAUTHORIZED,
    OUTCOME_NOT_ALLOWED,
    OUTCOME_VERSION,
    OUTCOME_MALFORMED,
    OUTCOME_UNKNOWN_METHOD,
    OUTCOME_TOO_LARGE,
    OUTCOME_OVERLOADED,
    OUTCOME_MISDIRECTED, /* for another member of the fleet */
    OUTCOME_COUNT,
};

/* What a call's signature covers. */
struct signed_call {
    bool from_client;
    char method[SIGNATURE_METHOD_BYTES];
    char instance[SIGNATURE_ID_BYTES]; /* the callee's */
    int64_t clock_ms;                  /* the callee's, as the caller reckons it */
    char link[SIGNATURE_ID_BYTES];     /* random, for all of one caller's calls to one address */
    int64_t sequence;
    int64_t length;
    char digest[SIGNATURE_HEX_BYTES];
};

/* A reply's signature covers this, the call's `link` and `sequence`, and with OUTCOME_OK the
 * body. */
struct signed_reply {
    int64_t version; /* as its header claims; 0 when that cannot be read */
    enum signature_outcome outcome;
    char instance[SIGNATURE_ID_BYTES];
    int64_t clock_ms;
};

struct signature_key {
    unsigned char bytes[TOKENS_DIGEST_BYTES];
};

/* SHA-256, in hexadecimal. */
void signature_digest(const char *bytes, size_t size, char digest[SIGNATURE_HEX_BYTES]);

/* Signs with every token, so that two hosts need only one in common; with none, with a zero key. */
void signature_write_call(const struct signed_call *call, const struct tokens *tokens,
                          char header[SIGNATURE_HEADER_BYTES]);

/* With OUTCOME_OK, `key` is the one that signed it. `header` may be NULL. */
enum signature_outcome signature_read_call(const char *header, const char *method,
                                           const struct tokens *tokens, struct signed_call *call,
                                           struct signature_key *key);

/* With no `key`, an outcome alone and unsigned. */
void signature_write_reply(const struct signed_reply *reply, const struct signed_call *call,
                           const char *body_digest, const struct signature_key *key,
                           char header[SIGNATURE_HEADER_BYTES]);

/* Returns whether it is authentic. Even if not, `reply->outcome` is what the header claims, or
 * OUTCOME_VERSION when it cannot be understood. */
bool signature_read_reply(const char *header, const struct signed_call *call,
                          const char *body_digest, const struct tokens *tokens,
                          struct signed_reply *reply);

/* A client's request is signed like a call, with these differences. */

/* Its scheme, HTTP method and the digest of its path and query stand for the call's method. */
void signature_name_request(struct signed_call *call, bool tls, const char *method,
                            const char *target_digest);

/* signature_read_call for a `call` that has been named. */
enum signature_outcome signature_read_request(const char *header, const struct tokens *tokens,
                                              struct signed_call *call, struct signature_key *key);

/* Writes what takes the place of `body_digest` in the reply to a request. */
void signature_describe_content(unsigned status, const char *body, size_t size,
                                char content[SIGNATURE_CONTENT_BYTES]);

/* Each event of a stream is signed by itself. */
struct signed_event {
    int64_t number; /* from 1 */
    const char *name;
    const char *data;
    size_t size;
};

void signature_write_event(const struct signed_event *event, const struct signed_call *call,
                           const struct signature_key *key, char mac[SIGNATURE_HEX_BYTES]);

/* Returns whether it is authentic. */
bool signature_read_event(const char *mac, const struct signed_event *event,
                          const struct signed_call *call, const struct tokens *tokens);
