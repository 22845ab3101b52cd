#include "engine/worst_second.h"

#include <math.h>

#include "base/clock.h"

#define SAMPLE_NS (100 * NS_PER_MS)

void worst_second_reset(struct worst_second *worst, unsigned lanes)
{
    *worst = (struct worst_second){
        .lanes_to_begin = lanes, .lock = PTHREAD_MUTEX_INITIALIZER, .messages_per_s = NAN};
}

void worst_second_begin(struct worst_second *worst)
{
    worst->lanes_to_begin--;
}

static void sample(struct worst_second *worst, int64_t now_ns)
{
    struct worst_second_sample now = {now_ns, worst->messages};
    for (uint64_t age = 1; age <= worst->sample_count && age <= WORST_SECOND_SAMPLES; age++) {
        const struct worst_second_sample *then =
            &worst->samples[(worst->sample_count - age) % WORST_SECOND_SAMPLES];
        if (now.at_ns - then->at_ns < NS_PER_S)
            continue;
        double rate =
            (double)(now.messages - then->messages) / clock_seconds(now.at_ns - then->at_ns);
        worst->messages_per_s = fmin(worst->messages_per_s, rate);
        break;
    }
    worst->samples[worst->sample_count++ % WORST_SECOND_SAMPLES] = now;
}

void worst_second_add(struct worst_second *worst, uint64_t messages, int64_t now_ns)
{
    worst->messages += messages;
    if (now_ns < worst->next_sample_ns || worst->lanes_to_begin > 0)
        return;
    pthread_mutex_lock(&worst->lock);
    if (now_ns >= worst->next_sample_ns) {
        worst->next_sample_ns = now_ns + SAMPLE_NS;
        sample(worst, now_ns);
    }
    pthread_mutex_unlock(&worst->lock);
}

void worst_second_end(struct worst_second *worst)
{
    pthread_mutex_lock(&worst->lock);
    worst->next_sample_ns = INT64_MAX;
    pthread_mutex_unlock(&worst->lock);
}

double worst_second_rate(struct worst_second *worst)
{
    pthread_mutex_lock(&worst->lock);
    double rate = worst->messages_per_s;
    pthread_mutex_unlock(&worst->lock);
    return rate;
}
