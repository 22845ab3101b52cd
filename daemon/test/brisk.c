#include "test/brisk.h"

#include <string.h>

#include "base/text.h"
#include "test/chain.h"
#include "test/load.h"
#include "test/probing.h"
#include "test/protocol.h"

bool brisk_suits(const struct conductor *conductor)
{
    const struct request *request = &conductor->request;
    return load_of_light_ping(request) > 0 && probing_is_possible(conductor) &&
           request->transport == TRANSPORT_UD && request->direction == DIRECTION_FORWARD &&
           request->interval_s <= 0 && !conductor->gated;
}

/* A chain spans stages, so its fault says which it came from. */
static bool ask(struct conductor *conductor, enum role role, const char *op, json_t *args,
                struct relay_call *call)
{
    static const char *const stages[] = {"probe", "prepare", "connect", "run"};
    if (conductor_ask_one(conductor, role, op, args, call))
        return true;
    for (size_t i = 0; i < ARRAY_LENGTH(stages); i++)
        if (strcmp(conductor->fault.stage, stages[i]) == 0)
            conductor->stage = stages[i];
    return false;
}

static json_t *attach_args(const struct conductor *conductor, bool again)
{
    json_t *args = probing_attach_args(conductor);
    if (again)
        json_object_set_new(args, "again", json_true());
    return args;
}

static bool attach(struct conductor *conductor, bool again)
{
    struct relay_call *call = &conductor->attached;
    relay_call_clear(call);
    return ask(conductor, ROLE_LOCAL, "attach", attach_args(conductor, again), call) &&
           ask(conductor, ROLE_REMOTE, "attach",
               chain_then(attach_args(conductor, again), "join",
                          probing_join_args(conductor, ROLE_REMOTE)),
               call);
}

bool brisk_attach(struct conductor *conductor)
{
    return attach(conductor, false);
}

/* Whether some packets passed but not all, so that the way back may be worse still. */
static bool is_partial(const struct conductor *conductor, const json_t *result)
{
    int64_t largest = probing_largest_packet(result);
    return largest > 0 && largest < conductor->request.mtu;
}

/* On new queue pairs: one whose write ran out of retries acknowledges nothing more. */
static bool probe_way_back(struct conductor *conductor, struct relay_call *probed)
{
    struct relay_call joined = {0};
    bool ran =
        attach(conductor, true) &&
        ask(conductor, ROLE_LOCAL, "join", probing_join_args(conductor, ROLE_LOCAL), &joined) &&
        ask(conductor, ROLE_REMOTE, "probe", probing_args(conductor, false), probed);
    relay_call_clear(&joined);
    return ran;
}

bool brisk_probe(struct conductor *conductor)
{
    struct relay_call call = {0};
    conductor->stage = "probe";
    bool passed =
        ask(conductor, ROLE_LOCAL, "join",
            chain_then(probing_join_args(conductor, ROLE_LOCAL), "probe",
                       probing_args(conductor, false)),
            &call) &&
        (!is_partial(conductor, call.results[ROLE_LOCAL]) || probe_way_back(conductor, &call)) &&
        probing_judge(conductor, call.results);
    probing_note_speeds(conductor, call.results);
    relay_call_clear(&call);
    return passed;
}

static json_t *connect_and_start(const json_t *prepared, json_t *run, json_t *start)
{
    return chain_then(wire_pick(prepared, "address"), "arm", chain_then(run, "start", start));
}

static bool prepare_peer(struct conductor *conductor, json_t *args, json_t *run)
{
    struct relay_call *call = &conductor->prepared;
    json_t *connect = connect_and_start(call->results[ROLE_LOCAL], run, json_object());
    json_t *prepare = chain_then(args, "connect", connect);
    if (!ask(conductor, ROLE_REMOTE, "probe",
             chain_then(probing_args(conductor, false), "prepare", prepare), call))
        return false;
    conductor->stage = "probe";
    return probing_judge(conductor, (json_t *[]){NULL, call->results[ROLE_REMOTE]});
}

bool brisk_prepare(struct conductor *conductor, json_t *args, json_t *run)
{
    json_t *own = json_copy(args);
    json_object_set_new(own, "keep_probe", json_true());
    if (ask(conductor, ROLE_LOCAL, "prepare", own, &conductor->prepared))
        return prepare_peer(conductor, args, run);
    json_decref(args);
    json_decref(run);
    return false;
}

static json_t *then_halt(json_t *args)
{
    return chain_then(args, "halt", json_object());
}

bool brisk_run(struct conductor *conductor, json_t *run, struct relay_call *call)
{
    json_t *start = chain_then(json_object(), "settle", then_halt(json_object()));
    if (!ask(conductor, ROLE_LOCAL, "connect",
             connect_and_start(conductor->prepared.results[ROLE_REMOTE], run, start), call) ||
        !ask(conductor, ROLE_REMOTE, "settle",
             then_halt(wire_pick(call->results[ROLE_LOCAL], "posted")), call))
        return false;
    conductor->halted = (struct relay_call){
        .op = "halt", .results = {json_incref(call->results[0]), json_incref(call->results[1])}};
    return true;
}
