/* Which sweeps an acceptance runs, and how long they take. */
#include <sys/param.h>

#include "accept/internal.h"

/* Starting a sweep, and reading the hosts after it. */
#define SWEEP_S 0.3
/* Connecting a round, and warming it up. */
#define ROUND_S 0.3
/* What each host adds where all pairs meet. */
#define HOST_S 0.03
#define SHORTEST_TEST_S 0.1
#define LONGEST_PERIOD_S 600
/* A period is at least this many bandwidth tests long, so that the pauses between them stay small.
 */
#define TESTS_IN_A_PERIOD 30
/* After a collective its sweep tests each port alone, for at most this long. */
#define ALONE_S 2

const char *const accept_stage_names[ACCEPT_STAGE_COUNT] = {
    "inventory", "ping", "bandwidth", "latency", "verify", "all_to_all", "burn_in"};

/* The pattern topology meets every port and every known uplink in a few rounds, and keeps most
 * links within their leaves. A ring all-reduce loads every port both ways, for any count of hosts.
 */
const struct step_terms accept_steps[STEP_COUNT] = {
    [STEP_INVENTORY] = {ACCEPT_INVENTORY, TRAFFIC_STREAMS, "topology", "bandwidth", 1, false},
    [STEP_PINGS] = {ACCEPT_PING, TRAFFIC_ROUND_TRIPS, "all_pairs", "ping", 0, false},
    [STEP_LONG_PINGS] = {ACCEPT_PING, TRAFFIC_ROUND_TRIPS, NULL, "ping", 0.25, true},
    [STEP_BANDWIDTH] = {ACCEPT_BANDWIDTH, TRAFFIC_STREAMS, NULL, "bandwidth", 1, true},
    [STEP_LATENCY] = {ACCEPT_LATENCY, TRAFFIC_ROUND_TRIPS, NULL, "latency", 0.25, true},
    [STEP_VERIFY] = {ACCEPT_VERIFY, TRAFFIC_STREAMS, NULL, "bandwidth", 0.5, true},
    [STEP_ALL_TO_ALL] = {ACCEPT_ALL_TO_ALL, TRAFFIC_COLLECTIVES, "all_to_all", NULL, 1, false},
    [STEP_BURN_IN] = {ACCEPT_BURN_IN, TRAFFIC_COLLECTIVES, "all_reduce", NULL, 0, false},
};

enum stage_name steps_stage(enum step step)
{
    return accept_steps[MIN(step, STEP_COUNT - 1)].stage;
}

bool steps_measures_time(enum stage_name stage)
{
    return stage == ACCEPT_PING || stage == ACCEPT_LATENCY;
}

bool steps_has_fabric(const struct acceptance *acceptance, enum fabric fabric)
{
    for (uint32_t port = 0; port < port_matrix_size(&acceptance->matrix); port++)
        if (port_is_active(acceptance, port) &&
            acceptance->matrix.slots[port].facts->fabric == fabric)
            return true;
    return false;
}

static bool runs_collectives(const struct acceptance *acceptance)
{
    return !steps_has_fabric(acceptance, FABRIC_IWARP) && !steps_has_fabric(acceptance, FABRIC_EFA);
}

static void skip(struct stage *stage, const char *why)
{
    stage->state = STATE_SKIPPED;
    text_copy(stage->why, sizeof stage->why, why);
}

void steps_mark_skipped(struct acceptance *acceptance)
{
    if (acceptance->request.fields.burn_in_s <= 0)
        skip(&acceptance->stages[ACCEPT_BURN_IN], "No burn-in was asked for.");
    if (!runs_collectives(acceptance))
        skip(&acceptance->stages[ACCEPT_ALL_TO_ALL], "Collectives do not run on iWARP or EFA.");
}

static bool is_skipped(const struct acceptance *acceptance, enum step step)
{
    return acceptance->stages[accept_steps[step].stage].state == STATE_SKIPPED;
}

/* Groups. A ring over all hosts could miss a rail that only some of them have, so such rails get a
 * ring of their own. */

bool steps_is_on(const struct acceptance *acceptance, uint32_t host, uint32_t rail)
{
    const struct port_matrix *matrix = &acceptance->matrix;
    return ports_host_takes_part(acceptance, host) &&
           matrix->slots[port_matrix_port(matrix, host, rail)].state != SLOT_EMPTY;
}

static bool have_same_hosts(const struct acceptance *acceptance, uint32_t rail, uint32_t other)
{
    for (uint32_t host = 0; host < acceptance->matrix.host_count; host++)
        if (steps_is_on(acceptance, host, rail) != steps_is_on(acceptance, host, other))
            return false;
    return true;
}

/* The first rail from `rail` on that begins a group, or the count of rails. */
static uint32_t next_group(const struct acceptance *acceptance, uint32_t rail)
{
    for (; rail < acceptance->matrix.rail_count; rail++) {
        uint32_t hosts = 0;
        uint32_t first = 0;
        for (uint32_t host = 0; host < acceptance->matrix.host_count; host++)
            hosts += steps_is_on(acceptance, host, rail);
        while (!have_same_hosts(acceptance, first, rail))
            first++;
        if (hosts > 1 && first == rail)
            break;
    }
    return rail;
}

bool steps_takes_rail(const struct acceptance *acceptance, uint32_t rail)
{
    return !accept_steps[acceptance->step].by_groups ||
           have_same_hosts(acceptance, acceptance->group, rail);
}

static double burn_in_left_s(const struct acceptance *acceptance)
{
    return fmax(acceptance->request.fields.burn_in_s - acceptance->burnt_s, 0);
}

void steps_advance(struct acceptance *acceptance)
{
    uint32_t rails = acceptance->matrix.rail_count;
    if (acceptance->step == STEP_BURN_IN && burn_in_left_s(acceptance) > 0)
        return;
    if (accept_steps[acceptance->step].by_groups &&
        (acceptance->group = next_group(acceptance, acceptance->group + 1)) < rails)
        return;
    acceptance->group = next_group(acceptance, 0);
    acceptance->step_began_ns = clock_now_ns();
    acceptance->step = acceptance->group < rails ? acceptance->step + 1 : STEP_COUNT;
    while (acceptance->step < STEP_COUNT && is_skipped(acceptance, acceptance->step))
        acceptance->step++;
}

/* Times. */

static double whole_period_s(const struct accept_fields *fields)
{
    return fmin(
        fmax(fields->burn_in_s / ACCEPT_MAX_PERIODS, TESTS_IN_A_PERIOD * fields->duration_s),
        LONGEST_PERIOD_S);
}

/* The last takes the rest, so that none is too short to judge. */
double steps_period_s(const struct acceptance *acceptance)
{
    const struct accept_fields *fields = &acceptance->request.fields;
    double left_s = burn_in_left_s(acceptance);
    return left_s < 1.5 * whole_period_s(fields) ? fmax(left_s, fields->duration_s)
                                                 : whole_period_s(fields);
}

double steps_test_s(const struct acceptance *acceptance, enum step step)
{
    return fmax(accept_steps[step].share * acceptance->request.fields.duration_s, SHORTEST_TEST_S);
}

static uint32_t plain_ring_rounds(const struct acceptance *acceptance)
{
    return acceptance->matrix.host_count > 2 ? 2 + acceptance->matrix.host_count % 2 : 1;
}

void steps_take_plan(struct acceptance *acceptance, const json_t *plan)
{
    json_int_t rounds =
        acceptance->knows_leaves ? json_integer_value(json_object_get(plan, "rounds")) : 0;
    acceptance->ring_rounds = (uint32_t)number_max(rounds, plain_ring_rounds(acceptance));
}

static double alone_s(const struct acceptance *acceptance, double collective_s)
{
    uint32_t rounds = MAX(plain_ring_rounds(acceptance), 2);
    return is_skipped(acceptance, STEP_ALL_TO_ALL)
               ? 0
               : rounds * (ROUND_S + fmin(collective_s, ALONE_S));
}

static double burn_in_estimate_s(const struct acceptance *acceptance, double loaded_s)
{
    double periods = fmax(round(loaded_s / whole_period_s(&acceptance->request.fields)), 1);
    return loaded_s + periods * (SWEEP_S + ROUND_S + alone_s(acceptance, loaded_s / periods));
}

static double step_estimate_s(const struct acceptance *acceptance, enum step step)
{
    const struct port_matrix *matrix = &acceptance->matrix;
    if (is_skipped(acceptance, step))
        return 0;
    if (step == STEP_INVENTORY)
        return (double)(acceptance->started_ms - acceptance->created_ms) / 1000;
    if (step == STEP_BURN_IN)
        return burn_in_estimate_s(acceptance, acceptance->request.fields.burn_in_s);
    double round_s = ROUND_S + steps_test_s(acceptance, step);
    if (!accept_steps[step].by_groups)
        return SWEEP_S + round_s + HOST_S * matrix->host_count +
               (step == STEP_ALL_TO_ALL ? alone_s(acceptance, steps_test_s(acceptance, step)) : 0);
    double total_s = 0;
    for (uint32_t rail = 0; (rail = next_group(acceptance, rail)) < matrix->rail_count; rail++)
        total_s += SWEEP_S + round_s * acceptance->ring_rounds;
    return total_s;
}

double steps_estimate_s(const struct acceptance *acceptance, enum stage_name stage)
{
    double total_s = 0;
    for (enum step step = 0; step < STEP_COUNT; step++)
        total_s += accept_steps[step].stage == stage ? step_estimate_s(acceptance, step) : 0;
    return total_s;
}

/* A step that has overrun is at its retests, and is given one more round. */
double steps_remaining_s(const struct acceptance *acceptance)
{
    enum step step = MIN(acceptance->step, STEP_COUNT - 1);
    int64_t now_ns = clock_now_ns();
    double left_s =
        step_estimate_s(acceptance, step) - clock_seconds(now_ns - acceptance->step_began_ns);
    if (step == STEP_BURN_IN) {
        double running_s =
            acceptance->sweep ? clock_seconds(now_ns - acceptance->sweep_began_ns) : 0;
        left_s = burn_in_estimate_s(acceptance, burn_in_left_s(acceptance)) -
                 fmin(running_s, steps_period_s(acceptance));
    }
    left_s = fmax(left_s, ROUND_S + steps_test_s(acceptance, step));
    while (++step < STEP_COUNT)
        left_s += step_estimate_s(acceptance, step);
    return left_s;
}
