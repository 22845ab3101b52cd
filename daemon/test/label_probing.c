#include "test/label_probing.h"

#include <string.h>

#include "base/address.h"
#include "base/number.h"
#include "base/text.h"
#include "request/outline.h"

/* So many miss one of two equal paths, in both directions, once in 65,000 pairs. */
#define ROUTED_LABELS 8
#define NAMED_ROUTERS 3
/* Linux's ration of ICMP lets the last router answer eight flows in 3 s. */
#define TRACE_NS (5 * NS_PER_S)
/* A dead path takes all the time that it is given. */
#define BRIEF_TRACE_NS (700 * NS_PER_MS)

struct probed_labels label_probing_choose(const struct driver *driver)
{
    const struct request_list *given = &driver->request.flow_label;
    struct probed_labels labels = {1, {given->count ? (uint32_t)given->items[0] : 0}};
    if (driver->path.ends[ROLE_LOCAL].fabric != FABRIC_ROCE)
        return labels;
    /* Those that a trace chose count up from 1 too. */
    bool explores = driver->path.routed && !driver->search.asked.flow_label.count;
    size_t count = (size_t)number_max((int64_t)given->count, explores ? ROUTED_LABELS : 0);
    for (size_t i = 0; i < count; i++)
        labels.items[i] = i < given->count ? (uint32_t)given->items[i] : (uint32_t)i + 1;
    labels.count = count ? count : 1;
    return labels;
}

/* Blocked labels. */

static const char *describe_way(const struct driver *driver, enum role from, char *out, size_t size)
{
    text_format(out, size, "from %s to %s", result_host(&driver->result, from),
                result_host(&driver->result, !from));
    return out;
}

/* `lost` is by the sender's role, and empty where the direction is not known. */
static void name_blocked(struct driver *driver, const uint64_t lost[2], bool by_size)
{
    const struct probed_labels *labels = &driver->probed_labels;
    struct fault *fault = &driver->fault;
    char names[128];
    char way[2 * HOSTLIST_NAME_BYTES];
    fault_set(fault, FAULT_FLOW_LABEL_BLOCKED, "%s between %s and %s on %s, of %zu that were tried",
              by_size ? "full-sized packets are lost" : "no RDMA packet gets there and back",
              result_host(&driver->result, ROLE_LOCAL), result_host(&driver->result, ROLE_REMOTE),
              label_paths_name(labels, driver->blocked_labels, names, sizeof names), labels->count);
    for (int role = ROLE_LOCAL; role <= ROLE_REMOTE; role++) {
        if (!lost[role])
            continue;
        label_paths_name(labels, lost[role], names, sizeof names);
        text_append(fault->detail, sizeof fault->detail, "; %s %s lost %s",
                    lost[role] == driver->blocked_labels ? "they" : names,
                    lost[role] & (lost[role] - 1) || lost[role] == driver->blocked_labels ? "are"
                                                                                          : "is",
                    describe_way(driver, role, way, sizeof way));
    }
    if (by_size)
        fault_hint(fault, "One of the equal paths has too small an MTU. Give `trace: true` for its "
                          "routers, or run a sweep, which names the uplink or the switch.");
}

bool label_probing_judge(struct driver *driver)
{
    const struct path_probe_result *sides[] = {&driver->outcomes[ROLE_LOCAL]->probed,
                                               &driver->outcomes[ROLE_REMOTE]->probed};
    uint64_t all = probed_labels_all(&driver->probed_labels);
    uint64_t answered = sides[0]->acknowledged | sides[1]->acknowledged;
    uint64_t passed = (answered | (sides[0]->received & sides[1]->received)) & all;
    uint64_t narrow = (sides[0]->too_narrow | sides[1]->too_narrow) & passed;
    bool by_size = passed == all;
    bool by_chance = path_probe_met_random_loss(sides[0], sides[1]);
    driver->blocked_labels = by_chance ? 0 : all & ~passed;
    memset(driver->lost_labels, 0, sizeof driver->lost_labels);
    /* With one of two uplinks dead both ways, one pair in ten has no label that gets there and
     * back. A test that named none is about its ports, and what arrives at each end proves them. */
    bool ports_work = passed || (!driver->search.asked.flow_label.count && sides[0]->received &&
                                 sides[1]->received);
    if (by_chance || !ports_work || (by_size && (!narrow || narrow == all)))
        return true;
    driver->blocked_labels = by_size ? narrow : driver->blocked_labels;
    for (int role = ROLE_LOCAL; role <= ROLE_REMOTE; role++) {
        /* A side posts on all labels at once, so one arrival shows that it had begun. */
        uint64_t arrived = sides[!role]->received;
        uint64_t missing = by_size ? sides[role]->too_narrow : arrived ? ~arrived : 0;
        driver->lost_labels[role] = missing & driver->blocked_labels;
    }
    name_blocked(driver, driver->lost_labels, by_size);
    /* Routers answer a trace's small datagrams on such a path. */
    if (by_size)
        memset(driver->lost_labels, 0, sizeof driver->lost_labels);
    return false;
}

/* Traces. */

/* Only in a direction that is known to lose them: in the other, it is a router's answer that may be
 * lost. */
static void name_last_routers(struct driver *driver, enum role role)
{
    const struct trace *traces = driver->result.paths.traces[role];
    const struct in6_addr *named[NAMED_ROUTERS];
    struct fault *fault = &driver->fault;
    size_t count = 0;
    for (size_t i = 0; traces && i < driver->probed_labels.count && count < NAMED_ROUTERS; i++) {
        const struct in6_addr *last =
            driver->lost_labels[role] >> i & 1 ? label_paths_last_answer(&traces[i]) : NULL;
        for (size_t j = 0; last && j < count; j++)
            last = IN6_ARE_ADDR_EQUAL(last, named[j]) ? NULL : last;
        if (!last)
            continue;
        char text[INET6_ADDRSTRLEN];
        if (!count)
            text_append(fault->detail, sizeof fault->detail, "; the last hop to answer %s is",
                        result_host(&driver->result, role));
        text_append(fault->detail, sizeof fault->detail, "%s %s", count ? " or" : "",
                    address_ip_format(last, text));
        named[count++] = last;
    }
}

static void go_on(struct driver *driver)
{
    (driver->fault.code == FAULT_NONE ? driver->after_probe : driver->failed)(driver);
}

/* A host's role is also the direction in which it sends. */
static void on_traced(struct driver *driver)
{
    driver_keep(driver, driver->traced);
    for (int role = ROLE_LOCAL; role <= ROLE_REMOTE; role++) {
        const struct outcome *outcome = driver->traced[role];
        if (outcome && outcome->traced.count == driver->probed_labels.count)
            driver->result.paths.traces[role] = outcome->traced.traces;
        name_last_routers(driver, role);
    }
    go_on(driver);
}

static uint64_t labels_to_trace(const struct driver *driver, enum role role)
{
    const struct request *request = &driver->request;
    if (!driver->path.routed)
        return 0;
    if (!request->trace)
        return driver->lost_labels[role];
    if (driver->fault.code != FAULT_NONE)
        return probed_labels_all(&driver->probed_labels);
    bool follows_labels =
        !transport_of(request->transport)->datagram || !driver->path.datagrams_ignore_labels;
    return follows_labels && request_has_direction(request, (enum direction)role)
               ? probed_labels_all(&(struct probed_labels){.count = request->flow_label.count})
               : 0;
}

/* The result keeps what it has when a diagnosis finds no blocked label, and when a less likely path
 * fails too. */
static bool is_news(const struct driver *driver)
{
    if (driver->winding_up)
        return driver->fault.code == FAULT_FLOW_LABEL_BLOCKED;
    return driver->fault.code != FAULT_RDMA_PATH_BLOCKED || driver->search.candidate == 0 ||
           driver->search.settled;
}

void label_probing_conclude(struct driver *driver)
{
    const struct request *request = &driver->request;
    if (!is_news(driver)) {
        go_on(driver);
        return;
    }
    bool direct = request->trace && !driver->path.routed &&
                  driver->path.ends[ROLE_LOCAL].fabric == FABRIC_ROCE;
    driver->result.paths = (struct label_paths){driver->probed_labels, driver->blocked_labels,
                                                .direct = direct ? UINT64_MAX : 0};
    int64_t spare_ns = clock_ns((request->timeout_s - request_traffic_s(request)) / 4);
    int64_t patience_ns = request->trace && !driver->winding_up ? TRACE_NS : BRIEF_TRACE_NS;
    struct operation traces[2];
    for (int role = ROLE_LOCAL; role <= ROLE_REMOTE; role++)
        traces[role] = (struct operation){
            .op = OP_TRACE,
            .trace = {labels_to_trace(driver, role), number_min(patience_ns, spare_ns)}};
    if (traces[ROLE_LOCAL].trace.labels | traces[ROLE_REMOTE].trace.labels)
        driver_ask(driver, &traces[ROLE_LOCAL], &traces[ROLE_REMOTE], on_traced);
    else
        go_on(driver);
}
