#include "localize/events.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "localize/statistics.h"

#define FEWEST_DAMAGED 10
#define TIMES_THE_RAIL 10

bool events_init(struct events *events, uint32_t port_count)
{
    events->ports = calloc(port_count + 1, sizeof *events->ports);
    events->tests = calloc(port_count + 1, sizeof *events->tests);
    return events->ports && events->tests;
}

void events_free(struct events *events)
{
    free(events->ports);
    free(events->tests);
}

static void add_flaps(struct port_events *port, struct port_tests *tests,
                      const struct link_outcome *outcome, int end, uint32_t first_link)
{
    bool own = outcome->side == (enum fault_side)end;
    bool down = own && outcome->fault == FAULT_PORT_DOWN;
    bool lost = own && outcome->fault == FAULT_DEVICE_LOST;
    /* A port that stays down fails one test after another, and has gone down once. */
    bool went_down = down && !tests->is_down;
    double rise = outcome->ports[end].rises[COUNTER_FLAP].count;
    tests->is_down = down || (tests->is_down && outcome->fault != FAULT_NONE);
    if (rise <= 0 && !went_down && !lost)
        return;
    if (port->flaps == 0 && !port->device_was_lost)
        port->flap_link = first_link;
    port->flaps = (uint32_t)fmin(port->flaps + fmax(rise, went_down), UINT32_MAX);
    port->device_was_lost |= lost;
}

void events_add_damage(struct events *events, uint32_t damaged, const struct summary_rise *rise,
                       uint32_t partner)
{
    struct port_events *port = &events->ports[damaged];
    if (rise->count <= 0)
        return;
    if (port->damage.count <= 0) {
        text_copy(port->damage.counter, sizeof port->damage.counter, rise->counter);
        port->first_damaged_by = partner;
    }
    port->damage.count += rise->count;
    port->damaged_by_several |= partner != port->first_damaged_by || partner == PORT_MATRIX_NO_PORT;
}

void events_add(struct events *events, struct pair ports, const struct link_outcome *outcome,
                uint32_t first_link)
{
    /* Both ends of a loopback read the same counters. */
    int ends = ports.ends[0] == ports.ends[1] && outcome->side != FAULT_SIDE_REMOTE ? 1 : 2;
    for (int end = 0; end < ends; end++) {
        struct port_events *port = &events->ports[ports.ends[end]];
        struct port_tests *tests = &events->tests[ports.ends[end]];
        tests->count++;
        add_flaps(port, tests, outcome, end, first_link);
        events_add_damage(events, ports.ends[end], &outcome->ports[end].rises[COUNTER_DAMAGE],
                          ports.ends[!end]);
    }
}

static const struct port_facts *find_port(const struct port_matrix_host *host,
                                          const struct port_facts *port)
{
    for (size_t i = 0; i < host->port_count; i++)
        if (host->ports[i].number == port->number &&
            strcmp(host->ports[i].device, port->device) == 0)
            return &host->ports[i];
    return NULL;
}

/* A counter that is lower than the inherited value has been reset since. */
double events_flap_counter(const struct port_events *events, const struct slot *slot)
{
    if (events->compared)
        return NAN;
    return fmin(events->inherited ? events->inherited_flap_counter : NAN,
                slot->state == SLOT_ACTIVE ? slot->facts->flaps : NAN);
}

void events_compare_ports(struct events *events, const struct port_matrix *matrix,
                          const struct port_matrix_host *after)
{
    for (uint32_t port = 0; port < port_matrix_size(matrix); port++) {
        const struct slot *slot = &matrix->slots[port];
        const struct port_matrix_host *host = &after[port_matrix_host_of(matrix, port)];
        if (slot->state != SLOT_ACTIVE || !host->answered)
            continue;
        struct port_events *seen = &events->ports[port];
        const struct port_facts *now = find_port(host, slot->facts);
        if (seen->flaps == 0 && !seen->device_was_lost)
            seen->flap_link = LINK_NO_INDEX;
        seen->device_was_lost |= !now;
        events->tests[port].is_down = now && !now->active;
        double flaps = fmax(now ? now->flaps - events_flap_counter(seen, slot) : 0,
                            events->tests[port].is_down);
        seen->flaps = (uint32_t)fmin(fmax(seen->flaps, flaps), UINT32_MAX);
        seen->compared = true;
    }
}

static float damage_per_test(const struct events *events, uint32_t port)
{
    return (float)(events->ports[port].damage.count / events->tests[port].count);
}

/* `rates` has room for a figure of each host. */
static void find_damaged_on(const struct events *events, const struct port_matrix *matrix,
                            uint32_t rail, float *rates, bool *damaged)
{
    size_t count = 0;
    for (uint32_t host = 0; host < matrix->host_count; host++)
        if (events->tests[port_matrix_port(matrix, host, rail)].count > 0)
            rates[count++] = damage_per_test(events, port_matrix_port(matrix, host, rail));
    double usual = count ? statistics_at_rank(rates, count, (count - 1) / 2) : 0;
    for (uint32_t host = 0; host < matrix->host_count; host++) {
        uint32_t port = port_matrix_port(matrix, host, rail);
        damaged[port] = events->ports[port].damage.count >= FEWEST_DAMAGED &&
                        damage_per_test(events, port) > TIMES_THE_RAIL * usual;
    }
}

bool *events_find_damaged(const struct events *events, const struct port_matrix *matrix)
{
    float *rates = calloc(matrix->host_count + 1, sizeof *rates);
    bool *damaged = rates ? calloc(port_matrix_size(matrix) + 1, sizeof *damaged) : NULL;
    for (uint32_t rail = 0; damaged && rail < matrix->rail_count; rail++)
        find_damaged_on(events, matrix, rail, rates, damaged);
    free(rates);
    return damaged;
}

bool events_blame_damaged(const struct events *events, const struct port_matrix *matrix,
                          struct evidence *evidence)
{
    bool *damaged = events_find_damaged(events, matrix);
    if (!damaged)
        return false;
    for (uint32_t port = 0; port < port_matrix_size(matrix); port++)
        if (damaged[port] && events->ports[port].damaged_by_several)
            evidence_mark_faulty_by_event(evidence, port, REASON_DAMAGE_COUNTERS, LINK_NO_INDEX);
    free(damaged);
    return true;
}

void events_blame_flapped(const struct events *events, struct evidence *evidence)
{
    for (uint32_t port = 0; port < evidence->port_count; port++) {
        const struct port_events *seen = &events->ports[port];
        unsigned reason = events->tests[port].is_down ? FAULT_PORT_DOWN : REASON_LINK_FLAP;
        if (seen->flaps > 0 || seen->device_was_lost)
            evidence_mark_faulty_by_event(evidence, port,
                                          seen->device_was_lost ? FAULT_DEVICE_LOST : reason,
                                          seen->flap_link);
    }
}
