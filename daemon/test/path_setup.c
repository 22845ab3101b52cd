#include "test/path_setup.h"

#include <math.h>
#include <string.h>

#include "base/text.h"
#include "result/document.h"
#include "result/warnings.h"
#include "test/brisk.h"
#include "test/load.h"
#include "test/probing.h"
#include "test/protocol.h"

/* No further candidate is tried after this, so that a failure is explained within 15 s. */
#define SEARCH_NS (8 * NS_PER_S)
/* Ample for probing, connecting and draining. */
#define OVERHEAD_S 0.5

/* Orders the two sides' ports the same way on every host, so that no two tests deadlock. */
static int compare_ports(const struct driver *driver)
{
    json_t *const *opened = driver->opened.results;
    const struct path_end *ends = driver->path.ends;
    int order = strcmp(wire_text(opened[ROLE_LOCAL], "instance"),
                       wire_text(opened[ROLE_REMOTE], "instance"));
    if (!order)
        order = strcmp(ends[ROLE_LOCAL].device, ends[ROLE_REMOTE].device);
    return order ? order : ends[ROLE_LOCAL].port - ends[ROLE_REMOTE].port;
}

bool path_setup_is_loopback(const struct driver *driver)
{
    return compare_ports(driver) == 0;
}

static void show_queue(struct driver *driver, const char *side, bool behind_sweep)
{
    driver->behind_sweep = behind_sweep;
    json_t *value = side ? json_string(side) : json_null();
    bool changed = !json_equal(value, json_object_get(driver->document, "queued_on"));
    json_object_set_new(driver->document, "queued_on", value);
    if (changed)
        driver_enter_state(driver, "queued");
}

static json_t *acquire_args(const struct path_end *end, bool wait)
{
    return json_pack("{s:s, s:i, s:b}", "device", end->device, "port", end->port, "wait", wait);
}

/* Turns the test's deadline into the fault that says what it was waiting for. */
static bool replace_timeout(struct driver *driver, enum role role)
{
    if (driver->fault.code != FAULT_TIMEOUT)
        return false;
    driver->fault = (struct fault){.side = (enum fault_side)role};
    return true;
}

/* A test that began too late would time out, and use up the time of those behind it. It then fails
 * as if the deadline had come. */
static bool check_time_left(struct driver *driver)
{
    const struct request *request = &driver->request;
    double traffic_s = request_traffic_s(request);
    double overhead_s = fmin(OVERHEAD_S, (request->timeout_s - traffic_s) / 2);
    return rpc_time_left_s(driver->rpc) >= traffic_s + overhead_s ||
           fault_set(&driver->fault, FAULT_TIMEOUT, "too little of timeout_s was left");
}

static bool hold_port(struct driver *driver, enum role role)
{
    const struct path_end *end = &driver->path.ends[role];
    struct port_wait *queued = &driver->queued;
    struct rpc_call call = {0};
    bool asked = driver_ask_one(driver, role, "acquire", acquire_args(end, false), &call);
    bool held = asked && wire_flag(call.results[role], "granted");
    if (asked && !held) {
        *queued = (struct port_wait){.call.op = "acquire", .role = role};
        queued->call.args[role] = acquire_args(end, true);
        text_copy(queued->holder, sizeof queued->holder, wire_text(call.results[role], "holder"));
        show_queue(driver, fault_side_name((enum fault_side)role),
                   wire_flag(call.results[role], "of_sweep"));
    }
    rpc_call_clear(&call);
    return held;
}

static bool end_wait(struct driver *driver)
{
    struct port_wait *queued = &driver->queued;
    const struct path_end *end = &driver->path.ends[queued->role];
    if (!queued->call.results[queued->role])
        fault_call(&driver->fault, "acquire", ENOMEM);
    rpc_call_clear(&queued->call);
    queued->call.op = NULL;
    if (driver->fault.code == FAULT_NONE && check_time_left(driver))
        return true;
    if (replace_timeout(driver, queued->role))
        fault_set(&driver->fault, FAULT_QUEUE_TIMEOUT,
                  "other tests held %s port %d until too little of timeout_s (%g s) was left; "
                  "the first was %s",
                  end->device, end->port, driver->request.timeout_s, queued->holder);
    return false;
}

static bool hold_ports(struct driver *driver)
{
    enum role first = compare_ports(driver) <= 0 ? ROLE_LOCAL : ROLE_REMOTE;
    driver->stage = "queue";
    return load_of_light_ping(&driver->request) > 0 ||
           (hold_port(driver, first) && hold_port(driver, !first));
}

/* `halted` gets the sides' counters, and what they find wrong with their ports. */
static bool leave_path(struct driver *driver, struct rpc_call *halted)
{
    struct rpc_call call = {0};
    bool left = driver_ask_both(driver, "halt", json_pack("{s:b}", "check", true), halted) &&
                driver_ask_both(driver, "acquire", json_object(), &call);
    rpc_call_clear(&call);
    return left;
}

static void show_path(struct driver *driver)
{
    for (int role = ROLE_LOCAL; role <= ROLE_REMOTE; role++) {
        json_t *side = document_side(driver->document, role);
        json_object_update_new(side, path_end_to_json(&driver->path.ends[role]));
    }
}

static bool attach(struct driver *driver)
{
    struct path_end *ends = driver->path.ends;
    driver->stage = "probe";
    if (!(driver->brisk ? brisk_attach(driver)
                        : driver_ask_both(driver, "attach", probing_attach_args(driver),
                                          &driver->attached))) {
        if (driver->fault.code == FAULT_QUEUE_TIMEOUT)
            driver->stage = "queue";
        return false;
    }
    for (int role = ROLE_LOCAL; role <= ROLE_REMOTE; role++)
        ends[role].gid_index = (int)wire_integer(driver->attached.results[role], "gid_index");
    return true;
}

/* The side whose port carries others' traffic, or may do so unseen; else -1. */
static int find_busy_side(const struct rpc_call *call, struct port_load *found)
{
    for (int role = ROLE_LOCAL; role <= ROLE_REMOTE; role++) {
        struct port_load load = port_load_read(call->results[role], "bits_per_s");
        if (load.bits_per_s > 0 || load.unseen[0]) {
            *found = load;
            return role;
        }
    }
    return -1;
}

static bool await_idle_ports(struct driver *driver)
{
    const struct request *request = &driver->request;
    if (!load_yields(request))
        return true;
    struct rpc_call call = {0};
    int busy = driver->stood_down ? (int)driver->stood_down_side : -1;
    struct port_load load = driver->stood_down_load;
    /* Watching a port that a job used earlier must leave the test the time that it needs. */
    int64_t patience_ns = clock_ns((request->timeout_s - request_traffic_s(request)) / 3);
    driver->stage = "queue";
    while (driver_ask_both(driver, "load",
                           json_pack("{s:b, s:I}", "again", busy >= 0, "patience_ns", patience_ns),
                           &call)) {
        int found = find_busy_side(&call, &load);
        if (found < 0 && busy >= 0 && !check_time_left(driver))
            break;
        busy = found;
        if (busy < 0 || request->if_in_use == IF_IN_USE_REFUSE)
            break;
        show_queue(driver, fault_side_name(busy), false);
    }
    rpc_call_clear(&call);
    if (busy >= 0 && (driver->fault.code == FAULT_NONE || replace_timeout(driver, busy))) {
        driver->fault.side = busy;
        port_load_refuse(&load, &driver->path.ends[busy], &driver->fault);
    }
    return driver->fault.code == FAULT_NONE;
}

bool path_setup_recheck(struct driver *driver)
{
    driver->brisk = false;
    return attach(driver) && probing_run(driver, false);
}

static void echo_path(struct driver *driver)
{
    struct request *request = &driver->request;
    request->pkey = wire_integer(driver->attached.results[ROLE_LOCAL], "pkey");
    for (int role = ROLE_LOCAL; role <= ROLE_REMOTE; role++) {
        const struct path_end *end = &driver->path.ends[role];
        struct request_side *side = &request->sides[role];
        text_copy(side->device, sizeof side->device, end->device);
        text_copy(side->rail, sizeof side->rail, end->rail);
        side->port = end->port;
        side->gid_index = end->gid_index;
        json_object_update_new(
            document_side(driver->document, role),
            json_pack("{s:I, s:i}", "mtu", request->mtu, "gid_index", end->gid_index));
    }
}

/* After a wait it starts again, and finds the ports that it already holds. */
static bool try_path(struct driver *driver, size_t candidate)
{
    struct path_search *search = &driver->search;
    struct request *request = &driver->request;
    if (driver->queued.call.op && !end_wait(driver))
        return false;
    *request = search->asked;
    driver->stage = "path";
    show_path(driver);
    if (!tuning_fit_path(request, &driver->path, &driver->fault))
        return false;
    /* Later candidates are probed from both sides at once, so that their verdict is final. */
    driver->brisk = candidate == 0 && brisk_suits(driver);
    if (!hold_ports(driver) || !attach(driver) || !await_idle_ports(driver))
        return false;
    json_object_set_new(driver->document, "queued_on", json_null());
    driver_enter_state(driver, "connecting");
    int64_t start_ns = clock_now_ns();
    bool passed =
        driver->brisk ? brisk_probe(driver) : probing_run(driver, load_probes_rate(request));
    search->probed_ns = clock_now_ns();
    search->spent_ns += search->probed_ns - start_ns;
    return passed;
}

static bool try_next(struct driver *driver)
{
    struct path_search *search = &driver->search;
    struct rpc_call halted = {0};
    driver->fault = (struct fault){0};
    driver->path = search->paths[++search->candidate];
    bool left = leave_path(driver, search->candidate == 1 ? &driver->halted : &halted);
    rpc_call_clear(&halted);
    return left && try_path(driver, search->candidate);
}

static bool is_blocked(const struct fault *fault)
{
    return fault->code == FAULT_RDMA_PATH_BLOCKED || fault->code == FAULT_TIMEOUT;
}

/* The best candidate's failure is the one to report, or to warn of when another gets further. */
static bool try_others(struct driver *driver)
{
    struct path_search *search = &driver->search;
    while (is_blocked(&driver->fault) && search->candidate + 1 < search->count &&
           search->spent_ns < SEARCH_NS)
        try_next(driver);
    if (driver->queued.call.op)
        return false;
    if (!is_blocked(&driver->fault)) {
        warnings_add(driver->document, WARNING_PATH_PASSED_OVER, FAULT_SIDE_PATH,
                     "a likelier path failed its probe: %s", search->first.detail);
        rpc_call_clear(&driver->halted);
        driver->halted.op = NULL;
        if (driver->fault.code == FAULT_NONE)
            echo_path(driver);
        return driver->fault.code == FAULT_NONE;
    }
    driver->fault = search->first;
    driver->request = search->fitted;
    driver->path = search->paths[0];
    driver->stage = "probe";
    show_path(driver);
    return false;
}

bool path_setup_pass_over(struct driver *driver)
{
    struct path_search *search = &driver->search;
    if (driver->fault.code != FAULT_RDMA_PATH_BLOCKED)
        return false;
    search->spent_ns += clock_now_ns() - search->probed_ns;
    search->first = driver->fault;
    search->fitted = driver->request;
    return try_others(driver);
}

bool path_setup_await_again(struct driver *driver)
{
    show_queue(driver, fault_side_name(driver->stood_down_side), false);
    if (!try_path(driver, 0))
        return false;
    echo_path(driver);
    return true;
}

static size_t rank_paths(struct driver *driver, struct path_search *search)
{
    json_t *const *opened = driver->opened.results;
    const json_t *port_lists[] = {json_object_get(opened[ROLE_LOCAL], "offer"),
                                  json_object_get(opened[ROLE_REMOTE], "offer")};
    json_t *questions[2];
    struct rpc_call call = {0};
    bool ok = path_question_routes(port_lists, &search->asked, questions, &driver->fault);
    if (ok && json_object_size(questions[0]) + json_object_size(questions[1]) > 0)
        ok = driver_ask_each(driver, "routes", json_incref(questions[0]), json_incref(questions[1]),
                             &call);
    const json_t *routes[] = {json_object_get(call.results[ROLE_LOCAL], "routes"),
                              json_object_get(call.results[ROLE_REMOTE], "routes")};
    size_t count =
        ok ? path_rank(port_lists, routes, &search->asked, search->paths, &driver->fault) : 0;
    rpc_call_clear(&call);
    json_decref(questions[0]);
    json_decref(questions[1]);
    return count;
}

static bool begin_search(struct driver *driver)
{
    struct path_search *search = &driver->search;
    *search = (struct path_search){.asked = driver->request, .probed_ns = clock_now_ns()};
    driver->stage = "path";
    search->count = rank_paths(driver, search);
    if (!search->count)
        return false;
    driver->path = search->paths[0];
    for (int role = ROLE_LOCAL; role <= ROLE_REMOTE; role++)
        if (*driver->path.passed_over[role])
            warnings_add(driver->document, WARNING_PATH_PASSED_OVER, role,
                         "%s, so the test took another port", driver->path.passed_over[role]);
    return true;
}

bool path_setup_find(struct driver *driver)
{
    const struct path_search *search = &driver->search;
    if (!search->count && !begin_search(driver))
        return false;
    bool passed = try_path(driver, search->candidate);
    if (search->candidate > 0)
        return try_others(driver);
    if (!passed)
        return path_setup_pass_over(driver);
    echo_path(driver);
    return true;
}
