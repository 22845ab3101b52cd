#include "test/driver.h"

#include <stdlib.h>
#include <string.h>

#include "base/number.h"
#include "base/text.h"
#include "result/checks.h"
#include "result/document.h"
#include "result/warnings.h"
#include "test/brisk.h"
#include "test/diagnosis.h"
#include "test/path_setup.h"
#include "test/protocol.h"

static bool ask(struct conductor *conductor, const char *op, struct relay_call *call)
{
    call->op = op;
    call->cleans_up = conductor->winding_up;
    return relay_ask(conductor->relay, call, &conductor->fault);
}

bool conductor_ask_one(struct conductor *conductor, enum role role, const char *op, json_t *args,
                       struct relay_call *call)
{
    json_decref(call->results[role]);
    call->results[role] = NULL;
    call->args[role] = args;
    return args ? ask(conductor, op, call) : fault_call(&conductor->fault, op, ENOMEM);
}

bool conductor_ask_each(struct conductor *conductor, const char *op, json_t *local_args,
                        json_t *remote_args, struct relay_call *call)
{
    relay_call_clear(call);
    if (!local_args || !remote_args) {
        json_decref(local_args);
        json_decref(remote_args);
        return fault_call(&conductor->fault, op, ENOMEM);
    }
    call->args[ROLE_LOCAL] = local_args;
    call->args[ROLE_REMOTE] = remote_args;
    return ask(conductor, op, call);
}

bool conductor_ask_both(struct conductor *conductor, const char *op, json_t *args,
                        struct relay_call *call)
{
    return conductor_ask_each(conductor, op, args, json_incref(args), call);
}

/* Gives each side the `key` of the other's result in `call`. */
static bool swap(struct conductor *conductor, const char *op, const char *key,
                 struct relay_call *call)
{
    return conductor_ask_each(conductor, op, wire_pick(call->results[ROLE_REMOTE], key),
                              wire_pick(call->results[ROLE_LOCAL], key), call);
}

void conductor_enter_state(struct conductor *conductor, const char *state)
{
    document_set_state(conductor->document, state);
    relay_publish(conductor->relay, conductor->document);
}

static bool open_sides(struct conductor *conductor)
{
    conductor->stage = "contact";
    json_t *args = json_pack("{s:O, s:i, s:s}", "document", conductor->document, "keep",
                             conductor->keep, "group", conductor->group);
    conductor->opened = (struct relay_call){.op = "open", .args = {json_object(), args}};
    bool opened = relay_ask(conductor->relay, &conductor->opened, &conductor->fault);
    json_t *name = json_object_get(conductor->opened.results[ROLE_REMOTE], "host");
    if (json_is_string(name))
        json_object_set(document_side(conductor->document, ROLE_REMOTE), "host", name);
    return opened;
}

static void echo_request(struct conductor *conductor)
{
    json_object_set_new(conductor->document, "request", request_to_json(&conductor->request));
}

static bool tune(struct conductor *conductor)
{
    json_t *const *attached = conductor->attached.results;
    const json_t *limits[] = {json_object_get(attached[ROLE_LOCAL], "limits"),
                              json_object_get(attached[ROLE_REMOTE], "limits")};
    char secret[2 * sizeof(uint64_t) + 1];
    text_random_hex(secret, sizeof secret);
    conductor->tuning.secret = strtoull(secret, NULL, 16);
    if (!tuning_fit_link(&conductor->request, limits, &conductor->tuning, &conductor->fault))
        return false;
    conductor->outline = request_outline(&conductor->request);
    echo_request(conductor);
    warnings_on_method(conductor->document, &conductor->outline);
    return true;
}

static struct run measured_run(const struct request *request, int64_t size)
{
    if (request->iterations > 0)
        return (struct run){.size = (uint32_t)size, .iterations = (uint64_t)request->iterations};
    return (struct run){.size = (uint32_t)size,
                        .warmup_ns = clock_ns(request->warmup_s),
                        .duration_ns = clock_ns(request->duration_s)};
}

static json_t *run_to_json(struct run run)
{
    return json_pack("{s:I, s:I, s:I, s:I}", "size", (json_int_t)run.size, "iterations",
                     (json_int_t)run.iterations, "warmup_ns", run.warmup_ns, "duration_ns",
                     run.duration_ns);
}

static json_t *first_run_to_json(const struct request *request)
{
    return run_to_json(measured_run(request, request->size_bytes.items[0]));
}

static bool prepare_sides(struct conductor *conductor)
{
    struct relay_call *call = &conductor->prepared;
    json_t *args =
        json_pack("{s:O, s:o}", "request", json_object_get(conductor->document, "request"),
                  "tuning", tuning_to_json(&conductor->tuning));
    if (!(conductor->brisk ? brisk_prepare(conductor, args, first_run_to_json(&conductor->request))
                           : conductor_ask_both(conductor, "prepare", args, call)))
        return false;
    for (int role = ROLE_LOCAL; role <= ROLE_REMOTE; role++) {
        json_object_set(document_side(conductor->document, role), "gpu",
                        json_object_get(call->results[role], "gpu"));
        warnings_on_placement(conductor->document, role, call->results[role]);
    }
    return true;
}

static bool connect_sides(struct conductor *conductor)
{
    conductor->stage = "prepare";
    if (!tune(conductor) || !prepare_sides(conductor))
        return false;
    conductor->stage = "connect";
    return conductor->brisk ||
           (swap(conductor, "connect", "address", &conductor->prepared) &&
            (!conductor->gated || relay_await_gate(conductor->relay, &conductor->fault)));
}

/* A brisk ping learns what the peer's probe found only as it connects. */
static bool set_up(struct conductor *conductor)
{
    if (!route_find(conductor))
        return false;
    return connect_sides(conductor) ||
           (conductor->brisk && route_pass_over(conductor) && connect_sides(conductor));
}

static bool step_together(struct conductor *conductor, const struct run *run,
                          struct relay_call *call)
{
    return conductor_ask_both(conductor, "arm", run_to_json(*run), call) &&
           conductor_ask_both(conductor, "start",
                              json_pack("{s:b, s:I}", "intervals", conductor->size > 0, "warmup_ns",
                                        run->warmup_ns),
                              call) &&
           (run->iterations || conductor_ask_both(conductor, "stop", json_object(), call)) &&
           swap(conductor, "settle", "posted", call);
}

/* Leaves the two reports in `call`. */
static bool perform_run(struct conductor *conductor, const struct run *run, struct relay_call *call)
{
    return conductor->brisk ? brisk_run(conductor, run_to_json(*run), call)
                            : step_together(conductor, run, call);
}

static void add_result(struct conductor *conductor, const json_t *const reports[2],
                       enum figures_ending ending)
{
    json_t *intervals = relay_take_intervals(conductor->relay, &conductor->outline, 0);
    struct figures_input input = {
        .request = &conductor->request,
        .size = conductor->size,
        .reports = {reports[ROLE_LOCAL], reports[ROLE_REMOTE]},
        .intervals = intervals,
        .clock_offset_ns = relay_clock_offset(conductor->relay),
        .ending = ending,
    };
    struct run_figures *run = &conductor->measurement.runs[conductor->measurement.run_count++];
    json_t *result = figures_of_run(&input, run, &conductor->span);
    warnings_on_run(conductor->document, run);
    json_array_append_new(json_object_get(conductor->document, "results"), result);
    json_decref(intervals);
    conductor->size = 0;
}

/* Loss is a result, but a direction in which nothing arrived has no figure to report. */
static bool check_arrivals(struct conductor *conductor)
{
    const struct measurement *measurement = &conductor->measurement;
    for (int direction = DIRECTION_FORWARD; direction <= DIRECTION_REVERSE; direction++) {
        const struct flow_figures *flow =
            &measurement->runs[measurement->run_count - 1].flows[direction];
        if (flow->lost / flow->posted >= 1)
            return fault_set(&conductor->fault, FAULT_STALLED, "all %.0f %s messages were lost",
                             flow->lost, request_choice_name("direction", direction));
    }
    return true;
}

/* With iterations the window starts at the first post, so the warm-up is a run of its own. */
static bool measure_size(struct conductor *conductor, int64_t size)
{
    const struct request *request = &conductor->request;
    struct relay_call call = {0};
    struct run run = measured_run(request, size);
    struct run warm_up = {.size = run.size, .duration_ns = clock_ns(request->warmup_s)};
    bool ok = !run.iterations || !warm_up.duration_ns || perform_run(conductor, &warm_up, &call);
    if (ok) {
        conductor->size = size;
        json_decref(relay_take_intervals(conductor->relay, &conductor->outline, size));
        ok = perform_run(conductor, &run, &call);
    }
    if (ok)
        add_result(conductor, (const json_t *const *)call.results, FIGURES_SETTLED);
    relay_call_clear(&call);
    return ok && check_arrivals(conductor);
}

static void measure(struct conductor *conductor)
{
    const struct request_list *sizes = &conductor->request.size_bytes;
    conductor->stage = "run";
    free(conductor->measurement.runs);
    conductor->measurement.runs = calloc(sizes->count, sizeof(struct run_figures));
    if (!conductor->measurement.runs) {
        fault_call(&conductor->fault, "calloc", ENOMEM);
        return;
    }
    document_stamp(conductor->document, "started_at");
    for (size_t i = 0; i < sizes->count; i++) {
        conductor_enter_state(conductor, "running");
        if (!measure_size(conductor, sizes->items[i]))
            return;
    }
}

/* In a loopback, each side finds the other on its port. */
static void take_sharing(struct conductor *conductor, enum role role, const json_t *halted)
{
    json_t *side = document_side(conductor->document, role);
    const json_t *others = json_object_get(halted, "other_tests");
    double foreign = wire_number_or_nan(halted, "foreign_bits_per_s");
    json_object_set_new(side, "foreign_bits_per_s", wire_real(foreign));
    json_object_set_new(
        side, "other_tests",
        others ? json_integer(number_max(json_integer_value(others), route_is_loopback(conductor)) -
                              route_is_loopback(conductor))
               : json_null());
    conductor->measurement.foreign_bits_per_s[role] = fmax(foreign, 0);
    conductor->measurement.load_unknown[role] = *wire_text(halted, "unseen");
    warnings_on_traffic(conductor->document, role, halted);
}

static void take_readings(struct conductor *conductor, const struct relay_call *halted)
{
    const json_t *reports[] = {json_object_get(halted->results[ROLE_LOCAL], "run"),
                               json_object_get(halted->results[ROLE_REMOTE], "run")};
    if (conductor->size && figures_posted(reports) > 0)
        add_result(conductor, reports,
                   conductor->fault.code == FAULT_TIMEOUT ? FIGURES_OUT_OF_TIME
                                                          : FIGURES_CUT_SHORT);
    for (int role = ROLE_LOCAL; role <= ROLE_REMOTE; role++) {
        const json_t *result = halted->results[role];
        json_t *side = document_side(conductor->document, role);
        json_object_set(side, "cpu_s", json_object_get(result, "cpu_s"));
        document_set_counters(conductor->document, role, json_object_get(result, "counters"));
        warnings_on_pause(conductor->document, role, result);
        warnings_on_counters(conductor->document, role, result);
        take_sharing(conductor, role, result);
    }
}

/* Only for a single size, and where both directions agree; each result has its own `settings`. */
static void echo_fitted_settings(const struct conductor *conductor)
{
    const json_t *results = json_object_get(conductor->document, "results");
    const json_t *result = json_array_size(results) == 1 ? json_array_get(results, 0) : NULL;
    json_t *forward = json_object_get(json_object_get(result, "forward"), "settings");
    json_t *reverse = json_object_get(json_object_get(result, "reverse"), "settings");
    json_t *echo = json_copy(json_object_get(conductor->document, "request")); /* it is shared */
    const char *key;
    json_t *value;
    json_object_foreach (forward ? forward : reverse, key, value)
        if (!forward || !reverse || json_equal(value, json_object_get(reverse, key)))
            json_object_set(echo, key, value);
    json_object_set_new(conductor->document, "request", echo);
}

/* The test need not have its link to itself in a loopback, or on a port that its group shares. */
static void judge(struct conductor *conductor)
{
    struct measurement *measurement = &conductor->measurement;
    const struct endpoint *ends = conductor->path.ends;
    int64_t link = number_min(ends[ROLE_LOCAL].link_bits_per_s, ends[ROLE_REMOTE].link_bits_per_s);
    measurement->request = &conductor->request;
    measurement->fault = conductor->fault.code;
    measurement->link_bits_per_s = link > 0 ? (double)link : NAN;
    measurement->round_trip_ns = (double)conductor->tuning.round_trip_ns;
    if (!*conductor->group && !route_is_loopback(conductor))
        measurement->usable_bits_per_s = tuning_usable_bits_per_s(&conductor->request, ends);
    warnings_on_loss(conductor->document, measurement);
    checks_apply(conductor->document, measurement);
}

static bool clean_up(struct conductor *conductor, const char *op, json_t *args,
                     struct relay_call *call)
{
    struct fault ignored = {0};
    *call = (struct relay_call){.op = op, .args = {args, json_incref(args)}, .cleans_up = true};
    relay_ask(conductor->relay, call, &ignored);
    return ignored.code != FAULT_TIMEOUT;
}

static bool may_be_sending(const struct conductor *conductor)
{
    json_t *const *attached = conductor->attached.results;
    return attached[ROLE_LOCAL] && attached[ROLE_REMOTE] &&
           (conductor->brisk || strcmp(conductor->stage, "probe") == 0 ||
            strcmp(conductor->stage, "run") == 0);
}

/* After an early end, a side that destroyed its queue pairs would make the other send again, so
 * both read their counters first. A device that hangs is not waited for twice. */
static void halt_sides(struct conductor *conductor)
{
    bool early = conductor->fault.code != FAULT_NONE;
    json_t *args = json_pack("{s:b}", "check", early);
    struct relay_call call = {0};
    if (!early || !may_be_sending(conductor))
        clean_up(conductor, "halt", args, &conductor->halted);
    else if (clean_up(conductor, "cease", args, &conductor->halted))
        clean_up(conductor, "halt", json_pack("{s:b}", "ceased", true), &call);
    relay_call_clear(&call);
}

/* A link that went down fails a test even if no traffic suffered, and is more than a stand-down. */
static void take_port_faults(struct conductor *conductor)
{
    struct fault *fault = &conductor->fault;
    for (int role = ROLE_LOCAL; role <= ROLE_REMOTE; role++) {
        const json_t *faults = json_object_get(conductor->halted.results[role], "faults");
        struct fault of_port = wire_fault_of(json_array_get(faults, 0), (enum fault_side)role);
        if ((fault->code == FAULT_NONE || fault->code == FAULT_PORT_IN_USE) &&
            fault_blames_rdma(of_port.code))
            *fault = of_port;
    }
}

static bool has_any_fault(const struct relay_call *halted)
{
    for (int role = ROLE_LOCAL; role <= ROLE_REMOTE; role++) {
        size_t i;
        const json_t *fault;
        json_array_foreach (json_object_get(halted->results[role], "faults"), i, fault)
            if (!json_is_null(fault))
                return true;
    }
    return !halted->results[ROLE_LOCAL] || !halted->results[ROLE_REMOTE];
}

/* A test that may wait drops what it has measured, and starts over once its ports are idle. One
 * that began together with others cannot. */
static bool start_over(struct conductor *conductor)
{
    if (conductor->fault.code != FAULT_PORT_IN_USE ||
        conductor->request.if_in_use != IF_IN_USE_WAIT || *conductor->group)
        return false;
    halt_sides(conductor);
    if (has_any_fault(&conductor->halted))
        return false;
    conductor->stood_down = true;
    conductor->stood_down_side = conductor->fault.side;
    conductor->stood_down_load =
        port_load_read(conductor->halted.results[conductor->fault.side == FAULT_SIDE_REMOTE],
                       "foreign_bits_per_s");
    relay_call_clear(&conductor->halted);
    conductor->halted.op = NULL;
    conductor->fault = (struct fault){0};
    conductor->size = 0;
    conductor->span = (struct figures_span){0};
    conductor->measurement.run_count = 0;
    json_array_clear(json_object_get(conductor->document, "results"));
    json_object_set_new(conductor->document, "started_at", json_null());
    warnings_drop_runs(conductor->document);
    relay_resume(conductor->relay);
    return route_await_again(conductor) && connect_sides(conductor);
}

static void wind_up(struct conductor *conductor)
{
    const char *stage = conductor->stage;
    conductor->winding_up = true;
    if (!conductor->halted.op)
        halt_sides(conductor);
    if (strcmp(stage, "queue") != 0)
        take_port_faults(conductor);
    take_readings(conductor, &conductor->halted);
    diagnosis_explain(conductor, &conductor->halted);

    text_copy(conductor->fault.stage, sizeof conductor->fault.stage, stage);
    echo_fitted_settings(conductor);
    judge(conductor);
    document_end(conductor->document, &conductor->fault);
}

static bool tell_peer(struct conductor *conductor, const char *op, json_t *args)
{
    struct fault ignored = {0};
    struct relay_call call = {.op = op, .args[ROLE_REMOTE] = args, .cleans_up = true};
    bool told = relay_ask(conductor->relay, &call, &ignored);
    relay_call_clear(&call);
    return told;
}

/* The peer is spared a result that it would throw away. It refuses that when somebody there waits
 * for the result. One that has yet to halt is not asked: its refusal
 * would wait for its device. */
static void close_peer(struct conductor *conductor)
{
    bool spared = conductor->keep != TEST_KEEP_ALWAYS && conductor->halted.results[ROLE_REMOTE] &&
                  strcmp(wire_text(conductor->document, "verdict"), "pass") == 0;
    if (!spared || !tell_peer(conductor, "dismiss", json_object()))
        tell_peer(conductor, "close", json_pack("{s:O}", "document", conductor->document));
}

bool conductor_run(struct conductor *conductor)
{
    if ((conductor->queued.call.op || open_sides(conductor)) && set_up(conductor)) {
        do
            measure(conductor);
        while (start_over(conductor));
    }
    if (conductor->queued.call.op)
        return false;
    wind_up(conductor);
    close_peer(conductor);
    return true;
}

void conductor_clear(struct conductor *conductor)
{
    relay_call_clear(&conductor->queued.call);
    free(conductor->measurement.runs);
    relay_call_clear(&conductor->prepared);
    relay_call_clear(&conductor->opened);
    relay_call_clear(&conductor->attached);
    relay_call_clear(&conductor->halted);
}
