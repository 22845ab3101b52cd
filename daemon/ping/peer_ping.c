#include "ping/peer_ping.h"

#include <stdlib.h>
#include <string.h>

#include "base/number.h"
#include "base/offload.h"
#include "base/timer.h"
#include "path/path.h"
#include "peer/peers.h"

#define METHOD "ping_path" /* takes a struct path_question, gives a struct path_answer */
#define OPENING_NS NS_PER_S
#define MOST_PATHS 1024
/* After this a name may stand for another host, or a better port may have come up. */
#define PATH_AGE_NS (300 * NS_PER_S)
/* A ping that loses a packet is run again, so a lossy path would report too little loss. It gets
 * this many whole tests first. */
#define TESTS_AFTER_LOSS 100

struct path_question {
    json_t *request;
    struct port_list ports;
};

/* Zeroed when the peer has no endpoint for the request. */
struct path_answer {
    struct path_end ends[2]; /* by enum role */
    struct ping_address address;
};

// clang-format off
static const struct codec_member question_members[] = {
    CODEC_VALUE(struct path_question, request),
    CODEC_ONE(struct path_question, ports, CODEC_PORT_LIST, .required = true), {0},
};

static const struct codec_member answer_members[] = {
    CODEC_ARRAY(struct path_answer, ends, CODEC_PATH_END),
    CODEC_ONE(struct path_answer, address, CODEC_PING_ADDRESS), {0},
};
// clang-format on

struct known_path {
    char asked[HOSTLIST_NAME_BYTES + 5 * REQUEST_NAME_BYTES]; /* the peer and the ports */
    struct path_answer answer;
    int flow_label;
    int64_t found_ns;
    int64_t used_ns; /* 0 once it has failed */
    unsigned tests_due;
};

struct peer_pings {
    struct event_base *base;
    struct offload *offload;
    struct peers *peers;
    struct pinger *pinger;
    size_t path_count;
    struct known_path paths[MOST_PATHS];
};

/* It waits for at most one of its job, its call and its run. */
struct peer_ping {
    struct peer_pings *pings;
    struct job job;
    const struct config *config; /* while the job is under way */
    struct path_question question;
    struct peer_call *call;
    struct ping_run *run;
    struct timer timer;
    int64_t deadline_ns;
    struct ping_target target;
    struct ping_terms terms;
    struct known_path path;
    peer_ping_fn *done; /* NULL once it has been dropped */
    void *arg;
};

static struct port_pings pings_from(const struct path_end *end)
{
    struct port_pings pings = {.port = end->port, .gid = end->gid};
    memcpy(pings.device, end->device, sizeof pings.device);
    return pings;
}

/* The peer's side. */

struct path_call {
    struct job job;
    struct pinger *pinger;
    struct peer_request *caller;
    const struct config *config;
    struct path_question question;
    struct path_answer answer;
};

static void choose_ports(struct job *job)
{
    struct path_call *call = CONTAINER_OF(job, struct path_call, job);
    struct request request;
    struct problem problem;
    struct port_list own = {0};
    struct path paths[PATH_MAX_CANDIDATES];
    struct fault fault = {0};
    /* Between routers a ping would meet a dead path only by chance. A whole test tries several. */
    if (request_parse_echo(call->question.request, call->config, &request, &problem) &&
        port_list_read(call->config, 0, &own) &&
        path_rank((const struct port_list *[]){&call->question.ports, &own},
                  (const struct peer_routes *[2]){0}, &request, paths, &fault) > 0 &&
        !paths->routed)
        memcpy(call->answer.ends, paths->ends, sizeof paths->ends);
    port_list_clear(&own);
}

static void reply(const struct ping_outcome *outcome, void *arg)
{
    struct path_call *call = arg;
    call->answer.address = outcome->address;
    peer_request_reply(call->caller, outcome->address.key
                                         ? codec_write(answer_members, &call->answer)
                                         : json_object());
    codec_clear(question_members, &call->question);
    config_unref(call->config);
    free(call);
}

static void open_chosen_port(struct job *job)
{
    struct path_call *call = CONTAINER_OF(job, struct path_call, job);
    struct port_pings none = pings_from(&call->answer.ends[ROLE_REMOTE]);
    if (!none.port ||
        !pinger_start(call->pinger, &none, &(struct ping_terms){0}, OPENING_NS, reply, call))
        reply(&(struct ping_outcome){0}, call);
}

static void serve(struct peer_request *caller, json_t *body, void *arg)
{
    struct peer_pings *pings = arg;
    struct path_call *call = malloc(sizeof *call);
    if (!call) {
        peer_request_reply(caller, json_object());
        return;
    }
    *call = (struct path_call){.pinger = pings->pinger,
                               .caller = caller,
                               .config = config_ref(pinger_config(pings->pinger))};
    if (codec_read(question_members, body, &call->question))
        offload_submit(pings->offload, &call->job, choose_ports, open_chosen_port);
    else
        open_chosen_port(&call->job);
}

/* The caller's side. */

/* The entry for what was asked, or else the one to replace. */
static struct known_path *find_path(struct peer_pings *pings, const char *asked)
{
    struct known_path *oldest = pings->paths;
    for (struct known_path *path = oldest; path < pings->paths + pings->path_count; path++) {
        if (strcmp(path->asked, asked) == 0)
            return path;
        oldest = path->used_ns < oldest->used_ns ? path : oldest;
    }
    if (pings->path_count == MOST_PATHS)
        return oldest;
    pings->paths[pings->path_count] = (struct known_path){0};
    return &pings->paths[pings->path_count++];
}

static void release(struct peer_ping *ping)
{
    timer_stop(&ping->timer);
    ping->done = NULL;
    if (ping->config)
        return;
    if (ping->call)
        peer_call_cancel(ping->call);
    if (ping->run)
        ping_run_cancel(ping->run);
    codec_clear(question_members, &ping->question);
    free(ping);
}

static void finish(struct peer_ping *ping, const struct test_summary *summary)
{
    peer_ping_fn *done = ping->done;
    void *arg = ping->arg;
    ping->path.used_ns = summary ? clock_now_ns() : 0;
    *find_path(ping->pings, ping->path.asked) = ping->path;
    release(ping);
    if (done)
        done(summary, arg);
}

/* One that is on the wire runs to its end, so that its loss is remembered. */
void peer_ping_cancel(struct peer_ping *ping)
{
    ping->done = NULL;
    if (!ping->run)
        release(ping);
}

static void give_up(void *ping)
{
    finish(ping, NULL);
}

static void on_pinged(const struct ping_outcome *outcome, void *arg)
{
    struct peer_ping *ping = arg;
    struct test_summary summary;
    ping->run = NULL;
    if (outcome->figure_count == 0 || !outcome->figures->p50_ns) {
        ping->path.tests_due =
            outcome->figure_count && outcome->figures->lossy ? TESTS_AFTER_LOSS : 0;
        give_up(ping);
        return;
    }
    summary_init(&summary);
    ping_summarize(&summary, outcome->figures);
    memcpy(summary.peer, ping->target.peer, sizeof summary.peer);
    summary_take_path(&summary, &ping->path.answer.ends[ROLE_LOCAL],
                      &ping->path.answer.ends[ROLE_REMOTE]);
    finish(ping, &summary);
}

static void send_ping(struct peer_ping *ping)
{
    struct port_pings pings = pings_from(&ping->path.answer.ends[ROLE_LOCAL]);
    pings.targets = &ping->target;
    pings.target_count = 1;
    ping->target.address = ping->path.answer.address;
    if (!ping->target.flow_label)
        ping->target.flow_label = ping->path.flow_label;
    if (ping->target.address.key)
        ping->run = pinger_start(ping->pings->pinger, &pings, &ping->terms,
                                 ping->deadline_ns - clock_now_ns(), on_pinged, ping);
    if (!ping->run)
        timer_trigger(&ping->timer);
}

static void on_answer(json_t *json, const struct fault *fault, void *arg)
{
    struct peer_ping *ping = arg;
    struct known_path *path = &ping->path;
    ping->call = NULL;
    if (fault || !codec_read(answer_members, json, &path->answer))
        path->answer = (struct path_answer){0};
    uint64_t seed = (uint64_t)(path->found_ns = clock_now_ns());
    /* So that over time the pings take each member of a link aggregation. */
    if (path->answer.ends->fabric == FABRIC_ROCE)
        path->flow_label = 1 + (int)(number_random(&seed) % REQUEST_MAX_FLOW_LABEL);
    send_ping(ping);
}

static void read_own_ports(struct job *job)
{
    struct peer_ping *ping = CONTAINER_OF(job, struct peer_ping, job);
    port_list_read(ping->config, 0, &ping->question.ports);
}

static void ask_peer(struct job *job)
{
    struct peer_ping *ping = CONTAINER_OF(job, struct peer_ping, job);
    config_unref(ping->config);
    ping->config = NULL;
    if (!ping->done) {
        release(ping);
        return;
    }
    json_t *body = codec_write(question_members, &ping->question);
    if (body)
        ping->call = peers_call(ping->pings->peers, ping->target.peer, METHOD, body, OPENING_NS,
                                on_answer, ping);
    json_decref(body);
}

struct peer_ping *peer_ping_start(struct peer_pings *pings, const struct request *request,
                                  int64_t patience_ns, peer_ping_fn *done, void *arg)
{
    struct ping_terms terms;
    struct peer_ping *ping = ping_terms_of(request, &terms) ? malloc(sizeof *ping) : NULL;
    if (!ping)
        return NULL;
    int64_t now_ns = clock_now_ns();
    *ping = (struct peer_ping){pings, .deadline_ns = now_ns + patience_ns, .terms = terms,
                               .done = done, .arg = arg};
    ping->target.flow_label = request->flow_label.count ? (int)request->flow_label.items[0] : 0;
    text_copy(ping->target.peer, sizeof ping->target.peer, request->peer);
    text_copy(ping->path.asked, sizeof ping->path.asked, request->peer);
    for (const struct request_side *side = request->sides; side < request->sides + 2; side++)
        text_append(ping->path.asked, sizeof ping->path.asked, "\n%s\n%s\n%d", side->rail,
                    side->device, (int)side->port);
    struct known_path *known = find_path(pings, ping->path.asked);
    bool is_known = strcmp(known->asked, ping->path.asked) == 0;
    if (is_known && known->tests_due > 0) {
        known->tests_due--;
        free(ping);
        return NULL;
    }
    timer_init(&ping->timer, pings->base, give_up, ping);
    timer_start(&ping->timer, patience_ns);
    if (is_known && known->used_ns && now_ns - known->used_ns < PINGER_QUIET_NS - OPENING_NS &&
        now_ns - known->found_ns < PATH_AGE_NS) {
        ping->path = *known;
        send_ping(ping);
    } else {
        ping->question.request = request_to_body(request);
        ping->config = config_ref(pinger_config(pings->pinger));
        offload_submit(pings->offload, &ping->job, read_own_ports, ask_peer);
    }
    return ping;
}

struct peer_pings *peer_pings_new(struct event_base *base, struct offload *offload,
                                  struct peers *peers, struct pinger *pinger)
{
    struct peer_pings *pings = calloc(1, sizeof *pings);
    if (!pings)
        return NULL;
    pings->base = base;
    pings->offload = offload;
    pings->peers = peers;
    pings->pinger = pinger;
    peers_serve(peers, METHOD, serve, pings);
    return pings;
}

void peer_pings_forget(struct peer_pings *pings)
{
    pings->path_count = 0;
}

void peer_pings_free(struct peer_pings *pings)
{
    free(pings);
}
