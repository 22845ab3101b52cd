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
static int compare_ports(const struct conductor *conductor)
{
    json_t *const *opened = conductor->opened.results;
    const struct endpoint *ends = conductor->path.ends;
    int order = strcmp(wire_text(opened[ROLE_LOCAL], "instance"),
                       wire_text(opened[ROLE_REMOTE], "instance"));
    if (!order)
        order = strcmp(ends[ROLE_LOCAL].device, ends[ROLE_REMOTE].device);
    return order ? order : ends[ROLE_LOCAL].port - ends[ROLE_REMOTE].port;
}

bool route_is_loopback(const struct conductor *conductor)
{
    return compare_ports(conductor) == 0;
}

static void show_queue(struct conductor *conductor, const char *side, bool behind_sweep)
{
    conductor->behind_sweep = behind_sweep;
    json_t *value = side ? json_string(side) : json_null();
    bool changed = !json_equal(value, json_object_get(conductor->document, "queued_on"));
    json_object_set_new(conductor->document, "queued_on", value);
    if (changed)
        conductor_enter_state(conductor, "queued");
}

static json_t *acquire_args(const struct endpoint *end, bool wait)
{
    return json_pack("{s:s, s:i, s:b}", "device", end->device, "port", end->port, "wait", wait);
}

/* Turns the test's deadline into the fault that says what it was waiting for. */
static bool replace_timeout(struct conductor *conductor, enum role role)
{
    if (conductor->fault.code != FAULT_TIMEOUT)
        return false;
    conductor->fault = (struct fault){.side = (enum fault_side)role};
    return true;
}

/* A test that began too late would time out, and use up the time of those behind it. It then fails
 * as if the deadline had come. */
static bool check_time_left(struct conductor *conductor)
{
    const struct request *request = &conductor->request;
    double traffic_s = request_traffic_s(request);
    double overhead_s = fmin(OVERHEAD_S, (request->timeout_s - traffic_s) / 2);
    return relay_time_left_s(conductor->relay) >= traffic_s + overhead_s ||
           fault_set(&conductor->fault, FAULT_TIMEOUT, "too little of timeout_s was left");
}

static bool hold_port(struct conductor *conductor, enum role role)
{
    const struct endpoint *end = &conductor->path.ends[role];
    struct port_wait *queued = &conductor->queued;
    struct relay_call call = {0};
    bool asked = conductor_ask_one(conductor, role, "acquire", acquire_args(end, false), &call);
    bool held = asked && wire_flag(call.results[role], "granted");
    if (asked && !held) {
        *queued = (struct port_wait){.call.op = "acquire", .role = role};
        queued->call.args[role] = acquire_args(end, true);
        text_copy(queued->holder, sizeof queued->holder, wire_text(call.results[role], "holder"));
        show_queue(conductor, fault_side_name((enum fault_side)role),
                   wire_flag(call.results[role], "of_sweep"));
    }
    relay_call_clear(&call);
    return held;
}

static bool end_wait(struct conductor *conductor)
{
    struct port_wait *queued = &conductor->queued;
    const struct endpoint *end = &conductor->path.ends[queued->role];
    if (!queued->call.results[queued->role])
        fault_call(&conductor->fault, "acquire", ENOMEM);
    relay_call_clear(&queued->call);
    queued->call.op = NULL;
    if (conductor->fault.code == FAULT_NONE && check_time_left(conductor))
        return true;
    if (replace_timeout(conductor, queued->role))
        fault_set(&conductor->fault, FAULT_QUEUE_TIMEOUT,
                  "other tests held %s port %d until too little of timeout_s (%g s) was left; "
                  "the first was %s",
                  end->device, end->port, conductor->request.timeout_s, queued->holder);
    return false;
}

static bool hold_ports(struct conductor *conductor)
{
    enum role first = compare_ports(conductor) <= 0 ? ROLE_LOCAL : ROLE_REMOTE;
    conductor->stage = "queue";
    return load_of_light_ping(&conductor->request) > 0 ||
           (hold_port(conductor, first) && hold_port(conductor, !first));
}

/* `halted` gets the sides' counters, and what they find wrong with their ports. */
static bool leave_path(struct conductor *conductor, struct relay_call *halted)
{
    struct relay_call call = {0};
    bool left = conductor_ask_both(conductor, "halt", json_pack("{s:b}", "check", true), halted) &&
                conductor_ask_both(conductor, "acquire", json_object(), &call);
    relay_call_clear(&call);
    return left;
}

static void show_path(struct conductor *conductor)
{
    for (int role = ROLE_LOCAL; role <= ROLE_REMOTE; role++) {
        json_t *side = document_side(conductor->document, role);
        json_object_update_new(side, path_endpoint_to_json(&conductor->path.ends[role]));
    }
}

static bool attach(struct conductor *conductor)
{
    struct endpoint *ends = conductor->path.ends;
    conductor->stage = "probe";
    if (!(conductor->brisk ? brisk_attach(conductor)
                           : conductor_ask_both(conductor, "attach", probing_attach_args(conductor),
                                                &conductor->attached))) {
        if (conductor->fault.code == FAULT_QUEUE_TIMEOUT)
            conductor->stage = "queue";
        return false;
    }
    for (int role = ROLE_LOCAL; role <= ROLE_REMOTE; role++)
        ends[role].gid_index = (int)wire_integer(conductor->attached.results[role], "gid_index");
    return true;
}

/* The side whose port carries others' traffic, or may do so unseen; else -1. */
static int find_busy_side(const struct relay_call *call, struct port_load *found)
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

static bool await_idle_ports(struct conductor *conductor)
{
    const struct request *request = &conductor->request;
    if (!load_yields(request))
        return true;
    struct relay_call call = {0};
    int busy = conductor->stood_down ? (int)conductor->stood_down_side : -1;
    struct port_load load = conductor->stood_down_load;
    /* Watching a port that a job used earlier must leave the test the time that it needs. */
    int64_t patience_ns = clock_ns((request->timeout_s - request_traffic_s(request)) / 3);
    conductor->stage = "queue";
    while (conductor_ask_both(
        conductor, "load", json_pack("{s:b, s:I}", "again", busy >= 0, "patience_ns", patience_ns),
        &call)) {
        int found = find_busy_side(&call, &load);
        if (found < 0 && busy >= 0 && !check_time_left(conductor))
            break;
        busy = found;
        if (busy < 0 || request->if_in_use == IF_IN_USE_REFUSE)
            break;
        show_queue(conductor, fault_side_name(busy), false);
    }
    relay_call_clear(&call);
    if (busy >= 0 && (conductor->fault.code == FAULT_NONE || replace_timeout(conductor, busy))) {
        conductor->fault.side = busy;
        port_load_refuse(&load, &conductor->path.ends[busy], &conductor->fault);
    }
    return conductor->fault.code == FAULT_NONE;
}

bool route_recheck(struct conductor *conductor)
{
    conductor->brisk = false;
    return attach(conductor) && probing_run(conductor, false);
}

static void echo_path(struct conductor *conductor)
{
    struct request *request = &conductor->request;
    request->pkey = wire_integer(conductor->attached.results[ROLE_LOCAL], "pkey");
    for (int role = ROLE_LOCAL; role <= ROLE_REMOTE; role++) {
        const struct endpoint *end = &conductor->path.ends[role];
        struct request_side *side = &request->sides[role];
        text_copy(side->device, sizeof side->device, end->device);
        text_copy(side->rail, sizeof side->rail, end->rail);
        side->port = end->port;
        side->gid_index = end->gid_index;
        json_object_update_new(
            document_side(conductor->document, role),
            json_pack("{s:I, s:i}", "mtu", request->mtu, "gid_index", end->gid_index));
    }
}

/* After a wait it starts again, and finds the ports that it already holds. */
static bool try_path(struct conductor *conductor, size_t candidate)
{
    struct route_search *search = &conductor->search;
    struct request *request = &conductor->request;
    if (conductor->queued.call.op && !end_wait(conductor))
        return false;
    *request = search->asked;
    conductor->stage = "path";
    show_path(conductor);
    if (!tuning_fit_path(request, &conductor->path, &conductor->fault))
        return false;
    /* Later candidates are probed from both sides at once, so that their verdict is final. */
    conductor->brisk = candidate == 0 && brisk_suits(conductor);
    if (!hold_ports(conductor) || !attach(conductor) || !await_idle_ports(conductor))
        return false;
    json_object_set_new(conductor->document, "queued_on", json_null());
    conductor_enter_state(conductor, "connecting");
    int64_t start_ns = clock_now_ns();
    bool passed = conductor->brisk ? brisk_probe(conductor)
                                   : probing_run(conductor, load_probes_rate(request));
    search->probed_ns = clock_now_ns();
    search->spent_ns += search->probed_ns - start_ns;
    return passed;
}

static bool try_next(struct conductor *conductor)
{
    struct route_search *search = &conductor->search;
    struct relay_call halted = {0};
    conductor->fault = (struct fault){0};
    conductor->path = search->paths[++search->candidate];
    bool left = leave_path(conductor, search->candidate == 1 ? &conductor->halted : &halted);
    relay_call_clear(&halted);
    return left && try_path(conductor, search->candidate);
}

static bool is_blocked(const struct fault *fault)
{
    return fault->code == FAULT_RDMA_PATH_BLOCKED || fault->code == FAULT_TIMEOUT;
}

/* The best candidate's failure is the one to report, or to warn of when another gets further. */
static bool try_others(struct conductor *conductor)
{
    struct route_search *search = &conductor->search;
    while (is_blocked(&conductor->fault) && search->candidate + 1 < search->count &&
           search->spent_ns < SEARCH_NS)
        try_next(conductor);
    if (conductor->queued.call.op)
        return false;
    if (!is_blocked(&conductor->fault)) {
        warnings_add(conductor->document, WARNING_PATH_PASSED_OVER, FAULT_SIDE_PATH,
                     "a likelier path failed its probe: %s", search->first.detail);
        relay_call_clear(&conductor->halted);
        conductor->halted.op = NULL;
        if (conductor->fault.code == FAULT_NONE)
            echo_path(conductor);
        return conductor->fault.code == FAULT_NONE;
    }
    conductor->fault = search->first;
    conductor->request = search->fitted;
    conductor->path = search->paths[0];
    conductor->stage = "probe";
    show_path(conductor);
    return false;
}

bool route_pass_over(struct conductor *conductor)
{
    struct route_search *search = &conductor->search;
    if (conductor->fault.code != FAULT_RDMA_PATH_BLOCKED)
        return false;
    search->spent_ns += clock_now_ns() - search->probed_ns;
    search->first = conductor->fault;
    search->fitted = conductor->request;
    return try_others(conductor);
}

bool route_await_again(struct conductor *conductor)
{
    show_queue(conductor, fault_side_name(conductor->stood_down_side), false);
    if (!try_path(conductor, 0))
        return false;
    echo_path(conductor);
    return true;
}

static size_t rank_paths(struct conductor *conductor, struct route_search *search)
{
    json_t *const *opened = conductor->opened.results;
    const json_t *offers[] = {json_object_get(opened[ROLE_LOCAL], "offer"),
                              json_object_get(opened[ROLE_REMOTE], "offer")};
    json_t *questions[2];
    struct relay_call call = {0};
    bool ok = path_question_routes(offers, &search->asked, questions, &conductor->fault);
    if (ok && json_object_size(questions[0]) + json_object_size(questions[1]) > 0)
        ok = conductor_ask_each(conductor, "routes", json_incref(questions[0]),
                                json_incref(questions[1]), &call);
    const json_t *routes[] = {json_object_get(call.results[ROLE_LOCAL], "routes"),
                              json_object_get(call.results[ROLE_REMOTE], "routes")};
    size_t count =
        ok ? path_rank(offers, routes, &search->asked, search->paths, &conductor->fault) : 0;
    relay_call_clear(&call);
    json_decref(questions[0]);
    json_decref(questions[1]);
    return count;
}

static bool begin_search(struct conductor *conductor)
{
    struct route_search *search = &conductor->search;
    *search = (struct route_search){.asked = conductor->request, .probed_ns = clock_now_ns()};
    conductor->stage = "path";
    search->count = rank_paths(conductor, search);
    if (!search->count)
        return false;
    conductor->path = search->paths[0];
    for (int role = ROLE_LOCAL; role <= ROLE_REMOTE; role++)
        if (*conductor->path.passed_over[role])
            warnings_add(conductor->document, WARNING_PATH_PASSED_OVER, role,
                         "%s, so the test took another port", conductor->path.passed_over[role]);
    return true;
}

bool route_find(struct conductor *conductor)
{
    const struct route_search *search = &conductor->search;
    if (!search->count && !begin_search(conductor))
        return false;
    bool passed = try_path(conductor, search->candidate);
    if (search->candidate > 0)
        return try_others(conductor);
    if (!passed)
        return route_pass_over(conductor);
    echo_path(conductor);
    return true;
}
