#include "monitor/scoreboard.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/clock.h"
#include "monitor/figure_metrics.h"

#define KIND_COUNT (KIND_PING + 1)

struct scoreboard {
    int64_t tests[KIND_COUNT][VERDICT_COUNT];
    int64_t errors[FAULT_CODE_COUNT];
    size_t count;
    struct test_summary summaries[SCOREBOARD_MAX_SUMMARIES];
    struct {
        int64_t ended_ns;
        bool in_fleet;
    } notes[SCOREBOARD_MAX_SUMMARIES];
};

struct scoreboard *scoreboard_new(void)
{
    return calloc(1, sizeof(struct scoreboard));
}

static void forget(struct scoreboard *board, size_t index)
{
    board->summaries[index] = board->summaries[--board->count];
    board->notes[index] = board->notes[board->count];
}

static void forget_oldest(struct scoreboard *board)
{
    size_t oldest = 0;
    for (size_t i = 1; i < board->count; i++)
        if (board->notes[i].ended_ns < board->notes[oldest].ended_ns)
            oldest = i;
    forget(board, oldest);
}

static bool outdates(const struct test_summary *latest, const struct test_summary *old)
{
    if (strcasecmp(latest->peer, old->peer) != 0)
        return false;
    if (latest->verdict == VERDICT_INCONCLUSIVE)
        return latest->fault == FAULT_PEER_UNREACHABLE;
    /* A test that found no path has no rail, and is kept until a later test finds one. */
    return latest->kind == old->kind &&
           (!old->ends[ROLE_LOCAL].rail[0] ||
            strcmp(latest->ends[ROLE_LOCAL].rail, old->ends[ROLE_LOCAL].rail) == 0);
}

static void count(struct scoreboard *board, const struct test_summary *summary)
{
    board->tests[summary->kind][summary->verdict]++;
    board->errors[summary->fault]++;
}

void scoreboard_add(struct scoreboard *board, const struct test_summary *summary,
                    const struct hostlist *fleet, int64_t now_ns)
{
    count(board, summary);
    if (summary->shared_port && summary->verdict != VERDICT_FAIL)
        return;
    for (size_t i = board->count; i-- > 0;)
        if (outdates(summary, &board->summaries[i]))
            forget(board, i);
    if (summary->verdict == VERDICT_INCONCLUSIVE)
        return;
    if (board->count == SCOREBOARD_MAX_SUMMARIES)
        forget_oldest(board);
    board->summaries[board->count] = *summary;
    /* Latency under load is many times higher, and in the same series would look like a fault. */
    for (int way = DIRECTION_FORWARD; summary->load_packets > 0 && way <= DIRECTION_REVERSE;
         way++) {
        struct summary_flow *flow = &board->summaries[board->count].flows[way];
        flow->p50_ns = flow->idle_p50_ns;
        flow->p99_ns = flow->idle_p99_ns;
    }
    board->notes[board->count].ended_ns = now_ns;
    board->notes[board->count++].in_fleet = hostlist_find(fleet, summary->peer) >= 0;
}

static void expose_totals(const struct scoreboard *board, struct exposition *out)
{
    exposition_family(out, "rdmabench_tests_total", "Tests that this host started, by verdict.");
    for (int kind = 0; kind < KIND_COUNT; kind++)
        for (int verdict = 0; verdict < VERDICT_COUNT; verdict++)
            exposition_sample(out, (double)board->tests[kind][verdict], "kind",
                              request_choice_name("kind", kind), "verdict", verdict_name(verdict),
                              NULL);
    exposition_family(out, "rdmabench_test_errors_total", "Those that ended early, by cause.");
    for (int code = FAULT_NONE + 1; code < FAULT_CODE_COUNT; code++)
        exposition_sample(out, (double)board->errors[code], "code", fault_code_name(code), NULL);
}

static void expose_for(struct exposition *out, const struct test_summary *summary, double value)
{
    exposition_sample(out, value, "peer", summary->peer, "rail", summary->ends[ROLE_LOCAL].rail,
                      "kind", request_choice_name("kind", summary->kind), NULL);
}

void scoreboard_expose(struct scoreboard *board, const struct hostlist *fleet, int64_t now_ns,
                       struct exposition *out)
{
    for (size_t i = board->count; i-- > 0;)
        if (now_ns - board->notes[i].ended_ns > SCOREBOARD_MAX_AGE_S * NS_PER_S ||
            (board->notes[i].in_fleet && hostlist_find(fleet, board->summaries[i].peer) < 0))
            forget(board, i);

    expose_totals(board, out);
    exposition_family(out, "rdmabench_peer_passed", "Whether the latest conclusive test passed.");
    for (size_t i = 0; i < board->count; i++)
        expose_for(out, &board->summaries[i], board->summaries[i].verdict == VERDICT_PASS);
    exposition_family(out, "rdmabench_peer_test_timestamp_seconds", "When it ended.");
    int64_t epoch_ms = clock_wall_ms() - now_ns / NS_PER_MS;
    for (size_t i = 0; i < board->count; i++) {
        int64_t ended_s = (epoch_ms + board->notes[i].ended_ns / NS_PER_MS) / 1000;
        expose_for(out, &board->summaries[i], (double)ended_s);
    }
    figure_metrics_expose(out, "rdmabench_peer", board->summaries, board->count, true);
}
