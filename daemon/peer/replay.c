#include "peer/replay.h"

#include <stdlib.h>

#include "base/cache.h"
#include "base/clock.h"

enum {
    WINDOW = 1024,   /* how far calls may overtake each other */
    DRIFT_MS = 5000, /* how far ahead a caller's reckoning may run */
    MAX_LINKS = 65536,
};

struct replay_window {
    int64_t highest;
    uint8_t seen[WINDOW / 8];
};

struct replay {
    struct cache *windows;
};

struct replay *replay_new(void)
{
    struct replay *replay = malloc(sizeof *replay);
    if (!replay)
        return NULL;
    replay->windows = cache_new(sizeof(struct replay_window), MAX_LINKS,
                                (REPLAY_LIFETIME_MS + DRIFT_MS) * NS_PER_MS);
    if (replay->windows)
        return replay;
    free(replay);
    return NULL;
}

void replay_free(struct replay *replay)
{
    if (replay)
        cache_free(replay->windows);
    free(replay);
}

static enum signature_outcome mark_seen(struct replay_window *window, int64_t sequence)
{
    if (sequence <= window->highest - WINDOW)
        return OUTCOME_STALE;
    if (sequence >= window->highest + WINDOW)
        *window = (struct replay_window){.highest = sequence};
    while (window->highest < sequence) {
        window->highest++;
        window->seen[window->highest % WINDOW / 8] &= (uint8_t) ~(1U << window->highest % 8);
    }
    uint8_t *byte = &window->seen[sequence % WINDOW / 8];
    uint8_t bit = (uint8_t)(1U << sequence % 8);
    if (*byte & bit)
        return OUTCOME_REPLAYED;
    *byte |= bit;
    return OUTCOME_OK;
}

enum signature_outcome replay_admit(struct replay *replay, const struct signed_call *call,
                                    int64_t now_ms)
{
    if (call->clock_ms < now_ms - REPLAY_LIFETIME_MS || call->clock_ms > now_ms + DRIFT_MS)
        return OUTCOME_STALE;
    struct replay_window *window = cache_find(replay->windows, call->link, now_ms * NS_PER_MS);
    /* Pushing a window out early would let its calls through again. */
    if (!window && !cache_is_full(replay->windows))
        window = cache_add(replay->windows, call->link, now_ms * NS_PER_MS);
    return window ? mark_seen(window, call->sequence) : OUTCOME_OVERLOADED;
}
