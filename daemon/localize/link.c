#include "localize/link.h"

#include <stdlib.h>
#include <string.h>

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
        [REASON_UPLINKS_SHARED] = "uplinks_shared",
        [REASON_WRONG_RAIL] = "wrong_rail",
        [REASON_AGAINST_PLAN] = "against_plan",
    };
    if (reason >= REASON_DISTURBANCES)
        return disturbance_name(reason - REASON_DISTURBANCES);
    return reason != REASON_NONE && reason < FAULT_CODE_COUNT ? fault_code_name(reason)
                                                              : names[reason];
}

unsigned link_reason_from_name(const char *name)
{
    for (unsigned reason = 1; name && reason < REASON_COUNT; reason++)
        if (link_reason_name(reason) && strcmp(link_reason_name(reason), name) == 0)
            return reason;
    return REASON_NOT_MEASURED;
}

uint32_t link_flags(const struct link *link)
{
    return (uint32_t)((link->verdict == VERDICT_PASS) | link->near_miss << 1 |
                      link->tentative << 2 | link->excused << 3 | link->under_floor << 4 |
                      (link->culprits ^ 3) << 5 | link->has_errors << 7 | link->error_level << 8 |
                      link->disturbance << 13 | link->disturbed << 16);
}

void link_restore(struct link *link, uint32_t flags)
{
    if (flags & 1) {
        link->verdict = VERDICT_PASS;
        link->reason = REASON_NONE;
    } else if (link->verdict == VERDICT_FAIL) {
        link->near_miss = flags >> 1 & 1;
        link->tentative = flags >> 2 & 1;
        link->excused = flags >> 3 & 1;
    }
    link->under_floor = flags >> 4 & 1;
    link->culprits = (flags >> 5 & 3) ^ 3;
    link->has_errors = flags >> 7 & 1;
    link->error_level = flags >> 8 & 31;
    link->disturbance = (flags >> 13 & 7) % DISTURBANCE_COUNT;
    link->disturbed = flags >> 16 & 127;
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
