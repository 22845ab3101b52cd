#include <endian.h>
#include <stdlib.h>
#include <string.h>

#include "base/number.h"
#include "ping/mesh_internal.h"

#define MARK 0xff /* where a ping has its step */
#define IDLE_NS (250 * NS_PER_MS)
/* A thread that runs this late may have let its receive queue overflow. */
#define LATE_NS (400 * NS_PER_MS)
/* For how long the effects of a pause or of a test may still show. */
#define LINGER_NS (2 * NS_PER_S)
/* A link that is silent for this long gets one probe of each size in a burst. On Soft-RoCE, more
 * would fill the queue for a dead neighbour, and hold up the probes to all others. */
#define SILENT_NS (2 * NS_PER_S)
/* What peers may have sent that the thread has yet to count. */
#define UNCOUNTED_BYTES (256.0 * 1024)
#define NEVER_MS UINT16_MAX
#define SENT 0
#define RECEIVED 1

enum probe_flag {
    FLAG_ANSWER = 1 << 0,
    FLAG_UNDER_TEST = 1 << 1,
    FLAG_STAMPED = 1 << 2,
};

/* Numbers are in network order. */
struct probe_head {
    uint32_t restart_id; /* with a new one, the numbers and the counts start again */
    uint8_t count;
    uint8_t index;
    uint8_t flags;
    uint8_t mark;
    uint64_t to_key;
    uint64_t from_key;
    uint32_t first;           /* an answer repeats its probe's */
    struct loss_count total;  /* of the probes that came the other way */
    uint16_t heard_ms_ago[2]; /* the last of those, by size */
    uint32_t timed_burst;     /* the last that it answered, */
    uint32_t held_ns;         /* and how long that took */
    uint16_t burst;
    uint16_t echo_next; /* a struct burst_echo, of the probes that came the other way */
    uint64_t echo_fates;
};

_Static_assert(sizeof(struct probe_head) == DATAGRAM_HEAD_BYTES &&
                   PROBE_BURST <= DATAGRAM_MAX_LIST && PROBE_MOST_FLOWS <= DATAGRAM_SENDERS,
               "a burst fits the queue pair");

/* Datagrams that are made under the lock, and posted after it. */
struct burst {
    unsigned sender;
    struct ibv_ah *ah;
    uint32_t qpn;
    size_t count;
    struct probe_head heads[PROBE_BURST];
    struct datagram list[PROBE_BURST];
};

struct mesh_probes *mesh_probes_new(void)
{
    struct mesh_probes *probes = malloc(sizeof *probes);
    if (!probes)
        return NULL;
    /* Most links are never used, and take no memory while nothing writes to them. */
    memset(probes, 0, offsetof(struct mesh_probes, links));
    pthread_mutex_init(&probes->lock, NULL);
    return probes;
}

void mesh_probes_free(struct mesh_probes *probes)
{
    if (probes)
        pthread_mutex_destroy(&probes->lock);
    free(probes);
}

/* Links. */

int mesh_probes_add(struct mesh_probes *probes, uint64_t own_key, const struct ping_address *peer)
{
    unsigned number = 0;
    pthread_mutex_lock(&probes->lock);
    while (number < probes->link_end && probes->links[number].restart_id)
        number++;
    bool adds = own_key && own_key == probes->setup.address.key && number < MESH_PROBES_MAX_LINKS;
    if (adds) {
        probes->links[number] = (struct probe_link){(uint32_t)number_random(&probes->random) | 1,
                                                    *peer, .added_ns = clock_now_ns()};
        probes->links[number].relabelled_ns = probes->links[number].added_ns;
        probes->link_end += number == probes->link_end;
        probes->link_count++;
    }
    pthread_mutex_unlock(&probes->lock);
    return adds ? (int)number : -1;
}

void mesh_probes_remove(struct mesh_probes *probes, uint64_t own_key, int number)
{
    pthread_mutex_lock(&probes->lock);
    if (own_key == probes->setup.address.key) {
        mesh_routes_retire(&probes->links[number], 0);
        probes->links[number].restart_id = 0;
        probes->link_count--;
    }
    pthread_mutex_unlock(&probes->lock);
}

static bool is_under_test(const struct mesh_probes *probes, const struct probe_link *link,
                          int64_t now_ns)
{
    return now_ns < probes->tested_until_ns || now_ns < link->peer_tested_until_ns;
}

bool mesh_probes_read(struct mesh_probes *probes, uint64_t own_key, int number,
                      struct probe_report *report)
{
    const struct probe_link *link = &probes->links[number];
    pthread_mutex_lock(&probes->lock);
    int64_t now_ns = clock_now_ns();
    bool exists = own_key == probes->setup.address.key;
    if (exists) {
        *report = link->report;
        report->counts[RECEIVED] = link->stream.total;
        report->traffic_class = probes->setup.terms.traffic_class;
        report->under_test = is_under_test(probes, link, now_ns);
    }
    if (exists && now_ns - probes->due_ns < LATE_NS) {
        int64_t awake_ns = now_ns - number_max(probes->awake_since_ns, link->added_ns);
        report->listened_ns = awake_ns;
        for (int size = 0; size < 2; size++)
            if (link->sending_since_ns[size])
                report->sent_ns[size] = number_min(awake_ns, now_ns - link->sending_since_ns[size]);
    }
    pthread_mutex_unlock(&probes->lock);
    return exists;
}

size_t mesh_probes_take_flows(struct mesh_probes *probes, uint64_t own_key, int number,
                              struct flow_terms terms, struct probe_flow flows[PROBE_MOST_FLOWS])
{
    struct probe_link *link = &probes->links[number];
    size_t count = 0;
    pthread_mutex_lock(&probes->lock);
    if (own_key == probes->setup.address.key) {
        link->terms = terms;
        for (; count < link->flow_count; count++)
            flows[count] = (struct probe_flow){
                link->routes[count]->label, link->routes[count]->source_port, link->tallies[count]};
        memset(link->tallies, 0, sizeof link->tallies);
    }
    pthread_mutex_unlock(&probes->lock);
    return count;
}

void mesh_probes_attach(struct mesh_probes *probes, const struct mesh_probes_setup *setup)
{
    pthread_mutex_lock(&probes->lock);
    probes->setup = *setup;
    probes->due_ns = probes->awake_since_ns = clock_now_ns();
    probes->random = setup->address.qpn + (uint64_t)probes->due_ns;
    probes->completed = 0;
    pthread_mutex_unlock(&probes->lock);
    probes->bytes[SENT] = probes->bytes[RECEIVED] = 0;
    pthread_mutex_lock(&setup->usage->lock);
    foreign_add_source(&setup->usage->foreign, &probes->source);
    pthread_mutex_unlock(&setup->usage->lock);
}

void mesh_probes_detach(struct mesh_probes *probes)
{
    struct port_usage *usage = probes->setup.usage;
    pthread_mutex_lock(&usage->lock);
    foreign_remove_source(&usage->foreign, &probes->source, 0, clock_now_ns());
    pthread_mutex_unlock(&usage->lock);
    pthread_mutex_lock(&probes->lock);
    probes->setup = (struct mesh_probes_setup){0};
    probes->link_count = probes->link_end = 0;
    pthread_mutex_unlock(&probes->lock);
    mesh_routes_free(probes);
}

/* Sending. */

static struct loss_count swap_bytes(struct loss_count count)
{
    return (struct loss_count){htobe32(count.probes), htobe32(count.lost),
                               htobe32(count.scattered)};
}

static uint32_t bytes_of(const struct mesh_probes *probes, const struct probe_link *link,
                         enum probe_size size)
{
    int64_t mtu = number_min(be16toh(probes->setup.address.mtu), be16toh(link->peer.mtu));
    return (uint32_t)number_max(size == PROBE_FULL ? mtu : 0, DATAGRAM_HEAD_BYTES);
}

/* Leaves `burst` empty while the link has no route, or the send queue no room. */
static void fill_burst(struct mesh_probes *probes, struct probe_link *link, unsigned flags,
                       struct probe_place place, struct burst *burst)
{
    struct mesh_route *route = link->routes[link->flow < link->flow_count ? link->flow : 0];
    int64_t now_ns = clock_now_ns();
    if (!route || !datagram_has_room(probes->setup.qp, place.count))
        return;
    flags |= (now_ns < probes->tested_until_ns ? FLAG_UNDER_TEST : 0) |
             (datagram_is_stamped(probes->setup.qp) ? FLAG_STAMPED : 0);
    struct probe_head head = {.restart_id = htobe32(link->restart_id),
                              .count = place.count,
                              .flags = (uint8_t)flags,
                              .mark = MARK,
                              .to_key = link->peer.key,
                              .from_key = probes->setup.address.key,
                              .first = htobe32(place.first),
                              .total = swap_bytes(link->stream.total),
                              .timed_burst = htobe32(link->answer.burst),
                              .held_ns = htobe32(link->held_ns),
                              .burst = htobe16(place.burst),
                              .echo_next = htobe16(link->stream.echo.next),
                              .echo_fates = htobe64(link->stream.echo.fates)};
    for (int size = 0; size < 2; size++) {
        int64_t heard_ns = link->report.heard_ns[RECEIVED][size];
        head.heard_ms_ago[size] = htobe16(
            (uint16_t)number_min(heard_ns ? (now_ns - heard_ns) / NS_PER_MS : NEVER_MS, NEVER_MS));
    }
    for (; head.index < place.count; head.index++) {
        burst->heads[head.index] = head;
        burst->list[head.index] = (struct datagram){
            &burst->heads[head.index], bytes_of(probes, link, probe_size_at(head.index))};
    }
    burst->count = place.count;
    burst->sender = route->sender;
    burst->ah = route->ah;
    burst->qpn = be32toh(link->peer.qpn);
    route->sends = datagram_posted(probes->setup.qp) + place.count;
}

static void post(struct mesh_probes *probes, const struct burst *burst)
{
    if (burst->count)
        datagram_send_list(probes->setup.qp, burst->sender, burst->ah, burst->qpn, burst->list,
                           burst->count);
    for (size_t i = 0; i < burst->count; i++)
        probes->bytes[SENT] += burst->list[i].bytes + DATAGRAM_WIRE_BYTES;
}

/* Tells tests that these bytes are not others' traffic, and returns whether one holds the port. */
static bool share_port(struct mesh_probes *probes, int64_t now_ns)
{
    struct port_usage *usage = probes->setup.usage;
    const double *bytes = probes->bytes;
    pthread_mutex_lock(&usage->lock);
    foreign_bound_source(&usage->foreign, &probes->source,
                         (double[]){bytes[0] + UNCOUNTED_BYTES, bytes[1] + UNCOUNTED_BYTES},
                         OWN_FOR_GOOD, bytes, now_ns);
    bool is_held = usage->runners > 0;
    pthread_mutex_unlock(&usage->lock);
    return is_held;
}

/* The answer's departure is known only after it has left, so the next burst tells of it. */
static void time_answer(struct mesh_probes *probes, struct probe_link *link)
{
    struct datagram_qp *qp = probes->setup.qp;
    uint64_t ticks;
    if (link->answer.pending && datagram_departure_ticks(qp, link->answer.send, &ticks))
        link->held_ns =
            (uint32_t)number_max(datagram_ns_between(qp, link->answer.arrival_ticks, ticks), 1);
    link->answer.pending &= !link->held_ns;
}

static void take_turn(struct mesh_probes *probes, int64_t now_ns, struct burst *burst)
{
    struct probe_link *link;
    do {
        probes->next_link = probes->next_link + 1 < probes->link_end ? probes->next_link + 1 : 0;
        link = &probes->links[probes->next_link];
    } while (!link->restart_id);
    int64_t count = mesh_burst_size(probes);
    int64_t period_ns = mesh_burst_period_ns(probes);
    probes->due_ns = number_max(probes->due_ns + period_ns, now_ns + period_ns / 2);
    if (is_under_test(probes, link, now_ns))
        count = 1;
    else if (now_ns - link->report.heard_ns[SENT][PROBE_SMALL] > SILENT_NS)
        count = 2;

    link->flow = link->flow + 1 < link->flow_count ? link->flow + 1 : 0;
    fill_burst(probes, link, 0,
               (struct probe_place){link->sent, (uint8_t)count, 0, link->bursts.next}, burst);
    if (burst->count)
        sent_bursts_add(&link->bursts, link->flow, (unsigned)count);
    /* A next hop that does not answer, or a NIC that does not send, blocks the link too. */
    for (int size = 0; size < 2; size++)
        if (size >= count || !(link->routes[0] || link->unreachable))
            link->sending_since_ns[size] = 0;
        else if (!link->sending_since_ns[size])
            link->sending_since_ns[size] = now_ns;
    link->probe =
        (struct timed_send){link->sent, datagram_posted(probes->setup.qp), .pending = true};
    link->probe_posted_ns = clock_now_ns();
    link->sent += (uint32_t)burst->count;
}

int64_t mesh_probes_run(struct mesh_probes *probes)
{
    int64_t now_ns = clock_now_ns();
    if (now_ns < probes->due_ns)
        return probes->due_ns;
    bool is_held = share_port(probes, now_ns);
    uint64_t completed = datagram_completed(probes->setup.qp);
    struct burst burst;
    burst.count = 0;

    pthread_mutex_lock(&probes->lock);
    probes->completed = completed;
    if (now_ns - probes->due_ns >= LATE_NS)
        probes->awake_since_ns = now_ns;
    if (is_held)
        probes->tested_until_ns = now_ns + LINGER_NS;
    for (unsigned i = 0; i < probes->link_end; i++)
        time_answer(probes, &probes->links[i]);
    if (probes->link_count)
        take_turn(probes, now_ns, &burst);
    else
        probes->due_ns = now_ns + IDLE_NS;
    pthread_mutex_unlock(&probes->lock);

    post(probes, &burst);
    return probes->due_ns;
}

/* Receiving. */

static struct probe_link *find_link(struct mesh_probes *probes, const struct probe_head *head,
                                    int bytes)
{
    for (struct probe_link *link = probes->links; link < probes->links + probes->link_end; link++)
        if (link->restart_id && link->peer.key == head->from_key &&
            head->to_key == probes->setup.address.key &&
            (uint32_t)bytes == bytes_of(probes, link, probe_size_at(head->index)))
            return link;
    return NULL;
}

static void take_counts(struct probe_link *link, const struct probe_head *head, int64_t now_ns)
{
    struct loss_count total = swap_bytes(head->total);
    if (link->peer_restart_id != be32toh(head->restart_id)) {
        link->peer_restart_id = be32toh(head->restart_id);
        link->peer_total = total;
        probe_stream_restart(&link->stream);
    }
    struct loss_count more = loss_count_since(total, link->peer_total);
    if (more.probes <= INT32_MAX && more.lost <= more.probes && more.scattered <= more.lost) {
        loss_count_add(&link->report.counts[SENT], more);
        link->peer_total = total;
    }
    sent_bursts_settle(&link->bursts,
                       (struct burst_echo){be64toh(head->echo_fates), be16toh(head->echo_next)},
                       link->tallies);
    for (int size = 0; size < 2; size++) {
        int64_t *heard_ns = &link->report.heard_ns[SENT][size];
        if (head->heard_ms_ago[size] != NEVER_MS)
            *heard_ns =
                number_max(*heard_ns, now_ns - be16toh(head->heard_ms_ago[size]) * NS_PER_MS);
    }
    if (head->flags & FLAG_UNDER_TEST)
        link->peer_tested_until_ns = now_ns + LINGER_NS;
}

/* Without a responder's share that fits, only the whole is known. */
static void end_round_trip(struct probe_link *link, int64_t held_ns)
{
    struct round_trip *trip = &link->report.round_trip;
    int64_t between_ns = link->nic_to_nic_ns;
    *trip =
        (struct round_trip){{(float)link->whole_ns, (float)(between_ns - held_ns), (float)held_ns,
                             (float)(link->whole_ns - between_ns)},
                            held_ns > 0 && held_ns <= between_ns && between_ns <= link->whole_ns};
    link->report.round_trips++;
    link->nic_to_nic_ns = 0;
}

static void take_answer(struct mesh_probes *probes, struct probe_link *link,
                        const struct probe_head *head, int64_t now_ns)
{
    const struct datagram_qp *qp = probes->setup.qp;
    uint64_t ticks;
    if (!link->probe.pending || link->probe.burst != be32toh(head->first) ||
        link->probe_posted_ns < probes->awake_since_ns)
        return;
    link->probe.pending = false;
    link->whole_ns = number_max(now_ns - link->probe_posted_ns, 1);
    link->split_burst = link->probe.burst;
    if (head->flags & FLAG_STAMPED && datagram_departure_ticks(qp, link->probe.send, &ticks))
        link->nic_to_nic_ns = datagram_ns_between(qp, ticks, datagram_arrival_ticks(qp));
    else
        end_round_trip(link, 0);
}

static void take_probe(struct mesh_probes *probes, struct probe_link *link,
                       const struct probe_head *head, int64_t now_ns, struct burst *answer)
{
    struct datagram_qp *qp = probes->setup.qp;
    struct probe_place place = {be32toh(head->first), head->count, head->index,
                                be16toh(head->burst)};
    int64_t excused_until_ns =
        number_max(probes->awake_since_ns + LINGER_NS,
                   number_max(probes->tested_until_ns, link->peer_tested_until_ns));
    probe_stream_add(&link->stream, place, now_ns, excused_until_ns);
    link->report.heard_ns[RECEIVED][probe_size_at(head->index)] = now_ns;
    if (head->index != 0)
        return;
    fill_burst(probes, link, FLAG_ANSWER, (struct probe_place){place.first, .count = 1}, answer);
    link->answer = (struct timed_send){place.first, datagram_posted(qp), datagram_arrival_ticks(qp),
                                       answer->count && datagram_is_stamped(qp)};
    link->held_ns = 0;
}

bool mesh_probes_take(struct mesh_probes *probes, const void *datagram, int bytes)
{
    struct datagram_qp *qp = probes->setup.qp;
    int64_t now_ns = clock_now_ns();
    struct probe_head head;
    struct burst answer;
    answer.count = 0;
    memcpy(&head, datagram, sizeof head);
    bool is_mesh = bytes >= DATAGRAM_HEAD_BYTES && head.mark == MARK;
    if (!is_mesh && !datagram_is_backlogged(qp))
        return false;
    bool is_answer = is_mesh && head.flags & FLAG_ANSWER;
    if (is_answer ? datagram_is_stamped(qp) : !datagram_has_room(qp, 1))
        datagram_completed(qp);

    pthread_mutex_lock(&probes->lock);
    if (datagram_is_backlogged(qp))
        probes->awake_since_ns = now_ns;
    struct probe_link *link = is_mesh ? find_link(probes, &head, bytes) : NULL;
    if (link) {
        take_counts(link, &head, now_ns);
        if (link->nic_to_nic_ns && head.held_ns && be32toh(head.timed_burst) == link->split_burst)
            end_round_trip(link, be32toh(head.held_ns));
        if (is_answer)
            take_answer(probes, link, &head, now_ns);
        else
            take_probe(probes, link, &head, now_ns, &answer);
        probes->bytes[RECEIVED] += bytes + DATAGRAM_WIRE_BYTES;
    }
    pthread_mutex_unlock(&probes->lock);
    post(probes, &answer);
    return is_mesh;
}
