#include "engine/connect.h"

#include <stdlib.h>
#include <unistd.h>

#include "rdma/tcp.h"

bool connector_listen(struct connector *connector, const struct flow_context *context,
                      struct fault *fault)
{
    const struct plan *plan = context->plan;
    if (plan->use_cm) {
        connector->cm = cm_new(context->nic, plan->secret, &connector->port, fault);
        return connector->cm;
    }
    if (!plan_transport(plan)->sockets || !plan->ends[END_PASSIVE])
        return true;
    connector->listener = tcp_listen(context->nic, &connector->port, fault);
    return connector->listener >= 0;
}

static bool join_managed(struct connector *connector, const struct flow_context *context,
                         const struct flow flows[2], int remote_port, struct fault *fault)
{
    const struct plan *plan = context->plan;
    struct cm_pair *pairs = calloc(2 * (size_t)plan->qps, sizeof *pairs);
    if (!pairs)
        return fault_call(fault, "calloc", ENOMEM);
    struct cm_pairs ends[2];
    for (int end = END_ACTIVE; end <= END_PASSIVE; end++) {
        struct cm_pair *items = pairs + (size_t)end * plan->qps;
        ends[end] = (struct cm_pairs){items, plan->ends[end] ? plan->qps : 0};
        for (unsigned i = 0; i < ends[end].count; i++)
            items[i] = (struct cm_pair){flows[end].conns[i]->qp, flow_settings(&flows[end], i)};
    }
    bool joined = cm_connect(connector->cm, remote_port, ends[END_ACTIVE], ends[END_PASSIVE],
                             context->interrupt, fault);
    free(pairs);
    return joined;
}

/* Sockets are dialled one after another, so they are accepted in the same order. */
static bool join_sockets(const struct connector *connector, struct flow *flow, int remote_port,
                         struct fault *fault)
{
    const struct flow_context *context = &flow->context;
    for (unsigned i = 0; i < context->plan->qps; i++) {
        uint64_t secret = context->plan->secret + i;
        int socket =
            flow->end == END_ACTIVE
                ? tcp_dial(context->nic, remote_port, secret, context->interrupt, fault)
                : tcp_accept(context->nic, connector->listener, secret, context->interrupt, fault);
        if (socket < 0 || !flow_adopt_socket(flow, i, socket, fault))
            return false;
    }
    return true;
}

bool connector_join(struct connector *connector, const struct flow_context *context,
                    struct flow flows[2], int remote_port, struct fault *fault)
{
    if (connector->cm)
        return join_managed(connector, context, flows, remote_port, fault);
    bool joined = true;
    for (int end = END_ACTIVE; joined && end <= END_PASSIVE; end++)
        if (context->plan->ends[end])
            joined = context->pd ? flow_connect_direct(&flows[end], fault)
                                 : join_sockets(connector, &flows[end], remote_port, fault);
    return joined;
}

void connector_close(struct connector *connector)
{
    cm_free(connector->cm);
    if (connector->listener >= 0)
        close(connector->listener);
}
