#include "engine/peak.h"

#include <math.h>
#include <stddef.h>

#include "base/clock.h"

#define FIRST_GAP_NS (2 * NS_PER_US)

void peak_clear(struct peak_log *log)
{
    log->count = 0;
    log->gap_ns = FIRST_GAP_NS;
}

/* Keeps every other mark, and spaces those to come alike. */
static void thin_out(struct peak_log *log)
{
    log->gap_ns = (log->marks[log->count - 1].at_ns - log->marks[0].at_ns) / (PEAK_MARKS / 2);
    log->count /= 2;
    for (size_t i = 1; i < log->count; i++)
        log->marks[i] = log->marks[2 * i];
}

int64_t peak_add(struct peak_log *log, struct peak_mark mark)
{
    if (log->count == PEAK_MARKS)
        thin_out(log);
    log->marks[log->count++] = mark;
    return mark.at_ns + log->gap_ns;
}

/* Adds a lane's part to `sums`, at their times. Between two of its own marks it may have posted as
 * much as the later shows, and completed as little as the earlier. Outside them nothing is known,
 * so it counts as having stood still. */
static void add_lane(struct peak_mark *sums, unsigned count, const struct peak_log *log)
{
    const struct peak_mark *mark = log->marks;
    const struct peak_mark *last = &log->marks[log->count - 1];
    for (struct peak_mark *sum = sums; sum < sums + count; sum++) {
        while (mark < last && mark[1].at_ns <= sum->at_ns)
            mark++;
        sum->completed += mark->completed;
        sum->posted += mark < last && mark->at_ns < sum->at_ns ? mark[1].posted : mark->posted;
    }
}

double peak_rate(const struct peak_log *const *logs, unsigned count)
{
    struct peak_mark sums[PEAK_MARKS];
    unsigned marks = logs[0]->count;
    for (unsigned i = 0; i < marks; i++)
        sums[i] = (struct peak_mark){.at_ns = logs[0]->marks[i].at_ns};
    for (unsigned i = 0; i < count; i++)
        if (logs[i]->count)
            add_lane(sums, marks, logs[i]);

    double best = 0;
    for (const struct peak_mark *to = sums; to < sums + marks; to++)
        for (const struct peak_mark *from = sums;
             from->posted < to->completed && from->at_ns < to->at_ns; from++)
            best = fmax(best,
                        (double)(to->completed - from->posted) / (double)(to->at_ns - from->at_ns));
    return best * NS_PER_S;
}
