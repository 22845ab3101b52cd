#include "ping/probe_stream.h"

#define FULL_SIZED_BITS 0xaaaaU

static void count_burst(struct probe_stream *stream, uint32_t next)
{
    unsigned count = stream->burst.count;
    unsigned all = (1U << count) - 1;
    uint32_t sent = next - stream->burst.first;
    uint32_t missing = count - (uint32_t)__builtin_popcount(stream->arrived);
    bool by_size = stream->arrived == (all & ~FULL_SIZED_BITS);
    if (sent >= count)
        loss_count_add(&stream->total,
                       (struct loss_count){sent, sent - count + missing, by_size ? 0 : missing});
}

void probe_stream_add(struct probe_stream *stream, struct probe_place place, int64_t now_ns,
                      int64_t excused_until_ns)
{
    int32_t ahead = stream->arrived ? (int32_t)(place.first - stream->burst.first) : 1;
    if (ahead < 0 || place.count > PROBE_BURST || place.index >= place.count ||
        (ahead == 0 && place.count != stream->burst.count))
        return;
    if (ahead > 0) {
        if (stream->arrived && stream->begun_ns > excused_until_ns)
            count_burst(stream, place.first);
        stream->burst = place;
        stream->arrived = 0;
        stream->begun_ns = now_ns;
    }
    stream->arrived |= 1U << place.index;
}

void probe_stream_restart(struct probe_stream *stream)
{
    stream->arrived = 0;
}
