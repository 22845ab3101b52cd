/* A test's JSON document, as both hosts show and store it. The responder has only the copies that
 * the initiator sends. Each json_t that is returned is a new reference, or NULL when out of memory.
 */
#pragma once

#include "result/result.h"

json_t *document_write(const struct test_result *result);

/* The responder's copy of one with this id; NULL also when `document` is none. */
json_t *document_adopt(const json_t *document, const char *id, const char *host_name);

/* A copy that has ended with `fault`, at the stage that its state tells. */
json_t *document_cut_short(const json_t *document, const struct fault *fault);

/* What a daemon needs to know of a document that it did not write. The texts are lent. */
struct document_outline {
    const char *hosts[2]; /* by enum role; for one that is unknown, the request's peer */
    const char *state;
    bool ended;
    enum verdict verdict;
    const char *error_code; /* these two are empty without an error */
    const char *error_detail;
    const json_t *request;
};

struct document_outline document_read(const json_t *document);
