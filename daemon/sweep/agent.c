#include <config.h>

#include "sweep/agent.h"

#include <stdlib.h>
#include <string.h>

#include "base/offload.h"
#include "base/text.h"
#include "peer/peers.h"
#include "store/store.h"
#include "sweep/host_class.h"
#include "sweep/own_ports.h"
#include "sweep/protocol.h"
#include "sweep/round_agent.h"

struct agent {
    struct fleet_services services;
    struct round_agents round_agents;
};

struct hello {
    struct job job;
    struct peer_request *request;
    struct known_ports *known;
    const struct config *config;
    json_t *reply;
};

static void read_ports(struct job *job)
{
    struct hello *hello = CONTAINER_OF(job, struct hello, job);
    json_object_set_new(hello->reply, "class", host_class_to_json(host_class_of(hello->config)));
    if (json_object_set_new(hello->reply, "ports", own_ports_read(hello->known, hello->config)) !=
        0) {
        json_decref(hello->reply);
        hello->reply = protocol_refusal(FAULT_SETUP_FAILED, "It could not read its ports.");
    }
}

static void send_ports(struct job *job)
{
    struct hello *hello = CONTAINER_OF(job, struct hello, job);
    peer_request_reply(hello->request, hello->reply);
    config_unref(hello->config);
    free(hello);
}

static void serve_hello(struct agent *agent, struct peer_request *request)
{
    struct hello *hello = malloc(sizeof *hello);
    if (!hello) {
        peer_request_reply(request, protocol_refusal(FAULT_SETUP_FAILED, "It is out of memory."));
        return;
    }
    *hello = (struct hello){
        .request = request,
        .known = agent->services.known,
        .config = config_ref(agent->round_agents.config),
        .reply = json_pack("{ss ss ss}", "name", agent->round_agents.config->host_name, "version",
                           PACKAGE_VERSION, "instance", peers_instance(agent->services.peers)),
    };
    offload_submit(agent->services.offload, &hello->job, read_ports, send_ports);
}

static void send_test(json_t *test, const struct problem *problem, void *request)
{
    peer_request_reply(request, test ? json_pack("{sO}", "test", test)
                                     : json_pack("{ss}", "missing", problem->detail));
}

static void serve(struct peer_request *request, json_t *body, void *arg)
{
    struct agent *agent = arg;
    json_int_t version = json_integer_value(json_object_get(body, "protocol"));
    const char *op = json_string_value(json_object_get(body, "op"));
    const char *id = json_string_value(json_object_get(body, "id"));
    if (version != PROTOCOL_VERSION || !op)
        op = "";
    if (strcmp(op, "hello") == 0) {
        serve_hello(agent, request);
    } else if (strcmp(op, "round") == 0) {
        round_agents_serve(&agent->round_agents, request, body);
    } else if (strcmp(op, "test") == 0 && id) {
        store_get_test(agent->services.store, id, send_test, request);
    } else {
        char detail[160];
        text_format(detail, sizeof detail,
                    "Version " PACKAGE_VERSION " speaks sweep protocol %d, and does not know this "
                    "call of protocol %" JSON_INTEGER_FORMAT ".",
                    PROTOCOL_VERSION, version);
        peer_request_reply(request, protocol_refusal(FAULT_PEER_INCOMPATIBLE, detail));
    }
}

struct agent *agent_new(const struct fleet_services *services, const struct config *config)
{
    struct agent *agent = malloc(sizeof *agent);
    if (!agent)
        return NULL;
    *agent = (struct agent){
        .services = *services,
        .round_agents = {.base = services->base,
                         .peers = services->peers,
                         .tests = services->tests,
                         .config = config_ref(config)},
    };
    peers_serve(services->peers, PROTOCOL_METHOD, serve, agent);
    return agent;
}

void agent_set_config(struct agent *agent, const struct config *config)
{
    const struct config *old = agent->round_agents.config;
    agent->round_agents.config = config_ref(config);
    config_unref(old);
}

void agent_free(struct agent *agent)
{
    if (!agent)
        return;
    round_agents_clear(&agent->round_agents);
    config_unref(agent->round_agents.config);
    free(agent);
}
