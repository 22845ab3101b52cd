/* Traces the flows that the mesh's ports send through routers. The thread starts with the first. */
#include <endian.h>
#include <stdlib.h>
#include <string.h>

#include "monitor/mesh_internal.h"
#include "rdma/subnet.h"

#define MOST_TRACES 64
#define MOST_ROUTINE_TRACES 16 /* in a second */
#define TRACING_NS (5 * NS_PER_S)
/* These are traced with a port's failing flows, to see whether routes have changed. */
#define SAMPLED_FLOWS 4
#define REROUTING_PERIOD_NS (60 * NS_PER_S)
/* A port that hears nobody is not named until its trace is back. */
#define SILENCE_TRACING_NS (800 * NS_PER_MS)
#define SILENCE_PERIOD_NS (10 * NS_PER_S)

/* The later comes first. */
enum occasion {
    FOR_NEW_FLOWS,
    FOR_FAILING_FLOWS,
    FOR_SILENT_PORTS,
};

struct traced_flow {
    uint64_t keys[2]; /* by enum role */
    size_t place;
    bool fails;
};

struct tracing {
    struct job job;
    struct mesh *mesh;
    enum occasion occasion;
    size_t count;
    struct traced_flow traced[MOST_TRACES];
    struct trace_flow flows[MOST_TRACES];
    struct trace traces[MOST_TRACES];
};

struct mesh_tracer {
    struct mailbox *mailbox;
    struct offload *thread;
    struct interrupt interrupt;
    struct tracing *running;
    bool ending;
};

bool mesh_link_is_routed(const struct mesh_port *port, const struct peer_link *link)
{
    const struct ping_address *address = &port->note->address;
    struct subnet own = {.bits = (int)number_min(address->subnet_bits, 128)};
    struct subnet far = {.bits = 128};
    memcpy(&own.address, address->gid, sizeof address->gid);
    memcpy(&far.address, link->far_gid.raw, sizeof link->far_gid);
    return address->fabric == FABRIC_ROCE && mesh_link_crosses(&port->evidence, &link->judged) &&
           !subnet_holds(&own, &far);
}

/* Choosing. */

/* Only counts it while `tracing` is NULL. */
static size_t add_flow(struct tracing *tracing, const struct mesh_port *port,
                       const struct peer_link *link, size_t place)
{
    if (!tracing)
        return 1;
    if (tracing->count == (tracing->occasion == FOR_NEW_FLOWS ? MOST_ROUTINE_TRACES : MOST_TRACES))
        return 0;
    const struct flow_record *record = &link->judged.sent.records[place];
    struct trace_flow *flow = &tracing->flows[tracing->count];
    *flow = (struct trace_flow){.to = link->far_gid,
                                .source_port = record->source_port,
                                .traffic_class = (uint8_t)link->report.traffic_class,
                                .flow_label = record->label};
    memcpy(flow->from.raw, port->note->address.gid, sizeof flow->from);
    memcpy(flow->netdev, port->netdev, sizeof flow->netdev);
    tracing->traced[tracing->count++] =
        (struct traced_flow){{link->keys[ROLE_LOCAL], link->keys[ROLE_REMOTE]},
                             place,
                             link_flows_flow_fails(&link->judged.sent, place)};
    return 1;
}

static size_t add_due_flows(struct tracing *tracing, const struct mesh *mesh,
                            struct mesh_port *port, bool failing)
{
    size_t count = 0;
    FOR_EACH_LIVE_LINK (link, port) {
        struct link_flows *sent = &link->judged.sent;
        for (size_t place = 0; place < sent->route_count; place++)
            if (link_flows_flow_fails(sent, place) == failing &&
                flow_route_is_due(&sent->routes[place], failing, mesh->now_s))
                count += add_flow(tracing, port, link, place);
    }
    return count;
}

/* One flow of each link whose route is known. */
static size_t add_sample(struct tracing *tracing, const struct mesh_port *port, bool may_fail)
{
    size_t count = 0;
    FOR_EACH_LIVE_LINK (link, port) {
        const struct link_flows *sent = &link->judged.sent;
        size_t place = 0;
        while (place < sent->route_count &&
               (sent->routes[place].count < 2 || (!may_fail && link_flows_flow_fails(sent, place))))
            place++;
        if (place < sent->route_count && count < SAMPLED_FLOWS)
            count += add_flow(tracing, port, link, place);
    }
    return count;
}

/* Where other ports of its leaf are among its peers, they tell the same. */
static bool is_silent_and_alone(const struct mesh_port *port, int64_t now_ns)
{
    FOR_EACH_LIVE_LINK (link, port)
        if (mesh_link_silence_ns(&link->judged, now_ns) < MESH_HEARD_NS ||
            mesh_link_is_on_leaf(&port->evidence, &link->judged))
            return false;
    return add_sample(NULL, port, true) > 0;
}

static void watch_silence(struct mesh_port *port, int64_t now_ns)
{
    bool is_silent = is_silent_and_alone(port, now_ns);
    if (!is_silent)
        port->evidence.cut_off_ns = port->silence_traced_ns = port->silent_since_ns = 0;
    else if (!port->silent_since_ns)
        port->silent_since_ns = now_ns;
    port->evidence.awaits_trace =
        is_silent && !port->silence_traced_ns && now_ns - port->silent_since_ns < MESH_BLOCKED_NS;
}

static size_t choose_flows(struct tracing *tracing, struct mesh *mesh, enum occasion occasion)
{
    size_t count = 0;
    for (size_t i = 0; i < mesh->own.port_count; i++) {
        struct mesh_port *port = mesh->ports[i];
        size_t own = 0;
        if (occasion != FOR_SILENT_PORTS)
            own = add_due_flows(tracing, mesh, port, occasion == FOR_FAILING_FLOWS);
        else if (port->silent_since_ns &&
                 (!port->silence_traced_ns ||
                  clock_now_ns() - port->silence_traced_ns >= SILENCE_PERIOD_NS))
            own = add_sample(tracing, port, true);
        count +=
            own + (own && occasion == FOR_FAILING_FLOWS ? add_sample(tracing, port, false) : 0);
    }
    return count;
}

/* What comes of it. */

/* NULL when the flow has been replaced meanwhile. */
static struct flow_route *find_route(const struct tracing *tracing, size_t index,
                                     struct mesh_port *port)
{
    const struct traced_flow *traced = &tracing->traced[index];
    FOR_EACH_LIVE_LINK (link, port) {
        struct link_flows *sent = &link->judged.sent;
        if (memcmp(link->keys, traced->keys, sizeof link->keys) == 0 &&
            traced->place < sent->route_count &&
            sent->records[traced->place].source_port == tracing->flows[index].source_port)
            return &sent->routes[traced->place];
    }
    return NULL;
}

/* When the switches have chosen new routes, what dead flows remember of theirs is wrong too. */
static void take_routes(const struct tracing *tracing, struct mesh_port *port)
{
    bool changed = false;
    for (size_t i = 0; i < tracing->count; i++) {
        struct flow_route *route = find_route(tracing, i, port);
        if (route)
            changed |= flow_route_take(route, &tracing->traces[i], tracing->traced[i].fails,
                                       tracing->mesh->now_s);
    }
    if (!changed || (port->rerouted_ns && clock_now_ns() - port->rerouted_ns < REROUTING_PERIOD_NS))
        return;
    port->rerouted_ns = clock_now_ns();
    FOR_EACH_LIVE_LINK (link, port)
        if (link->judged.sent.routes)
            memset(link->judged.sent.routes, 0,
                   link->judged.sent.route_count * sizeof(struct flow_route));
}

static void take_silence(const struct tracing *tracing, struct mesh_port *port)
{
    bool asked = false;
    bool reaches_leaf = false;
    bool gets_further = false;
    for (size_t i = 0; i < tracing->count; i++) {
        const struct trace *trace = &tracing->traces[i];
        if (tracing->traced[i].keys[ROLE_LOCAL] != port->evidence.key)
            continue;
        asked = true;
        reaches_leaf |= trace->count == 1;
        gets_further |= trace->count > 1 || (trace->count && !trace->open_ended);
    }
    if (!asked || !port->silent_since_ns)
        return;
    port->silence_traced_ns = clock_now_ns();
    port->evidence.cut_off_ns = reaches_leaf && !gets_further ? port->silence_traced_ns : 0;
    port->evidence.awaits_trace = false;
}

static void run_traces(struct job *job)
{
    struct tracing *tracing = CONTAINER_OF(job, struct tracing, job);
    int64_t span_ns = tracing->occasion == FOR_SILENT_PORTS ? SILENCE_TRACING_NS : TRACING_NS;
    trace_run(tracing->flows, tracing->traces, tracing->count, clock_now_ns() + span_ns,
              &tracing->mesh->tracer->interrupt);
}

static void start_tracing(struct mesh *mesh, enum occasion occasion, void (*done)(struct job *job))
{
    struct tracing *tracing = calloc(1, sizeof *tracing);
    if (!tracing)
        return;
    tracing->mesh = mesh;
    tracing->occasion = occasion;
    choose_flows(tracing, mesh, occasion);
    mesh->tracer->running = tracing;
    offload_submit(mesh->tracer->thread, &tracing->job, run_traces, done);
}

static void take_traces(struct job *job)
{
    struct tracing *tracing = CONTAINER_OF(job, struct tracing, job);
    struct mesh *mesh = tracing->mesh;
    struct mesh_tracer *tracer = mesh->tracer;
    bool gave_way = tracer->interrupt.raised;
    for (size_t i = 0; !gave_way && i < mesh->own.port_count; i++)
        (tracing->occasion == FOR_SILENT_PORTS ? take_silence : take_routes)(tracing,
                                                                             mesh->ports[i]);
    free(tracing);
    tracer->running = NULL;
    interrupt_clear(&tracer->interrupt);
    if (gave_way && !tracer->ending && choose_flows(NULL, mesh, FOR_SILENT_PORTS))
        start_tracing(mesh, FOR_SILENT_PORTS, take_traces);
}

/* The thread. */

void mesh_end_tracing(struct mesh *mesh)
{
    struct mesh_tracer *tracer = mesh->tracer;
    if (!tracer)
        return;
    tracer->ending = true;
    if (tracer->running)
        interrupt_raise(&tracer->interrupt);
    offload_free(tracer->thread);
    if (tracer->mailbox)
        mailbox_free(tracer->mailbox);
    interrupt_close(&tracer->interrupt);
    free(tracer);
    mesh->tracer = NULL;
}

static bool open_tracer(struct mesh *mesh)
{
    struct mesh_tracer *tracer = mesh->tracer = calloc(1, sizeof *tracer);
    if (tracer && !(interrupt_open(&tracer->interrupt) &&
                    (tracer->mailbox = mailbox_new(mesh->services.base)) &&
                    (tracer->thread = offload_new(tracer->mailbox, "traces"))))
        mesh_end_tracing(mesh);
    return mesh->tracer;
}

void mesh_tend_traces(struct mesh *mesh)
{
    int occasion = FOR_SILENT_PORTS;
    for (size_t i = 0; i < mesh->own.port_count; i++)
        watch_silence(mesh->ports[i], clock_now_ns());
    while (occasion >= FOR_NEW_FLOWS && !choose_flows(NULL, mesh, occasion))
        occasion--;
    if (occasion < FOR_NEW_FLOWS || (!mesh->tracer && !open_tracer(mesh)))
        return;
    if (!mesh->tracer->running)
        start_tracing(mesh, occasion, take_traces);
    else if (occasion > (int)mesh->tracer->running->occasion)
        interrupt_raise(&mesh->tracer->interrupt);
}
