#include "localize/mesh_judge.h"

#include <math.h>

#include "localize/mesh_fabric.h"
#include "localize/mesh_loss.h"

/* A wider fault waits this long, so that a faulty port can name itself first. So does a port on a
 * rail that has failed, whose ports come back one by one. */
#define BLOCKED_PATIENCE_NS (5 * NS_PER_S)
#define LOSS_PATIENCE_NS (10 * NS_PER_S)
/* A port's loss waits for newer summaries, since the peers may only have begun to share it. */
#define OWN_LOSS_PATIENCE_NS (2500 * NS_PER_MS)
/* Loss that may be the fabric's waits until the flows have had time to show where. */
#define FABRIC_PATIENCE_NS (120 * NS_PER_S)
#define DEAD_FLOWS_PATIENCE_NS (25 * NS_PER_S)
#define FRESH_PROOF_NS (1500 * NS_PER_MS)
/* A link that stays silent is asked about less often. */
#define LONG_SILENCE_NS (15 * NS_PER_S)
#define LONG_SILENCE_PERIOD_S 5
#define LOSS_PERIOD_S 2
#define NAMED_FABRIC_PERIOD_S 4
#define LASTING_PROOF_NS ((LONG_SILENCE_PERIOD_S + 2) * NS_PER_S)
#define REOPENED_NS (3 * NS_PER_S)
/* Loss has cleared when the probes that arrived would have lost 18 at its ratio, and each one that
 * was lost takes back a sixth of that. It then clears by chance about once in a million tries. */
#define HEALTHY 6.0
#define HEALTH_PER_SPARED_LOSS (1.0 / 3)
#define MEMORY_NS (600 * NS_PER_S)
#define LONGEST_HOLD_NS (300 * NS_PER_S)
#define COUNTER_QUIET_NS (15 * NS_PER_S)
#define QUIET_GAPS 8
#define CLEAN_S 10

/* Following a fault from its first sign to its end. */

static void name_fault(struct followed_fault *followed, struct mesh_fault fault, int64_t now_ns)
{
    int64_t gap_ns = now_ns - followed->seen_ns;
    bool returns = followed->cleared_ns && gap_ns < MEMORY_NS;
    *followed = (struct followed_fault){
        fault, .seen_ns = now_ns, .measured_ns = now_ns, .cleared_ns = followed->cleared_ns,
        .hold_ns = returns ? number_min(gap_ns * 3 / 2, LONGEST_HOLD_NS) : 0};
}

static void end_fault(struct followed_fault *followed, bool unproved, int64_t now_ns)
{
    *followed = (struct followed_fault){
        .unproved = unproved, .seen_ns = followed->seen_ns, .cleared_ns = now_ns};
}

/* `shown` is what the evidence shows now, which may be nothing. */
static void consider(struct followed_fault *followed, struct mesh_fault shown, int64_t patience_ns,
                     int64_t now_ns)
{
    const struct mesh_fault *fault = &followed->fault;
    bool is_news = !fault->reason || fault->reason != shown.reason ||
                   (fault->scope != shown.scope &&
                    (shown.scope != SCOPE_UNDECIDED || shown.doubt > FABRIC_DOUBT_SLIGHT));
    if (!shown.reason || !is_news) {
        followed->suspected_ns = 0;
        return;
    }
    if (!followed->suspected_ns || followed->suspected_scope != shown.scope)
        followed->suspected_ns = now_ns;
    followed->suspected_scope = shown.scope;
    if (shown.scope == SCOPE_PORT && !(fault->reason && fault->scope == SCOPE_RAIL))
        patience_ns = shown.reason == REASON_LOSS ? OWN_LOSS_PATIENCE_NS : 0;
    if (now_ns - followed->suspected_ns < patience_ns)
        return;
    if (fault->reason)
        followed->cleared_ns = 0;
    name_fault(followed, shown, now_ns);
}

/* Blocked links. */

static bool is_blocked(const struct mesh_link *link, enum way way, enum probe_size size,
                       int64_t within_ns, int64_t now_ns)
{
    int64_t proved_ns = link->blocked_ns[way][size];
    return link->live && proved_ns > link->heard_ns[way][size] && now_ns - proved_ns < within_ns &&
           !mesh_link_is_explained(link, way) &&
           (size == PROBE_SMALL || now_ns - link->heard_ns[way][PROBE_SMALL] < within_ns);
}

static struct mesh_fault blocked_fault(enum probe_size size, enum scope scope, int64_t since_ns)
{
    return (struct mesh_fault){size == PROBE_SMALL ? FAULT_RDMA_PATH_BLOCKED : FAULT_PATH_MTU,
                               scope,
                               .since_ns = since_ns,
                               .links = 1,
                               .links_failed = 1,
                               .loss_ratio = NAN};
}

static int64_t last_heard_ns(const struct mesh_link *link, enum way way, enum probe_size size)
{
    return number_max(link->heard_ns[way][size], link->begun_ns);
}

/* Whether the other ports of its leaf hear nobody either, or its traces get no further. That is a
 * dead rail unless a peer works with others, or one of those ports has such a peer. */
static bool is_cut_off(const struct mesh_evidence *port, enum way way, enum probe_size size,
                       bool has_reference, int64_t now_ns)
{
    unsigned mates = 0;
    unsigned working = 0;
    FOR_EACH_MESH_LINK (link, port) {
        const struct summary_way *mate = &link->peer.ways[way];
        if (!link->live || !mesh_link_is_on_leaf(port, link) || !link->peer.links ||
            mate->is_faulty || now_ns - link->summary_ns >= LASTING_PROOF_NS)
            continue;
        mates++;
        working += mate->passing[size] > 0;
        has_reference |= mate->leaf_is_dead;
    }
    return mates ? has_reference && !working : port->cut_off_ns != 0;
}

static struct mesh_fault blocked_port(struct mesh_evidence *port, enum way way,
                                      enum probe_size size, int64_t now_ns)
{
    uint32_t live = 0;
    uint32_t blocked = 0;
    uint32_t with_references = 0;
    uint32_t just_now = 0;
    uint32_t worked = 0;
    int64_t since_ns = 0;
    FOR_EACH_MESH_LINK (link, port) {
        if (mesh_link_passes(link, way, size, MESH_BLOCKED_NS, now_ns))
            return (struct mesh_fault){0};
        live += link->live && !link->guessed && !mesh_link_is_explained(link, way);
        if (!is_blocked(link, way, size, LASTING_PROOF_NS, now_ns))
            continue;
        blocked++;
        worked += link->heard_ns[WAY_SEND][PROBE_SMALL] || link->heard_ns[WAY_RECEIVE][PROBE_SMALL];
        /* When a rail comes back, a peer may hear others a moment before it hears this port. */
        int64_t alone_ns = link->alone_since_ns[way][size];
        with_references += alone_ns != 0;
        just_now += alone_ns && link->blocked_ns[way][size] - alone_ns >= PROBE_INTERVAL_NS &&
                    is_blocked(link, way, size, FRESH_PROOF_NS, now_ns);
        since_ns = number_max(since_ns, last_heard_ns(link, way, size));
    }
    int64_t *leaf_ns = &port->leaf_fails_ns[way][LOSS_OF_BURSTS];
    if (blocked && is_cut_off(port, way, size, with_references > 0, now_ns))
        *leaf_ns = now_ns;
    bool leaf_fails = mesh_leaf_fails(port, way, LOSS_OF_BURSTS, now_ns);
    bool own = just_now >= 2 && !leaf_fails && !port->awaits_trace;
    if (blocked < 2 || 2 * blocked < live ||
        (!own && ((with_references > 1 && !leaf_fails) || port->doubtful)))
        return (struct mesh_fault){0};
    struct mesh_fault fault = blocked_fault(size, own ? SCOPE_PORT : SCOPE_RAIL, since_ns);
    fault.critical = own || (port->reached && !leaf_fails);
    fault.scope = leaf_fails ? SCOPE_UNDECIDED : fault.scope;
    fault.doubt = leaf_fails ? FABRIC_DOUBT_LEAF : FABRIC_DOUBT_NONE;
    fault.never_worked = worked < 2;
    fault.links = live;
    fault.links_failed = blocked;
    return fault;
}

static struct mesh_fault blocked_link(const struct mesh_evidence *port,
                                      const struct mesh_link *link, enum way way,
                                      enum probe_size size, int64_t now_ns)
{
    struct mesh_fault fault = blocked_fault(size, SCOPE_PATH, last_heard_ns(link, way, size));
    if (!is_blocked(link, way, size, LASTING_PROOF_NS, now_ns) || port->doubtful)
        return (struct mesh_fault){0};
    bool alone[] = {true, !link->peer.links};
    bool well[] = {false, link->peer.ways[!way].passing[size] > 0};
    FOR_EACH_MESH_LINK (other, port) {
        struct loss_count count = mesh_link_total(other, way, SPAN_SHORT);
        /* All of its flows may happen to cross an uplink that others lose bursts on. */
        if (other != link && count.lost > count.scattered && mesh_link_crosses(port, link))
            fault.doubt = FABRIC_DOUBT_SLIGHT;
        alone[ROLE_LOCAL] &= other == link || !other->live;
        well[ROLE_LOCAL] |=
            other != link && mesh_link_passes(other, way, size, MESH_BLOCKED_NS, now_ns);
    }
    return mesh_scope_of_link(link, alone, well, &fault.scope) ? fault : (struct mesh_fault){0};
}

/* Of the whole port when `link` is NULL. */
static void follow_blocked(struct mesh_evidence *port, struct mesh_link *link, enum way way,
                           int64_t now_ns)
{
    struct way_faults *faults = link ? &link->faults[way] : &port->faults[way];
    struct followed_fault *followed = &faults->blocked;
    struct mesh_fault shown = {0};
    for (enum probe_size size = 0; size < 2 && !shown.reason; size++)
        shown = link ? blocked_link(port, link, way, size, now_ns)
                     : blocked_port(port, way, size, now_ns);
    if (shown.scope != SCOPE_PORT && shown.reason && !link &&
        mesh_port_is_excused(port, way, LOSS_OF_BURSTS)) {
        end_fault(followed, false, now_ns);
        return;
    }
    consider(followed, shown,
             shown.doubt == FABRIC_DOUBT_SLIGHT ? DEAD_FLOWS_PATIENCE_NS : BLOCKED_PATIENCE_NS,
             now_ns);
    if (!followed->fault.reason)
        return;
    enum probe_size size = followed->fault.reason == FAULT_PATH_MTU ? PROBE_FULL : PROBE_SMALL;
    bool passes = false;
    if (shown.reason == followed->fault.reason) {
        followed->fault.links = shown.links;
        followed->fault.links_failed = shown.links_failed;
    }
    FOR_EACH_MESH_LINK (each, port)
        passes |=
            (!link || each == link) && mesh_link_passes(each, way, size, MESH_BLOCKED_NS, now_ns);
    if (shown.reason || passes)
        followed->measured_ns = now_ns;
    if (!passes)
        followed->seen_ns = now_ns;
    followed->fault.paused = now_ns - followed->seen_ns > REOPENED_NS;
    if (now_ns - followed->seen_ns >= number_max(REOPENED_NS, followed->hold_ns) ||
        now_ns - followed->measured_ns >= MEMORY_NS) {
        end_fault(followed, !passes, now_ns);
        /* What was lost meanwhile is accounted for. */
        end_fault(&faults->loss, false, now_ns);
    }
}

/* Whether a port at either end, or the fabric, accounts for what the link shows. */
static bool is_accounted_for(const struct mesh_evidence *port, const struct mesh_link *link,
                             enum way way)
{
    return !link->live || mesh_link_is_explained(link, way) ||
           mesh_link_is_excused(link, way, LOSS_OF_BURSTS) ||
           mesh_link_is_excused(link, way, LOSS_SCATTERED) ||
           port->faults[way].blocked.fault.reason || port->faults[way].loss.fault.reason ||
           (way == WAY_RECEIVE && port->damage.fault.reason);
}

void mesh_judge_blocked(struct mesh_evidence *port, int64_t now_ns)
{
    for (enum way way = 0; way < 2; way++) {
        follow_blocked(port, NULL, way, now_ns);
        FOR_EACH_MESH_LINK (link, port)
            if (is_accounted_for(port, link, way))
                link->faults[way] = (struct way_faults){.loss.cleared_ns = now_ns};
            else
                follow_blocked(port, link, way, now_ns);
    }
}

/* Loss. */

/* The last second of the port's links, less those whose loss may have another cause. */
static struct loss_count latest_of(const struct mesh_evidence *port, enum way way)
{
    struct loss_count sum = {0};
    const struct mesh_link *worst = NULL;
    unsigned count = 0;
    FOR_EACH_MESH_LINK (link, port) {
        if (!link->live || mesh_link_is_explained(link, way) ||
            mesh_link_is_excused(link, way, LOSS_SCATTERED))
            continue;
        loss_count_add(&sum, link->latest[way]);
        count++;
        if (!worst ||
            link->loss[way].totals[SPAN_LONG].lost > worst->loss[way].totals[SPAN_LONG].lost)
            worst = link;
    }
    return count > 3 ? loss_count_since(sum, worst->latest[way]) : sum;
}

static void follow_loss(const struct mesh_evidence *port, struct followed_fault *followed,
                        struct mesh_fault shown, struct loss_count latest, int64_t now_ns)
{
    struct mesh_fault *fault = &followed->fault;
    bool waits =
        shown.doubt == FABRIC_DOUBT_SLIGHT || (shown.doubt && port->place.id[0] && !fault->reason);
    consider(followed, shown, waits ? FABRIC_PATIENCE_NS : LOSS_PATIENCE_NS, now_ns);
    if (!fault->reason)
        return;
    double lost = fault->scope == SCOPE_PORT ? latest.scattered : latest.lost;
    if (lost > 0 && shown.reason && shown.scope == fault->scope) {
        shown.since_ns = fault->since_ns;
        shown.critical |= fault->critical && !shown.congested;
        *fault = shown;
    }
    double spared = fault->loss_ratio * latest.probes;
    followed->health = fmax(followed->health + fmin(spared * HEALTH_PER_SPARED_LOSS, 1) - lost, 0);
    followed->health = fmin(followed->health, HEALTHY);
    if (latest.probes)
        followed->measured_ns = now_ns;
    if (followed->health <= 0)
        followed->seen_ns = now_ns;
    fault->paused = followed->health >= HEALTHY;
    bool unproved = now_ns - followed->measured_ns >= MEMORY_NS;
    if (unproved ||
        (followed->health >= HEALTHY && now_ns - followed->seen_ns >= followed->hold_ns))
        end_fault(followed, unproved, now_ns);
}

static void follow_port_loss(struct mesh_evidence *port, enum way way, int64_t now_ns)
{
    struct followed_fault *own = &port->faults[way].loss;
    struct mesh_fault shown = mesh_loss_of_port(port, way, own->cleared_ns, now_ns);
    if (shown.doubt == FABRIC_DOUBT_LEAF)
        port->leaf_fails_ns[way][LOSS_SCATTERED] = now_ns;
    bool is_excused =
        mesh_port_is_excused(port, way, LOSS_SCATTERED) ||
        (own->fault.scope != SCOPE_PORT && mesh_port_is_excused(port, way, LOSS_OF_BURSTS));
    if (is_excused && !(shown.reason && shown.scope == SCOPE_PORT))
        *own = (struct followed_fault){.cleared_ns = own->cleared_ns};
    else
        follow_loss(port, own, shown, latest_of(port, way), now_ns);
}

/* Counters. */

static void follow_damage(struct mesh_evidence *port, int64_t now_ns)
{
    struct followed_fault *followed = &port->damage;
    const struct loss_window *window = &port->counters[PORT_DAMAGE];
    consider(followed, mesh_damage_of_port(port, followed->cleared_ns, now_ns), 0, now_ns);
    if (!followed->fault.reason)
        return;
    uint32_t rise = window->slots[SPAN_SHORT][0].lost;
    if (rise && followed->seen_ns != now_ns) {
        followed->fault.count += rise;
        followed->hold_ns = number_max(followed->hold_ns, 2 * (now_ns - followed->seen_ns));
        followed->seen_ns = now_ns;
    }
    /* A counter that rises seldom must be quiet for longer. */
    double gap_ns = (double)(followed->seen_ns - followed->fault.since_ns) / followed->fault.count;
    int64_t quiet_ns = number_max(followed->hold_ns, (int64_t)(QUIET_GAPS * gap_ns));
    if (now_ns - followed->seen_ns >= number_clamp(quiet_ns, COUNTER_QUIET_NS, MEMORY_NS))
        end_fault(followed, false, now_ns);
}

/* Two flaps stand while the window has both. One is told for a moment, so that the history has it,
 * unless it was long enough to be seen as a port that is down. */
static void follow_flaps(struct mesh_evidence *port, int64_t now_ns)
{
    struct followed_fault *followed = &port->flaps;
    const struct loss_window *window = &port->counters[PORT_FLAPS];
    uint32_t flaps = window->totals[SPAN_LONG].lost;
    if (window->slots[SPAN_SHORT][0].lost)
        followed->seen_ns = now_ns;
    if (port->is_down)
        followed->seen_ns = 0;
    int64_t age_ns = followed->seen_ns ? now_ns - followed->seen_ns : 0;
    if (flaps < 2 && (age_ns < REOPENED_NS || age_ns >= COUNTER_QUIET_NS))
        followed->fault = (struct mesh_fault){0};
    else if (!followed->fault.reason)
        followed->fault = (struct mesh_fault){REASON_LINK_FLAP, SCOPE_PORT,
                                              .since_ns = now_ns - age_ns, .loss_ratio = NAN};
}

void mesh_judge(struct mesh_evidence *port, int64_t now_ns)
{
    follow_flaps(port, now_ns);
    follow_damage(port, now_ns);
    for (enum way way = 0; way < 2; way++)
        if (!port->faults[way].blocked.fault.reason)
            follow_port_loss(port, way, now_ns);
    mesh_judge_blocked(port, now_ns);
    for (enum way way = 0; way < 2; way++)
        FOR_EACH_MESH_LINK (link, port) {
            struct followed_fault *own = &link->faults[way].loss;
            if (!is_accounted_for(port, link, way) && !link->faults[way].blocked.fault.reason)
                follow_loss(port, own, mesh_loss_of_link(port, link, way, own->cleared_ns, now_ns),
                            link->latest[way], now_ns);
        }
}

/* Verdicts. */

/* The graver, the higher. */
static int rank_of(const struct mesh_fault *fault)
{
    static const int ranks[REASON_COUNT] = {
        [REASON_DAMAGE_COUNTERS] = 1,  [REASON_LOSS] = 2,
        [REASON_LINK_FLAP] = 3,        [FAULT_PATH_MTU] = 4,
        [FAULT_RDMA_PATH_BLOCKED] = 5,
    };
    return fault->reason ? 4 * ranks[fault->reason] + 32 * fault->critical +
                               2 * (fault->scope == SCOPE_PORT) + (fault->scope == SCOPE_PATH)
                         : 0;
}

static void weigh(struct mesh_verdict *verdict, const struct mesh_fault *fault, unsigned ways)
{
    struct mesh_fault *worst = &verdict->fault;
    bool same = fault->reason && fault->reason == worst->reason && fault->scope == worst->scope;
    int64_t since_ns = same ? number_min(fault->since_ns, worst->since_ns) : fault->since_ns;
    if (rank_of(fault) > rank_of(worst))
        *worst = *fault;
    else if (!same)
        return;
    verdict->ways = same ? verdict->ways | ways : ways;
    worst->since_ns = since_ns;
}

static struct mesh_verdict verdict_of(const struct way_faults faults[2])
{
    struct mesh_verdict verdict = {0};
    for (enum way way = 0; way < 2; way++) {
        weigh(&verdict, &faults[way].blocked.fault, 1U << way);
        weigh(&verdict, &faults[way].loss.fault, 1U << way);
    }
    return verdict;
}

struct mesh_verdict mesh_port_verdict(const struct mesh_evidence *port)
{
    struct mesh_verdict verdict = verdict_of(port->faults);
    weigh(&verdict, &port->flaps.fault, WAYS_BOTH);
    weigh(&verdict, &port->damage.fault, WAYS_RECEIVE);
    return verdict;
}

struct mesh_verdict mesh_link_verdict(const struct mesh_link *link)
{
    return verdict_of(link->faults);
}

bool mesh_port_is_blocked(const struct mesh_evidence *port, enum way way)
{
    const struct mesh_fault *fault = &port->faults[way].blocked.fault;
    return fault->reason == FAULT_RDMA_PATH_BLOCKED && fault->scope == SCOPE_PORT &&
           !fault->never_worked;
}

bool mesh_port_is_unproved(const struct mesh_evidence *port)
{
    bool unproved = false;
    for (enum way way = 0; way < 2; way++)
        unproved |= port->faults[way].blocked.unproved || port->faults[way].loss.unproved;
    return unproved;
}

bool mesh_wants_summary(const struct mesh_evidence *port, const struct mesh_link *link,
                        int64_t now_ns)
{
    int64_t now_s = port->counters[PORT_FLAPS].now_s;
    int64_t silence_ns = mesh_link_silence_ns(link, now_ns);
    if (port->is_troubled &&
        now_s % (mesh_fabric_has_named(port) ? NAMED_FABRIC_PERIOD_S : LOSS_PERIOD_S) == 0)
        return true;
    if (silence_ns >= MESH_BLOCKED_NS)
        return silence_ns < LONG_SILENCE_NS || now_s % LONG_SILENCE_PERIOD_S == 0;
    return now_s % LOSS_PERIOD_S == 0 && mesh_loss_is_in_question(port, link);
}

bool mesh_link_is_clean(const struct mesh_link *link, int64_t now_ns)
{
    for (enum way way = 0; way < 2; way++) {
        struct loss_count lately = {0};
        for (int i = 0; i < CLEAN_S; i++)
            loss_count_add(&lately, link->loss[way].slots[SPAN_SHORT][i]);
        if (!lately.probes || lately.lost ||
            !mesh_link_passes(link, way, PROBE_FULL, MESH_BLOCKED_NS, now_ns))
            return false;
    }
    return true;
}
