#include "localize/link.h"

#include <stdlib.h>

const char *link_reason_name(unsigned reason)
{
    static const char *const names[REASON_COUNT] = {
        [REASON_EXPECTATION] = "expectation",
        [REASON_LOSS] = "loss",
        [REASON_BELOW_BASELINE] = "below_baseline",
        [REASON_BELOW_MEDIAN] = "below_median",
        [REASON_RETEST_PASSED] = "retest_passed",
        [REASON_NOT_MEASURED] = "not_measured",
        [REASON_SAT_OUT] = "sat_out",
        [REASON_PORT_MISSING] = "port_missing",
        [REASON_LOW_RATE] = "low_rate",
        [REASON_TOO_FEW_PORTS] = "too_few_ports",
        [REASON_BELOW_LINK_RATE] = "below_link_rate",
        [REASON_SLOW_RAIL] = "slow_rail",
        [REASON_SLOW_FLOW_LABEL] = "slow_flow_label",
        [REASON_COLLAPSED] = "collapsed",
        [REASON_STARVED] = "starved",
        [REASON_LOSS_COUNTERS] = "loss_counters",
        [REASON_DAMAGE_COUNTERS] = "damage_counters",
        [REASON_LINK_FLAP] = "link_flap",
        [REASON_LOW_MTU] = "low_mtu",
        [REASON_LOW_PCIE_RATE] = "low_pcie_rate",
        [REASON_NOT_RETESTED] = "not_retested",
    };
    if (reason >= REASON_DISTURBANCES)
        return disturbance_name(reason - REASON_DISTURBANCES);
    return reason != REASON_NONE && reason < FAULT_CODE_COUNT ? fault_code_name(reason)
                                                              : names[reason];
}

bool link_fault_is_daemons(enum fault_code fault)
{
    return fault == FAULT_PEER_UNREACHABLE || fault == FAULT_PEER_UNAUTHORIZED ||
           fault == FAULT_PEER_INCOMPATIBLE || fault == FAULT_PEER_LOST ||
           fault == FAULT_INTERRUPTED;
}

void *link_grow(void *items, size_t count, size_t *capacity, size_t size)
{
    if (count < *capacity)
        return items;
    size_t larger = count + count / 2 + 16;
    items = reallocarray(items, larger, size);
    if (items)
        *capacity = larger;
    return items;
}
