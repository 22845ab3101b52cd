#include "sweep/ping_batch.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>

#include "base/timer.h"
#include "peer/peers.h"

/* A batch has as many rounds as fit this time, by the last one's pace. What a host has not sent by
 * PROTOCOL_PINGS_NS would run as whole tests, which slow a busy host further. */
#define BATCH_NS (PROTOCOL_PINGS_NS / 3)
#define FIRST_ROUNDS 4
#define MOST_PINGS (1 << 18)
/* Well before idle endpoints close. It also finds those of hosts that have restarted. */
#define RENEWAL_NS (PINGER_QUIET_NS / 3)
#define CALLS_PER_TURN 8

struct batch_ping {
    struct pair ports;
    uint32_t next; /* from the same port, or LINK_NO_INDEX */
    struct ping_figures figures;
};

/* A round trip that a ping lost, until its whole test is reported. */
struct batch_loss {
    uint32_t to;
    int lost_trip; /* as in struct ping_figures */
};

struct batch_call {
    struct ping_batch *batch;
    struct peer_call *call;
};

struct ping_batch {
    struct peers *peers;
    const struct sweep_request *request;
    struct planner *planner;
    struct round_client_listener listener;
    struct ping_order order; /* without any host's ports */
    struct report report;
    struct report with_loss;

    struct ping_address *addresses; /* these three are by port */
    uint32_t *first_ping;
    struct batch_loss *losses;
    int64_t opened_ns;
    bool opening; /* the calls under way only ask for the addresses */

    struct batch_ping *pings;
    size_t ping_count;
    struct packed_target *targets; /* these two are for one call */
    uint32_t *peer_hosts;          /* of the order's `peers` */
    uint32_t last_round;
    int64_t rounds; /* of the next batch, at most */
    int64_t listed_ns;

    struct batch_call *calls; /* by host */
    uint32_t next_host;
    size_t unanswered;
    bool running;
    struct timer turn;
};

static bool is_called_for(const struct ping_batch *batch, uint32_t port)
{
    return batch->opening ? schedule_can_use(batch->planner->schedule, port)
                          : batch->first_ping[port] != LINK_NO_INDEX;
}

static struct flow_labels labels_of(const struct ping_batch *batch, struct pair ports)
{
    const struct request_list *own = &batch->request->test.flow_label;
    return own->count ? (struct flow_labels){(uint32_t)own->items[0], 1}
                      : flow_labels_of_pair(&batch->planner->spec.labels, batch->planner->matrix,
                                            ports.ends);
}

/* Retests and pinned flows are whole tests. */
static bool takes_round(const struct ping_batch *batch)
{
    return batch && batch->planner->phase != PHASE_RETESTS &&
           !batch->planner->round.trials[0].flow_label;
}

static void add_ping(struct pair ports, void *arg)
{
    struct ping_batch *batch = arg;
    const struct port_matrix *matrix = batch->planner->matrix;
    if (port_matrix_host_of(matrix, ports.ends[0]) != port_matrix_host_of(matrix, ports.ends[1]) &&
        !flow_labels_need_connection(matrix, ports.ends, labels_of(batch, ports).count) &&
        ping_can_reach(&batch->addresses[ports.ends[0]], &batch->addresses[ports.ends[1]]))
        batch->pings[batch->ping_count++] = (struct batch_ping){.ports = ports};
}

/* A resumed sweep leaves out what it has measured only as it gets there. */
static uint32_t most_rounds(const struct ping_batch *batch)
{
    const struct planner *planner = batch->planner;
    if (planner->spec.schedule.max_concurrent || planner->taken.size)
        return 1;
    return (uint32_t)number_clamp(MOST_PINGS / (int64_t)planner->round.capacity, 1,
                                  PROTOCOL_MAX_PINGS);
}

static void list_pings(struct ping_batch *batch)
{
    const struct planner *planner = batch->planner;
    batch->listed_ns = clock_now_ns();
    batch->rounds = number_clamp(batch->rounds, 1, most_rounds(batch));
    for (size_t i = 0; i < planner->round.count; i++)
        add_ping(planner->round.trials[i].ports, batch);
    for (uint32_t ahead = 0; ahead + 1 < batch->rounds &&
                             schedule_look_ahead(planner->schedule, ahead, add_ping, batch);
         ahead++)
        batch->last_round++;
    for (uint32_t i = (uint32_t)batch->ping_count; i-- > 0;) {
        uint32_t *first = &batch->first_ping[batch->pings[i].ports.ends[0]];
        batch->pings[i].next = *first;
        *first = i;
    }
}

static void take_outcome(struct ping_batch *batch, uint32_t port,
                         const struct port_outcome *outcome)
{
    batch->addresses[port] = outcome->address;
    uint32_t ping = batch->first_ping[port];
    for (size_t i = 0; i < outcome->figure_count && ping != LINK_NO_INDEX; i++) {
        batch->pings[ping].figures = protocol_unpack_figures(&outcome->figures[i]);
        ping = batch->pings[ping].next;
    }
}

/* The reply has an outcome for each port of the order. Whole tests explain a call that failed. */
static void on_reply(json_t *json, const struct fault *fault, void *arg)
{
    struct batch_call *call = arg;
    struct ping_batch *batch = call->batch;
    const struct port_matrix *matrix = batch->planner->matrix;
    struct ping_outcomes reply = {0};
    bool valid = !fault && codec_read(ping_outcomes_members, json, &reply) &&
                 reply.port_count == matrix->rail_count;
    for (uint32_t rail = 0; rail < matrix->rail_count; rail++) {
        uint32_t port = port_matrix_port(matrix, (uint32_t)(call - batch->calls), rail);
        if (is_called_for(batch, port))
            take_outcome(batch, port, valid ? &reply.ports[rail] : &(struct port_outcome){0});
    }
    codec_clear(ping_outcomes_members, &reply);
    call->call = NULL;
    if (--batch->unanswered == 0)
        timer_trigger(&batch->turn);
}

/* Its index in the order's `peers`. A host's ports share their few partners. */
static uint32_t name_peer(struct ping_batch *batch, uint32_t host)
{
    struct ping_order *order = &batch->order;
    for (uint32_t i = 0; i < order->peer_count; i++)
        if (batch->peer_hosts[i] == host)
            return i;
    batch->peer_hosts[order->peer_count] = host;
    text_copy(order->peers[order->peer_count], sizeof *order->peers,
              batch->request->hosts.names[host]);
    return (uint32_t)order->peer_count++;
}

static struct port_order describe_port(struct ping_batch *batch, uint32_t port,
                                       struct packed_target *targets)
{
    const struct port_matrix *matrix = batch->planner->matrix;
    const struct port_facts *facts = matrix->slots[port].facts;
    struct port_order order = {.port = facts->number, .targets = targets};
    memcpy(order.device, facts->device, sizeof order.device);
    for (uint32_t i = batch->first_ping[port]; i != LINK_NO_INDEX; i = batch->pings[i].next) {
        const uint32_t *ends = batch->pings[i].ports.ends;
        struct flow_labels labels = labels_of(batch, batch->pings[i].ports);
        targets[order.target_count++] = (struct packed_target){
            batch->addresses[ends[1]],
            htobe32(name_peer(batch, port_matrix_host_of(matrix, ends[1]))),
            htobe32(labels.first + (labels.count ? labels.count - 1 : 0) * PACKED_NEXT_LABEL)};
    }
    return order;
}

static void call_host(struct ping_batch *batch, uint32_t host)
{
    const struct port_matrix *matrix = batch->planner->matrix;
    struct port_order ports[PORT_MATRIX_MAX_RAILS];
    struct packed_target *targets = batch->targets;
    bool needed = false;
    batch->order.peer_count = 0;
    for (uint32_t rail = 0; rail < matrix->rail_count; rail++) {
        uint32_t port = port_matrix_port(matrix, host, rail);
        ports[rail] = is_called_for(batch, port) ? describe_port(batch, port, targets)
                                                 : (struct port_order){0};
        targets += ports[rail].target_count;
        needed |= ports[rail].port != 0;
    }
    struct ping_order order = batch->order;
    order.ports = ports;
    order.port_count = matrix->rail_count;
    json_t *body = needed ? codec_write(ping_order_members, &order) : NULL;
    struct batch_call *call = &batch->calls[host];
    call->batch = batch;
    call->call = body ? peers_call(batch->peers, batch->request->hosts.names[host], PROTOCOL_PINGS,
                                   body, PROTOCOL_TIMEOUT_NS, on_reply, call)
                      : NULL;
    batch->unanswered += call->call != NULL;
    json_decref(body);
}

/* A few calls in each turn of the loop, so that the daemon goes on answering. */
static void take_turn(void *arg)
{
    struct ping_batch *batch = arg;
    uint32_t host_count = batch->planner->matrix->host_count;
    if (batch->opening && batch->next_host == host_count && batch->unanswered == 0) {
        batch->opening = false;
        batch->opened_ns = clock_now_ns();
        batch->next_host = 0;
        list_pings(batch);
    }
    for (int i = 0; i < CALLS_PER_TURN && batch->next_host < host_count; i++)
        call_host(batch, batch->next_host++);
    if (batch->next_host < host_count || (batch->opening && batch->unanswered == 0)) {
        timer_start(&batch->turn, 0);
    } else if (batch->unanswered == 0 && batch->running) {
        batch->running = false;
        batch->rounds = batch->rounds * BATCH_NS / (clock_now_ns() - batch->listed_ns + 1);
        batch->listener.finished(batch->listener.arg);
    }
}

bool ping_batch_run(struct ping_batch *batch)
{
    if (!takes_round(batch) || batch->planner->round_number <= batch->last_round)
        return false;
    memset(batch->first_ping, 0xff, batch->planner->round.capacity * sizeof *batch->first_ping);
    batch->ping_count = 0;
    batch->last_round = batch->planner->round_number;
    batch->next_host = 0;
    batch->running = true;
    batch->opening = !batch->opened_ns || clock_now_ns() - batch->opened_ns > RENEWAL_NS;
    if (!batch->opening)
        list_pings(batch);
    timer_trigger(&batch->turn);
    return true;
}

void ping_batch_stop(struct ping_batch *batch)
{
    if (!batch || !batch->running)
        return;
    for (uint32_t host = 0; host < batch->planner->matrix->host_count; host++) {
        if (batch->calls[host].call)
            peer_call_cancel(batch->calls[host].call);
        batch->calls[host].call = NULL;
    }
    batch->next_host = batch->planner->matrix->host_count;
    batch->unanswered = 0;
    batch->opening = false;
    timer_trigger(&batch->turn);
}

/* Each ping is taken once, since a sweep may repeat a pair. It does not count if the port that
 * answered has since been left to whole tests. */
static const struct ping_figures *take_ping(struct ping_batch *batch, struct pair ports)
{
    for (uint32_t *at = &batch->first_ping[ports.ends[0]]; *at != LINK_NO_INDEX;
         at = &batch->pings[*at].next) {
        const struct batch_ping *ping = &batch->pings[*at];
        if (ping->ports.ends[1] == ports.ends[1]) {
            *at = ping->next;
            if (ping->figures.lost_trip)
                batch->losses[ports.ends[0]] =
                    (struct batch_loss){ports.ends[1], ping->figures.lost_trip};
            bool stands = ping->figures.p50_ns > 0 && batch->addresses[ports.ends[1]].key;
            return stands ? &ping->figures : NULL;
        }
    }
    return NULL;
}

/* One that misses its baseline runs again, since only a whole test sees others' traffic. */
static bool fill_report(struct ping_batch *batch, struct pair ports)
{
    const struct planner *planner = batch->planner;
    const struct ping_figures *figures = take_ping(batch, ports);
    struct link link = {0};
    if (!figures)
        return false;
    ping_summarize(&batch->report.summary, figures);
    outcome_read_summary(&batch->report.outcome, &batch->report.summary);
    judge_outcome(
        &planner->spec.judging,
        &planner->rail_pairs[port_matrix_rail_pair(planner->matrix, ports.ends[0], ports.ends[1])],
        &batch->report.outcome, &link);
    return link.verdict == VERDICT_PASS;
}

void ping_batch_report(struct ping_batch *batch)
{
    if (!takes_round(batch))
        return;
    struct round *round = &batch->planner->round;
    size_t left = 0;
    for (size_t i = 0; i < round->count; i++)
        if (!round->trials[i].flow_label && fill_report(batch, round->trials[i].ports))
            batch->listener.reported(i, &batch->report, batch->listener.arg);
        else
            round->trials[left++] = round->trials[i];
    round->count = left;
}

const struct report *ping_batch_add_loss(struct ping_batch *batch, struct pair ports,
                                         const struct report *report)
{
    struct batch_loss *loss = batch ? &batch->losses[ports.ends[0]] : NULL;
    if (!loss || !loss->lost_trip || loss->to != ports.ends[1] ||
        report->outcome.fault != FAULT_NONE || !takes_round(batch))
        return report;
    batch->with_loss = *report;
    ping_add_loss(&batch->with_loss.summary, loss->lost_trip, (int)labels_of(batch, ports).count);
    outcome_read_summary(&batch->with_loss.outcome, &batch->with_loss.summary);
    loss->lost_trip = 0;
    return &batch->with_loss;
}

struct ping_batch *ping_batch_new(const struct sweep_services *services,
                                  const struct sweep_request *request, struct planner *planner,
                                  struct round_client_listener listener)
{
    struct ping_terms terms;
    bool serves = request->fields.pattern == PATTERN_ALL_PAIRS && !planner->spec.schedule.only &&
                  request->fields.keep_tests != KEEP_TESTS_ALL &&
                  ping_terms_of(&request->test, &terms);
    struct ping_batch *batch = serves ? malloc(sizeof *batch) : NULL;
    if (!batch)
        return NULL;
    const struct config *config = pinger_config(services->pinger);
    *batch = (struct ping_batch){
        services->peers, request, planner, listener,
        .order = {.terms = terms, .allow_peers = allowlist_digest(&config->allow_peers)}};
    size_t ports = planner->round.capacity;
    size_t rounds = most_rounds(batch);
    batch->addresses = calloc(ports, sizeof *batch->addresses);
    batch->first_ping = calloc(ports, sizeof *batch->first_ping);
    batch->losses = calloc(ports, sizeof *batch->losses);
    batch->pings = calloc(ports * rounds, sizeof *batch->pings);
    batch->targets = calloc(rounds * PORT_MATRIX_MAX_RAILS, sizeof *batch->targets);
    batch->peer_hosts = calloc(planner->matrix->host_count, sizeof *batch->peer_hosts);
    batch->order.peers = calloc(planner->matrix->host_count, sizeof *batch->order.peers);
    batch->calls = calloc(planner->matrix->host_count, sizeof *batch->calls);
    batch->rounds = FIRST_ROUNDS;
    summary_init(&batch->report.summary);
    timer_init(&batch->turn, services->base, take_turn, batch);
    if (batch->addresses && batch->first_ping && batch->losses && batch->pings && batch->targets &&
        batch->peer_hosts && batch->order.peers && batch->calls)
        return batch;
    ping_batch_free(batch);
    return NULL;
}

void ping_batch_free(struct ping_batch *batch)
{
    if (!batch)
        return;
    timer_stop(&batch->turn);
    free(batch->addresses);
    free(batch->first_ping);
    free(batch->losses);
    free(batch->pings);
    free(batch->targets);
    free(batch->peer_hosts);
    free(batch->order.peers);
    free(batch->calls);
    free(batch);
}
