#include "api/idempotency.h"

#include <stdlib.h>
#include <string.h>

#include "base/cache.h"
#include "base/clock.h"
#include "base/text.h"
#include "peer/signature.h"

#define KEPT_NS (86400 * NS_PER_S)

enum {
    MAX_KEYS = 10000,
    MAX_KEY_LENGTH = 255,
};

struct idempotency {
    struct cache *started;
};

struct started {
    char body_digest[SIGNATURE_HEX_BYTES];
    char id[IDEMPOTENCY_ID_BYTES];
};

struct idempotency *idempotency_new(void)
{
    struct idempotency *idempotency = malloc(sizeof *idempotency);
    if (idempotency &&
        (idempotency->started = cache_new(sizeof(struct started), MAX_KEYS, KEPT_NS)))
        return idempotency;
    free(idempotency);
    return NULL;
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
    const struct started *started = cache_find(idempotency->started, key, clock_now_ns());
    if (!started)
        return true;
    char digest[SIGNATURE_HEX_BYTES];
    digest_body(body, digest);
    if (strcmp(digest, started->body_digest) != 0)
        return problem_set(problem, 422, "idempotency_conflict",
                           "This Idempotency-Key started %s, with another body.", started->id);
    text_copy(id, IDEMPOTENCY_ID_BYTES, started->id);
    return true;
}

void idempotency_remember(struct idempotency *idempotency, const char *key, const json_t *body,
                          const char *id)
{
    struct started *started = key ? cache_add(idempotency->started, key, clock_now_ns()) : NULL;
    if (!started)
        return;
    digest_body(body, started->body_digest);
    text_copy(started->id, sizeof started->id, id);
}
