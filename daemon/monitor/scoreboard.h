/* What /metrics remembers of the tests that this host started: totals by outcome, and the latest
 * figures for each peer, rail and kind. Main thread only. */
#pragma once

#include "monitor/exposition.h"
#include "result/summary.h"

#define SCOREBOARD_MAX_SUMMARIES 256
#define SCOREBOARD_MAX_AGE_S 3600

struct scoreboard;

/* NULL when out of memory. Release it with free. */
struct scoreboard *scoreboard_new(void);

/* `fleet` has the members' names. Figures go when their peer leaves it, when its daemon does
 * not answer, when they grow old, and the oldest when there are too many. */
void scoreboard_add(struct scoreboard *board, const struct test_summary *summary,
                    const struct hostlist *fleet, int64_t now_ns);
void scoreboard_expose(struct scoreboard *board, const struct hostlist *fleet, int64_t now_ns,
                       struct exposition *out);
