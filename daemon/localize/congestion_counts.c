/* Adds up the counters of an incast's tests. */
#include <sys/param.h>

#include "base/text.h"
#include "localize/congestion.h"

/* Headers take up to a tenth of a link. */
#define FULL_RATIO 0.85

void congestion_read_counters(struct congestion_end *end, const struct counters *changes,
                              enum way way)
{
    struct common_counters common = common_counters_of(changes);
    double ignored = NAN;
    double resends = NAN;
    double absent_pauses = NAN;
    for (size_t i = 0; i < changes->count; i++) {
        const struct counter *change = &changes->items[i];
        int priority = counter_priority_of_bytes(change->name, way == WAY_RECEIVE);
        if (counter_is_ignored_cnps(change->name))
            ignored = (double)change->value;
        if (counter_tells_of_resends(change->name))
            resends = fmax(resends, (double)change->value);
        if (priority < 0)
            continue;
        end->priority_bytes[priority] = (double)change->value;
        /* Where mlx5 shows these, it lists a pause counter for all flow control that is on. */
        absent_pauses = 0;
    }
    end->counted = true;
    end->damaged = common.counts[COUNTER_DAMAGE] > 0;
    end->counts[CONGESTION_MARKED] = common.counts[COUNTER_ECN];
    end->counts[CONGESTION_CNP_SENT] = common.counts[COUNTER_CNP_SENT];
    end->counts[CONGESTION_PAUSE_SENT] = fmax(common.counts[COUNTER_PAUSE_SENT], absent_pauses);
    end->counts[CONGESTION_CNP_HANDLED] = common.counts[COUNTER_CNP_RECEIVED] - fmax(ignored, 0);
    end->counts[CONGESTION_CNP_IGNORED] = ignored;
    end->counts[CONGESTION_PAUSE_RECEIVED] =
        fmax(common.counts[COUNTER_PAUSE_RECEIVED], absent_pauses);
    end->counts[CONGESTION_RESENDS] = resends;
}

/* The one priority that can have carried the test's bytes, or -1. */
static int priority_of(const struct congestion_end *end, double test_bytes)
{
    int found = -1;
    for (int priority = 0; test_bytes > 0 && priority < COUNTER_PRIORITIES; priority++) {
        if (end->priority_bytes[priority] < test_bytes / 2)
            continue;
        if (found >= 0)
            return -1;
        found = priority;
    }
    return found;
}

static void note_end(struct congestion *congestion, const struct congestion_test *test,
                     enum way way)
{
    const struct congestion_end *end = &test->ends[way];
    int priority = priority_of(end, test->bytes);
    congestion->busy |= end->busy;
    congestion->misses_pfc |= end->misses_pfc;
    congestion->damaged |= end->damaged;
    congestion->priority_unknown |= priority < 0;
    if (priority < 0)
        return;
    if (way == WAY_SEND && !congestion->first_on_priority[priority][0])
        text_copy(congestion->first_on_priority[priority], CONGESTION_NAME_BYTES, test->sender);
    congestion->priorities[way] |= 1U << priority;
}

static double count_at(const struct congestion_end *end, int count)
{
    return end->counted ? end->counts[count] : NAN;
}

void congestion_add_test(struct congestion *congestion, const struct congestion_test *test)
{
    struct congestion_round *round = &congestion->round;
    const struct congestion_end *sender = &test->ends[WAY_SEND];
    /* Every test of a round reads the same counters of the target, so they must not be added. */
    for (int count = 0; count < CONGESTION_COUNTS; count++)
        round->target_counts[count] = fmax(round->senders ? round->target_counts[count] : NAN,
                                           count_at(&test->ends[WAY_RECEIVE], count));
    for (int count = CONGESTION_CNP_HANDLED; count < CONGESTION_COUNTS; count++)
        round->sender_counts[count] += count_at(sender, count);
    if (count_at(sender, CONGESTION_CNP_IGNORED) > 0 && !congestion->ignoring[0])
        text_copy(congestion->ignoring, sizeof congestion->ignoring, test->sender);
    round->senders++;
    round->resending_senders += count_at(sender, CONGESTION_RESENDS) > 0;
    round->bits_per_s += test->bits_per_s;
    note_end(congestion, test, WAY_SEND);
    note_end(congestion, test, WAY_RECEIVE);
}

void congestion_add_bystander(struct congestion *congestion, double bits_per_s,
                              double disturbed_ratio)
{
    congestion->round.bystander = (struct bystander_rates){
        1, bits_per_s, disturbed_ratio < 1 ? bits_per_s / (1 - disturbed_ratio) : INFINITY};
}

void congestion_close_round(struct congestion *congestion, double link_bits_per_s)
{
    const struct congestion_round *round = &congestion->round;
    struct bystander_rates *rates = round->senders ? &congestion->beside : &congestion->alone;
    /* A pair that carries nothing even alone is no measure. */
    if (round->senders || round->bystander.bits_per_s > 0) {
        rates->runs += round->bystander.runs;
        rates->bits_per_s += round->bystander.bits_per_s;
        rates->undisturbed_bits_per_s += round->bystander.undisturbed_bits_per_s;
    }
    for (int count = 0; count < CONGESTION_COUNTS; count++)
        congestion->counts[count] += count < CONGESTION_CNP_HANDLED ? round->target_counts[count]
                                                                    : round->sender_counts[count];
    congestion->counts[CONGESTION_RESENDS] += round->target_counts[CONGESTION_RESENDS];
    congestion->senders = MAX(congestion->senders, round->senders);
    congestion->resending_senders = MAX(congestion->resending_senders, round->resending_senders);
    congestion->full |= round->senders > 1 && link_bits_per_s > 0 &&
                        round->bits_per_s >= FULL_RATIO * link_bits_per_s;
    congestion->round = (struct congestion_round){0};
}
