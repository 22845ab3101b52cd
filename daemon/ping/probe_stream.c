#include "ping/probe_stream.h"

#include "base/number.h"
#include "base/text.h"

#define FULL_SIZED_BITS 0xaaaaU
#define FLOW_INTERVAL_NS (PROBE_FEWEST_FLOWS * PROBE_INTERVAL_NS)

enum fate {
    FATE_UNCOUNTED,
    FATE_SMALL_ONLY,
    FATE_ARRIVED, /* plus the number of probes that did */
    FATE_BITS = 4,
};

static void echo_fate(struct probe_stream *stream, unsigned fate)
{
    stream->echo.fates = stream->echo.fates << FATE_BITS | fate;
}

/* The latest burst, and those that are missing after it. False when `next` cannot follow it. */
static bool count_bursts(struct probe_stream *stream, struct probe_place next)
{
    unsigned count = stream->burst.count;
    unsigned all = (1U << count) - 1;
    uint32_t sent = next.first - stream->burst.first;
    uint32_t missing = count - (uint32_t)__builtin_popcount(stream->arrived);
    bool by_size = stream->arrived == (all & ~FULL_SIZED_BITS);
    if (sent < count)
        return false;
    loss_count_add(&stream->total,
                   (struct loss_count){sent, sent - count + missing, by_size ? 0 : missing});
    echo_fate(stream, by_size && missing ? FATE_SMALL_ONLY : FATE_ARRIVED + count - missing);
    uint16_t gap = (uint16_t)(next.burst - stream->burst.burst - 1);
    for (int i = 0; i < gap && i < PROBE_ECHOED_BURSTS; i++)
        echo_fate(stream, FATE_ARRIVED);
    return true;
}

void probe_stream_add(struct probe_stream *stream, struct probe_place place, int64_t now_ns,
                      int64_t excused_until_ns)
{
    int32_t ahead = stream->arrived ? (int32_t)(place.first - stream->burst.first) : 1;
    if (ahead < 0 || place.count > PROBE_BURST || place.index >= place.count ||
        (ahead == 0 && place.count != stream->burst.count))
        return;
    if (ahead > 0) {
        if (!stream->arrived || stream->begun_ns <= excused_until_ns ||
            !count_bursts(stream, place))
            stream->echo.fates = FATE_UNCOUNTED;
        stream->echo.next = place.burst;
        stream->burst = place;
        stream->arrived = 0;
        stream->begun_ns = now_ns;
    }
    stream->arrived |= 1U << place.index;
}

void probe_stream_restart(struct probe_stream *stream)
{
    stream->arrived = 0;
    stream->echo = (struct burst_echo){0};
}

unsigned probe_flows_for(int64_t interval_ns)
{
    return (unsigned)number_power_of_two_below(number_clamp(
        FLOW_INTERVAL_NS / number_max(interval_ns, 1), PROBE_FEWEST_FLOWS, PROBE_MOST_FLOWS));
}

void sent_bursts_add(struct sent_bursts *sent, unsigned flow, unsigned count)
{
    sent->last[sent->next++ % ARRAY_LENGTH(sent->last)] =
        (struct sent_burst){(uint8_t)flow, (uint8_t)count};
    sent->unsettled += sent->unsettled < ARRAY_LENGTH(sent->last);
}

void sent_bursts_forget(struct sent_bursts *sent, unsigned flow)
{
    for (size_t i = 0; i < ARRAY_LENGTH(sent->last); i++)
        if (sent->last[i].flow == flow)
            sent->last[i].count = 0;
}

static void tally_fate(struct flow_tally *tally, unsigned count, unsigned fate)
{
    if (!count || fate == FATE_UNCOUNTED || fate > FATE_ARRIVED + count)
        return;
    tally->bursts++;
    if (fate <= FATE_ARRIVED) {
        tally->lost_bursts++;
        tally->keeps_small = fate == FATE_SMALL_ONLY;
    } else {
        tally->probes += count;
        tally->lost += FATE_ARRIVED + count - fate;
    }
}

void sent_bursts_settle(struct sent_bursts *sent, struct burst_echo echo,
                        struct flow_tally *tallies)
{
    uint16_t later = (uint16_t)(sent->next - echo.next);
    for (; sent->unsettled > later; sent->unsettled--) {
        unsigned age = sent->unsettled - later - 1U;
        struct sent_burst burst =
            sent->last[(uint16_t)(sent->next - sent->unsettled) % ARRAY_LENGTH(sent->last)];
        if (age < PROBE_ECHOED_BURSTS)
            tally_fate(&tallies[burst.flow], burst.count,
                       (unsigned)(echo.fates >> FATE_BITS * age) % (1U << FATE_BITS));
    }
}
