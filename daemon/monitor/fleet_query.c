#include <stdlib.h>

#include "monitor/fleet_internal.h"
#include "peer/peers.h"

const struct codec_member fleet_order_members[] = {
    CODEC_VALUE(struct fleet_order, since_ms),
    CODEC_VALUE(struct fleet_order, device),
    CODEC_VALUE(struct fleet_order, port),
    {0},
};

void fleet_query_cancel(struct fleet_query *query)
{
    for (size_t host = 0; query->calls && host < query->members->names.count; host++)
        if (query->calls[host].call)
            peer_call_cancel(query->calls[host].call);
    if (query->states && query->kind->clear)
        query->kind->clear(query);
    timer_stop(&query->end);
    json_decref(query->json);
    config_unref(query->config);
    members_unref(query->members);
    free(query->states);
    free(query->calls);
    free(query);
}

static void on_end(void *arg)
{
    struct fleet_query *query = arg;
    fleet_done_fn *done = query->done;
    void *done_arg = query->arg;
    struct problem problem;
    problem_no_memory(&problem);
    json_t *document = query->kind->finish(query, &problem);
    fleet_query_cancel(query);
    done(document, document ? NULL : &problem, done_arg);
    json_decref(document);
}

struct fleet_query *fleet_query_new(const struct fleet_query_kind *kind,
                                    const struct fleet_services *services,
                                    const struct config *config, fleet_done_fn *done, void *arg)
{
    struct fleet_query *query = malloc(sizeof *query);
    const struct members *members = peers_members(services->peers);
    size_t count = members->names.count + 1;
    if (!query)
        return NULL;
    *query = (struct fleet_query){kind,
                                  services,
                                  config_ref(config),
                                  members_ref(members),
                                  calloc(count, kind->state_bytes + 1),
                                  .calls = calloc(count, sizeof *query->calls),
                                  .done = done,
                                  .arg = arg};
    timer_init(&query->end, services->base, on_end, query);
    if (query->states && query->calls)
        return query;
    fleet_query_cancel(query);
    return NULL;
}

static void on_reply(json_t *reply, const struct fault *fault, void *arg)
{
    struct fleet_call *call = arg;
    struct fleet_query *query = call->query;
    call->call = NULL;
    query->failed += fault != NULL;
    query->kind->take(query, (size_t)(call - query->calls), reply, fault);
    if (--query->unanswered == 0)
        timer_trigger(&query->end);
}

void fleet_query_call(struct fleet_query *query, const struct fleet_order *order, size_t first,
                      size_t end, int skipped)
{
    json_t *body = codec_write(fleet_order_members, order);
    struct fault no_memory = {0};
    fault_set(&no_memory, FAULT_LIMIT_EXCEEDED, "this daemon is out of memory.");
    for (size_t host = first; host < end; host++) {
        struct fleet_call *call = &query->calls[host];
        if ((int)host == skipped)
            continue;
        call->query = query;
        if (body)
            call->call = peers_call_in_turn(query->services->peers,
                                            query->members->names.names[host], query->kind->method,
                                            body, query->kind->timeout_ns, on_reply, call);
        query->failed += !call->call;
        if (call->call)
            query->unanswered++;
        else
            query->kind->take(query, host, NULL, &no_memory);
    }
    json_decref(body);
    if (!query->unanswered)
        timer_trigger(&query->end);
}
