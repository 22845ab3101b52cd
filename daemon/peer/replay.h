/* Lets each signed call through once. A call is dated by this daemon's own clock, so only a short
 * past needs to be remembered: for each link, which of its latest numbers were seen. */
#pragma once

#include "peer/signature.h"

#define REPLAY_LIFETIME_MS 30000

struct replay;

/* NULL when out of memory. */
struct replay *replay_new(void);
void replay_free(struct replay *replay);

/* OUTCOME_OK, _STALE, _REPLAYED or _OVERLOADED. */
enum signature_outcome replay_admit(struct replay *replay, const struct signed_call *call,
                                    int64_t now_ms);
