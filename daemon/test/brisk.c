#include "test/brisk.h"

#include <string.h>

#include "base/text.h"
#include "test/chain.h"
#include "test/load.h"
#include "test/probing.h"
#include "test/protocol.h"

bool brisk_suits(const struct driver *driver)
{
    const struct request *request = &driver->request;
    return load_of_light_ping(request) > 0 && probing_is_possible(driver) &&
           request->transport == TRANSPORT_UD && request->direction == DIRECTION_FORWARD &&
           request->interval_s <= 0 && !driver->gated;
}

/* A chain spans stages, so its fault says which it came from. */
static bool ask(struct driver *driver, enum role role, const char *op, json_t *args,
                struct rpc_call *call)
{
    static const char *const stages[] = {"probe", "prepare", "connect", "run"};
    if (driver_ask_one(driver, role, op, args, call))
        return true;
    for (size_t i = 0; i < ARRAY_LENGTH(stages); i++)
        if (strcmp(driver->fault.stage, stages[i]) == 0)
            driver->stage = stages[i];
    return false;
}

static json_t *attach_args(const struct driver *driver, bool again)
{
    json_t *args = probing_attach_args(driver);
    if (again)
        json_object_set_new(args, "again", json_true());
    return args;
}

static bool attach(struct driver *driver, bool again)
{
    struct rpc_call *call = &driver->attached;
    rpc_call_clear(call);
    return ask(driver, ROLE_LOCAL, "attach", attach_args(driver, again), call) &&
           ask(driver, ROLE_REMOTE, "attach",
               chain_then(attach_args(driver, again), "join",
                          probing_join_args(driver, ROLE_REMOTE)),
               call);
}

bool brisk_attach(struct driver *driver)
{
    return attach(driver, false);
}

/* Whether some packets passed but not all, so that the way back may be worse still. */
static bool is_partial(const struct driver *driver, const json_t *result)
{
    int64_t largest = probing_largest_packet(result);
    return largest > 0 && largest < driver->request.mtu;
}

/* On new queue pairs: one whose write ran out of retries acknowledges nothing more. */
static bool probe_way_back(struct driver *driver, struct rpc_call *probed)
{
    struct rpc_call joined = {0};
    bool ran = attach(driver, true) &&
               ask(driver, ROLE_LOCAL, "join", probing_join_args(driver, ROLE_LOCAL), &joined) &&
               ask(driver, ROLE_REMOTE, "probe", probing_args(driver, false), probed);
    rpc_call_clear(&joined);
    return ran;
}

bool brisk_probe(struct driver *driver)
{
    struct rpc_call call = {0};
    driver->stage = "probe";
    bool passed =
        ask(driver, ROLE_LOCAL, "join",
            chain_then(probing_join_args(driver, ROLE_LOCAL), "probe", probing_args(driver, false)),
            &call) &&
        (!is_partial(driver, call.results[ROLE_LOCAL]) || probe_way_back(driver, &call)) &&
        probing_judge(driver, call.results);
    probing_note_speeds(driver, call.results);
    rpc_call_clear(&call);
    return passed;
}

static json_t *connect_and_start(const json_t *prepared, json_t *run, json_t *start)
{
    return chain_then(wire_pick(prepared, "address"), "arm", chain_then(run, "start", start));
}

static bool prepare_peer(struct driver *driver, json_t *args, json_t *run)
{
    struct rpc_call *call = &driver->prepared;
    json_t *connect = connect_and_start(call->results[ROLE_LOCAL], run, json_object());
    json_t *prepare = chain_then(args, "connect", connect);
    if (!ask(driver, ROLE_REMOTE, "probe",
             chain_then(probing_args(driver, false), "prepare", prepare), call))
        return false;
    driver->stage = "probe";
    return probing_judge(driver, (json_t *[]){NULL, call->results[ROLE_REMOTE]});
}

bool brisk_prepare(struct driver *driver, json_t *args, json_t *run)
{
    json_t *own = json_copy(args);
    json_object_set_new(own, "keep_probe", json_true());
    if (ask(driver, ROLE_LOCAL, "prepare", own, &driver->prepared))
        return prepare_peer(driver, args, run);
    json_decref(args);
    json_decref(run);
    return false;
}

static json_t *then_halt(json_t *args)
{
    return chain_then(args, "halt", json_object());
}

bool brisk_run(struct driver *driver, json_t *run, struct rpc_call *call)
{
    json_t *start = chain_then(json_object(), "settle", then_halt(json_object()));
    if (!ask(driver, ROLE_LOCAL, "connect",
             connect_and_start(driver->prepared.results[ROLE_REMOTE], run, start), call) ||
        !ask(driver, ROLE_REMOTE, "settle",
             then_halt(wire_pick(call->results[ROLE_LOCAL], "posted")), call))
        return false;
    driver->halted = (struct rpc_call){
        .op = "halt", .results = {json_incref(call->results[0]), json_incref(call->results[1])}};
    return true;
}
