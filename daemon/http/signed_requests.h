/* Requests that the client has signed in place of sending its token, and the signatures on their
 * replies. docs/security.md has the protocol. */
#pragma once

#include "http/exchange.h"
#include "peer/replay.h"

struct signed_requests {
    char instance[SIGNATURE_ID_BYTES];
    int64_t started_ns;
    /* Apart, so that a read-only token cannot use up the room of a full one. */
    struct replay *writers;
    struct replay *readers;
};

/* False when out of memory; clear it either way. */
bool signed_requests_init(struct signed_requests *requests);
void signed_requests_clear(struct signed_requests *requests);

/* Judges a request by its SIGNATURE_REQUEST_HEADER, if it has one. Fills in the exchange's `access`
 * and `signature`, or returns false and its `problem`. */
bool signed_request_admit(struct exchange *exchange, const char *method);

/* False and the exchange's `problem` when the body is not the one that was signed. */
bool signed_request_check_body(struct exchange *exchange);

/* Adds the reply's signature to its headers, if the request had one. */
void signed_request_sign_reply(struct exchange *exchange, unsigned status, const char *body,
                               size_t size);
