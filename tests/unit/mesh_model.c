#include "mesh_model.h"

#include <stdlib.h>
#include <string.h>

#include "monitor/partners.h"

#define STEP_NS (100 * NS_PER_MS)
#define CHOSEN 4
#define ROTATION_S 120
#define RENEWAL_S 15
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
        model->hosts[i].evidence.reached = true;
    }
    return model;
}

static void free_links(struct model_host *host)
{
    for (struct mesh_link *next = host->evidence.links, *link; (link = next);) {
        next = link->next;
        free(link);
    }
    memset(host->links, 0, sizeof host->links);
    host->evidence = (struct mesh_evidence){.reached = true};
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
    host->evidence.links = &link->judged;
}

static void end_link(struct mesh_model *model, int a, int b)
{
    model->hosts[a].links[b]->judged.live = model->hosts[b].links[a]->judged.live = false;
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
    struct probe_place place = {out->sent, is_silent ? 2 : PROBE_BURST, 0};
    double passes = (1 - sender->loss[WAY_SEND]) * (1 - receiver->loss[WAY_RECEIVE]) *
                    (1 - model->path_loss[from][out->peer]) * (1 - model->rail_loss);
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
    }
    struct link_account accounts[] = {account_of(model, own, links[0]),
                                      account_of(model, peer, links[1])};
    mesh_link_compare(&links[0]->judged, &accounts[0], &accounts[1], now_ns - NS_PER_MS, now_ns);
    mesh_judge_blocked(&hosts[0]->evidence, now_ns);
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
    mesh_judge(&host->evidence, model->now_ns);
    for (int peer = 0; peer < model->host_count; peer++) {
        const struct model_link *link = host->links[peer];
        if (link && (model->now_ns - link->judged.summary_ns >= RENEWAL_S * NS_PER_S ||
                     mesh_wants_summary(&host->evidence, &link->judged, model->now_ns)))
            call(model, own, peer);
    }
}

static void choose_links(struct mesh_model *model)
{
    size_t count = (size_t)model->host_count;
    size_t turn = (size_t)(model->now_ns / NS_PER_S / ROTATION_S);
    bool wanted[MODEL_MOST_HOSTS][MODEL_MOST_HOSTS] = {0};
    for (size_t a = 0; a < count; a++)
        for (size_t nth = 0, found = 0; nth + 1 < count && found < CHOSEN; nth++) {
            size_t b = partners_pick_rotating(count, a, turn, nth);
            bool can = model->hosts[a].links[b] || (runs(model, (int)a) && runs(model, (int)b));
            wanted[a][b] = wanted[b][a] = wanted[a][b] || can;
            found += can;
        }
    for (int a = 0; a < model->host_count; a++)
        for (int b = 0; b < a; b++) {
            const struct model_link *link = model->hosts[b].links[a];
            if (link && !wanted[a][b] && !mesh_link_verdict(&link->judged).fault.reason) {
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
