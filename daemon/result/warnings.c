#include "result/warnings.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"

#define THROTTLED_RATIO 0.01

const char *warning_name(enum warning_code code)
{
    static const char *const names[WARNING_COUNT] = {
        [WARNING_WATCHES_MEMORY] = "watches_memory",
        [WARNING_VERIFY_USES_IMMEDIATE] = "verify_uses_immediate",
        [WARNING_DELIVERY_UNKNOWN] = "delivery_unknown",
        [WARNING_NUMA_MISMATCH] = "numa_mismatch",
        [WARNING_DAEMON_PAUSED] = "daemon_paused",
        [WARNING_RETRANSMISSIONS] = "retransmissions",
        [WARNING_COUNTER_SATURATED] = "counter_saturated",
        [WARNING_FOREIGN_TRAFFIC] = "foreign_traffic",
        [WARNING_LOAD_UNKNOWN] = "load_unknown",
        [WARNING_PATH_PASSED_OVER] = "path_passed_over",
        [WARNING_CPU_BOUND] = "cpu_bound",
        [WARNING_CPU_THROTTLED] = "cpu_throttled",
        [WARNING_LOSS] = "loss",
        [WARNING_NO_SERVER_HALF] = "no_server_half",
        [WARNING_ADDRESS_MISMATCH] = "address_mismatch",
        [WARNING_PFC_MISMATCH] = "pfc_mismatch",
    };
    return names[code];
}

void warnings_add(struct test_result *result, enum warning_code code, enum fault_side side,
                  const char *format, ...)
{
    for (size_t i = 0; i < result->warning_count; i++)
        if (result->warnings[i].code == code && result->warnings[i].side == side)
            return;
    struct warning *grown =
        reallocarray(result->warnings, result->warning_count + 1, sizeof *grown);
    if (!grown)
        return;
    result->warnings = grown;
    struct warning *warning = &grown[result->warning_count++];
    *warning = (struct warning){.code = code, .side = side};
    va_list args;
    va_start(args, format);
    text_vformat(warning->detail, sizeof warning->detail, format, args);
    va_end(args);
}

void warnings_on_method(struct test_result *result, const struct plan *outline)
{
    if (plan_watches_memory(outline))
        warnings_add(result, WARNING_WATCHES_MEMORY, FAULT_SIDE_PATH,
                     "a plain write raises no completion at its target, so both sides spun on "
                     "memory whatever the completion mode; write_imm can sleep");
    if (plan_uses_receives(outline) && !outline->verb->needs_receive)
        warnings_add(result, WARNING_VERIFY_USES_IMMEDIATE, FAULT_SIDE_PATH,
                     "to be checked on arrival, the writes carried immediate data");
    if (!plan_proves_delivery(outline))
        warnings_add(result, WARNING_DELIVERY_UNKNOWN, FAULT_SIDE_PATH,
                     "nothing tells whether a plain write on UC arrived, so only the offered "
                     "rate is known; write_imm is counted by its receiver");
}

static void warn_of_counters(struct test_result *result, enum role role,
                             const struct counters *changes)
{
    const char *host = result_host(result, role);
    const char *saturated = NULL;
    char risen[384] = "";
    for (size_t i = 0; i < changes->count; i++) {
        const struct counter *change = &changes->items[i];
        if (change->value > 0 && counter_means_errors(change->name))
            text_append(risen, sizeof risen, "%s%s +%" PRIu64, *risen ? ", " : "", change->name,
                        change->value);
        if (change->saturated && !saturated)
            saturated = change->name;
    }
    if (*risen)
        warnings_add(result, WARNING_RETRANSMISSIONS, (enum fault_side)role,
                     "%s counted lost, damaged or repeated packets: %s", host, risen);
    if (saturated)
        warnings_add(result, WARNING_COUNTER_SATURATED, (enum fault_side)role,
                     "%s on %s is stuck at its maximum, and counts nothing until it is reset",
                     saturated, host);
}

void warnings_on_readings(struct test_result *result, enum role role)
{
    const struct side_readings *readings = result->sides[role].readings;
    const char *host = result_host(result, role);
    enum fault_side side = (enum fault_side)role;
    char rate[UNITS_TEXT_BYTES];
    if (readings->pause_ns > 0)
        warnings_add(result, WARNING_DAEMON_PAUSED, side,
                     "the daemon on %s did not run for %.1f s, which may have spoilt the figures",
                     host, clock_seconds(readings->pause_ns));
    warn_of_counters(result, role, &readings->changes);
    if (readings->pfc[0])
        warnings_add(result, WARNING_PFC_MISMATCH, side, "on %s, %s", host, readings->pfc);
    if (readings->load.unseen[0])
        warnings_add(result, WARNING_LOAD_UNKNOWN, side,
                     "the port on %s may have carried other traffic: %s", host,
                     readings->load.unseen);
    if (readings->load.bits_per_s > 0)
        warnings_add(result, WARNING_FOREIGN_TRAFFIC, side,
                     "the port on %s carried at least %s of other traffic during the test", host,
                     units_format(readings->load.bits_per_s, UNIT_BITS_PER_S, rate));
}

void warnings_drop_runs(struct test_result *result)
{
    size_t kept = 0;
    for (size_t i = 0; i < result->warning_count; i++)
        if (result->warnings[i].code != WARNING_CPU_BOUND &&
            result->warnings[i].code != WARNING_CPU_THROTTLED)
            result->warnings[kept++] = result->warnings[i];
    result->warning_count = kept;
}

void warnings_on_run(struct test_result *result, const struct run_figures *run)
{
    double window_s =
        fmax(run->flows[DIRECTION_FORWARD].window_s, run->flows[DIRECTION_REVERSE].window_s);
    for (int role = ROLE_LOCAL; role <= ROLE_REMOTE; role++) {
        const struct host_figures *host = &run->hosts[role];
        char span[UNITS_TEXT_BYTES];
        if (host->cpu_bound)
            warnings_add(result, WARNING_CPU_BOUND, role,
                         "at %lld bytes a worker on %s never had to wait for the NIC, so its CPU "
                         "set the figure; more threads may raise it",
                         (long long)run->size, result_host(result, role));
        if (clock_seconds(host->throttled_ns) > THROTTLED_RATIO * window_s)
            warnings_add(result, WARNING_CPU_THROTTLED, role,
                         "a CPU quota stopped the daemon's cgroup on %s for %s",
                         result_host(result, role),
                         units_format((double)host->throttled_ns, UNIT_NS, span));
    }
}

/* The run in which that direction lost the largest share, or NULL. */
static const struct run_figures *lossiest_run(const struct measurement *measurement,
                                              enum direction direction, double *ratio)
{
    const struct run_figures *worst = NULL;
    *ratio = 0;
    for (const struct run_figures *run = measurement->runs;
         run < measurement->runs + measurement->run_count; run++) {
        const struct flow_figures *flow = &run->flows[direction];
        if (flow->lost / flow->posted > *ratio) {
            *ratio = flow->lost / flow->posted;
            worst = run;
        }
    }
    return worst;
}

void warnings_on_loss(struct test_result *result)
{
    const struct measurement *measurement = &result->measurement;
    double ratios[2];
    const struct run_figures *runs[] = {
        lossiest_run(measurement, DIRECTION_FORWARD, &ratios[DIRECTION_FORWARD]),
        lossiest_run(measurement, DIRECTION_REVERSE, &ratios[DIRECTION_REVERSE])};
    char detail[256] = "";
    int worse = ratios[DIRECTION_REVERSE] > ratios[DIRECTION_FORWARD];
    for (int turn = 0; turn < 2 && runs[worse ^ turn]; turn++) {
        const struct run_figures *run = runs[worse ^ turn];
        const struct flow_figures *flow = &run->flows[worse ^ turn];
        text_append(detail, sizeof detail, "%s%.0f of %.0f %s messages of %lld bytes were lost",
                    turn ? "; " : "", flow->lost, flow->posted,
                    request_choice_name("direction", worse ^ turn), (long long)run->size);
    }
    if (*detail)
        warnings_add(result, WARNING_LOSS, FAULT_SIDE_PATH, "%s", detail);
}
