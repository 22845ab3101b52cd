#include "result/disturbance.h"

#include <math.h>

/* A send queue that holds this much traffic keeps the NIC busy while its worker waits for a CPU.
 * Longer waits show as pauses. */
#define DEEP_QUEUE_S 0.05
/* A flow this close to one window for each round trip is held back by its window. */
#define WINDOW_BOUND_RATIO 0.7
/* No message is given up sooner than this. */
#define SHORTEST_LOSS_NS 200e6
/* Below this share a disturbance is no more than noise. */
#define LEAST_RATIO 0.01

static const struct {
    const char *name;
    const char *phrase;
} causes[DISTURBANCE_COUNT] = {
    [DISTURBANCE_NONE] = {NULL, ""},
    [DISTURBANCE_FOREIGN_TRAFFIC] = {"foreign_traffic", "the port carried others' traffic"},
    [DISTURBANCE_CPU_BOUND] = {"cpu_bound", "a worker's CPU set the pace"},
    [DISTURBANCE_CPU_BUSY] = {"cpu_busy", "a worker had to wait for a CPU"},
    [DISTURBANCE_CPU_THROTTLED] = {"cpu_throttled", "a CPU quota held the daemon back"},
    [DISTURBANCE_DAEMON_PAUSED] = {"daemon_paused", "the daemon did not run for a while"},
    [DISTURBANCE_LONG_ROUND_TRIP] = {"long_round_trip",
                                     "the round trip is too long for the messages in flight"},
    [DISTURBANCE_LOAD_UNKNOWN] = {"load_unknown", "the port may have carried unseen traffic"},
};

const char *disturbance_name(enum disturbance_cause cause)
{
    return causes[cause].name;
}

const char *disturbance_phrase(enum disturbance_cause cause)
{
    return causes[cause].phrase;
}

/* A NaN is never the larger. */
static void keep_larger(struct disturbance *largest, enum disturbance_cause cause, int side,
                        double ratio)
{
    if (ratio >= LEAST_RATIO && fmin(ratio, 1) > largest->ratio)
        *largest = (struct disturbance){cause, side, fmin(ratio, 1)};
}

static struct disturbance only_if(bool accounts, struct disturbance disturbance)
{
    return accounts ? disturbance : (struct disturbance){0};
}

/* A quota also shows as waiting, and waiting as pauses, so the most telling cause is named. */
static enum disturbance_cause cause_of_delay(const struct host_figures *host, double lost_ns)
{
    if ((double)host->throttled_ns >= lost_ns / 2)
        return DISTURBANCE_CPU_THROTTLED;
    return (double)host->delays.waited_ns >= lost_ns / 2 ? DISTURBANCE_CPU_BUSY
                                                         : DISTURBANCE_DAEMON_PAUSED;
}

/* The time that the two hosts' workers lost, as a share of `whole_ns`. */
static struct disturbance lost_time(const struct run_figures *run, bool waits_count,
                                    double whole_ns)
{
    double lost_ns[2];
    for (int role = ROLE_LOCAL; role <= ROLE_REMOTE; role++) {
        const struct host_figures *host = &run->hosts[role];
        lost_ns[role] = fmax(fmax((double)host->throttled_ns, (double)host->delays.paused_ns),
                             waits_count ? (double)host->delays.waited_ns : 0);
    }
    int worse = lost_ns[ROLE_REMOTE] > lost_ns[ROLE_LOCAL];
    struct disturbance found = {0};
    keep_larger(&found, cause_of_delay(&run->hosts[worse], lost_ns[worse]), worse,
                (lost_ns[ROLE_LOCAL] + lost_ns[ROLE_REMOTE]) / whole_ns);
    return found;
}

/* Traffic that cannot be seen may have been of any size, and that of other tests is not told
 * apart from the test's own. */
static void add_unknown_load(struct disturbance *found, const struct measurement *measurement)
{
    for (int role = ROLE_LOCAL; role <= ROLE_REMOTE; role++) {
        keep_larger(found, DISTURBANCE_FOREIGN_TRAFFIC, role, measurement->shared_port[role]);
        keep_larger(found, DISTURBANCE_LOAD_UNKNOWN, role, measurement->load_unknown[role]);
    }
}

static struct disturbance of_stream(const struct measurement *measurement,
                                    const struct run_figures *run, const struct flow_figures *flow)
{
    double queue_s = flow->in_flight_bytes * 8 / flow->bits_per_s;
    struct disturbance found = lost_time(run, !(queue_s >= DEEP_QUEUE_S), flow->window_s * 1e9);
    for (int role = ROLE_LOCAL; role <= ROLE_REMOTE; role++) {
        double foreign = measurement->foreign_bits_per_s[role];
        keep_larger(&found, DISTURBANCE_FOREIGN_TRAFFIC, role,
                    foreign / (foreign + flow->bits_per_s));
        keep_larger(&found, DISTURBANCE_CPU_BOUND, role, run->hosts[role].cpu_bound);
    }
    add_unknown_load(&found, measurement);
    if (measurement->asked->depth == REQUEST_UNSET)
        keep_larger(&found, DISTURBANCE_LONG_ROUND_TRIP, FAULT_SIDE_PATH,
                    measurement->round_trip_ns / 1e9 >= WINDOW_BOUND_RATIO * queue_s);
    /* Nothing would have made it faster than its link. */
    if (measurement->link_bits_per_s > flow->bits_per_s)
        found.ratio = fmin(found.ratio, 1 - flow->bits_per_s / measurement->link_bits_per_s);
    return found;
}

/* A packet may queue behind others' for any time. */
static void add_queueing(struct disturbance *found, const struct measurement *measurement)
{
    for (int role = ROLE_LOCAL; role <= ROLE_REMOTE; role++)
        keep_larger(found, DISTURBANCE_FOREIGN_TRAFFIC, role,
                    measurement->foreign_bits_per_s[role] > 0);
    add_unknown_load(found, measurement);
}

/* The time by which `share` of the samples must each have been late by `excess_ns`. */
static double delay_needed(const struct latency_figures *latency, double share, double excess_ns)
{
    return fmax(share * latency->samples, 1) * latency->per_round_trip * excess_ns;
}

struct disturbance disturbance_of_flow(const struct measurement *measurement,
                                       const struct run_figures *run, enum direction direction)
{
    const struct flow_figures *flow = &run->flows[direction];
    const struct latency_figures *latency = &flow->latency;
    if (measurement->request->kind == KIND_BANDWIDTH)
        return of_stream(measurement, run, flow);
    struct disturbance found = lost_time(run, true, delay_needed(latency, 0.5, latency->p50_ns));
    add_queueing(&found, measurement);
    return only_if(latency->samples > 0, found);
}

struct disturbance disturbance_of_waits(const struct latency_figures *latency,
                                        const int64_t waited_ns[2])
{
    struct disturbance found = {0};
    keep_larger(&found, DISTURBANCE_CPU_BUSY, waited_ns[ROLE_REMOTE] > waited_ns[ROLE_LOCAL],
                (double)(waited_ns[0] + waited_ns[1]) /
                    delay_needed(latency, 0.5, latency->p50_ns));
    return found;
}

struct disturbance disturbance_behind_rate(const struct measurement *measurement,
                                           const struct run_figures *run, enum direction direction,
                                           double share_of_limit)
{
    struct disturbance found = disturbance_of_flow(measurement, run, direction);
    return only_if(share_of_limit >= 1 - found.ratio, found);
}

/* Others' traffic may all have come in that one second. */
struct disturbance disturbance_behind_worst_second(const struct measurement *measurement,
                                                   const struct run_figures *run,
                                                   enum direction direction, double share_of_limit)
{
    const struct flow_figures *flow = &run->flows[direction];
    struct disturbance found = disturbance_of_flow(measurement, run, direction);
    for (int role = ROLE_LOCAL; role <= ROLE_REMOTE; role++) {
        const struct host_figures *host = &run->hosts[role];
        double paused_ns = (double)host->delays.paused_second_ns;
        /* A pause may have begun anywhere in a sleep, so a little more was lost than shows. */
        keep_larger(&found, cause_of_delay(host, paused_ns), role, paused_ns / 0.9e9);
        keep_larger(&found, DISTURBANCE_FOREIGN_TRAFFIC, role,
                    measurement->foreign_bits_per_s[role] * flow->window_s / flow->bits_per_s);
    }
    add_unknown_load(&found, measurement);
    return only_if(share_of_limit >= 1 - found.ratio, found);
}

struct disturbance disturbance_behind_p99(const struct measurement *measurement,
                                          const struct run_figures *run, enum direction direction,
                                          double limit_ns)
{
    const struct latency_figures *latency = &run->flows[direction].latency;
    double needed_ns = fmax(delay_needed(latency, 0.01, latency->p99_ns - limit_ns),
                            fmax(delay_needed(latency, 0.09, latency->p90_ns - limit_ns),
                                 delay_needed(latency, 0.49, latency->p50_ns - limit_ns)));
    struct disturbance found = lost_time(run, true, needed_ns);
    /* Where even the fastest sample misses, the CPUs cannot be the cause. */
    found = only_if(latency->min_ns <= limit_ns, found);
    add_queueing(&found, measurement);
    return only_if(found.ratio >= 1, found);
}

/* Others' traffic excuses no loss: it is the fabric that drops. */
struct disturbance disturbance_behind_loss(const struct run_figures *run, enum direction direction,
                                           bool round_trips)
{
    double needed_ns = SHORTEST_LOSS_NS * (round_trips ? run->flows[direction].lost : 1);
    struct disturbance found = {0};
    for (int role = ROLE_LOCAL; role <= ROLE_REMOTE; role++) {
        const struct delays *delays = &run->hosts[role].delays;
        double paused_ns = (double)(round_trips ? delays->paused_ns : delays->paused_second_ns);
        keep_larger(&found, cause_of_delay(&run->hosts[role], paused_ns), role,
                    paused_ns / needed_ns);
    }
    return only_if(found.ratio >= 1, found);
}
