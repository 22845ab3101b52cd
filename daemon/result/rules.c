#include "result/rules.h"

#include <math.h>
#include <stdlib.h>

#include "base/number.h"
#include "request/outline.h"

/* With smaller messages one worker cannot fill the fastest links. */
#define FILLING_BYTES 32768
#define FILLING_MTU 1024
/* A shorter run is mostly its own start and end. */
#define FILLING_S 0.05
/* How often a link that loses just RULES_MAX_LOSS_RATIO may fail. */
#define FALSE_ALARM_RATIO 0.001
#define ENOUGH_ROUNDS 8
/* One queue pair is known to carry twice this. */
#define QP_BITS_PER_S INT64_C(200000000000)
/* The sender deals its queue pairs out to a bond's members, but a switch hashes them. So many all
 * meet on one member of two once in 30,000 tests. */
#define FLOWS_PER_MEMBER 8

static bool is_held_back(const struct request *request)
{
    return transport_of(request->transport)->sockets || request->rate_limit_bits_per_s >= 0 ||
           request->depth != REQUEST_UNSET || request->rx_depth != REQUEST_UNSET ||
           request->outstanding_reads != REQUEST_UNSET ||
           (request->mtu != REQUEST_UNSET && request->mtu < FILLING_MTU) || request->verify ||
           !request->relaxed_ordering || request->on_demand_paging || request->mr_per_buffer ||
           request_uses_gpu(request);
}

bool rules_could_fill_link(const struct request *request, int64_t size, double link_bits_per_s)
{
    double bits = (double)request->iterations * (double)request->qps * (double)size * 8;
    double span_s = request->iterations > 0 ? bits / link_bits_per_s : request->duration_s;
    return request->kind == KIND_BANDWIDTH && link_bits_per_s > 0 && size >= FILLING_BYTES &&
           span_s >= FILLING_S && !is_held_back(request);
}

int64_t rules_qps_to_fill(int64_t link_bits_per_s, int bond_members)
{
    return number_max((link_bits_per_s + QP_BITS_PER_S - 1) / QP_BITS_PER_S,
                      (int64_t)bond_members * FLOWS_PER_MEMBER);
}

bool rules_may_add_qps(const struct request *request)
{
    return request->qps_defaulted && request->kind == KIND_BANDWIDTH && request->iterations <= 0 &&
           !transport_of(request->transport)->sockets;
}

int64_t rules_count_flows(const struct request *request)
{
    if (request->flow_label.count > 0)
        return (int64_t)request->flow_label.count;
    return rules_may_add_qps(request) ? INT64_MAX : request->qps;
}

double rules_usable_rate(int64_t flows, double usable_bits_per_s, double link_bits_per_s,
                         double bond_members)
{
    double most = fmin((double)flows * 2 * QP_BITS_PER_S, link_bits_per_s);
    if (bond_members > 1 && (double)flows < bond_members * FLOWS_PER_MEMBER)
        most = link_bits_per_s / bond_members;
    return fmin(usable_bits_per_s, most);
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

bool rules_gave_each_a_turn(double messages, double depth)
{
    return messages >= fmax(2 * depth, ENOUGH_ROUNDS / 2.0);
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
