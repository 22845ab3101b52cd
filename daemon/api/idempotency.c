#include "api/idempotency.h"

#include <stdlib.h>
#include <string.h>

#include "base/cache.h"
#include "base/clock.h"
#include "base/text.h"
#include "base/wire_values.h"
#include "peer/signature.h"
#include "store/store.h"

#define KEPT_NS (STORE_KEY_AGE_S * NS_PER_S)

enum {
    MAX_KEYS = STORE_MAX_KEYS / 2,
    MAX_KEY_LENGTH = 255,
};

struct idempotency {
    const char *scope;
    struct cache *started; /* by the key's digest, since a header need not be text */
};

struct started {
    char body_digest[SIGNATURE_HEX_BYTES];
    char id[IDEMPOTENCY_ID_BYTES];
};

static void add(struct idempotency *idempotency, const json_t *record, int64_t used_ns)
{
    const char *key = wire_text(record, "id");
    struct started *started = cache_find(idempotency->started, key, used_ns);
    if (!started && !(started = cache_add(idempotency->started, key, used_ns)))
        return;
    text_copy(started->body_digest, sizeof started->body_digest, wire_text(record, "body"));
    text_copy(started->id, sizeof started->id, wire_text(record, "started"));
}

struct idempotency *idempotency_new(const char *scope, const json_t *earlier)
{
    struct idempotency *idempotency = malloc(sizeof *idempotency);
    if (!idempotency ||
        !(idempotency->started = cache_new(sizeof(struct started), MAX_KEYS, KEPT_NS))) {
        free(idempotency);
        return NULL;
    }
    idempotency->scope = scope;
    size_t index = 0;
    const json_t *entry = NULL;
    json_array_foreach (earlier, index, entry) {
        const json_t *record = json_array_get(entry, 1);
        int64_t age_ms = json_integer_value(json_array_get(entry, 0));
        if (strcmp(wire_text(record, "scope"), scope) == 0)
            add(idempotency, record, clock_now_ns() - age_ms * NS_PER_MS);
    }
    return idempotency;
}

void idempotency_free(struct idempotency *idempotency)
{
    if (idempotency)
        cache_free(idempotency->started);
    free(idempotency);
}

/* Spacing and the order of members make no other request. */
static void digest_body(const json_t *body, char digest[SIGNATURE_HEX_BYTES])
{
    char *text = json_dumps(body, JSON_COMPACT | JSON_SORT_KEYS | JSON_ENCODE_ANY);
    signature_digest(text, text ? strlen(text) : 0, digest);
    free(text);
}

bool idempotency_find(struct idempotency *idempotency, const char *key, const json_t *body,
                      char id[IDEMPOTENCY_ID_BYTES], struct problem *problem)
{
    *id = '\0';
    if (!key)
        return true;
    if (!*key || strlen(key) > MAX_KEY_LENGTH)
        return problem_set(problem, 400, "invalid_header",
                           "An Idempotency-Key has 1 to %d characters.", MAX_KEY_LENGTH);
    char digest[SIGNATURE_HEX_BYTES];
    signature_digest(key, strlen(key), digest);
    const struct started *started = cache_find(idempotency->started, digest, clock_now_ns());
    if (!started)
        return true;
    digest_body(body, digest);
    if (strcmp(digest, started->body_digest) != 0)
        return problem_set(problem, 422, "idempotency_conflict",
                           "This Idempotency-Key started %s, with another body.", started->id);
    text_copy(id, IDEMPOTENCY_ID_BYTES, started->id);
    return true;
}

json_t *idempotency_remember(struct idempotency *idempotency, const char *key, const json_t *body,
                             const char *id)
{
    if (!key)
        return NULL;
    char key_digest[SIGNATURE_HEX_BYTES];
    char body_digest[SIGNATURE_HEX_BYTES];
    signature_digest(key, strlen(key), key_digest);
    digest_body(body, body_digest);
    json_t *record = json_pack("{ss ss ss ss}", "id", key_digest, "scope", idempotency->scope,
                               "body", body_digest, "started", id);
    if (record)
        add(idempotency, record, clock_now_ns());
    return record;
}
