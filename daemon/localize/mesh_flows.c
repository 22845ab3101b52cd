#include "localize/mesh_flows.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/number.h"
#include "base/text.h"

#define SLOTS 64
#define MOST_COUNTED_PROBES 4096
/* Chance gives a surprise of S less often than once in e^S times. */
#define SLIGHT_SURPRISE 1.0
#define DOUBTFUL_SURPRISE 2.5
#define SURE_SURPRISE 9.0
/* With so many hits for each flow, it would show if half of the flows were spared. */
#define TELLING_HITS 2
/* A flow has recovered once it has been spared so many hits, at the rate that it had. */
#define SPARED_HITS 4
#define FAILING_RETRACE_S 60
/* Each further trace of a route with a silent hop waits four times as long. */
#define FIRST_RETRACE_S 2
#define MOST_RETRACE_STEPS 5

/* Records. */

void link_flows_clear(struct link_flows *flows)
{
    free(flows->place);
    free(flows->records);
    free(flows->routes);
    *flows = (struct link_flows){.to = flows->to};
}

/* NULL for none, and when out of memory. It takes `items`. */
static void *resized(void *items, size_t *count, size_t wanted, size_t size)
{
    if (*count == wanted)
        return items;
    void *copy = wanted ? calloc(wanted, size) : NULL;
    if (copy && items)
        memcpy(copy, items, (wanted < *count ? wanted : *count) * size);
    free(items);
    *count = copy ? wanted : 0;
    return copy;
}

void link_flows_set_place(struct link_flows *flows, const struct place *place)
{
    flows->place = resized(flows->place, &flows->place_count, place != NULL, sizeof *place);
    if (flows->place && place)
        *flows->place = *place;
}

bool link_flows_resize(struct link_flows *flows, size_t count, bool with_routes)
{
    size_t routes = with_routes ? count : 0;
    flows->records = resized(flows->records, &flows->record_count, count, sizeof *flows->records);
    flows->routes = resized(flows->routes, &flows->route_count, routes, sizeof *flows->routes);
    if (flows->record_count == count && flows->route_count == routes)
        return true;
    link_flows_clear(flows);
    return false;
}

void link_flows_add(struct link_flows *flows, size_t place, uint32_t label, uint16_t source_port,
                    struct flow_tally tally)
{
    struct flow_record *record = &flows->records[place];
    if (record->label != label || record->source_port != source_port) {
        *record = (struct flow_record){.label = label, .source_port = source_port};
        if (flows->routes)
            flows->routes[place] = (struct flow_route){0};
    }
    if (!tally.bursts)
        return;
    bool arrived =
        tally.lost_bursts < tally.bursts || (record->tried & ~record->hit[LOSS_OF_BURSTS] & 1);
    record->tried |= 1;
    record->hit[LOSS_OF_BURSTS] = (record->hit[LOSS_OF_BURSTS] & ~UINT64_C(1)) | !arrived;
    record->keeps_small = tally.lost_bursts ? tally.keeps_small : record->keeps_small;
    if (record->hit[LOSS_SCATTERED]) {
        unsigned halvings = record->probes > MOST_COUNTED_PROBES;
        record->probes = (record->probes >> halvings) + tally.probes;
        record->lost = (record->lost >> halvings) + tally.lost;
    } else {
        record->probes = record->lost = 0;
    }
    record->hit[LOSS_SCATTERED] |= tally.lost > 0;
}

void link_flows_set_blocked(struct link_flows *flows, unsigned reason)
{
    for (size_t i = 0; (reason || flows->blocked) && i < flows->record_count; i++) {
        struct flow_record *record = &flows->records[i];
        /* Once it opens, those that have yet to take their turn must not look dead. */
        record->tried = reason ? record->tried | 1 : 0;
        record->hit[LOSS_OF_BURSTS] = reason ? record->hit[LOSS_OF_BURSTS] | 1 : 0;
        record->hit[LOSS_SCATTERED] &= record->tried;
    }
    flows->blocked = reason;
}

void link_flows_age(struct link_flows *flows, int64_t slots)
{
    for (size_t i = 0; slots > 0 && i < flows->record_count; i++) {
        struct flow_record *record = &flows->records[i];
        uint64_t *masks[] = {&record->tried, &record->hit[0], &record->hit[1]};
        for (size_t mask = 0; mask < ARRAY_LENGTH(masks); mask++)
            *masks[mask] = slots < SLOTS ? *masks[mask] << slots : 0;
    }
}

/* Its last two tries were lost. */
static bool is_dead(const struct flow_record *record)
{
    uint64_t earlier = record->tried & (record->tried - 1);
    uint64_t last_two = record->tried ^ (earlier & (earlier - 1));
    return earlier && (record->hit[LOSS_OF_BURSTS] & last_two) == last_two;
}

/* It lost single probes more than once, and has not clearly stopped. */
static bool is_lossy(const struct flow_record *record)
{
    uint64_t hit = record->hit[LOSS_SCATTERED];
    int hits = __builtin_popcountll(hit);
    if (hits < 2)
        return false;
    uint64_t since_last = (hit & -hit) - 1;
    uint64_t since_first = UINT64_MAX >> __builtin_clzll(hit);
    double rate = hits / (__builtin_popcountll(record->tried & since_first & ~since_last) + 2.0);
    return rate * __builtin_popcountll(record->tried & since_last) < SPARED_HITS;
}

bool link_flows_has_failed(const struct link_flows *flows, size_t place, enum loss_kind kind)
{
    const struct flow_record *record = &flows->records[place];
    return flows->spared[kind] &&
           (kind == LOSS_SCATTERED ? is_lossy(record) : flows->blocked || is_dead(record));
}

/* Spread. */

/* A burst that was lost whole says nothing about single probes. */
static uint64_t slots_that_tell(const struct flow_record *record, enum loss_kind kind)
{
    return kind == LOSS_SCATTERED ? record->tried & ~record->hit[LOSS_OF_BURSTS] : record->tried;
}

// NOLINTBEGIN(bugprone-macro-parentheses): they declare their first arguments
#define FOR_EACH_RECORD(each, links, count)                                                        \
    for (size_t each##_link = 0; each##_link < (count); each##_link++)                             \
        for (const struct flow_record *each = (links)[each##_link]->records;                       \
             each && each < (links)[each##_link]->records + (links)[each##_link]->record_count;    \
             each++)
#define FOR_EACH_SLOT(each, mask)                                                                  \
    for (uint64_t each##_rest = (mask), each;                                                      \
         each##_rest && (each = (uint64_t)__builtin_ctzll(each##_rest), true);                     \
         each##_rest &= each##_rest - 1)
// NOLINTEND(bugprone-macro-parentheses)

struct slot_sums {
    double tried[SLOTS];
    double hit[SLOTS];
};

/* If each slot's hits fell on its flows at random, so many would have had none, with this variance.
 * The surprise at how many more there are is by Bennett's bound. Going slot by slot allows for loss
 * that comes and goes, and for flows that are new. */
static double surprise_at_spared(const struct link_flows *const *links, size_t count,
                                 enum loss_kind kind, const struct slot_sums *sums)
{
    double expected_in[SLOTS] = {0};
    double expected = 0;
    double variance = 0;
    double spared = 0;
    FOR_EACH_RECORD(record, links, count)
    {
        uint64_t slots = slots_that_tell(record, kind);
        double chance = 1;
        FOR_EACH_SLOT(slot, slots)
        chance *= 1 - sums->hit[slot] / sums->tried[slot];
        FOR_EACH_SLOT(slot, slots)
        expected_in[slot] += chance;
        expected += slots ? chance : 0;
        variance += chance * (1 - chance);
        spared += slots && !(record->hit[kind] & slots);
    }
    for (int slot = 0; slot < SLOTS; slot++)
        if (sums->hit[slot] < sums->tried[slot])
            variance -= expected_in[slot] * expected_in[slot] * sums->hit[slot] /
                        (sums->tried[slot] * (sums->tried[slot] - sums->hit[slot]));
    variance = fmax(variance, fmin(expected + 1e-9, 0.25));
    double excess = fmax(spared - expected, 0);
    return (variance + excess) * log1p(excess / variance) - excess;
}

enum spread link_flows_spread(const struct link_flows *const *links, size_t count,
                              enum loss_kind kind)
{
    struct slot_sums sums = {0};
    double flows = 0;
    double hits = 0;
    FOR_EACH_RECORD(record, links, count)
    {
        flows++;
        hits += __builtin_popcountll(record->hit[kind]);
    }
    if (hits < 3)
        return SPREAD_UNTOLD;
    FOR_EACH_RECORD(record, links, count)
    FOR_EACH_SLOT(slot, slots_that_tell(record, kind))
    {
        sums.tried[slot]++;
        sums.hit[slot] += (double)(record->hit[kind] >> slot & 1);
    }
    double surprise = surprise_at_spared(links, count, kind, &sums);
    if (surprise >= DOUBTFUL_SURPRISE)
        return surprise >= SURE_SURPRISE ? SPREAD_UNEVEN : SPREAD_DOUBTFUL;
    return hits < TELLING_HITS * flows || surprise >= SLIGHT_SURPRISE ? SPREAD_UNTOLD : SPREAD_EVEN;
}

/* NULL when it is not known. */
static const struct in6_addr *uplink_of(const struct link_flows *flows,
                                        const struct flow_record *record)
{
    size_t place = (size_t)(record - flows->records);
    const struct flow_route *route = place < flows->route_count ? &flows->routes[place] : NULL;
    return route && route->count > 2 && !IN6_IS_ADDR_UNSPECIFIED(&route->hops[1]) ? &route->hops[1]
                                                                                  : NULL;
}

double link_flows_chance_of_one_uplink(const struct link_flows *const *links, size_t count)
{
    const struct in6_addr *common = NULL;
    double hit = 0;
    double crossing = 0;
    double known = 0;
    FOR_EACH_RECORD(record, links, count)
    {
        const struct in6_addr *uplink = uplink_of(links[record_link], record);
        if (!uplink || !record->hit[LOSS_SCATTERED])
            continue;
        if (common && !IN6_ARE_ADDR_EQUAL(common, uplink))
            return 1;
        common = uplink;
        hit++;
    }
    FOR_EACH_RECORD(record, links, common ? count : 0)
    {
        const struct in6_addr *uplink = uplink_of(links[record_link], record);
        known += uplink != NULL;
        crossing += uplink && IN6_ARE_ADDR_EQUAL(common, uplink);
    }
    return common ? pow(crossing / known, hit - 1) : 1;
}

/* Routes. */

static bool is_complete(const struct flow_route *route)
{
    bool complete = route->count && !route->open_ended;
    for (int hop = 0; hop < route->count; hop++)
        complete &= !IN6_IS_ADDR_UNSPECIFIED(&route->hops[hop]);
    return complete;
}

bool flow_route_is_due(struct flow_route *route, bool fails, int64_t now_s)
{
    if (!fails)
        route->answered = route->traced_failing = 0;
    return (fails && !route->traced_failing) ||
           ((fails || !is_complete(route)) && now_s >= route->due_s);
}

bool flow_route_take(struct flow_route *route, const struct trace *trace, bool fails, int64_t now_s)
{
    bool changed = trace->count && !trace->open_ended && route->count && !route->open_ended &&
                   trace->count != route->count;
    for (int hop = 0; hop < trace->count; hop++)
        changed |= !IN6_IS_ADDR_UNSPECIFIED(&trace->hops[hop]) &&
                   !IN6_IS_ADDR_UNSPECIFIED(&route->hops[hop]) && hop + 1 < route->count &&
                   !IN6_ARE_ADDR_EQUAL(&trace->hops[hop], &route->hops[hop]);
    if (changed)
        *route = (struct flow_route){0};
    if (!route->count || (route->open_ended && trace->count)) {
        route->count = (uint8_t)number_max(trace->count, trace->open_ended ? route->count : 0);
        route->open_ended = trace->open_ended;
    }
    for (int hop = 0; hop < trace->count; hop++)
        if (!IN6_IS_ADDR_UNSPECIFIED(&trace->hops[hop])) {
            route->hops[hop] = trace->hops[hop];
            route->answered = fails ? (uint8_t)number_max(route->answered, hop + 1) : 0;
        }
    route->due_s =
        (uint32_t)(now_s + (fails ? FAILING_RETRACE_S : FIRST_RETRACE_S << 2 * route->traces));
    route->traces += route->traces < MOST_RETRACE_STEPS;
    route->traced_failing = fails;
    return changed;
}

struct trace flow_route_trace(const struct flow_route *route)
{
    struct trace trace = {.count = (uint8_t)number_min(route->count, TOPOLOGY_MAX_HOPS),
                          .open_ended = route->open_ended};
    memcpy(trace.hops, route->hops, sizeof trace.hops);
    return trace;
}
