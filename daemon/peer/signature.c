#include "peer/signature.h"

#include <gnutls/crypto.h>
#include <inttypes.h>
#include <nettle/base16.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

enum {
    MAC_LENGTH = SIGNATURE_HEX_BYTES - 1,
    MAX_DIGITS = 18,
    OUTCOME_BYTES = 32,
};

static const char *const outcome_names[OUTCOME_COUNT] = {
    [OUTCOME_OK] = "ok",
    [OUTCOME_STALE] = "stale",
    [OUTCOME_REPLAYED] = "replayed",
    [OUTCOME_ALTERED] = "altered",
    [OUTCOME_UNAUTHORIZED] = "unauthorized",
    [OUTCOME_NOT_ALLOWED] = "not_allowed",
    [OUTCOME_VERSION] = "version",
    [OUTCOME_MALFORMED] = "malformed",
    [OUTCOME_UNKNOWN_METHOD] = "unknown_method",
    [OUTCOME_TOO_LARGE] = "too_large",
    [OUTCOME_OVERLOADED] = "overloaded",
    [OUTCOME_MISDIRECTED] = "misdirected",
};

/* Should GnuTLS have failed, the text is random and so matches nothing. */
static void to_hex(int status, const unsigned char *bytes, char out[SIGNATURE_HEX_BYTES])
{
    if (status != 0) {
        text_random_hex(out, SIGNATURE_HEX_BYTES);
        return;
    }
    base16_encode_update(out, MAC_LENGTH / 2, bytes);
    out[MAC_LENGTH] = '\0';
}

void signature_digest(const char *bytes, size_t size, char digest[SIGNATURE_HEX_BYTES])
{
    unsigned char raw[TOKENS_DIGEST_BYTES];
    to_hex(gnutls_hash_fast(GNUTLS_DIG_SHA256, size ? bytes : "", size, raw), raw, digest);
}

static void sign(const struct signature_key *key, const char *message,
                 char mac[SIGNATURE_HEX_BYTES])
{
    unsigned char raw[TOKENS_DIGEST_BYTES];
    int status = gnutls_hmac_fast(GNUTLS_MAC_SHA256, key->bytes, sizeof key->bytes, message,
                                  strlen(message), raw);
    to_hex(status, raw, mac);
}

static size_t key_count(const struct tokens *tokens)
{
    return tokens->count ? tokens->count : 1;
}

static struct signature_key key_at(const struct tokens *tokens, size_t index)
{
    struct signature_key key = {0};
    if (tokens->count)
        memcpy(key.bytes, tokens->items[index].peer_key, sizeof key.bytes);
    return key;
}

/* `macs` has commas between them. */
static bool verify(const struct tokens *tokens, const char *message, const char *macs,
                   struct signature_key *key)
{
    size_t length = strlen(macs);
    for (size_t i = 0; i < key_count(tokens); i++) {
        char expected[SIGNATURE_HEX_BYTES];
        *key = key_at(tokens, i);
        sign(key, message, expected);
        for (size_t at = 0; at + MAC_LENGTH <= length; at += MAC_LENGTH + 1)
            if (gnutls_memcmp(expected, macs + at, MAC_LENGTH) == 0)
                return true;
    }
    return false;
}

static bool take_word(const char **text, char *word, size_t size)
{
    size_t length = strcspn(*text, " ");
    if (length == 0 || length >= size)
        return false;
    memcpy(word, *text, length);
    word[length] = '\0';
    *text += length + ((*text)[length] == ' ');
    return true;
}

static bool take_number(const char **text, int64_t *number)
{
    char word[MAX_DIGITS + 1];
    if (!take_word(text, word, sizeof word) || word[strspn(word, "0123456789")])
        return false;
    *number = strtoll(word, NULL, 10);
    return true;
}

static int version_of(const struct signed_call *call)
{
    return call->from_client ? SIGNATURE_REQUEST_VERSION : SIGNATURE_VERSION;
}

static void call_fields(const struct signed_call *call, char fields[SIGNATURE_HEADER_BYTES])
{
    text_format(fields, SIGNATURE_HEADER_BYTES, "%d %s %" PRId64 " %s %" PRId64 " %" PRId64 " %s",
                version_of(call), call->instance, call->clock_ms, call->link, call->sequence,
                call->length, call->digest);
}

static void call_message(const struct signed_call *call, char message[SIGNATURE_HEADER_BYTES])
{
    char fields[SIGNATURE_HEADER_BYTES];
    call_fields(call, fields);
    text_format(message, SIGNATURE_HEADER_BYTES, "%s %s %s", call->from_client ? "request" : "call",
                call->method, fields);
}

void signature_write_call(const struct signed_call *call, const struct tokens *tokens,
                          char header[SIGNATURE_HEADER_BYTES])
{
    char message[SIGNATURE_HEADER_BYTES];
    call_message(call, message);
    call_fields(call, header);
    for (size_t i = 0; i < key_count(tokens); i++) {
        char mac[SIGNATURE_HEX_BYTES];
        struct signature_key key = key_at(tokens, i);
        sign(&key, message, mac);
        text_append(header, SIGNATURE_HEADER_BYTES, "%c%s", i ? ',' : ' ', mac);
    }
}

static enum signature_outcome read_signed(const char *header, const struct tokens *tokens,
                                          struct signed_call *call, struct signature_key *key)
{
    int64_t version;
    if (!header || !take_number(&header, &version))
        return OUTCOME_UNAUTHORIZED;
    if (version != version_of(call))
        return OUTCOME_VERSION;
    if (!take_word(&header, call->instance, sizeof call->instance) ||
        !take_number(&header, &call->clock_ms) ||
        !take_word(&header, call->link, sizeof call->link) ||
        !take_number(&header, &call->sequence) || !take_number(&header, &call->length) ||
        !take_word(&header, call->digest, sizeof call->digest))
        return OUTCOME_UNAUTHORIZED;
    /* text_format replaces bad UTF-8, which could give two values of `link` the same signed
     * text. */
    if (call->link[strspn(call->link, "0123456789abcdef")])
        return OUTCOME_UNAUTHORIZED;

    char message[SIGNATURE_HEADER_BYTES];
    call_message(call, message);
    return verify(tokens, message, header, key) ? OUTCOME_OK : OUTCOME_UNAUTHORIZED;
}

enum signature_outcome signature_read_call(const char *header, const char *method,
                                           const struct tokens *tokens, struct signed_call *call,
                                           struct signature_key *key)
{
    call->from_client = false;
    if (!take_word(&method, call->method, sizeof call->method) || *method)
        return OUTCOME_UNAUTHORIZED;
    return read_signed(header, tokens, call, key);
}

static void reply_message(const struct signed_reply *reply, const struct signed_call *call,
                          const char *body_digest, char message[SIGNATURE_HEADER_BYTES])
{
    text_format(message, SIGNATURE_HEADER_BYTES, "%s %s %" PRId64 " %d %s %s %" PRId64 " %s",
                call->from_client ? "response" : "reply", call->link, call->sequence,
                version_of(call), outcome_names[reply->outcome], reply->instance, reply->clock_ms,
                reply->outcome == OUTCOME_OK ? body_digest : "-");
}

void signature_write_reply(const struct signed_reply *reply, const struct signed_call *call,
                           const char *body_digest, const struct signature_key *key,
                           char header[SIGNATURE_HEADER_BYTES])
{
    text_format(header, SIGNATURE_HEADER_BYTES, "%d %s", version_of(call),
                outcome_names[reply->outcome]);
    if (!key)
        return;
    char message[SIGNATURE_HEADER_BYTES];
    char mac[SIGNATURE_HEX_BYTES];
    reply_message(reply, call, body_digest, message);
    sign(key, message, mac);
    text_append(header, SIGNATURE_HEADER_BYTES, " %s %" PRId64 " %s", reply->instance,
                reply->clock_ms, mac);
}

bool signature_read_reply(const char *header, const struct signed_call *call,
                          const char *body_digest, const struct tokens *tokens,
                          struct signed_reply *reply)
{
    *reply = (struct signed_reply){.outcome = OUTCOME_VERSION};
    char name[OUTCOME_BYTES];
    if (!take_number(&header, &reply->version) || reply->version != version_of(call) ||
        !take_word(&header, name, sizeof name))
        return false;
    for (int outcome = 0; outcome < OUTCOME_COUNT; outcome++)
        if (strcmp(name, outcome_names[outcome]) == 0)
            reply->outcome = outcome;
    if (!take_word(&header, reply->instance, sizeof reply->instance) ||
        !take_number(&header, &reply->clock_ms))
        return false;

    char message[SIGNATURE_HEADER_BYTES];
    struct signature_key key;
    reply_message(reply, call, body_digest, message);
    return verify(tokens, message, header, &key);
}

void signature_name_request(struct signed_call *call, bool tls, const char *method,
                            const char *target_digest)
{
    call->from_client = true;
    text_format(call->method, sizeof call->method, "%s %.16s %s", tls ? "https" : "http", method,
                target_digest);
}

enum signature_outcome signature_read_request(const char *header, const struct tokens *tokens,
                                              struct signed_call *call, struct signature_key *key)
{
    return read_signed(header, tokens, call, key);
}

void signature_describe_content(unsigned status, const char *body, size_t size,
                                char content[SIGNATURE_CONTENT_BYTES])
{
    char digest[SIGNATURE_HEX_BYTES];
    signature_digest(body, size, digest);
    text_format(content, SIGNATURE_CONTENT_BYTES, "%u %s", status, digest);
}

static void event_message(const struct signed_event *event, const struct signed_call *call,
                          char message[SIGNATURE_HEADER_BYTES])
{
    char digest[SIGNATURE_HEX_BYTES];
    signature_digest(event->data, event->size, digest);
    text_format(message, SIGNATURE_HEADER_BYTES, "event %s %" PRId64 " %" PRId64 " %s %s",
                call->link, call->sequence, event->number, digest, event->name);
}

void signature_write_event(const struct signed_event *event, const struct signed_call *call,
                           const struct signature_key *key, char mac[SIGNATURE_HEX_BYTES])
{
    char message[SIGNATURE_HEADER_BYTES];
    event_message(event, call, message);
    sign(key, message, mac);
}

bool signature_read_event(const char *mac, const struct signed_event *event,
                          const struct signed_call *call, const struct tokens *tokens)
{
    char message[SIGNATURE_HEADER_BYTES];
    struct signature_key key;
    event_message(event, call, message);
    return verify(tokens, message, mac, &key);
}
