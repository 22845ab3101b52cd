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

static bool ask(struct driver *driver, const char *op, struct rpc_call *call)
{
    call->op = op;
    call->cleans_up = driver->winding_up;
    return rpc_ask(driver->rpc, call, &driver->fault);
}

bool driver_ask_one(struct driver *driver, enum role role, const char *op, json_t *args,
                    struct rpc_call *call)
{
    json_decref(call->results[role]);
    call->results[role] = NULL;
    call->args[role] = args;
    return args ? ask(driver, op, call) : fault_call(&driver->fault, op, ENOMEM);
}

bool driver_ask_each(struct driver *driver, const char *op, json_t *local_args, json_t *remote_args,
                     struct rpc_call *call)
{
    rpc_call_clear(call);
    if (!local_args || !remote_args) {
        json_decref(local_args);
        json_decref(remote_args);
        return fault_call(&driver->fault, op, ENOMEM);
    }
    call->args[ROLE_LOCAL] = local_args;
    call->args[ROLE_REMOTE] = remote_args;
    return ask(driver, op, call);
}

bool driver_ask_both(struct driver *driver, const char *op, json_t *args, struct rpc_call *call)
{
    return driver_ask_each(driver, op, args, json_incref(args), call);
}

/* Gives each side the `key` of the other's result in `call`. */
static bool swap(struct driver *driver, const char *op, const char *key, struct rpc_call *call)
{
    return driver_ask_each(driver, op, wire_pick(call->results[ROLE_REMOTE], key),
                           wire_pick(call->results[ROLE_LOCAL], key), call);
}

void driver_enter_state(struct driver *driver, const char *state)
{
    document_set_state(driver->document, state);
    rpc_publish(driver->rpc, driver->document);
}

static bool open_sides(struct driver *driver)
{
    driver->stage = "contact";
    json_t *args = json_pack("{s:O, s:i, s:s}", "document", driver->document, "keep", driver->keep,
                             "group", driver->group);
    driver->opened = (struct rpc_call){.op = "open", .args = {json_object(), args}};
    bool opened = rpc_ask(driver->rpc, &driver->opened, &driver->fault);
    json_t *name = json_object_get(driver->opened.results[ROLE_REMOTE], "host");
    if (json_is_string(name))
        json_object_set(document_side(driver->document, ROLE_REMOTE), "host", name);
    return opened;
}

static void echo_request(struct driver *driver)
{
    json_object_set_new(driver->document, "request", request_to_json(&driver->request));
}

static bool tune(struct driver *driver)
{
    json_t *const *attached = driver->attached.results;
    const json_t *limits[] = {json_object_get(attached[ROLE_LOCAL], "limits"),
                              json_object_get(attached[ROLE_REMOTE], "limits")};
    char secret[2 * sizeof(uint64_t) + 1];
    text_random_hex(secret, sizeof secret);
    driver->tuning.secret = strtoull(secret, NULL, 16);
    if (!tuning_fit_link(&driver->request, limits, &driver->tuning, &driver->fault))
        return false;
    driver->outline = request_outline(&driver->request);
    echo_request(driver);
    warnings_on_method(driver->document, &driver->outline);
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

static bool prepare_sides(struct driver *driver)
{
    struct rpc_call *call = &driver->prepared;
    json_t *args = json_pack("{s:O, s:o}", "request", json_object_get(driver->document, "request"),
                             "tuning", tuning_to_json(&driver->tuning));
    if (!(driver->brisk ? brisk_prepare(driver, args, first_run_to_json(&driver->request))
                        : driver_ask_both(driver, "prepare", args, call)))
        return false;
    for (int role = ROLE_LOCAL; role <= ROLE_REMOTE; role++) {
        json_object_set(document_side(driver->document, role), "gpu",
                        json_object_get(call->results[role], "gpu"));
        warnings_on_placement(driver->document, role, call->results[role]);
    }
    return true;
}

static bool connect_sides(struct driver *driver)
{
    driver->stage = "prepare";
    if (!tune(driver) || !prepare_sides(driver))
        return false;
    driver->stage = "connect";
    return driver->brisk || (swap(driver, "connect", "address", &driver->prepared) &&
                             (!driver->gated || rpc_await_gate(driver->rpc, &driver->fault)));
}

/* A brisk ping learns what the peer's probe found only as it connects. */
static bool set_up(struct driver *driver)
{
    if (!path_setup_find(driver))
        return false;
    return connect_sides(driver) ||
           (driver->brisk && path_setup_pass_over(driver) && connect_sides(driver));
}

static bool step_together(struct driver *driver, const struct run *run, struct rpc_call *call)
{
    return driver_ask_both(driver, "arm", run_to_json(*run), call) &&
           driver_ask_both(
               driver, "start",
               json_pack("{s:b, s:I}", "intervals", driver->size > 0, "warmup_ns", run->warmup_ns),
               call) &&
           (run->iterations || driver_ask_both(driver, "stop", json_object(), call)) &&
           swap(driver, "settle", "posted", call);
}

/* Leaves the two reports in `call`. */
static bool perform_run(struct driver *driver, const struct run *run, struct rpc_call *call)
{
    return driver->brisk ? brisk_run(driver, run_to_json(*run), call)
                         : step_together(driver, run, call);
}

static void add_result(struct driver *driver, const json_t *const reports[2],
                       enum figures_ending ending)
{
    json_t *intervals = rpc_take_intervals(driver->rpc, &driver->outline, 0);
    struct figures_input input = {
        .request = &driver->request,
        .size = driver->size,
        .reports = {reports[ROLE_LOCAL], reports[ROLE_REMOTE]},
        .intervals = intervals,
        .clock_offset_ns = rpc_clock_offset(driver->rpc),
        .ending = ending,
    };
    struct run_figures *run = &driver->measurement.runs[driver->measurement.run_count++];
    json_t *result = figures_of_run(&input, run, &driver->span);
    warnings_on_run(driver->document, run);
    json_array_append_new(json_object_get(driver->document, "results"), result);
    json_decref(intervals);
    driver->size = 0;
}

/* Loss is a result, but a direction in which nothing arrived has no figure to report. */
static bool check_arrivals(struct driver *driver)
{
    const struct measurement *measurement = &driver->measurement;
    for (int direction = DIRECTION_FORWARD; direction <= DIRECTION_REVERSE; direction++) {
        const struct flow_figures *flow =
            &measurement->runs[measurement->run_count - 1].flows[direction];
        if (flow->lost / flow->posted >= 1)
            return fault_set(&driver->fault, FAULT_STALLED, "all %.0f %s messages were lost",
                             flow->lost, request_choice_name("direction", direction));
    }
    return true;
}

/* With iterations the window starts at the first post, so the warm-up is a run of its own. */
static bool measure_size(struct driver *driver, int64_t size)
{
    const struct request *request = &driver->request;
    struct rpc_call call = {0};
    struct run run = measured_run(request, size);
    struct run warm_up = {.size = run.size, .duration_ns = clock_ns(request->warmup_s)};
    bool ok = !run.iterations || !warm_up.duration_ns || perform_run(driver, &warm_up, &call);
    if (ok) {
        driver->size = size;
        json_decref(rpc_take_intervals(driver->rpc, &driver->outline, size));
        ok = perform_run(driver, &run, &call);
    }
    if (ok)
        add_result(driver, (const json_t *const *)call.results, FIGURES_SETTLED);
    rpc_call_clear(&call);
    return ok && check_arrivals(driver);
}

static void measure(struct driver *driver)
{
    const struct request_list *sizes = &driver->request.size_bytes;
    driver->stage = "run";
    free(driver->measurement.runs);
    driver->measurement.runs = calloc(sizes->count, sizeof(struct run_figures));
    if (!driver->measurement.runs) {
        fault_call(&driver->fault, "calloc", ENOMEM);
        return;
    }
    document_stamp(driver->document, "started_at");
    for (size_t i = 0; i < sizes->count; i++) {
        driver_enter_state(driver, "running");
        if (!measure_size(driver, sizes->items[i]))
            return;
    }
}

/* In a loopback, each side finds the other on its port. */
static void take_sharing(struct driver *driver, enum role role, const json_t *halted)
{
    json_t *side = document_side(driver->document, role);
    const json_t *others = json_object_get(halted, "other_tests");
    double foreign = wire_number_or_nan(halted, "foreign_bits_per_s");
    json_object_set_new(side, "foreign_bits_per_s", wire_real(foreign));
    json_object_set_new(side, "other_tests",
                        others ? json_integer(number_max(json_integer_value(others),
                                                         path_setup_is_loopback(driver)) -
                                              path_setup_is_loopback(driver))
                               : json_null());
    driver->measurement.foreign_bits_per_s[role] = fmax(foreign, 0);
    driver->measurement.load_unknown[role] = *wire_text(halted, "unseen");
    warnings_on_traffic(driver->document, role, halted);
}

static void take_readings(struct driver *driver, const struct rpc_call *halted)
{
    const json_t *reports[] = {json_object_get(halted->results[ROLE_LOCAL], "run"),
                               json_object_get(halted->results[ROLE_REMOTE], "run")};
    if (driver->size && figures_posted(reports) > 0)
        add_result(driver, reports,
                   driver->fault.code == FAULT_TIMEOUT ? FIGURES_OUT_OF_TIME : FIGURES_CUT_SHORT);
    for (int role = ROLE_LOCAL; role <= ROLE_REMOTE; role++) {
        const json_t *result = halted->results[role];
        json_t *side = document_side(driver->document, role);
        json_object_set(side, "cpu_s", json_object_get(result, "cpu_s"));
        document_set_counters(driver->document, role, json_object_get(result, "counters"));
        warnings_on_pause(driver->document, role, result);
        warnings_on_counters(driver->document, role, result);
        take_sharing(driver, role, result);
    }
}

/* Only for a single size, and where both directions agree; each result has its own `settings`. */
static void echo_fitted_settings(const struct driver *driver)
{
    const json_t *results = json_object_get(driver->document, "results");
    const json_t *result = json_array_size(results) == 1 ? json_array_get(results, 0) : NULL;
    json_t *forward = json_object_get(json_object_get(result, "forward"), "settings");
    json_t *reverse = json_object_get(json_object_get(result, "reverse"), "settings");
    json_t *echo = json_copy(json_object_get(driver->document, "request")); /* it is shared */
    const char *key;
    json_t *value;
    json_object_foreach (forward ? forward : reverse, key, value)
        if (!forward || !reverse || json_equal(value, json_object_get(reverse, key)))
            json_object_set(echo, key, value);
    json_object_set_new(driver->document, "request", echo);
}

/* The test need not have its link to itself in a loopback, or on a port that its group shares. */
static void judge(struct driver *driver)
{
    struct measurement *measurement = &driver->measurement;
    const struct path_end *ends = driver->path.ends;
    int64_t link_rate =
        number_min(ends[ROLE_LOCAL].link_bits_per_s, ends[ROLE_REMOTE].link_bits_per_s);
    measurement->request = &driver->request;
    measurement->fault = driver->fault.code;
    measurement->link_bits_per_s = link_rate > 0 ? (double)link_rate : NAN;
    measurement->round_trip_ns = (double)driver->tuning.round_trip_ns;
    if (!*driver->group && !path_setup_is_loopback(driver))
        measurement->usable_bits_per_s = tuning_usable_bits_per_s(&driver->request, ends);
    warnings_on_loss(driver->document, measurement);
    checks_apply(driver->document, measurement);
}

static bool clean_up(struct driver *driver, const char *op, json_t *args, struct rpc_call *call)
{
    struct fault ignored = {0};
    *call = (struct rpc_call){.op = op, .args = {args, json_incref(args)}, .cleans_up = true};
    rpc_ask(driver->rpc, call, &ignored);
    return ignored.code != FAULT_TIMEOUT;
}

static bool may_be_sending(const struct driver *driver)
{
    json_t *const *attached = driver->attached.results;
    return attached[ROLE_LOCAL] && attached[ROLE_REMOTE] &&
           (driver->brisk || strcmp(driver->stage, "probe") == 0 ||
            strcmp(driver->stage, "run") == 0);
}

/* After an early end, a side that destroyed its queue pairs would make the other send again, so
 * both read their counters first. A device that hangs is not waited for twice. */
static void halt_sides(struct driver *driver)
{
    bool early = driver->fault.code != FAULT_NONE;
    json_t *args = json_pack("{s:b}", "check", early);
    struct rpc_call call = {0};
    if (!early || !may_be_sending(driver))
        clean_up(driver, "halt", args, &driver->halted);
    else if (clean_up(driver, "cease", args, &driver->halted))
        clean_up(driver, "halt", json_pack("{s:b}", "ceased", true), &call);
    rpc_call_clear(&call);
}

/* A link that went down fails a test even if no traffic suffered, and is more than a stand-down. */
static void take_port_faults(struct driver *driver)
{
    struct fault *fault = &driver->fault;
    for (int role = ROLE_LOCAL; role <= ROLE_REMOTE; role++) {
        const json_t *faults = json_object_get(driver->halted.results[role], "faults");
        struct fault of_port = wire_fault_of(json_array_get(faults, 0), (enum fault_side)role);
        if ((fault->code == FAULT_NONE || fault->code == FAULT_PORT_IN_USE) &&
            fault_blames_rdma(of_port.code))
            *fault = of_port;
    }
}

static bool has_any_fault(const struct rpc_call *halted)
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
static bool start_over(struct driver *driver)
{
    if (driver->fault.code != FAULT_PORT_IN_USE || driver->request.if_in_use != IF_IN_USE_WAIT ||
        *driver->group)
        return false;
    halt_sides(driver);
    if (has_any_fault(&driver->halted))
        return false;
    driver->stood_down = true;
    driver->stood_down_side = driver->fault.side;
    driver->stood_down_load = port_load_read(
        driver->halted.results[driver->fault.side == FAULT_SIDE_REMOTE], "foreign_bits_per_s");
    rpc_call_clear(&driver->halted);
    driver->halted.op = NULL;
    driver->fault = (struct fault){0};
    driver->size = 0;
    driver->span = (struct figures_span){0};
    driver->measurement.run_count = 0;
    json_array_clear(json_object_get(driver->document, "results"));
    json_object_set_new(driver->document, "started_at", json_null());
    warnings_drop_runs(driver->document);
    rpc_resume(driver->rpc);
    return path_setup_await_again(driver) && connect_sides(driver);
}

static void wind_up(struct driver *driver)
{
    const char *stage = driver->stage;
    driver->winding_up = true;
    if (!driver->halted.op)
        halt_sides(driver);
    if (strcmp(stage, "queue") != 0)
        take_port_faults(driver);
    take_readings(driver, &driver->halted);
    diagnosis_explain(driver, &driver->halted);

    text_copy(driver->fault.stage, sizeof driver->fault.stage, stage);
    echo_fitted_settings(driver);
    judge(driver);
    document_end(driver->document, &driver->fault);
}

static bool tell_peer(struct driver *driver, const char *op, json_t *args)
{
    struct fault ignored = {0};
    struct rpc_call call = {.op = op, .args[ROLE_REMOTE] = args, .cleans_up = true};
    bool told = rpc_ask(driver->rpc, &call, &ignored);
    rpc_call_clear(&call);
    return told;
}

/* The peer is spared a result that it would throw away. It refuses that when somebody there waits
 * for the result. One that has yet to halt is not asked: its refusal
 * would wait for its device. */
static void close_peer(struct driver *driver)
{
    bool spared = driver->keep != TEST_KEEP_ALWAYS && driver->halted.results[ROLE_REMOTE] &&
                  strcmp(wire_text(driver->document, "verdict"), "pass") == 0;
    if (!spared || !tell_peer(driver, "dismiss", json_object()))
        tell_peer(driver, "close", json_pack("{s:O}", "document", driver->document));
}

bool driver_run(struct driver *driver)
{
    if ((driver->queued.call.op || open_sides(driver)) && set_up(driver)) {
        do
            measure(driver);
        while (start_over(driver));
    }
    if (driver->queued.call.op)
        return false;
    wind_up(driver);
    close_peer(driver);
    return true;
}

void driver_clear(struct driver *driver)
{
    rpc_call_clear(&driver->queued.call);
    free(driver->measurement.runs);
    rpc_call_clear(&driver->prepared);
    rpc_call_clear(&driver->opened);
    rpc_call_clear(&driver->attached);
    rpc_call_clear(&driver->halted);
}
