/* Calls from other daemons, as the HTTP server hands them over. A call is judged by its header
 * first, so that only a token's holder can make the daemon buffer a body. */
#pragma once

#include <netinet/in.h>

#include "base/problem.h"
#include "peer/peers.h"
#include "peer/signature.h"

/* Plain data. The body is worth keeping only with OUTCOME_OK, and then has `call.length` bytes. */
struct peer_ticket {
    enum signature_outcome outcome;
    bool authentic;
    struct signed_call call;
    struct signature_key key;
};

/* `header` is the value of SIGNATURE_CALL_HEADER, or NULL. */
struct peer_ticket peers_admit(struct peers *peers, const char *method, const char *header,
                               const struct in6_addr *source);

/* `header` is the value for SIGNATURE_REPLY_HEADER. There is either a `body`, from malloc and now
 * the callee's, or a `problem`. */
typedef void peer_answer_fn(const char *header, char *body, const struct problem *problem,
                            void *arg);

/* Runs the call or refuses it. `answer` is called once, perhaps before this returns. */
void peers_receive(struct peers *peers, const struct peer_ticket *ticket, const char *body,
                   size_t size, peer_answer_fn *answer, void *arg);
