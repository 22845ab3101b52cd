#include "localize/mesh_evidence.h"

#include <stdlib.h>
#include <string.h>

#define TOLD_FRESH_NS (10 * NS_PER_S)
#define DOUBTFUL_CHANCE 0.02

static int64_t silence_of(const struct link_account *account, enum probe_size size)
{
    int64_t ago_ns = account->heard_ago_ns[size];
    return ago_ns < 0 ? account->listened_ns : number_min(ago_ns, account->listened_ns);
}

void mesh_link_compare(struct mesh_link *link, const struct link_account *own,
                       const struct link_account *peer, int64_t asked_ns, int64_t now_ns)
{
    int64_t doubt_ns = now_ns - asked_ns;
    for (enum probe_size size = 0; size < 2; size++) {
        int64_t *heard_ns = &link->heard_ns[WAY_SEND][size];
        int64_t in_vain_ns[] = {number_min(own->sent_ns[size] - doubt_ns, silence_of(peer, size)),
                                number_min(peer->sent_ns[size], silence_of(own, size) - doubt_ns)};
        if (peer->heard_ago_ns[size] >= 0)
            *heard_ns = number_max(*heard_ns, asked_ns - peer->heard_ago_ns[size]);
        link->guessed &= own->heard_ago_ns[size] < 0 && peer->heard_ago_ns[size] < 0;
        for (enum way way = 0; way < 2; way++) {
            bool is_blocked = in_vain_ns[way] >= MESH_BLOCKED_NS && !link->guessed &&
                              !(size == PROBE_FULL && link->blocked_ns[way][PROBE_SMALL]);
            int64_t *since_ns = &link->alone_since_ns[way][size];
            if (!is_blocked || !link->peer.ways[!way].passing[size])
                *since_ns = 0;
            else if (*since_ns <= link->heard_ns[way][size])
                *since_ns = now_ns;
            link->blocked_ns[way][size] = is_blocked ? now_ns : 0;
        }
    }
}

int64_t mesh_link_silence_ns(const struct mesh_link *link, int64_t now_ns)
{
    int64_t heard_ns = now_ns;
    for (enum way way = 0; way < 2; way++)
        for (int size = 0; size < (link->under_test ? 1 : 2); size++)
            heard_ns = number_min(heard_ns, link->heard_ns[way][size]);
    return now_ns - number_max(heard_ns, link->begun_ns);
}

int mesh_compare_leaves(const struct place *one, const struct place *other)
{
    for (int source = TOPOLOGY_SOURCE_COUNT - 1; one && other && source > 0; source--)
        if (one->ids[source] && other->ids[source])
            return one->ids[source] == other->ids[source] ? 1 : -1;
    return 0;
}

struct place mesh_place_here(const struct place *place, const struct topology *topology)
{
    struct place here = *place;
    const char *name = topology && here.in_topology && here.in_topology <= topology->switch_count
                           ? topology->switches[here.in_topology - 1].name
                           : NULL;
    /* Its name may have had a rail or a domain added. */
    bool extended = name && strncmp(name, here.name, strlen(name)) == 0 &&
                    strchr("/ ", here.name[strlen(name)]);
    if (!name || (!extended && !place_same_name(name, here.name)))
        here.in_topology = 0;
    return here;
}

bool mesh_link_is_on_leaf(const struct mesh_evidence *port, const struct mesh_link *link)
{
    return mesh_compare_leaves(&port->place, link->sent.place) > 0;
}

bool mesh_link_crosses(const struct mesh_evidence *port, const struct mesh_link *link)
{
    return mesh_compare_leaves(&port->place, link->sent.place) < 0;
}

bool mesh_port_is_excused(const struct mesh_evidence *port, enum way way, enum loss_kind kind)
{
    FOR_EACH_MESH_LINK (link, port)
        if (mesh_link_is_excused(link, way, kind))
            return true;
    return false;
}

struct loss_count mesh_link_slot(const struct mesh_link *link, enum way way, enum span span,
                                 int slot)
{
    const struct loss_window *window = &link->loss[way];
    const int64_t *excused_s = link->excused_s[way];
    struct loss_count count = window->slots[span][slot];
    if (excused_s[LOSS_SCATTERED] &&
        slot >= loss_window_slots_after(window, span, excused_s[LOSS_SCATTERED]))
        return (struct loss_count){0};
    if (excused_s[LOSS_OF_BURSTS] &&
        slot >= loss_window_slots_after(window, span, excused_s[LOSS_OF_BURSTS]))
        return (struct loss_count){count.probes - (count.lost - count.scattered), count.scattered,
                                   count.scattered};
    return count;
}

struct loss_count mesh_link_total(const struct mesh_link *link, enum way way, enum span span)
{
    struct loss_count sum = {0};
    if (!link->excused_s[way][LOSS_OF_BURSTS] && !link->excused_s[way][LOSS_SCATTERED])
        return link->loss[way].totals[span];
    for (int slot = 0; slot < WINDOW_SLOTS; slot++)
        loss_count_add(&sum, mesh_link_slot(link, way, span, slot));
    return sum;
}

const struct link_flows *mesh_link_flows(const struct mesh_evidence *port,
                                         const struct mesh_link *link, enum way way, int64_t now_ns)
{
    if (way == WAY_SEND)
        return &link->sent;
    for (size_t i = 0; now_ns - link->told_ns < TOLD_FRESH_NS && i < link->told_count; i++)
        if (link->told[i].to == port->key)
            return &link->told[i];
    return NULL;
}

void mesh_link_take_told(struct mesh_link *link, struct link_flows *told, size_t count,
                         int64_t now_ns)
{
    for (size_t i = 0; i < link->told_count; i++)
        link_flows_clear(&link->told[i]);
    free(link->told);
    link->told = told;
    link->told_count = count;
    link->told_ns = now_ns;
}

enum spread mesh_port_spread(const struct mesh_evidence *port, enum way way, enum loss_kind kind,
                             bool unexcused, int64_t now_ns)
{
    const struct link_flows *links[MESH_MAX_LINKS];
    size_t count = 0;
    FOR_EACH_MESH_LINK (link, port)
        if (link->live && !mesh_link_is_explained(link, way) && count < ARRAY_LENGTH(links) &&
            !(unexcused && mesh_link_is_excused(link, way, kind)) &&
            (links[count] = mesh_link_flows(port, link, way, now_ns)))
            count++;
    enum spread spread = link_flows_spread(links, count, kind);
    if (kind != LOSS_SCATTERED || spread != SPREAD_UNTOLD)
        return spread;
    /* Routes raise a doubt sooner. Each sender knows a switch by another address. */
    double chance = way == WAY_SEND ? link_flows_chance_of_one_uplink(links, count) : 1;
    for (size_t i = 0; way == WAY_RECEIVE && i < count; i++)
        chance *= link_flows_chance_of_one_uplink(&links[i], 1);
    return chance < DOUBTFUL_CHANCE ? SPREAD_DOUBTFUL : spread;
}

/* One bad peer or path must not keep a port from being a reference for its other peers. */
static struct loss_count sum_others(const struct mesh_evidence *port, const struct mesh_link *link,
                                    enum way way, enum span span)
{
    struct loss_count sum = {0};
    struct loss_count worst = {0};
    unsigned count = 0;
    FOR_EACH_MESH_LINK (other, port) {
        struct loss_count total = mesh_link_total(other, way, span);
        if (other == link || !total.probes || mesh_link_is_explained(other, way))
            continue;
        loss_count_add(&sum, total);
        worst = total.lost > worst.lost ? total : worst;
        count++;
    }
    return count > 1 ? loss_count_since(sum, worst) : sum;
}

static bool is_own_fault(const struct followed_fault *followed)
{
    return followed->fault.reason && followed->fault.scope == SCOPE_PORT;
}

struct port_summary mesh_summarize(const struct mesh_evidence *port, const struct mesh_link *link,
                                   int64_t now_ns)
{
    struct port_summary summary = {.damage = port->counters[PORT_DAMAGE].totals[SPAN_LONG].lost};
    for (enum way way = 0; way < 2; way++) {
        struct summary_way *own = &summary.ways[way];
        own->is_faulty = is_own_fault(&port->faults[way].blocked) ||
                         is_own_fault(&port->faults[way].loss) ||
                         (way == WAY_RECEIVE && is_own_fault(&port->damage));
        own->leaf_is_dead = mesh_leaf_fails(port, way, LOSS_OF_BURSTS, now_ns);
        own->fabric_is_lossy = mesh_port_is_excused(port, way, LOSS_SCATTERED);
        FOR_EACH_MESH_LINK (each, port)
            own->leaf_is_lossy |=
                mesh_link_is_excused(each, way, LOSS_SCATTERED) && mesh_link_is_on_leaf(port, each);
        for (enum loss_kind kind = 0; kind < 2; kind++)
            own->spared[kind] = port->spared[way][kind];
        for (enum span span = 0; span < 2; span++)
            own->spans[span] = sum_others(port, link, way, span);
        FOR_EACH_MESH_LINK (other, port)
            for (enum probe_size size = 0; other != link && size < 2; size++)
                own->passing[size] += mesh_link_passes(other, way, size, MESH_HEARD_NS, now_ns);
    }
    FOR_EACH_MESH_LINK (other, port)
        summary.links += other != link && other->live;
    return summary;
}
