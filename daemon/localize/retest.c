#include "localize/retest.h"

#include <stdlib.h>

#include "localize/judge.h"

#define MAX_PORT_ATTEMPTS 14
#define MAX_BLIND_FAILURES 3
#define MAX_LINK_ATTEMPTS 5
#define MAX_CANDIDATES 128

struct planning {
    const struct retest_context *context;
    const struct port_matrix *matrix;
    struct evidence *evidence;
    struct round *round;
    size_t limit;
    bool *taken;            /* by host */
    uint8_t (*switches)[2]; /* how its uplinks are used, and the network that it stands for */
    bool gave_up; /* a port became STANDING_STUCK, so its partners may be retested instead */
};

/* How much a retest with some partner can tell, the least first. A partner that the port has not
 * failed with yet tells a bad port from several bad paths. */
enum worth {
    WORTHLESS,
    WORTH_A_TRY,
    WORTH_REFERENCE_PORT,
    WORTH_NEW_PARTNER,
    WORTH_NEW_REFERENCE_PORT,
};

static bool can_use(const struct planning *planning, uint32_t port)
{
    return planning->context->can_use(port, planning->context->arg);
}

static bool is_free(const struct planning *planning, uint32_t port)
{
    return !planning->taken[port_matrix_host_of(planning->matrix, port)];
}

/* Whether the test would load the uplinks of two leaves. */
static bool needs_uplinks(const struct planning *planning, const uint32_t ends[2])
{
    return planning->context->map && !planning->evidence->round_trip &&
           fabric_map_crosses(planning->context->map, ends);
}

enum use {
    UNUSED,
    IN_USE,
    RESERVED,
};

static uint8_t *use_of_uplinks(const struct planning *planning, uint32_t port)
{
    return &planning->switches[planning->context->map->ports[port].leaf][0];
}

static uint8_t *use_of_network(const struct planning *planning, uint32_t port)
{
    const struct fabric_map *map = planning->context->map;
    return &planning->switches[fabric_map_network(map, map->ports[port].leaf)][1];
}

/* Two streams may still meet above their leaves. So one that has `failed` before has all the
 * switches to itself. */
static bool can_start(const struct planning *planning, const uint32_t ends[2], bool failed)
{
    if (!is_free(planning, ends[0]) || !is_free(planning, ends[1]))
        return false;
    return !needs_uplinks(planning, ends) ||
           (!*use_of_uplinks(planning, ends[0]) && !*use_of_uplinks(planning, ends[1]) &&
            *use_of_network(planning, ends[0]) <= (failed ? UNUSED : IN_USE));
}

static void add_trial(struct planning *planning, struct link_trial trial, bool failed)
{
    const uint32_t *ends = trial.ports.ends;
    trial.retest = trial.second_try = true;
    for (int end = 0; end < 2; end++) {
        planning->taken[port_matrix_host_of(planning->matrix, ends[end])] = true;
        if (needs_uplinks(planning, ends)) {
            *use_of_uplinks(planning, ends[end]) = IN_USE;
            *use_of_network(planning, ends[end]) = failed ? RESERVED : IN_USE;
        }
    }
    planning->round->trials[planning->round->count++] = trial;
}

static bool has_failed_with(const struct planning *planning, uint32_t port, uint32_t partner)
{
    const struct evidence *evidence = planning->evidence;
    return (evidence->records[port][WAY_SEND].suspected &&
            evidence_failed_pair(evidence, port, partner)) ||
           (evidence->records[port][WAY_RECEIVE].suspected &&
            evidence_failed_pair(evidence, partner, port));
}

static enum worth worth_of(const struct planning *planning, uint32_t port, enum way way,
                           uint32_t partner)
{
    const struct record *record = evidence_record(planning->evidence, port, way);
    const struct record *theirs = planning->evidence->records[partner];
    if (port_matrix_host_of(planning->matrix, partner) ==
            port_matrix_host_of(planning->matrix, port) ||
        !can_use(planning, partner) || theirs[WAY_SEND].standing == STANDING_FAULTY ||
        theirs[WAY_RECEIVE].standing == STANDING_FAULTY ||
        planning->context->are_parted((uint32_t[]){port, partner}, planning->context->arg))
        return WORTHLESS;
    bool is_new = !has_failed_with(planning, port, partner);
    if (evidence_is_reference_port(planning->evidence, partner, !way)) {
        if (is_new)
            return WORTH_NEW_REFERENCE_PORT;
        return record->failures > 0 && partner == record->first_reference_port
                   ? WORTH_A_TRY
                   : WORTH_REFERENCE_PORT;
    }
    if (!is_new || record->blind_failures >= MAX_BLIND_FAILURES)
        return WORTHLESS;
    return record->has_passed ? WORTH_NEW_PARTNER : WORTH_A_TRY;
}

/* The best partner, a free one if possible, or PORT_MATRIX_NO_PORT. Each attempt starts elsewhere.
 */
static uint32_t choose_among(const struct planning *planning, uint32_t port, enum way way,
                             bool same_leaf)
{
    const struct fabric_map *map = planning->context->map;
    const struct port_matrix *matrix = planning->matrix;
    uint32_t rails = planning->context->cross_rails ? matrix->rail_count : 1;
    uint64_t state = (uint64_t)port << 8 | evidence_record(planning->evidence, port, way)->attempts;
    uint32_t first = (uint32_t)(number_random(&state) % matrix->host_count);
    uint32_t best = PORT_MATRIX_NO_PORT;
    unsigned best_score = 2 * WORTHLESS + 1;
    unsigned seen = 0;
    for (uint32_t i = 0; i < rails * matrix->host_count && seen < MAX_CANDIDATES; i++) {
        uint32_t rail =
            (port_matrix_rail_of(matrix, port) + i / matrix->host_count) % matrix->rail_count;
        uint32_t partner = port_matrix_port(matrix, (first + i) % matrix->host_count, rail);
        if (same_leaf && map->ports[partner].leaf != map->ports[port].leaf)
            continue;
        enum worth worth = worth_of(planning, port, way, partner);
        unsigned score = 2 * worth + can_start(planning, (uint32_t[]){port, partner}, false);
        seen += worth != WORTHLESS;
        if (score > best_score) {
            best = partner;
            best_score = score;
        }
    }
    return best;
}

/* With a partner on its own leaf, no uplink can be the cause. */
static uint32_t choose_partner(const struct planning *planning, uint32_t port, enum way way)
{
    const struct fabric_map *map = planning->context->map;
    uint32_t mate = map && map->ports[port].leaf != FABRIC_NONE
                        ? choose_among(planning, port, way, true)
                        : PORT_MATRIX_NO_PORT;
    if (mate != PORT_MATRIX_NO_PORT &&
        (evidence_record(planning->evidence, port, way)->attempts == 0 ||
         worth_of(planning, port, way, mate) >= WORTH_REFERENCE_PORT))
        return mate;
    return choose_among(planning, port, way, false);
}

/* On an unknown fabric any two streams may share an uplink. So the retest that would confirm a slow
 * path, or a slow port that has also been fast, has its round to itself. */
static bool may_have_been_crowded(const struct planning *planning, unsigned reason)
{
    return !planning->context->map && !planning->evidence->round_trip &&
           judge_reason_is_rate(reason);
}

static void retest_port(struct planning *planning, uint32_t port, enum way way)
{
    struct record *record = &planning->evidence->records[port][way];
    bool alone = record->has_passed && record->failures > 0 &&
                 may_have_been_crowded(planning, record->reason);
    if (!record->suspected || !is_free(planning, port) || (alone && planning->round->count > 0))
        return;
    uint32_t partner = PORT_MATRIX_NO_PORT;
    if (record->attempts < MAX_PORT_ATTEMPTS && can_use(planning, port))
        partner = choose_partner(planning, port, way);
    if (partner == PORT_MATRIX_NO_PORT) {
        /* What runs in this round may yet turn up a reference port. */
        if (planning->round->count == 0) {
            record->standing = STANDING_STUCK;
            planning->gave_up = true;
        }
        return;
    }
    if (!can_start(planning, (uint32_t[]){port, partner}, record->failures > 0))
        return;
    record->attempts++;
    planning->limit = alone ? 1 : planning->limit;
    bool starts = (way == WAY_SEND) != planning->context->reverse_only;
    add_trial(
        planning,
        (struct link_trial){
            .ports = {{starts ? port : partner, starts ? partner : port}},
            .subject = port,
            .with_reference_port = evidence_is_reference_port(planning->evidence, partner, !way),
        },
        record->failures > 0);
}

static void repeat_link(struct planning *planning, struct failed_pair *failed_pair)
{
    const struct link *link = &failed_pair->link;
    bool alone = failed_pair->failures > 0 && may_have_been_crowded(planning, link->reason);
    if ((alone && planning->round->count > 0) ||
        !evidence_is_unexplained(planning->evidence, failed_pair) ||
        failed_pair_is_confirmed(failed_pair) || failed_pair->attempts >= MAX_LINK_ATTEMPTS ||
        !can_start(planning, link->ends, failed_pair->failures > 0))
        return;
    for (enum way way = 0; way < 2; way++) {
        const struct record *record = evidence_record(planning->evidence, link->ends[way], way);
        if ((record->suspected && record->standing == STANDING_OPEN) ||
            !can_use(planning, link->ends[way]))
            return;
    }
    failed_pair->attempts++;
    planning->limit = alone ? 1 : planning->limit;
    add_trial(planning,
              (struct link_trial){
                  .ports = link_trial_ports(link),
                  .subject = PORT_MATRIX_NO_PORT,
              },
              failed_pair->failures > 0);
}

static bool has_room(const struct planning *planning)
{
    return planning->round->count < planning->limit;
}

static void fill(struct planning *planning)
{
    struct evidence *evidence = planning->evidence;
    evidence_weigh(evidence);
    /* Ports that never passed come first: they are the likeliest to be bad, and finding that clears
     * their partners. */
    for (int has_passed = 0; has_passed < 2; has_passed++)
        for (uint32_t port = 0; port < evidence->port_count; port++)
            for (enum way way = 0; way < 2 && has_room(planning); way++)
                if (evidence->records[port][way].has_passed == has_passed)
                    retest_port(planning, port, way);
    for (size_t i = 0; i < evidence->failed_pair_count && has_room(planning); i++)
        if (evidence_has_priority(evidence, &evidence->failed_pairs[i]))
            repeat_link(planning, &evidence->failed_pairs[i]);
    /* Scattered rises of loss counters come from congestion, so those links pass without a retest.
     */
    for (size_t i = 0; i < evidence->failed_pair_count && has_room(planning); i++)
        if (evidence->failed_pairs[i].link.reason != REASON_LOSS_COUNTERS)
            repeat_link(planning, &evidence->failed_pairs[i]);
}

bool retest_plan(const struct retest_context *context, struct round *round)
{
    /* Few enough that the fabric is all but idle. */
    size_t limit = (context->matrix->host_count + 3) / 4;
    struct planning planning = {
        .context = context,
        .matrix = context->matrix,
        .evidence = context->evidence,
        .round = round,
        .limit = context->max_concurrent && context->max_concurrent < limit
                     ? context->max_concurrent
                     : limit,
        .taken = calloc(context->matrix->host_count, sizeof(bool)),
        .switches =
            calloc(context->map ? context->map->switch_count : 1, sizeof *planning.switches),
    };
    bool allocated = planning.taken && planning.switches;
    round->count = 0;
    for (planning.gave_up = allocated; round->count == 0 && planning.gave_up;) {
        planning.gave_up = false;
        fill(&planning);
    }
    free(planning.taken);
    free(planning.switches);
    return allocated;
}
