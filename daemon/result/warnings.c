#include "result/warnings.h"

#include <string.h>

#include "base/text.h"
#include "base/units.h"
#include "base/wire_values.h"
#include "engine/plan.h"
#include "host/counter_table.h"
#include "result/document.h"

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
        [WARNING_PFC_MISMATCH] = "pfc_mismatch",
    };
    return names[code];
}

void warnings_add(json_t *document, enum warning_code code, enum fault_side side,
                  const char *format, ...)
{
    json_t *warnings = json_object_get(document, "warnings");
    size_t i;
    const json_t *warning;
    json_array_foreach (warnings, i, warning)
        if (strcmp(wire_text(warning, "code"), warning_name(code)) == 0 &&
            strcmp(wire_text(warning, "side"), fault_side_name(side)) == 0)
            return;

    char detail[512];
    va_list args;
    va_start(args, format);
    text_vformat(detail, sizeof detail, format, args);
    va_end(args);
    json_array_append_new(warnings, json_pack("{s:s, s:s, s:s}", "code", warning_name(code), "side",
                                              fault_side_name(side), "detail", detail));
}

void warnings_on_method(json_t *document, const struct plan *outline)
{
    if (plan_watches_memory(outline))
        warnings_add(document, WARNING_WATCHES_MEMORY, FAULT_SIDE_PATH,
                     "a plain write raises no completion at its target, so both sides spun on "
                     "memory whatever the completion mode; write_imm can sleep");
    if (plan_uses_receives(outline) && !outline->verb->needs_receive)
        warnings_add(document, WARNING_VERIFY_USES_IMMEDIATE, FAULT_SIDE_PATH,
                     "to be checked on arrival, the writes carried immediate data");
    if (!plan_proves_delivery(outline))
        warnings_add(document, WARNING_DELIVERY_UNKNOWN, FAULT_SIDE_PATH,
                     "nothing tells whether a plain write on UC arrived, so only the offered "
                     "rate is known; write_imm is counted by its receiver");
}

void warnings_on_placement(json_t *document, enum role role, const json_t *prepared)
{
    if (wire_flag(prepared, "off_node"))
        warnings_add(document, WARNING_NUMA_MISMATCH, (enum fault_side)role,
                     "workers on %s ran outside the NIC's NUMA node",
                     document_host(document, role));
}

void warnings_on_pause(json_t *document, enum role role, const json_t *halted)
{
    int64_t pause_ns = wire_integer(halted, "pause_ns");
    if (pause_ns > 0)
        warnings_add(document, WARNING_DAEMON_PAUSED, (enum fault_side)role,
                     "the daemon on %s did not run for %.1f s, which may have spoilt the figures",
                     document_host(document, role), clock_seconds(pause_ns));
}

void warnings_on_counters(json_t *document, enum role role, const json_t *halted)
{
    char risen[384] = "";
    const char *name;
    const json_t *change;
    json_object_foreach (json_object_get(halted, "counters"), name, change)
        if (json_integer_value(change) > 0 && counter_means_errors(name))
            text_append(risen, sizeof risen, "%s%s +%lld", *risen ? ", " : "", name,
                        json_integer_value(change));
    if (*risen)
        warnings_add(document, WARNING_RETRANSMISSIONS, (enum fault_side)role,
                     "%s counted lost, damaged or repeated packets: %s",
                     document_host(document, role), risen);
    const json_t *saturated = json_array_get(json_object_get(halted, "saturated"), 0);
    if (json_is_string(saturated))
        warnings_add(document, WARNING_COUNTER_SATURATED, (enum fault_side)role,
                     "%s on %s is stuck at its maximum, and counts nothing until it is reset",
                     json_string_value(saturated), document_host(document, role));
    if (*wire_text(halted, "pfc"))
        warnings_add(document, WARNING_PFC_MISMATCH, (enum fault_side)role, "on %s, %s",
                     document_host(document, role), wire_text(halted, "pfc"));
}

void warnings_on_traffic(json_t *document, enum role role, const json_t *halted)
{
    double foreign_bits_per_s = wire_number(halted, "foreign_bits_per_s");
    char rate[UNITS_TEXT_BYTES];
    if (*wire_text(halted, "unseen"))
        warnings_add(document, WARNING_LOAD_UNKNOWN, (enum fault_side)role,
                     "the port on %s may have carried other traffic: %s",
                     document_host(document, role), wire_text(halted, "unseen"));
    if (foreign_bits_per_s > 0)
        warnings_add(document, WARNING_FOREIGN_TRAFFIC, (enum fault_side)role,
                     "the port on %s carried at least %s of other traffic during the test",
                     document_host(document, role),
                     units_format(foreign_bits_per_s, UNIT_BITS_PER_S, rate));
}

void warnings_drop_runs(json_t *document)
{
    json_t *warnings = json_object_get(document, "warnings");
    for (size_t i = json_array_size(warnings); i-- > 0;) {
        const char *code = wire_text(json_array_get(warnings, i), "code");
        if (strcmp(code, warning_name(WARNING_CPU_BOUND)) == 0 ||
            strcmp(code, warning_name(WARNING_CPU_THROTTLED)) == 0)
            json_array_remove(warnings, i);
    }
}

void warnings_on_run(json_t *document, const struct run_figures *run)
{
    double window_s =
        fmax(run->flows[DIRECTION_FORWARD].window_s, run->flows[DIRECTION_REVERSE].window_s);
    for (int role = ROLE_LOCAL; role <= ROLE_REMOTE; role++) {
        const struct host_figures *host = &run->hosts[role];
        char span[UNITS_TEXT_BYTES];
        if (host->cpu_bound)
            warnings_add(document, WARNING_CPU_BOUND, role,
                         "at %lld bytes a worker on %s never had to wait for the NIC, so its CPU "
                         "set the figure; more threads may raise it",
                         (long long)run->size, document_host(document, role));
        if (clock_seconds(host->throttled_ns) > THROTTLED_RATIO * window_s)
            warnings_add(document, WARNING_CPU_THROTTLED, role,
                         "a CPU quota stopped the daemon's cgroup on %s for %s",
                         document_host(document, role),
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

void warnings_on_loss(json_t *document, const struct measurement *measurement)
{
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
        warnings_add(document, WARNING_LOSS, FAULT_SIDE_PATH, "%s", detail);
}
