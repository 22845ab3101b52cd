#include <config.h>

#include "sweep/agent.h"

#include <stdlib.h>

#include "base/offload.h"
#include "base/text.h"
#include "host/known_ports.h"
#include "peer/peers.h"
#include "store/store.h"
#include "sweep/collective_agent.h"
#include "sweep/host_details.h"
#include "sweep/protocol.h"
#include "sweep/round_agent.h"
#include "sweep/trace_agent.h"

struct agent {
    struct sweep_services services;
    struct round_agents round_agents;
    struct collective_agents collective_agents;
    struct trace_agent *traces;
};

struct hello_job {
    struct job job;
    struct peer_request *request;
    struct known_ports *known;
    const struct config *config;
    struct hello_order order;
    struct hello hello;
};

static void read_ports(struct job *job)
{
    struct hello_job *work = CONTAINER_OF(job, struct hello_job, job);
    work->hello.class = host_class_of(work->config);
    unsigned parts = work->order.brief ? 0 : HOST_RATES | HOST_COUNTERS | HOST_FRESH_NEIGHBOURS;
    work->hello.ports = known_ports_list(work->known, work->config, parts);
    if (work->order.detailed)
        work->hello.details = host_details_write(work->known, work->config);
}

static void send_hello(struct job *job)
{
    struct hello_job *work = CONTAINER_OF(job, struct hello_job, job);
    peer_request_reply(work->request,
                       work->hello.ports
                           ? codec_write(hello_members, &work->hello)
                           : protocol_refusal(FAULT_SETUP_FAILED, "It could not read its ports."));
    codec_clear(hello_members, &work->hello);
    config_unref(work->config);
    free(work);
}

static void serve_hello(struct peer_request *request, json_t *body, void *arg)
{
    struct agent *agent = arg;
    struct hello_job *work = malloc(sizeof *work);
    if (!work) {
        peer_request_reply(request, protocol_refusal(FAULT_SETUP_FAILED, "It is out of memory."));
        return;
    }
    *work = (struct hello_job){
        .request = request,
        .known = agent->services.known,
        .config = config_ref(agent->round_agents.config),
        .hello.version = PACKAGE_VERSION,
    };
    struct hello *hello = &work->hello;
    codec_read(hello_order_members, body, &work->order);
    text_copy(hello->name, sizeof hello->name, work->config->host_name);
    text_copy(hello->instance, sizeof hello->instance, peers_instance(agent->services.peers));
    offload_submit(agent->services.offload, &work->job, read_ports, send_hello);
}

struct pings_call {
    struct peer_request *request;
    json_t *outcomes;
    size_t unfinished;
    struct pings_port {
        struct pings_call *call;
    } ports[PORT_MATRIX_MAX_RAILS];
};

static void finish_port(struct pings_call *call)
{
    if (--call->unfinished > 0)
        return;
    peer_request_reply(call->request, json_pack("{so}", "ports", call->outcomes));
    free(call);
}

static void on_pinged(const struct ping_outcome *outcome, void *arg)
{
    struct pings_port *port = arg;
    json_array_set_new(port->call->outcomes, (size_t)(port - port->call->ports),
                       protocol_write_outcome(outcome));
    finish_port(port->call);
}

static void serve_pings(struct peer_request *request, json_t *body, void *arg)
{
    struct agent *agent = arg;
    struct pinger *pinger = agent->services.pinger;
    struct ping_order order = {0};
    struct pings_call *call = malloc(sizeof *call);
    if (!call) {
        peer_request_reply(request, protocol_refusal(FAULT_SETUP_FAILED, "It is out of memory."));
        return;
    }
    *call = (struct pings_call){request, json_array(), .unfinished = 1};
    uint64_t own_list = allowlist_digest(&pinger_config(pinger)->allow_peers);
    bool obeys = codec_read(ping_order_members, body, &order) &&
                 order.port_count <= PORT_MATRIX_MAX_RAILS &&
                 (!own_list || own_list == order.allow_peers);
    for (size_t i = 0; obeys && i < order.port_count; i++) {
        struct ping_target targets[PROTOCOL_MAX_PINGS];
        struct port_pings pings;
        call->ports[i].call = call;
        json_array_append_new(call->outcomes, json_object());
        call->unfinished += protocol_unpack_pings(&order, i, targets, &pings) &&
                            pinger_start(pinger, &pings, &order.terms, PROTOCOL_PINGS_NS, on_pinged,
                                         &call->ports[i]);
    }
    codec_clear(ping_order_members, &order);
    finish_port(call);
}

static void serve_traces(struct peer_request *request, json_t *body, void *arg)
{
    struct agent *agent = arg;
    trace_agent_serve(agent->traces, request, body,
                      allowlist_digest(&pinger_config(agent->services.pinger)->allow_peers));
}

static void send_test(json_t *document, const struct problem *problem, void *request)
{
    (void)problem;
    peer_request_reply(
        request, codec_write(stored_test_members, &(struct stored_test){.document = document}));
}

static void serve_fetch(struct peer_request *request, json_t *body, void *arg)
{
    struct agent *agent = arg;
    struct stored_test test = {0};
    codec_read(stored_test_members, body, &test);
    store_get_test(agent->services.store, test.id, send_test, request);
    codec_clear(stored_test_members, &test);
}

struct agent *agent_new(const struct sweep_services *services, const struct config *config)
{
    struct agent *agent = malloc(sizeof *agent);
    struct trace_agent *traces = agent ? trace_agent_new(services->base) : NULL;
    if (!traces) {
        free(agent);
        return NULL;
    }
    *agent = (struct agent){
        .traces = traces,
        .services = *services,
        .round_agents = {.base = services->base,
                         .tests = services->tests,
                         .config = config_ref(config)},
        .collective_agents = {services->base, services->tests, config},
    };
    peers_serve(services->peers, PROTOCOL_HELLO, serve_hello, agent);
    peers_serve(services->peers, PROTOCOL_ROUND, round_agents_serve, &agent->round_agents);
    peers_serve(services->peers, PROTOCOL_COLLECTIVE, collective_agents_serve,
                &agent->collective_agents);
    peers_serve(services->peers, PROTOCOL_PINGS, serve_pings, agent);
    peers_serve(services->peers, PROTOCOL_TRACE, serve_traces, agent);
    peers_serve(services->peers, PROTOCOL_FETCH, serve_fetch, agent);
    return agent;
}

void agent_set_config(struct agent *agent, const struct config *config)
{
    const struct config *old = agent->round_agents.config;
    agent->collective_agents.config = agent->round_agents.config = config_ref(config);
    config_unref(old);
}

void agent_free(struct agent *agent)
{
    if (!agent)
        return;
    trace_agent_free(agent->traces);
    collective_agents_clear(&agent->collective_agents);
    round_agents_clear(&agent->round_agents);
    config_unref(agent->round_agents.config);
    free(agent);
}
