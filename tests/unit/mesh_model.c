#include "mesh_model.h"

#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>

#include "monitor/partners.h"

#define STEP_NS (100 * NS_PER_MS)
#define CHOSEN 4
#define ROTATION_S 120
#define RENEWAL_S 15
#define RELABEL_S 15
#define TRACED_RELABEL_S 240
#define LINGER_NS (2 * NS_PER_S)

double mesh_model_chance(struct mesh_model *model)
{
    return (double)(number_random(&model->random) >> 11) * 0x1p-53;
}

int mesh_model_pick(struct mesh_model *model, int count)
{
    return (int)(mesh_model_chance(model) * count);
}

struct mesh_model *mesh_model_new(int host_count, uint64_t seed)
{
    struct mesh_model *model = calloc(1, sizeof *model);
    model->host_count = host_count;
    model->random = seed;
    model->now_ns = (1000 + mesh_model_pick(model, 5000)) * NS_PER_S;
    for (int i = 0; i < host_count; i++) {
        model->hosts[i].phase_ns = mesh_model_pick(model, 10) * STEP_NS;
        model->hosts[i].evidence = (struct mesh_evidence){.reached = true, .key = (uint64_t)i + 1};
    }
    return model;
}

/* The switches. */

static int leaf_of(const struct mesh_model *model, int host)
{
    return model->fabric.hosts_per_leaf ? host / model->fabric.hosts_per_leaf : 0;
}

void mesh_model_add_switches(struct mesh_model *model, int hosts_per_leaf, int spines,
                             enum model_view view)
{
    model->fabric = (struct model_fabric){hosts_per_leaf, spines, .view = view};
    for (int host = 0; view != VIEW_NONE && host < model->host_count; host++) {
        struct neighbour neighbour = {0};
        text_format(neighbour.gateway, sizeof neighbour.gateway, "leaf%d", leaf_of(model, host));
        model->hosts[host].evidence.place =
            place_find(NULL, &(struct topology_port){.rail = ""}, &neighbour);
    }
}

static struct in6_addr address_of(int leaf, int spine, bool spines_end)
{
    return (struct in6_addr){
        .s6_addr = {[10] = 0xff, 0xff, 198, 19, (uint8_t)leaf, (uint8_t)(2 * spine + spines_end)}};
}

void mesh_model_address(int leaf, int spine, bool spines_end, char out[INET6_ADDRSTRLEN])
{
    struct in6_addr address = address_of(leaf, spine, spines_end);
    inet_ntop(AF_INET, address.s6_addr + 12, out, INET6_ADDRSTRLEN);
}

static int spine_of(const struct mesh_model *model, uint32_t label)
{
    return (int)(label % (uint32_t)model->fabric.spines);
}

static double share_that_passes(const struct mesh_model *model, int from, int to, uint32_t label)
{
    const struct model_fabric *fabric = &model->fabric;
    int leaves[] = {leaf_of(model, from), leaf_of(model, to)};
    if (leaves[0] == leaves[1])
        return 1 - fabric->leaf[leaves[0]];
    int spine = spine_of(model, label);
    return (1 - fabric->leaf[leaves[0]]) * (1 - fabric->up[leaves[0]][spine]) *
           (1 - fabric->down[leaves[1]][spine]) * (1 - fabric->leaf[leaves[1]]);
}

/* An answer has its own way back, and may be lost on it. */
static struct trace trace_of(struct mesh_model *model, int from, int to, uint32_t label)
{
    const struct model_fabric *fabric = &model->fabric;
    int leaves[] = {leaf_of(model, from), leaf_of(model, to)};
    int spine = spine_of(model, label);
    struct trace trace = {.count = 3};
    if (fabric->leaf[leaves[0]] >= 1 || model->hosts[from].loss[0] >= 1 ||
        model->hosts[from].loss[1] >= 1)
        return (struct trace){0};
    trace.hops[0] = address_of(leaves[0], MODEL_MOST_SPINES, false);
    if (fabric->up[leaves[0]][spine] < 1 && fabric->down[leaves[0]][spine] < 1)
        trace.hops[1] = address_of(leaves[0], spine, true);
    if (share_that_passes(model, from, to, label) > 0 &&
        share_that_passes(model, to, from, (uint32_t)number_random(&model->random)) > 0)
        trace.hops[2] = address_of(leaves[1], spine, false);
    return trace;
}

/* The links. */

static void forget_flows(struct mesh_link *link)
{
    link_flows_clear(&link->sent);
    mesh_link_take_told(link, NULL, 0, 0);
}

static void free_links(struct model_host *host)
{
    for (struct mesh_link *next = host->evidence.links, *link; (link = next);) {
        next = link->next;
        forget_flows(link);
        free(link);
    }
    memset(host->links, 0, sizeof host->links);
    free(host->evidence.fabric);
    host->evidence = (struct mesh_evidence){
        .reached = true, .key = host->evidence.key, .place = host->evidence.place};
}

void mesh_model_free(struct mesh_model *model)
{
    for (int i = 0; i < model->host_count; i++)
        free_links(&model->hosts[i]);
    free(model);
}

static bool runs(const struct mesh_model *model, int host)
{
    return model->now_ns >= model->hosts[host].frozen_until_ns;
}

static void start_end(struct mesh_model *model, int own, int peer)
{
    struct model_host *host = &model->hosts[own];
    struct model_link *link = host->links[peer] = calloc(1, sizeof *link);
    link->peer = peer;
    link->judged.next = host->evidence.links;
    link->judged.live = true;
    link->judged.reports = own < peer;
    link->judged.begun_ns = model->now_ns;
    link->judged.sent.to = (uint64_t)peer + 1;
    if (model->fabric.view != VIEW_NONE)
        link_flows_set_place(&link->judged.sent, &model->hosts[peer].evidence.place);
    link->flow_count = PROBE_FEWEST_FLOWS;
    for (int flow = 0; flow < PROBE_MOST_FLOWS; flow++)
        link->labels[flow] = (uint32_t)number_random(&model->random);
    host->evidence.links = &link->judged;
}

static void end_link(struct mesh_model *model, int a, int b)
{
    model->hosts[a].links[b]->judged.live = model->hosts[b].links[a]->judged.live = false;
    forget_flows(&model->hosts[a].links[b]->judged);
    forget_flows(&model->hosts[b].links[a]->judged);
    model->hosts[a].links[b] = model->hosts[b].links[a] = NULL;
}

void mesh_model_restart(struct mesh_model *model, int host, int64_t away_ns)
{
    for (int peer = 0; peer < model->host_count; peer++)
        if (model->hosts[host].links[peer])
            end_link(model, host, peer);
    free_links(&model->hosts[host]);
    model->hosts[host].frozen_until_ns = model->now_ns + away_ns;
}

static void send_burst(struct mesh_model *model, int from, struct model_link *out)
{
    struct model_host *sender = &model->hosts[from];
    struct model_host *receiver = &model->hosts[out->peer];
    struct model_link *in = receiver->links[from];
    int64_t now_ns = model->now_ns;
    bool is_silent = now_ns - out->judged.heard_ns[WAY_SEND][PROBE_SMALL] > MESH_BLOCKED_NS;
    struct probe_place place = {out->sent, is_silent ? 2 : PROBE_BURST, 0, out->bursts.next};
    out->flow = (out->flow + 1) % out->flow_count;
    sent_bursts_add(&out->bursts, out->flow, place.count);
    double passes = (1 - sender->loss[WAY_SEND]) * (1 - receiver->loss[WAY_RECEIVE]) *
                    (1 - model->path_loss[from][out->peer]) * (1 - model->rail_loss) *
                    share_that_passes(model, from, out->peer, out->labels[out->flow]);
    bool drops_full = sender->drops_full[WAY_SEND] || receiver->drops_full[WAY_RECEIVE];
    out->sent += place.count;
    if (!runs(model, out->peer) ||
        mesh_model_chance(model) < fabs(sender->burst_loss - receiver->burst_loss))
        return;
    for (; place.index < place.count; place.index++) {
        enum probe_size size = probe_size_at(place.index);
        if ((size == PROBE_FULL && drops_full) || mesh_model_chance(model) >= passes)
            continue;
        probe_stream_add(&in->stream, place, now_ns, receiver->awake_since_ns + LINGER_NS);
        in->judged.heard_ns[WAY_RECEIVE][size] = now_ns;
        in->told = out->stream.total;
        sent_bursts_settle(&in->bursts, out->stream.echo, in->tallies);
        for (int each = 0; each < 2; each++)
            in->judged.heard_ns[WAY_SEND][each] = out->judged.heard_ns[WAY_RECEIVE][each];
    }
}

static struct link_account account_of(const struct mesh_model *model, int host,
                                      const struct model_link *link)
{
    int64_t awake_ns =
        model->now_ns - number_max(model->hosts[host].awake_since_ns, link->judged.begun_ns);
    struct link_account account = {.listened_ns = awake_ns, .sent_ns = {awake_ns, awake_ns}};
    for (int size = 0; size < 2; size++) {
        int64_t heard_ns = link->judged.heard_ns[WAY_RECEIVE][size];
        account.heard_ago_ns[size] = heard_ns ? model->now_ns - heard_ns : -1;
    }
    return account;
}

static void *copy_of(const void *items, size_t bytes)
{
    return bytes ? memcpy(malloc(bytes), items, bytes) : NULL;
}

static void tell_flows(const struct mesh_model *model, const struct model_host *from,
                       const struct model_link *own, struct model_link *to)
{
    struct link_flows *told = calloc(MODEL_MOST_HOSTS, sizeof *told);
    size_t count = 0;
    FOR_EACH_MESH_LINK (link, &from->evidence) {
        if (!link->live || (link != &own->judged && !link->sent.place))
            continue;
        struct link_flows *flows = &told[count++];
        *flows = link->sent;
        flows->place = copy_of(flows->place, flows->place_count * sizeof *flows->place);
        flows->records = copy_of(flows->records, flows->record_count * sizeof *flows->records);
        flows->routes = copy_of(flows->routes, flows->route_count * sizeof *flows->routes);
    }
    mesh_link_take_told(&to->judged, told, count, model->now_ns);
}

static void call(struct mesh_model *model, int own, int peer)
{
    struct model_host *hosts[] = {&model->hosts[own], &model->hosts[peer]};
    struct model_link *links[] = {hosts[0]->links[peer], hosts[1]->links[own]};
    int64_t now_ns = model->now_ns;
    if (!runs(model, peer)) {
        if (mesh_link_silence_ns(&links[0]->judged, now_ns) >= 2 * MESH_BLOCKED_NS)
            end_link(model, own, peer);
        return;
    }
    for (int end = 0; end < 2; end++) {
        links[!end]->judged.peer =
            mesh_summarize(&hosts[end]->evidence, &links[end]->judged, now_ns);
        links[!end]->judged.summary_ns = now_ns;
        if (hosts[0]->evidence.is_troubled || hosts[1]->evidence.is_troubled)
            tell_flows(model, hosts[end], links[end], links[!end]);
    }
    struct link_account accounts[] = {account_of(model, own, links[0]),
                                      account_of(model, peer, links[1])};
    mesh_link_compare(&links[0]->judged, &accounts[0], &accounts[1], now_ns - NS_PER_MS, now_ns);
    mesh_judge_blocked(&hosts[0]->evidence, now_ns);
}

static void tend_flows(struct mesh_model *model, int own, struct model_link *link, int link_count)
{
    const struct mesh_evidence *port = &model->hosts[own].evidence;
    struct link_flows *sent = &link->judged.sent;
    bool crosses = mesh_link_crosses(port, &link->judged);
    int64_t now_s = model->now_ns / NS_PER_S;
    link->flow_count = probe_flows_for(link_count * STEP_NS);
    link_flows_resize(sent, link->flow_count, crosses && model->fabric.view == VIEW_TRACES);
    for (size_t flow = 0; flow < sent->record_count; flow++) {
        link_flows_add(sent, flow, link->labels[flow], 0, link->tallies[flow]);
        link->tallies[flow] = (struct flow_tally){0};
        bool fails = link_flows_flow_fails(sent, flow);
        if (sent->routes && flow_route_is_due(&sent->routes[flow], fails, now_s)) {
            struct trace trace = trace_of(model, own, link->peer, link->labels[flow]);
            flow_route_take(&sent->routes[flow], &trace, fails, now_s);
        }
    }
    int64_t period_s =
        crosses ? TRACED_RELABEL_S : RELABEL_S * PROBE_FEWEST_FLOWS / link->flow_count;
    int64_t age_s = now_s - link->judged.begun_ns / NS_PER_S;
    if (port->is_troubled || age_s % period_s != period_s - 1)
        return;
    unsigned flow = (unsigned)(age_s / period_s) % link->flow_count;
    link->labels[flow] = (uint32_t)number_random(&model->random);
    sent_bursts_forget(&link->bursts, flow);
}

static void tick(struct mesh_model *model, int own)
{
    struct model_host *host = &model->hosts[own];
    int64_t now_s = model->now_ns / NS_PER_S;
    uint32_t rises[PORT_COUNTERS] = {[PORT_DAMAGE] =
                                         (uint32_t)(host->damage_per_s + mesh_model_chance(model)),
                                     [PORT_CONGESTION] = host->congested};
    for (int kind = 0; kind < PORT_COUNTERS; kind++)
        loss_window_add(&host->evidence.counters[kind], now_s,
                        (struct loss_count){.lost = rises[kind]});
    FOR_EACH_MESH_LINK (judged, &host->evidence) {
        struct model_link *link = (struct model_link *)judged;
        struct loss_count totals[] = {link->told, link->stream.total};
        for (enum way way = 0; way < 2; way++) {
            judged->latest[way] = loss_count_since(totals[way], link->counted[way]);
            link->counted[way] = totals[way];
            loss_window_add(&judged->loss[way], now_s, judged->latest[way]);
        }
    }
    int link_count = 0;
    for (int peer = 0; peer < model->host_count; peer++)
        link_count += host->links[peer] != NULL;
    mesh_fabric_age(&host->evidence, model->now_ns);
    for (int peer = 0; peer < model->host_count; peer++)
        if (host->links[peer])
            tend_flows(model, own, host->links[peer], link_count);
    mesh_fabric_judge(&host->evidence, NULL, model->now_ns);
    mesh_judge(&host->evidence, model->now_ns);
    for (int peer = 0; peer < model->host_count; peer++) {
        const struct model_link *link = host->links[peer];
        if (link && (model->now_ns - link->judged.summary_ns >= RENEWAL_S * NS_PER_S ||
                     mesh_wants_summary(&host->evidence, &link->judged, model->now_ns)))
            call(model, own, peer);
    }
}

static bool try_link(const struct mesh_model *model, bool wanted[][MODEL_MOST_HOSTS], int a, int b)
{
    bool can = model->hosts[a].links[b] || (runs(model, a) && runs(model, b));
    wanted[a][b] = wanted[b][a] = wanted[a][b] || can;
    return can;
}

/* The two nearest in the list. Returns whether there is one. */
static bool choose_mates(const struct mesh_model *model, bool wanted[][MODEL_MOST_HOSTS], int a)
{
    int found = 0;
    for (int nth = 2;
         model->fabric.view != VIEW_NONE && nth < 2 * model->fabric.hosts_per_leaf && found < 2;
         nth++) {
        int b = a + (nth % 2 ? -nth / 2 : nth / 2);
        if (b >= 0 && b < model->host_count && leaf_of(model, a) == leaf_of(model, b))
            found += try_link(model, wanted, a, b);
    }
    return found > 0;
}

static bool is_kept(const struct mesh_model *model, int a, int b)
{
    const struct mesh_link *link = &model->hosts[a].links[b]->judged;
    return mesh_link_verdict(link).fault.reason ||
           mesh_fabric_needs(&model->hosts[a].evidence, link);
}

static void choose_links(struct mesh_model *model)
{
    size_t count = (size_t)model->host_count;
    size_t turn = (size_t)(model->now_ns / NS_PER_S / ROTATION_S);
    bool wanted[MODEL_MOST_HOSTS][MODEL_MOST_HOSTS] = {0};
    for (size_t a = 0; a < count; a++)
        for (size_t nth = 0, found = choose_mates(model, wanted, (int)a);
             nth + 1 < count && found < CHOSEN; nth++)
            found +=
                try_link(model, wanted, (int)a, (int)partners_pick_rotating(count, a, turn, nth));
    for (int a = 0; a < model->host_count; a++)
        for (int b = 0; b < a; b++) {
            const struct model_link *link = model->hosts[b].links[a];
            if (link && !wanted[a][b] && !is_kept(model, a, b) && !is_kept(model, b, a)) {
                end_link(model, a, b);
            } else if (!link && wanted[a][b]) {
                start_end(model, a, b);
                start_end(model, b, a);
            }
        }
}

void mesh_model_step(struct mesh_model *model)
{
    model->now_ns += STEP_NS;
    if (model->now_ns % NS_PER_S == 0)
        choose_links(model);
    for (int own = 0; own < model->host_count; own++) {
        struct model_host *host = &model->hosts[own];
        if (!runs(model, own)) {
            host->awake_since_ns = host->frozen_until_ns;
            continue;
        }
        for (int tries = 0; tries < model->host_count; tries++) {
            struct model_link *link = host->links[host->turn++ % model->host_count];
            if (link) {
                send_burst(model, own, link);
                break;
            }
        }
        if (model->now_ns % NS_PER_S == host->phase_ns)
            tick(model, own);
    }
}
