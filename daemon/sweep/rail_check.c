#include "sweep/rail_check.h"

#include <stdlib.h>

#include "base/text.h"
#include "localize/doubtful_ports.h"

#define ID_DIGITS 16
#define SAMPLE_HOSTS 6
#define SAMPLE_PAIRS (SAMPLE_HOSTS * (SAMPLE_HOSTS - 1) / 2)
/* With fewer, one bad port would fail every ping. */
#define FEWEST_HOSTS 3

struct scouted_rail {
    enum port_doubt doubt;
    const struct port_facts *port; /* one of them */
    unsigned planned;
    unsigned unreached;
    bool reached;
};

struct scout {
    char id[SWEEP_ID_BYTES];
    struct sweep_request request; /* borrows the sweep's hosts */
    struct scouted_rail rails[ROSTER_MAX_RAILS];
    struct pair pairs[ROSTER_MAX_RAILS * SAMPLE_PAIRS];
    struct survey *survey; /* these two are NULL when nothing is in doubt */
    struct dispatch *dispatch;
    void (*finished)(void *arg);
    void *arg;
};

/* What most of its active ports are. Returns their number. */
static uint32_t find_doubt(const struct roster *roster, uint32_t rail, struct scouted_rail *scouted)
{
    uint32_t counts[DOUBT_BRIDGE + 1] = {0};
    uint32_t active = 0;
    for (uint32_t host = 0; host < roster->host_count; host++) {
        const struct slot *slot = &roster->slots[roster_port(roster, host, rail)];
        if (slot->state != SLOT_ACTIVE)
            continue;
        counts[doubtful_port(&roster->hosts[host], slot->facts)]++;
        scouted->port = active++ ? scouted->port : slot->facts;
    }
    if (2 * counts[DOUBT_BRIDGE] > active)
        scouted->doubt = DOUBT_BRIDGE;
    else if (2 * counts[DOUBT_SLOWER] > active && active >= FEWEST_HOSTS)
        scouted->doubt = DOUBT_SLOWER;
    return active;
}

/* Couples of neighbours, since a network may end at the rack, from all over the list. */
static uint32_t sample_ports(const struct roster *roster, uint32_t rail, uint32_t active,
                             uint32_t ports[SAMPLE_HOSTS])
{
    uint32_t stride = (uint32_t)number_max(active / (SAMPLE_HOSTS / 2), 2);
    uint32_t count = 0;
    for (uint32_t host = 0, nth = 0; host < roster->host_count && count < SAMPLE_HOSTS; host++)
        if (roster->slots[roster_port(roster, host, rail)].state == SLOT_ACTIVE &&
            nth++ % stride < 2)
            ports[count++] = roster_port(roster, host, rail);
    return count;
}

static void plan_rail(struct scout *scout, const struct roster *roster, uint32_t rail)
{
    struct scouted_rail *scouted = &scout->rails[rail];
    uint32_t ports[SAMPLE_HOSTS];
    uint32_t count = sample_ports(roster, rail, find_doubt(roster, rail, scouted), ports);
    for (uint32_t a = 0; scouted->doubt && a < count; a++)
        for (uint32_t b = a + 1; b < count; b++)
            if (scouted->doubt == DOUBT_SLOWER || (a % 2 == 0 && b == a + 1)) {
                scout->pairs[scout->request.spec.schedule.only_count++] =
                    (struct pair){{ports[a], ports[b]}};
                scouted->planned++;
            }
}

/* The pings travel as the sweep's own tests would. */
static bool make_request(struct scout *scout, const struct sweep_request *sweep)
{
    struct sweep_request *own = &scout->request;
    struct problem problem;
    own->hosts = sweep->hosts;
    own->fields = sweep->fields;
    own->fields.pattern = PATTERN_PAIRS;
    own->fields.keep_tests = KEEP_TESTS_NONE;
    own->spec = (struct survey_spec){
        .schedule = {.pattern = sweep->spec.schedule.pattern,
                     .repeat = 1,
                     .max_concurrent = sweep->spec.schedule.max_concurrent,
                     .only = scout->pairs},
        .judging.round_trip = true,
        .directions = {true, false},
    };
    own->spec.schedule.pattern.kind = PATTERN_ALL_PAIRS;
    json_t *body = json_pack("{ss ss}", "peer", sweep->test.peer, "kind", "ping");
    bool parsed = body && request_parse(body, NULL, &own->test, &problem);
    json_decref(body);
    own->test.pkey = sweep->test.pkey;
    own->test.service_level = sweep->test.service_level;
    own->test.traffic_class = sweep->test.traffic_class;
    own->test.if_in_use = sweep->test.if_in_use;
    return parsed;
}

static void on_report(size_t trial, const struct report *report, void *arg)
{
    struct scout *scout = arg;
    struct survey *survey = scout->survey;
    const uint32_t *ends = survey->round.trials[trial].ports.ends;
    struct scouted_rail *rail = &scout->rails[roster_rail_of(survey->roster, ends[0])];
    enum fault_code fault = report->outcome.fault;
    rail->unreached += fault_means_unreached(fault);
    rail->reached |= fault == FAULT_NONE || fault == FAULT_PATH_MTU;
    survey_record(survey, trial, &report->outcome, NULL);
    /* The sweep itself will find out what is wrong with such a host. */
    for (int end = 0; end < 2; end++) {
        uint32_t host = roster_host_of(survey->roster, ends[end]);
        if (schedule_host_in_doubt(survey->schedule, host))
            schedule_settle_host(survey->schedule, host, FAULT_PEER_LOST);
    }
}

static void on_round_finished(void *arg)
{
    struct scout *scout = arg;
    scout->finished(scout->arg);
}

struct scout *scout_new(const struct fleet_services *services, const struct sweep_request *request,
                        const struct roster *roster, uint64_t trusted, void (*finished)(void *arg),
                        void *arg)
{
    struct scout *scout = calloc(1, sizeof *scout);
    if (!scout || !make_request(scout, request)) {
        free(scout);
        return NULL;
    }
    scout->finished = finished;
    scout->arg = arg;
    text_random_hex(scout->id, ID_DIGITS + 1);
    for (uint32_t rail = 0; rail < roster->rail_count; rail++)
        if (!(trusted >> rail & 1))
            plan_rail(scout, roster, rail);
    if (scout->request.spec.schedule.only_count == 0)
        return scout;
    scout->survey = survey_new(&scout->request.spec, roster, (struct survey_listener){0});
    if (scout->survey)
        scout->dispatch =
            dispatch_new(services, scout->id, &scout->request, scout->survey,
                         (struct dispatch_listener){on_report, on_round_finished, scout});
    if (scout->dispatch)
        return scout;
    scout_free(scout);
    return NULL;
}

void scout_free(struct scout *scout)
{
    if (!scout)
        return;
    dispatch_free(scout->dispatch);
    survey_free(scout->survey);
    free(scout);
}

bool scout_run(struct scout *scout)
{
    bool in_doubt = false;
    for (size_t i = 0; i < ROSTER_MAX_RAILS; i++)
        in_doubt |= scout->rails[i].planned > 0 && !scout->rails[i].reached;
    return in_doubt && survey_next(scout->survey) == SURVEY_RUN && scout->survey->round.count > 0 &&
           dispatch_run(scout->dispatch);
}

void scout_stop(struct scout *scout)
{
    if (scout->dispatch)
        dispatch_stop(scout->dispatch);
}

static bool is_no_rail(const struct scouted_rail *rail)
{
    return !rail->reached && rail->unreached > 0 &&
           (rail->doubt == DOUBT_BRIDGE || rail->unreached >= rail->planned);
}

void scout_drop_rails(const struct scout *scout, struct roster *roster, char *names, size_t size)
{
    uint32_t dropped = 0;
    for (uint32_t i = 0; i < ROSTER_MAX_RAILS; i++) {
        const struct scouted_rail *rail = &scout->rails[i];
        if (!is_no_rail(rail))
            continue;
        text_append(names, size, "%srail %s (%s)", dropped ? ", " : "",
                    roster->rails[i - dropped].name, rail->port->device);
        roster_drop_rail(roster, i - dropped++, rail->doubt == DOUBT_BRIDGE);
    }
}
