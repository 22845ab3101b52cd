#include "sweep/collective_agent.h"

#include <stdlib.h>
#include <string.h>

#include "collective/rank.h"
#include "peer/lease.h"
#include "sweep/collective_request.h"
#include "sweep/protocol.h"

#define MAX_AGENTS 1024

struct collective_agent {
    LIST_ENTRY(collective_agent) link;
    struct collective_agents *agents;
    char sweep[SWEEP_ID_BYTES];
    int64_t round;
    int64_t sequence;
    int64_t version;     /* rises when the status changes */
    int64_t seen;        /* the version that the coordinator has */
    uint64_t sizes_done; /* over all ports, as of `version` */
    bool stopped;
    struct lease lease;
    struct ranks *ranks; /* NULL once `fault` is set */
    struct fault fault;
};

static json_t *write_status(void *arg)
{
    struct collective_agent *agent = arg;
    if (agent->fault.code != FAULT_NONE)
        return protocol_refusal(agent->fault.code, agent->fault.detail);
    /* The ranks do not announce each size, so progress shows when a held call runs out. */
    const struct rank_status *ranks = ranks_status(agent->ranks);
    uint64_t sizes_done = 0;
    for (size_t i = 0; i < ranks->port_count; i++)
        sizes_done += ranks->ports[i].sizes_done;
    agent->version += sizes_done != agent->sizes_done;
    agent->sizes_done = sizes_done;
    struct collective_status status = {.version = agent->version};
    if (agent->version != agent->seen)
        status.ranks = *ranks;
    return codec_write(collective_status_members, &status);
}

static void agent_free(void *arg)
{
    struct collective_agent *agent = arg;
    fault_set(&agent->fault, FAULT_CANCELLED, "The collective has ended.");
    lease_close(&agent->lease);
    ranks_free(agent->ranks);
    LIST_REMOVE(agent, link);
    agent->agents->count--;
    free(agent);
}

static const struct lease_terms lease_terms = {PROTOCOL_LEASE_NS, PROTOCOL_HOLD_NS, write_status,
                                               agent_free};

/* A daemon that is stopping waits for its ranks, so they are freed without waiting for an order. */
static void on_changed(void *arg)
{
    struct collective_agent *agent = arg;
    agent->version++;
    agent->fault = ranks_status(agent->ranks)->fault;
    if (agent->fault.code != FAULT_NONE) {
        ranks_free(agent->ranks);
        agent->ranks = NULL;
    }
    lease_reply(&agent->lease);
}

static void make_ranks(struct collective_agent *agent, const struct collective_order *order)
{
    struct request request;
    struct problem problem;
    if (collective_request_parse(order->test, agent->agents->config, true, &request, &problem))
        agent->ranks = ranks_new(agent->agents->tests, order->kind, &request, order->sweep,
                                 on_changed, agent, &agent->fault);
    else
        fault_set(&agent->fault,
                  fault_code_from_name(problem.code) == FAULT_LIMIT_EXCEEDED
                      ? FAULT_LIMIT_EXCEEDED
                      : FAULT_PEER_INCOMPATIBLE,
                  "%s", problem.detail);
}

static struct collective_agent *agent_new(struct collective_agents *agents,
                                          const struct collective_order *order)
{
    struct collective_agent *agent = agents->count < MAX_AGENTS ? calloc(1, sizeof *agent) : NULL;
    if (!agent)
        return NULL;
    agent->agents = agents;
    agent->round = order->round;
    text_copy(agent->sweep, sizeof agent->sweep, order->sweep);
    LIST_INSERT_HEAD(&agents->list, agent, link);
    agents->count++;
    lease_init(&agent->lease, &lease_terms, agents->base, agent);
    make_ranks(agent, order);
    return agent;
}

static void obey(struct collective_agent *agent, struct peer_request *request,
                 struct collective_order *order)
{
    lease_hold(&agent->lease, request);
    lease_renew(&agent->lease);
    agent->seen = order->seen;
    bool is_new = agent->ranks && order->sequence > agent->sequence;
    bool stops = agent->ranks && order->stop && !agent->stopped;
    if (is_new) {
        agent->sequence = order->sequence;
        ranks_order(agent->ranks, &order->ranks);
    }
    if (stops) {
        agent->stopped = true;
        ranks_stop(agent->ranks);
    }
    const struct rank_status *status = is_new || stops ? ranks_status(agent->ranks) : NULL;
    if (status && (status->done || status->fault.code != FAULT_NONE))
        on_changed(agent);
    else if (!agent->ranks || agent->version != agent->seen)
        lease_reply(&agent->lease);
}

static void serve(struct collective_agents *agents, struct peer_request *request,
                  struct collective_order *order)
{
    struct collective_agent *agent = NULL;
    LIST_FOREACH (agent, &agents->list, link)
        if (agent->round == order->round && strcmp(agent->sweep, order->sweep) == 0)
            break;
    if (order->leave) {
        if (agent)
            agent_free(agent);
        peer_request_reply(request, json_object());
    } else if (!agent && !order->test) {
        peer_request_reply(request, protocol_refusal(FAULT_PEER_LOST,
                                                     "Its daemon has restarted, or was paused "
                                                     "until the collective's lease ran out."));
    } else if (agent || (agent = agent_new(agents, order))) {
        obey(agent, request, order);
    } else {
        peer_request_reply(request, protocol_refusal(FAULT_LIMIT_EXCEEDED,
                                                     "The host has too many collectives at once."));
    }
}

void collective_agents_serve(struct peer_request *request, json_t *body, void *collective_agents)
{
    struct collective_order order = {0};
    if (codec_read(collective_order_members, body, &order))
        serve(collective_agents, request, &order);
    else
        peer_request_reply(request, protocol_refusal(FAULT_PEER_INCOMPATIBLE,
                                                     "This version cannot read the collective."));
    codec_clear(collective_order_members, &order);
}

void collective_agents_clear(struct collective_agents *agents)
{
    for (struct collective_agent *agent = LIST_FIRST(&agents->list), *next; agent; agent = next) {
        next = LIST_NEXT(agent, link);
        agent_free(agent);
    }
}
