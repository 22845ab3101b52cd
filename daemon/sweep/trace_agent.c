#include "sweep/trace_agent.h"

#include <stdlib.h>

#include "base/offload.h"
#include "peer/peers.h"
#include "sweep/protocol.h"

#define MAX_CALLS 16

/* All is opened for the first call, and the thread ends with the last. */
struct trace_agent {
    struct event_base *base;
    struct mailbox *mailbox;
    struct interrupt stop;
    struct offload *thread;
    size_t calls;
};

struct trace_call {
    struct job job;
    struct trace_agent *agent;
    struct peer_request *request;
    int64_t deadline_ns;
    size_t count;
    struct trace_flow flows[PROTOCOL_MAX_TRACES];
    struct trace traces[PROTOCOL_MAX_TRACES];
};

struct trace_agent *trace_agent_new(struct event_base *base)
{
    struct trace_agent *agent = malloc(sizeof *agent);
    if (agent)
        *agent = (struct trace_agent){.base = base};
    return agent;
}

void trace_agent_free(struct trace_agent *agent)
{
    if (agent && agent->mailbox) {
        interrupt_raise(&agent->stop);
        offload_free(agent->thread);
        agent->thread = NULL;
        mailbox_free(agent->mailbox);
        interrupt_close(&agent->stop);
    }
    free(agent);
}

static bool start_thread(struct trace_agent *agent)
{
    if (!agent->mailbox &&
        (!interrupt_open(&agent->stop) || !(agent->mailbox = mailbox_new(agent->base)))) {
        interrupt_close(&agent->stop);
        return false;
    }
    return agent->thread || (agent->thread = offload_new(agent->mailbox, "traces"));
}

static void run(struct job *job)
{
    struct trace_call *call = CONTAINER_OF(job, struct trace_call, job);
    trace_run(call->flows, call->traces, call->count, call->deadline_ns, &call->agent->stop);
}

static void answer(struct job *job)
{
    struct trace_call *call = CONTAINER_OF(job, struct trace_call, job);
    struct trace_agent *agent = call->agent;
    peer_request_reply(call->request, protocol_write_traces(call->traces, call->count));
    free(call);
    if (--agent->calls > 0)
        return;
    offload_free(agent->thread);
    agent->thread = NULL;
}

void trace_agent_serve(struct trace_agent *agent, struct peer_request *request, json_t *body,
                       uint64_t own_list)
{
    uint64_t their_list = 0;
    struct trace_call *call = agent->calls < MAX_CALLS ? calloc(1, sizeof *call) : NULL;
    json_t *refusal = NULL;
    if (call && !protocol_read_flows(body, call->flows, &call->count, &their_list)) {
        refusal = protocol_refusal(FAULT_PEER_INCOMPATIBLE, "This version cannot read the flows.");
    } else if (call && own_list && own_list != their_list) {
        refusal =
            protocol_refusal(FAULT_PEER_UNAUTHORIZED, "Its allow_peers is not the coordinator's.");
    } else if (!call || !start_thread(agent)) {
        refusal = protocol_refusal(FAULT_LIMIT_EXCEEDED, "It has no room for more traces.");
    } else {
        call->agent = agent;
        call->request = request;
        call->deadline_ns = clock_now_ns() + PROTOCOL_TRACES_NS;
        agent->calls++;
        offload_submit(agent->thread, &call->job, run, answer);
        return;
    }
    free(call);
    peer_request_reply(request, refusal);
}
