#include "result/warnings.h"

#include "base/text.h"
#include "base/units.h"
#include "base/wire_values.h"
#include "rdma/counters.h"
#include "result/document.h"
#include "result/figures.h"

/* The probe's writes, in both directions. */
#define PROBE_BYTES 12e6
#define FOREIGN_RATIO 0.01

void warnings_on_method(json_t *document, const struct plan *outline)
{
    if (plan_watches_memory(outline))
        document_warn(document, "watches_memory", FAULT_SIDE_PATH,
                      "a plain write raises no completion at its target, so both sides spun on "
                      "memory whatever the completion mode; write_imm can sleep");
    if (plan_uses_receives(outline) && !outline->verb->needs_receive)
        document_warn(document, "verify_uses_immediate", FAULT_SIDE_PATH,
                      "to be checked on arrival, the writes carried immediate data");
    if (!plan_proves_delivery(outline))
        document_warn(document, "delivery_unknown", FAULT_SIDE_PATH,
                      "nothing tells whether a plain write on UC arrived, so only the offered "
                      "rate is known; write_imm is counted by its receiver");
}

void warnings_on_placement(json_t *document, enum role role, const json_t *prepared)
{
    if (wire_flag(prepared, "off_node"))
        document_warn(document, "numa_mismatch", (enum fault_side)role,
                      "workers on %s ran outside the NIC's NUMA node",
                      document_host(document, role));
}

void warnings_on_pause(json_t *document, enum role role, const json_t *halted)
{
    int64_t pause_ns = wire_integer(halted, "pause_ns");
    if (pause_ns > 0)
        document_warn(document, "daemon_paused", (enum fault_side)role,
                      "the daemon on %s did not run for %.1f s, which may have spoilt the figures",
                      document_host(document, role), clock_seconds(pause_ns));
}

void warnings_on_counters(json_t *document, enum role role, const json_t *halted)
{
    char risen[384] = "";
    const char *name;
    const json_t *change;
    json_object_foreach (json_object_get(halted, "counters"), name, change)
        if (json_integer_value(change) > 0 && counters_means_loss(name))
            text_append(risen, sizeof risen, "%s%s +%lld", *risen ? ", " : "", name,
                        json_integer_value(change));
    if (*risen)
        document_warn(document, "retransmissions", (enum fault_side)role,
                      "%s counted lost, damaged or repeated packets: %s",
                      document_host(document, role), risen);
    const json_t *saturated = json_array_get(json_object_get(halted, "saturated"), 0);
    if (json_is_string(saturated))
        document_warn(document, "counter_saturated", (enum fault_side)role,
                      "%s on %s is stuck at its maximum, and counts nothing until it is reset",
                      json_string_value(saturated), document_host(document, role));
}

void warnings_on_traffic(json_t *document, enum role role, const json_t *halted, double own_bytes)
{
    double link_bytes = wire_number(document_side(document, role), "link_bits_per_s") / 8 *
                        wire_number(halted, "elapsed_s");
    double foreign = wire_number(halted, "wire_bytes") - own_bytes - PROBE_BYTES;
    char amount[UNITS_TEXT_BYTES];
    if (foreign > FOREIGN_RATIO * link_bytes && foreign > FOREIGN_RATIO * own_bytes)
        document_warn(document, "foreign_traffic", (enum fault_side)role,
                      "the port on %s carried at least %s more than this test posted: other "
                      "traffic, or retransmissions",
                      document_host(document, role), units_format(foreign, UNIT_BYTES, amount));
}

void warnings_on_run(json_t *document, const json_t *result, const json_t *const reports[2])
{
    long long size = wire_integer(result, "size_bytes");
    for (int role = ROLE_LOCAL; role <= ROLE_REMOTE; role++)
        if (figures_cpu_bound(reports[role]))
            document_warn(document, "cpu_bound", role,
                          "at %lld bytes a worker on %s never had to wait for the NIC, so its CPU "
                          "set the figure; more threads may raise it",
                          size, document_host(document, role));
    for (int direction = DIRECTION_FORWARD; direction <= DIRECTION_REVERSE; direction++) {
        const char *name = request_choice_name("direction", direction);
        const json_t *flow = json_object_get(result, name);
        if (wire_integer(flow, "lost") > 0)
            document_warn(document, "loss", FAULT_SIDE_PATH,
                          "%lld of %lld %s messages of %lld bytes were lost",
                          (long long)wire_integer(flow, "lost"),
                          (long long)wire_integer(flow, "posted"), name, size);
    }
}
