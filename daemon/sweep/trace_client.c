#include "sweep/trace_client.h"

#include <stdlib.h>
#include <string.h>

#include "base/config.h"
#include "peer/peers.h"
#include "ping/pinger.h"

/* No call begins later than this after a list's first. */
#define LIST_NS (60 * NS_PER_S)
#define NO_TRACE SIZE_MAX

struct host_traces {
    struct trace_client *client;
    struct peer_call *call;
    size_t first; /* of those that it has not answered yet */
    size_t asked; /* how many the call has */
};

struct trace_client {
    struct peers *peers;
    const struct sweep_request *request;
    const struct port_matrix *matrix;
    const struct discovery *discovery;
    void (*finished)(void *arg);
    void *arg;
    struct host_traces *hosts;
    uint64_t allow_peers; /* see struct ping_order */
    struct trace_list *list;
    size_t *next; /* by trace: the next of the same host */
    size_t calls;
    int64_t deadline_ns;
};

struct trace_client *trace_client_new(const struct sweep_services *services,
                                      const struct sweep_request *request,
                                      const struct port_matrix *matrix,
                                      const struct discovery *discovery,
                                      void (*finished)(void *arg), void *arg)
{
    struct trace_client *client = malloc(sizeof *client);
    struct host_traces *hosts = calloc(matrix->host_count, sizeof *hosts);
    if (!client || !hosts) {
        free(client);
        free(hosts);
        return NULL;
    }
    *client = (struct trace_client){services->peers, request, matrix,        discovery,
                                    finished,        arg,     .hosts = hosts};
    client->allow_peers = allowlist_digest(&pinger_config(services->pinger)->allow_peers);
    return client;
}

void trace_client_free(struct trace_client *client)
{
    if (!client)
        return;
    free(client->hosts);
    free(client->next);
    free(client);
}

/* Other addresses than the test's would be hashed onto other paths. */
static bool can_trace(const struct trace_client *client, const uint32_t ends[2])
{
    static const union ibv_gid none;
    if (!flow_labels_are_routed(client->matrix, ends))
        return false;
    for (int end = 0; end < 2; end++) {
        const struct port_facts *facts = client->matrix->slots[ends[end]].facts;
        if (memcmp(&facts->routed_gid, &none, sizeof none) == 0)
            return false;
        for (enum role role = ROLE_LOCAL; role <= ROLE_REMOTE; role++) {
            int64_t chosen = client->request->test.sides[role].gid_index;
            if (chosen != REQUEST_UNSET && chosen != facts->routed_gid_index)
                return false;
        }
    }
    uint32_t host = port_matrix_host_of(client->matrix, ends[0]);
    return discovery_fault(client->discovery, host)->code == FAULT_NONE;
}

static struct trace_flow flow_of(const struct trace_client *client, const struct flow_trace *item)
{
    const struct port_facts *from = client->matrix->slots[item->ends[0]].facts;
    struct trace_flow flow = {.from = from->routed_gid,
                              .to = client->matrix->slots[item->ends[1]].facts->routed_gid,
                              .flow_label = item->flow_label,
                              .traffic_class = (uint8_t)client->request->test.traffic_class};
    memcpy(flow.netdev, from->netdev, sizeof flow.netdev);
    return flow;
}

static void on_reply(json_t *reply, const struct fault *fault, void *arg);

static void call_host(struct host_traces *host)
{
    struct trace_client *client = host->client;
    struct trace_flow flows[PROTOCOL_MAX_TRACES];
    host->asked = 0;
    for (size_t i = host->first; i != NO_TRACE && host->asked < PROTOCOL_MAX_TRACES;
         i = client->next[i])
        flows[host->asked++] = flow_of(client, &client->list->items[i]);
    json_t *body =
        host->asked ? protocol_write_flows(flows, host->asked, host->client->allow_peers) : NULL;
    if (body)
        host->call =
            peers_call_in_turn(client->peers, client->request->hosts.names[host - client->hosts],
                               PROTOCOL_TRACE, body, PROTOCOL_TIMEOUT_NS, on_reply, host);
    client->calls += host->call != NULL;
    json_decref(body);
}

/* A host that could tell nothing of so many flows is not asked for more. */
static void on_reply(json_t *reply, const struct fault *fault, void *arg)
{
    struct host_traces *host = arg;
    struct trace_client *client = host->client;
    struct trace traces[PROTOCOL_MAX_TRACES];
    bool valid = !fault && protocol_read_traces(reply, traces, host->asked);
    bool told = false;
    for (size_t i = 0; valid && i < host->asked; i++) {
        client->list->items[host->first].trace = traces[i];
        host->first = client->next[host->first];
        told |= traces[i].count > 0;
    }
    host->call = NULL;
    if (told && clock_now_ns() < client->deadline_ns)
        call_host(host);
    if (--client->calls == 0)
        client->finished(client->arg);
}

bool trace_client_run(struct trace_client *client, struct trace_list *list)
{
    free(client->next);
    client->next = calloc(list->count + 1, sizeof *client->next);
    client->list = list;
    client->deadline_ns = clock_now_ns() + LIST_NS;
    for (uint32_t host = 0; host < client->matrix->host_count; host++)
        client->hosts[host] = (struct host_traces){client, .first = NO_TRACE};
    for (size_t i = list->count; client->next && i-- > 0;) {
        const uint32_t *ends = list->items[i].ends;
        if (!can_trace(client, ends))
            continue;
        struct host_traces *host = &client->hosts[port_matrix_host_of(client->matrix, ends[0])];
        client->next[i] = host->first;
        host->first = i;
    }
    for (uint32_t host = 0; client->next && host < client->matrix->host_count; host++)
        call_host(&client->hosts[host]);
    return client->calls > 0;
}

void trace_client_stop(struct trace_client *client)
{
    if (!client || client->calls == 0)
        return;
    for (uint32_t host = 0; host < client->matrix->host_count; host++) {
        if (client->hosts[host].call)
            peer_call_cancel(client->hosts[host].call);
        client->hosts[host].call = NULL;
    }
    client->calls = 0;
    client->finished(client->arg);
}
