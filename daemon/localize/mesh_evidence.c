#include "localize/mesh_evidence.h"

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

/* One bad peer or path must not keep a port from being a reference for its other peers. */
static struct loss_count sum_others(const struct mesh_evidence *port, const struct mesh_link *link,
                                    enum way way, enum span span)
{
    struct loss_count sum = {0};
    struct loss_count worst = {0};
    unsigned count = 0;
    FOR_EACH_MESH_LINK (other, port) {
        struct loss_count total = other->loss[way].totals[span];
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
