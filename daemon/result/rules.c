#include "result/rules.h"

#include <math.h>
#include <stdlib.h>

/* With smaller messages one worker cannot fill the fastest links. */
#define FILLING_BYTES 32768
#define FILLING_MTU 1024
/* A shorter run is mostly its own start and end. */
#define FILLING_S 0.05
/* How often a link that loses just RULES_MAX_LOSS_RATIO may fail. */
#define FALSE_ALARM_RATIO 0.001
#define ENOUGH_ROUNDS 8

static bool is_held_back(const struct request *request)
{
    return request->transport == TRANSPORT_TCP || request->rate_limit_bits_per_s >= 0 ||
           request->depth != REQUEST_UNSET || request->rx_depth != REQUEST_UNSET ||
           request->outstanding_reads != REQUEST_UNSET ||
           (request->mtu != REQUEST_UNSET && request->mtu < FILLING_MTU) || request->verify ||
           request->mr_per_buffer || request->sides[ROLE_LOCAL].memory.kind == MEMORY_CUDA ||
           request->sides[ROLE_REMOTE].memory.kind == MEMORY_CUDA;
}

bool rules_could_fill_link(const struct request *request, int64_t size, double link_bits_per_s)
{
    double bits = (double)request->iterations * (double)request->qps * (double)size * 8;
    double span_s = request->iterations > 0 ? bits / link_bits_per_s : request->duration_s;
    return request->kind == KIND_BANDWIDTH && link_bits_per_s > 0 && size >= FILLING_BYTES &&
           span_s >= FILLING_S && !is_held_back(request);
}

/* Rare losses follow Poisson's law, and many of them the normal one. */
double rules_losses_by_chance(double round_trips)
{
    double mean = round_trips * RULES_MAX_LOSS_RATIO;
    if (mean > 500)
        return ceil(mean + 3.1 * sqrt(mean));
    double exactly = exp(-mean);
    double more = 1 - exactly;
    int losses = 0;
    while (more > FALSE_ALARM_RATIO) {
        exactly *= mean / ++losses;
        more -= exactly;
    }
    return losses;
}

bool rules_enough_to_compare(double messages, double round)
{
    return messages >= ENOUGH_ROUNDS * fmax(round, 1);
}

static int compare_falling(const void *left, const void *right)
{
    float a = *(const float *)left;
    float b = *(const float *)right;
    return (a < b) - (a > b);
}

double rules_best_quarter(float *values, size_t count)
{
    size_t quarter = (count + 3) / 4;
    double sum = 0;
    qsort(values, count, sizeof *values, compare_falling);
    for (size_t i = 0; i < quarter; i++)
        sum += values[i];
    return sum / (double)quarter;
}
