/* Accepts each signed call only once. Calls carry this daemon's own clock and expire, so it need
 * only remember each caller's latest sequence numbers. */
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
