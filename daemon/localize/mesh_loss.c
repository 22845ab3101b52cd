#include "localize/mesh_loss.h"

#include <math.h>

#include "localize/statistics.h"

/* An older summary may be from before a fault that the peer shares. */
#define FRESH_NS (4 * NS_PER_S)
/* A reference port loses at most this share of the ratio in question. */
#define REFERENCE_SHARE 0.25
#define PATH_SHARE 0.125
#define TELLING_LOSSES 3
#define RAIL_RATIO 0.001
#define CRITICAL_RATIO 0.005
/* Its flows have all the history that they keep by then, however seldom they are tried. */
#define SURE_NS (150 * NS_PER_S)
#define DAMAGE_TIMES_THE_PEERS 10

/* What it takes to be a fault. Both limits must be met, with no slot giving more than its share, so
 * that one short mishap is none. */
struct loss_rule {
    double fewest;
    double ratio;
    double slots;
};

static const struct loss_rule loss_rules[] = {{10, 0.003, 5}, {24, 0.0005, 6}}; /* by enum span */
static const struct loss_rule damage_rule = {10, 0, 3};

/* One question about the windows of one way. */
struct question {
    enum way way;
    enum span span;
    bool scattered; /* leave out whole bursts, which one bad path of several loses too */
    int64_t after_ns;
    int64_t now_ns;
};

/* The sum of some windows. */
struct pool {
    double lost_by_slot[WINDOW_SLOTS];
    double probes_by_slot[WINDOW_SLOTS];
    double lost;
    double probes;
};

static double lost_of(const struct question *question, struct loss_count count)
{
    return question->scattered ? count.scattered : count.lost;
}

static int slots_in_question(const struct question *question, const struct loss_window *window)
{
    return question->after_ns
               ? loss_window_slots_after(window, question->span, question->after_ns / NS_PER_S)
               : WINDOW_SLOTS;
}

static void pool_add_slot(struct pool *pool, const struct question *question, int slot,
                          struct loss_count count)
{
    pool->lost_by_slot[slot] += lost_of(question, count);
    pool->probes_by_slot[slot] += count.probes;
    pool->lost += lost_of(question, count);
    pool->probes += count.probes;
}

static void pool_add(struct pool *pool, const struct question *question,
                     const struct mesh_link *link)
{
    int slots = slots_in_question(question, &link->loss[question->way]);
    for (int i = 0; i < slots; i++)
        pool_add_slot(pool, question, i, mesh_link_slot(link, question->way, question->span, i));
}

static struct pool pool_of(const struct question *question, const struct mesh_link *link)
{
    struct pool pool = {0};
    pool_add(&pool, question, link);
    return pool;
}

static bool breaks_rule(const struct pool *pool, const struct loss_rule *rule)
{
    double needed = fmax(rule->fewest, rule->ratio * pool->probes);
    double counted = 0;
    for (int i = 0; i < WINDOW_SLOTS; i++)
        counted += fmin(pool->lost_by_slot[i], ceil(needed / rule->slots));
    return counted >= needed;
}

/* Its ratio is that since its first loss, since the window may reach back to before the fault. */
static struct mesh_fault describe(const struct pool *pool, const struct question *question,
                                  unsigned reason, enum scope scope)
{
    int oldest = WINDOW_SLOTS - 1;
    double probes = pool->probes;
    for (; oldest > 0 && pool->lost_by_slot[oldest] <= 0; oldest--)
        probes -= pool->probes_by_slot[oldest];
    return (struct mesh_fault){
        reason, scope,
        .since_ns = question->now_ns - (oldest + 1) * window_slot_s(question->span) * NS_PER_S,
        .loss_ratio = probes > 0 ? pool->lost / probes : 0, .count = pool->lost};
}

/* Whether a port does so well with others that it cannot account for this ratio. */
static bool does_well(const struct question *question, struct loss_count others, double ratio,
                      double share)
{
    double expected = ratio * others.probes;
    return expected >= TELLING_LOSSES && lost_of(question, others) <= share * expected;
}

static bool has_summary(const struct mesh_link *link, int64_t now_ns)
{
    return link->summary_ns && (!link->live || now_ns - link->summary_ns < FRESH_NS);
}

static bool is_congested(const struct mesh_evidence *port, enum span span)
{
    return port->counters[PORT_CONGESTION].totals[span].lost > 0 &&
           !port->counters[PORT_DAMAGE].totals[span].lost;
}

/* Gives SCOPE_PORT when most of the port's links share its loss and their peers are reference
 * ports. It gives SCOPE_RAIL when that takes in peers that lose with others too. */
static struct mesh_fault weigh_links(const struct mesh_evidence *port,
                                     const struct question *question)
{
    enum way way = question->way;
    struct pool all = {0};
    FOR_EACH_MESH_LINK (link, port)
        if (!mesh_link_is_explained(link, way))
            pool_add(&all, question, link);
    if (all.lost < loss_rules[question->span].fewest)
        return (struct mesh_fault){0};

    double ratio = all.lost / all.probes;
    for (int wide = 0; wide < (ratio >= RAIL_RATIO ? 2 : 1); wide++) {
        struct pool telling = {0};
        double shared_probes = 0;
        uint32_t links = 0;
        uint32_t sharers = 0;
        FOR_EACH_MESH_LINK (link, port) {
            struct pool own = pool_of(question, link);
            struct loss_count others = link->peer.ways[!way].spans[question->span];
            bool shares = own.lost >= REFERENCE_SHARE * ratio * own.probes;
            bool tells = has_summary(link, question->now_ns) &&
                         (does_well(question, others, ratio, REFERENCE_SHARE) ||
                          (wide && lost_of(question, others) >= TELLING_LOSSES));
            if (mesh_link_is_explained(link, way) || own.probes <= 0 || (shares && !tells))
                continue;
            pool_add(&telling, question, link);
            links++;
            sharers += shares;
            shared_probes += shares ? own.probes : 0;
        }
        if (sharers < 2 || 2 * shared_probes <= all.probes ||
            !breaks_rule(&telling, &loss_rules[question->span]))
            continue;
        struct mesh_fault fault =
            describe(&telling, question, REASON_LOSS, wide ? SCOPE_RAIL : SCOPE_PORT);
        fault.links = links;
        fault.links_failed = sharers;
        fault.congested = is_congested(port, question->span);
        return fault;
    }
    return (struct mesh_fault){0};
}

static double total_lost(const struct mesh_evidence *port, enum way way, enum span span)
{
    double lost = 0;
    FOR_EACH_MESH_LINK (link, port)
        lost += mesh_link_is_explained(link, way) ? 0 : mesh_link_total(link, way, span).lost;
    return lost;
}

/* By a margin that chance does not give, since the question is asked every second. */
static bool is_grave(const struct mesh_fault *fault)
{
    double probes = fault->count / fault->loss_ratio;
    return fault->count - 3 * sqrt(fault->count) >= CRITICAL_RATIO * probes;
}

enum leaf_word {
    LEAF_IS_SILENT,
    LEAF_SHARES_IT,
    LEAF_WORKS,        /* with other leaves, */
    LEAF_SEES_IT_HERE, /* and the port also loses where no uplink is crossed */
};

/* What the other ports of its leaf say to a port's loss. They send as many probes through the same
 * uplinks, so they can tell as soon as the port does. */
static enum leaf_word ask_leaf(const struct mesh_evidence *port, const struct question *question)
{
    struct pool all = {0};
    struct pool within = {0};
    FOR_EACH_MESH_LINK (link, port)
        if (!mesh_link_is_explained(link, question->way))
            pool_add(&all, question, link);
    double ratio = all.lost / all.probes;
    bool shares = false;
    bool works = false;
    FOR_EACH_MESH_LINK (link, port) {
        const struct summary_way *mate = &link->peer.ways[question->way];
        struct loss_count others = mate->spans[question->span];
        if (!link->live || !mesh_link_is_on_leaf(port, link) ||
            !has_summary(link, question->now_ns) || mate->is_faulty)
            continue;
        bool is_well = !mate->leaf_is_lossy && does_well(question, others, ratio, PATH_SHARE);
        if (is_well && !mesh_link_is_explained(link, question->way))
            pool_add(&within, question, link);
        works |= is_well && !mate->fabric_is_lossy;
        shares |= mate->fabric_is_lossy ||
                  (lost_of(question, others) >= TELLING_LOSSES &&
                   lost_of(question, others) >= REFERENCE_SHARE * ratio * others.probes);
    }
    if (within.lost >= TELLING_LOSSES && within.lost >= REFERENCE_SHARE * ratio * within.probes)
        return LEAF_SEES_IT_HERE;
    return works ? LEAF_WORKS : shares ? LEAF_SHARES_IT : LEAF_IS_SILENT;
}

static enum fabric_doubt doubt_of_spread(enum spread spread)
{
    if (spread < SPREAD_DOUBTFUL)
        return FABRIC_DOUBT_NONE;
    return spread == SPREAD_UNEVEN ? FABRIC_DOUBT_FLOWS : FABRIC_DOUBT_SLIGHT;
}

static struct mesh_fault own_loss(const struct mesh_evidence *port, enum way way, int64_t after_ns,
                                  int64_t now_ns)
{
    const struct mesh_fault *named = &port->faults[way].loss.fault;
    struct mesh_fault own = {0};
    for (enum span span = 0; span < 2; span++) {
        if (total_lost(port, way, span) < loss_rules[span].fewest)
            continue;
        struct question question = {way, span, true, after_ns, now_ns};
        struct mesh_fault fault = weigh_links(port, &question);
        if (fault.scope != SCOPE_PORT)
            continue;
        enum spread spread = mesh_port_spread(port, way, LOSS_SCATTERED, true, now_ns);
        enum leaf_word leaf = ask_leaf(port, &question);
        if (leaf == LEAF_SHARES_IT)
            fault.doubt = FABRIC_DOUBT_LEAF;
        else if (leaf == LEAF_IS_SILENT || (leaf == LEAF_WORKS && spread == SPREAD_UNEVEN))
            fault.doubt = doubt_of_spread(spread);
        /* A node is drained only once an uplink would have shown. */
        bool is_sure =
            leaf == LEAF_SEES_IT_HERE || spread == SPREAD_EVEN ||
            (spread == SPREAD_UNTOLD && named->reason && now_ns - named->since_ns >= SURE_NS);
        own = own.reason ? own : fault;
        own.critical |= is_grave(&fault) && !own.congested && is_sure &&
                        (!port->minor || port->counters[PORT_DAMAGE].totals[span].lost);
    }
    own.scope = own.doubt ? SCOPE_UNDECIDED : own.scope;
    own.critical &= !own.doubt;
    return own;
}

/* A leaf with a large share of the fleet's ports leaves them no reference, as a lossy rail does.
 * But then the peers on other leaves do not lose on all their flows. */
static bool is_leafs_loss(const struct mesh_evidence *port, struct question question)
{
    unsigned crossing = 0;
    unsigned spared = 0;
    FOR_EACH_MESH_LINK (link, port)
        if (link->live && mesh_link_crosses(port, link)) {
            crossing++;
            spared += has_summary(link, question.now_ns) &&
                      link->peer.ways[!question.way].spared[LOSS_SCATTERED];
        }
    question.scattered = true;
    return 2 * spared > crossing && ask_leaf(port, &question) == LEAF_SHARES_IT;
}

struct mesh_fault mesh_loss_of_port(const struct mesh_evidence *port, enum way way,
                                    int64_t after_ns, int64_t now_ns)
{
    struct mesh_fault fault = own_loss(port, way, after_ns, now_ns);
    for (enum span span = 0; span < 2 && !fault.reason; span++) {
        if (total_lost(port, way, span) < loss_rules[span].fewest)
            continue;
        struct question question = {way, span, false, after_ns, now_ns};
        fault = weigh_links(port, &question);
        if (fault.scope == SCOPE_RAIL && is_leafs_loss(port, question)) {
            fault.scope = SCOPE_UNDECIDED;
            fault.doubt = FABRIC_DOUBT_LEAF;
            break;
        }
        /* A rail's fault shows both ways. Two bad peers in a small fleet show in one. */
        question.way = !way;
        if (fault.scope == SCOPE_PORT)
            fault.scope = SCOPE_UNDECIDED;
        else if (fault.reason && !weigh_links(port, &question).reason)
            fault = (struct mesh_fault){0};
        for (enum loss_kind kind = 0; fault.reason && port->place.id[0] && kind < 2; kind++)
            if (mesh_port_spread(port, way, kind, true, now_ns) >= SPREAD_DOUBTFUL)
                fault.doubt = FABRIC_DOUBT_SLIGHT;
    }
    return fault;
}

bool mesh_scope_of_link(const struct mesh_link *link, const bool alone[2], const bool well[2],
                        enum scope *scope)
{
    *scope = alone[ROLE_LOCAL] ? SCOPE_UNDECIDED : SCOPE_PATH;
    if (alone[ROLE_LOCAL])
        return alone[ROLE_REMOTE] ? link->reports : well[ROLE_REMOTE];
    return well[ROLE_LOCAL] && well[ROLE_REMOTE] && link->reports;
}

struct mesh_fault mesh_loss_of_link(const struct mesh_evidence *port, const struct mesh_link *link,
                                    enum way way, int64_t after_ns, int64_t now_ns)
{
    for (enum span span = 0; span < 2 && has_summary(link, now_ns); span++) {
        if (mesh_link_total(link, way, span).lost < loss_rules[span].fewest)
            continue;
        struct question question = {way, span, false, after_ns, now_ns};
        struct pool pool = pool_of(&question, link);
        if (!breaks_rule(&pool, &loss_rules[span]))
            continue;
        struct loss_count others[] = {mesh_summarize(port, link, now_ns).ways[way].spans[span],
                                      link->peer.ways[!way].spans[span]};
        bool alone[2];
        bool well[2];
        for (int end = 0; end < 2; end++) {
            alone[end] = !others[end].probes;
            well[end] = does_well(&question, others[end], pool.lost / pool.probes, PATH_SHARE);
        }
        struct mesh_fault fault = describe(&pool, &question, REASON_LOSS, SCOPE_PATH);
        fault.links = fault.links_failed = 1;
        fault.congested = is_congested(port, span);
        const struct link_flows *flows = mesh_link_flows(port, link, way, now_ns);
        for (enum loss_kind kind = 0; flows && mesh_link_crosses(port, link) && kind < 2; kind++)
            if (link_flows_spread(&flows, 1, kind) >= SPREAD_DOUBTFUL)
                fault.doubt = FABRIC_DOUBT_SLIGHT;
        if (mesh_scope_of_link(link, alone, well, &fault.scope))
            return fault;
    }
    return (struct mesh_fault){0};
}

/* NaN while its peers have yet to tell. */
static double usual_damage(const struct mesh_evidence *port, int64_t now_ns)
{
    float rises[2 * CONFIG_MAX_MESH_PEERS];
    size_t count = 0;
    size_t live = 0;
    FOR_EACH_MESH_LINK (link, port) {
        live += link->live;
        if (link->live && has_summary(link, now_ns) && count < ARRAY_LENGTH(rises))
            rises[count++] = (float)link->peer.damage;
    }
    if (2 * count < live)
        return NAN;
    return count ? statistics_at_rank(rises, count, (count - 1) / 2) : 0;
}

struct mesh_fault mesh_damage_of_port(const struct mesh_evidence *port, int64_t after_ns,
                                      int64_t now_ns)
{
    const struct loss_window *window = &port->counters[PORT_DAMAGE];
    double rise = window->totals[SPAN_LONG].lost;
    for (enum span span = 0; span < 2 && rise >= damage_rule.fewest; span++) {
        struct question question = {.span = span, .after_ns = after_ns, .now_ns = now_ns};
        struct pool pool = {0};
        for (int i = 0; i < slots_in_question(&question, window); i++)
            pool_add_slot(&pool, &question, i, window->slots[span][i]);
        if (breaks_rule(&pool, &damage_rule) &&
            rise > DAMAGE_TIMES_THE_PEERS * usual_damage(port, now_ns))
            return describe(&pool, &question, REASON_DAMAGE_COUNTERS, SCOPE_PORT);
    }
    return (struct mesh_fault){0};
}

bool mesh_loss_is_in_question(const struct mesh_evidence *port, const struct mesh_link *link)
{
    const struct loss_count *damage = port->counters[PORT_DAMAGE].totals;
    if (damage[SPAN_SHORT].lost && 2 * damage[SPAN_LONG].lost >= damage_rule.fewest)
        return true;
    for (enum way way = 0; way < 2; way++)
        for (enum span span = 0; span < 2; span++)
            if (mesh_link_total(link, way, span).lost &&
                3 * total_lost(port, way, span) >= 2 * loss_rules[span].fewest &&
                total_lost(port, way, SPAN_SHORT) > 0)
                return true;
    return false;
}
