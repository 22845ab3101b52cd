#include "sweep/rail_check.h"

#include <stdlib.h>

#include "base/text.h"
#include "localize/doubtful_ports.h"

#define SAMPLE_HOSTS 6
#define SAMPLE_PAIRS (SAMPLE_HOSTS * (SAMPLE_HOSTS - 1) / 2)
/* With fewer, one bad port would fail every ping. */
#define FEWEST_HOSTS 3

struct checked_rail {
    struct rail_reach reach;
    const struct port_facts *port; /* one of them */
    unsigned planned;
};

struct rail_check {
    char id[SWEEP_ID_BYTES];
    struct sweep_request request; /* borrows the sweep's hosts */
    struct checked_rail rails[PORT_MATRIX_MAX_RAILS];
    struct pair pairs[PORT_MATRIX_MAX_RAILS * SAMPLE_PAIRS];
    struct planner *planner; /* these two are NULL when nothing is in doubt */
    struct round_client *client;
    void (*finished)(void *arg);
    void *arg;
};

/* Sets the rail's doubt to that of most of its active ports. Returns how many are active. */
static uint32_t find_doubt(const struct port_matrix *matrix, uint32_t rail,
                           struct checked_rail *checked)
{
    uint32_t counts[DOUBT_BRIDGE + 1] = {0};
    uint32_t active = 0;
    for (uint32_t host = 0; host < matrix->host_count; host++) {
        const struct slot *slot = &matrix->slots[port_matrix_port(matrix, host, rail)];
        if (slot->state != SLOT_ACTIVE)
            continue;
        counts[doubtful_port(&matrix->hosts[host], slot->facts)]++;
        checked->port = active++ ? checked->port : slot->facts;
    }
    if (2 * counts[DOUBT_BRIDGE] > active)
        checked->reach.doubt = DOUBT_BRIDGE;
    else if (2 * counts[DOUBT_SLOWER] > active && active >= FEWEST_HOSTS)
        checked->reach.doubt = DOUBT_SLOWER;
    return active;
}

/* Pairs of neighbouring hosts, since a network may end at the rack, spread over the whole list. */
static uint32_t sample_ports(const struct port_matrix *matrix, uint32_t rail, uint32_t active,
                             uint32_t ports[SAMPLE_HOSTS])
{
    uint32_t stride = (uint32_t)number_max(active / (SAMPLE_HOSTS / 2), 2);
    uint32_t count = 0;
    for (uint32_t host = 0, nth = 0; host < matrix->host_count && count < SAMPLE_HOSTS; host++)
        if (matrix->slots[port_matrix_port(matrix, host, rail)].state == SLOT_ACTIVE &&
            nth++ % stride < 2)
            ports[count++] = port_matrix_port(matrix, host, rail);
    return count;
}

static void plan_rail(struct rail_check *rail_check, const struct port_matrix *matrix,
                      uint32_t rail)
{
    struct checked_rail *checked = &rail_check->rails[rail];
    uint32_t ports[SAMPLE_HOSTS];
    uint32_t count = sample_ports(matrix, rail, find_doubt(matrix, rail, checked), ports);
    for (uint32_t a = 0; checked->reach.doubt && a < count; a++)
        for (uint32_t b = a + 1; b < count; b++)
            if (checked->reach.doubt == DOUBT_SLOWER || (a % 2 == 0 && b == a + 1)) {
                rail_check->pairs[rail_check->request.spec.schedule.only_count++] =
                    (struct pair){{ports[a], ports[b]}};
                checked->planned++;
            }
}

/* The pings travel as the sweep's own tests would. */
static bool make_request(struct rail_check *rail_check, const struct sweep_request *sweep)
{
    struct sweep_request *own = &rail_check->request;
    own->hosts = sweep->hosts;
    own->fields = sweep->fields;
    own->fields.pattern = PATTERN_PAIRS;
    own->fields.keep_tests = KEEP_TESTS_NONE;
    own->spec = (struct planner_spec){
        .schedule = {.pattern = sweep->spec.schedule.pattern,
                     .repeat = 1,
                     .max_concurrent = sweep->spec.schedule.max_concurrent,
                     .only = rail_check->pairs},
        .judging.round_trip = true,
        .directions = {true, false},
        .labels = {.steers = true, .routed_paths = 1, .seed = sweep->spec.labels.seed},
    };
    own->spec.schedule.pattern.kind = PATTERN_ALL_PAIRS;
    bool parsed = request_default_ping(NULL, &own->test);
    own->test.pkey = sweep->test.pkey;
    own->test.service_level = sweep->test.service_level;
    own->test.traffic_class = sweep->test.traffic_class;
    own->test.if_in_use = sweep->test.if_in_use;
    return parsed;
}

static void on_report(size_t trial, const struct report *report, void *arg)
{
    struct rail_check *rail_check = arg;
    struct planner *planner = rail_check->planner;
    const uint32_t *ends = planner->round.trials[trial].ports.ends;
    struct checked_rail *rail = &rail_check->rails[port_matrix_rail_of(planner->matrix, ends[0])];
    struct link link = judge_alone(&report->summary, planner->round.trials[trial].ports, false);
    doubtful_add_ping(&rail->reach, &link);
    planner_record(planner, trial, &report->outcome, NULL);
    /* The sweep itself will find out what is wrong with such a host. */
    for (int end = 0; end < 2; end++) {
        uint32_t host = port_matrix_host_of(planner->matrix, ends[end]);
        if (host_health_in_doubt(schedule_health(planner->schedule), host))
            schedule_settle_host(planner->schedule, host, FAULT_PEER_LOST);
    }
}

static void on_round_finished(void *arg)
{
    struct rail_check *rail_check = arg;
    rail_check->finished(rail_check->arg);
}

struct rail_check *rail_check_new(const struct sweep_services *services,
                                  const struct sweep_request *request,
                                  const struct port_matrix *matrix, uint64_t trusted,
                                  void (*finished)(void *arg), void *arg)
{
    struct rail_check *rail_check = calloc(1, sizeof *rail_check);
    if (!rail_check || !make_request(rail_check, request)) {
        free(rail_check);
        return NULL;
    }
    rail_check->finished = finished;
    rail_check->arg = arg;
    text_random_hex(rail_check->id, SWEEP_ID_DIGITS + 1);
    for (uint32_t rail = 0; rail < matrix->rail_count; rail++)
        if (!(trusted >> rail & 1))
            plan_rail(rail_check, matrix, rail);
    if (rail_check->request.spec.schedule.only_count == 0)
        return rail_check;
    rail_check->planner =
        planner_new(&rail_check->request.spec, matrix, (struct planner_listener){0});
    if (rail_check->planner)
        rail_check->client = round_client_new(
            services, rail_check->id, &rail_check->request, rail_check->planner,
            (struct round_client_listener){on_report, on_round_finished, rail_check});
    if (rail_check->client)
        return rail_check;
    rail_check_free(rail_check);
    return NULL;
}

void rail_check_free(struct rail_check *rail_check)
{
    if (!rail_check)
        return;
    round_client_free(rail_check->client);
    planner_free(rail_check->planner);
    free(rail_check);
}

bool rail_check_run(struct rail_check *rail_check)
{
    bool in_doubt = false;
    for (size_t i = 0; i < PORT_MATRIX_MAX_RAILS; i++)
        in_doubt |= rail_check->rails[i].planned > 0 && !rail_check->rails[i].reach.reached;
    return in_doubt && planner_next(rail_check->planner) == PLANNER_RUN &&
           rail_check->planner->round.count > 0 && round_client_run(rail_check->client);
}

void rail_check_stop(struct rail_check *rail_check)
{
    if (rail_check->client)
        round_client_stop(rail_check->client);
}

void rail_check_drop_rails(const struct rail_check *rail_check, struct port_matrix *matrix,
                           char *names, size_t size)
{
    uint32_t dropped = 0;
    for (uint32_t i = 0; i < PORT_MATRIX_MAX_RAILS; i++) {
        const struct checked_rail *rail = &rail_check->rails[i];
        if (!doubtful_is_no_rail(&rail->reach, rail->planned))
            continue;
        text_append(names, size, "%srail %s (%s)", dropped ? ", " : "",
                    matrix->rails[i - dropped].name, rail->port->device);
        port_matrix_drop_rail(matrix, i - dropped++, rail->reach.doubt == DOUBT_BRIDGE);
    }
}
