#include "test/path_setup.h"

#include <math.h>
#include <string.h>

#include "base/text.h"
#include "path/address_choice.h"
#include "result/warnings.h"
#include "test/probing.h"

/* No further candidate is tried after this, so that a failure is explained within 15 s. */
#define SEARCH_NS (8 * NS_PER_S)
/* Ample for probing, connecting and draining. */
#define OVERHEAD_S 0.5

static void on_tried(struct driver *driver);

/* Orders the two sides' ports the same way on every host, so that no two tests deadlock. */
static int compare_ports(const struct driver *driver)
{
    const struct path_end *ends = driver->path.ends;
    if (!driver->opened[ROLE_LOCAL])
        return 1;
    int order = strcmp(driver->opened[ROLE_LOCAL]->opened.instance,
                       driver->opened[ROLE_REMOTE]->opened.instance);
    if (!order)
        order = strcmp(ends[ROLE_LOCAL].device, ends[ROLE_REMOTE].device);
    return order ? order : ends[ROLE_LOCAL].port - ends[ROLE_REMOTE].port;
}

bool path_setup_is_loopback(const struct driver *driver)
{
    return compare_ports(driver) == 0;
}

static void show_path(struct driver *driver)
{
    for (int role = ROLE_LOCAL; role <= ROLE_REMOTE; role++)
        driver->result.sides[role].end = driver->path.ends[role];
}

static void show_wait(struct driver *driver, enum role role, bool behind_sweep)
{
    struct test_result *result = &driver->result;
    bool changed = !result->waits || result->waits_on != role;
    result->waits = true;
    result->waits_on = role;
    result->behind_sweep = behind_sweep;
    if (changed)
        driver_enter_state(driver, TEST_QUEUED);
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

/* One candidate, from its last step back to its first. */

static void probe(struct driver *driver)
{
    driver->failed = on_tried;
    driver->result.waits = false;
    driver_enter_state(driver, TEST_CONNECTING);
    driver->search.probing_ns = clock_now_ns();
    probing_run(driver, on_tried);
}

static void refuse_busy_port(struct driver *driver)
{
    const struct path_search *search = &driver->search;
    driver->fault = (struct fault){.side = (enum fault_side)search->busy_side};
    traffic_watch_refuse(&search->load, &driver->path.ends[search->busy_side], &driver->fault);
}

static void on_look_failed(struct driver *driver)
{
    if (driver->search.busy && driver->fault.code == FAULT_TIMEOUT)
        refuse_busy_port(driver);
    on_tried(driver);
}

static void look(struct driver *driver);

static void on_looked(struct driver *driver)
{
    struct path_search *search = &driver->search;
    bool was_busy = search->busy;
    search->busy = false;
    for (enum role role = ROLE_LOCAL; role <= ROLE_REMOTE && !search->busy; role++) {
        const struct port_load *load = &driver->outcomes[role]->load;
        if ((search->busy = load->bits_per_s > 0 || load->unseen[0])) {
            search->busy_side = role;
            search->load = *load;
        }
    }
    if (search->busy && driver->request.if_in_use == IF_IN_USE_WAIT) {
        show_wait(driver, search->busy_side, false);
        look(driver);
    } else if (search->busy || (was_busy && !check_time_left(driver))) {
        refuse_busy_port(driver);
        on_tried(driver);
    } else {
        probe(driver);
    }
}

static void look(struct driver *driver)
{
    const struct request *request = &driver->request;
    /* Watching a port that a job used earlier must leave the test the time that it needs. */
    int64_t patience_ns = clock_ns((request->timeout_s - request_traffic_s(request)) / 3);
    driver->stage = FAULT_STAGE_QUEUE;
    driver->failed = on_look_failed;
    driver_ask_both(driver,
                    &(struct operation){.op = OP_LOOK, .look = {driver->search.busy, patience_ns}},
                    on_looked);
}

/* Indexes may name keys that cannot talk, and the probe would then blame the link. */
static bool check_pkeys(struct driver *driver)
{
    int local = driver->attached[ROLE_LOCAL]->attached.pkey;
    int remote = driver->attached[ROLE_REMOTE]->attached.pkey;
    if (request_pkey_index(&driver->request, ROLE_LOCAL) == REQUEST_UNSET ||
        (pkey_partition(local) == pkey_partition(remote) && (local | remote) & PKEY_FULL_MEMBER))
        return true;
    fault_set(&driver->fault, FAULT_UNSUPPORTED,
              "pkey_index names P_Key 0x%04x here and 0x%04x on the peer, which cannot talk",
              (unsigned)local, (unsigned)remote);
    return fault_hint(&driver->fault, "Give each side its own pkey_index, or the key as pkey.");
}

static void on_attached(struct driver *driver)
{
    probing_take_attached(driver);
    bool idle = !driver->search.busy && driver->attached[ROLE_LOCAL]->attached.idle &&
                driver->attached[ROLE_REMOTE]->attached.idle;
    if (check_pkeys(driver))
        (volume_yields(&driver->request) && !idle ? look : probe)(driver);
    else
        on_tried(driver);
}

static void ask_for_port(struct driver *driver, bool wait, driver_step *next)
{
    enum role role = driver->search.acquiring;
    const struct path_end *end = &driver->path.ends[role];
    struct operation acquire = {.op = OP_ACQUIRE, .acquire = {.port = end->port, .wait = wait}};
    text_copy(acquire.acquire.device, sizeof acquire.acquire.device, end->device);
    driver_ask(driver, role == ROLE_LOCAL ? &acquire : NULL, role == ROLE_REMOTE ? &acquire : NULL,
               next);
}

static enum role first_to_acquire(const struct driver *driver)
{
    return compare_ports(driver) <= 0 ? ROLE_LOCAL : ROLE_REMOTE;
}

static void on_asked_for_port(struct driver *driver);

static void on_port_held(struct driver *driver)
{
    driver->failed = on_tried;
    if (driver->search.acquiring != first_to_acquire(driver)) {
        probing_attach(driver, on_attached);
        return;
    }
    driver->search.acquiring = !driver->search.acquiring;
    ask_for_port(driver, false, on_asked_for_port);
}

static void on_waited_for_port(struct driver *driver)
{
    const struct path_search *search = &driver->search;
    const struct path_end *end = &driver->path.ends[search->acquiring];
    if (driver->fault.code == FAULT_NONE && check_time_left(driver)) {
        on_port_held(driver);
        return;
    }
    if (driver->fault.code == FAULT_TIMEOUT) {
        driver->fault = (struct fault){.side = (enum fault_side)search->acquiring};
        fault_set(&driver->fault, FAULT_QUEUE_TIMEOUT,
                  "other tests held %s port %d until too little of timeout_s (%g s) was left; "
                  "the first was %s",
                  end->device, end->port, driver->request.timeout_s, search->holder);
    }
    on_tried(driver);
}

static void on_asked_for_port(struct driver *driver)
{
    struct path_search *search = &driver->search;
    const struct outcome *outcome = driver->outcomes[search->acquiring];
    if (outcome->acquired.granted) {
        on_port_held(driver);
        return;
    }
    text_copy(search->holder, sizeof search->holder, outcome->acquired.holder);
    show_wait(driver, search->acquiring, outcome->acquired.of_sweep);
    driver->failed = on_waited_for_port;
    ask_for_port(driver, true, on_waited_for_port);
}

static void try_path(struct driver *driver)
{
    driver->failed = on_tried;
    driver->stage = FAULT_STAGE_PATH;
    driver->request = driver->search.asked;
    show_path(driver);
    if (!tuning_fit_path(&driver->request, &driver->path, &driver->fault)) {
        on_tried(driver);
    } else if (volume_is_light_ping(&driver->request)) {
        probing_attach(driver, on_attached);
    } else {
        driver->stage = FAULT_STAGE_QUEUE;
        driver->search.acquiring = first_to_acquire(driver);
        ask_for_port(driver, false, on_asked_for_port);
    }
}

/* From one candidate to the next. */

static void release_ports(struct driver *driver)
{
    if (driver->search.candidate == 1)
        driver_keep(driver, driver->halted);
    driver_ask_both(driver, &(struct operation){.op = OP_ACQUIRE}, try_path);
}

static void try_next(struct driver *driver)
{
    struct path_search *search = &driver->search;
    driver->fault = (struct fault){0};
    driver->failed = on_tried;
    driver->has_halted = true;
    driver->path = search->paths[++search->candidate];
    driver_ask_both(driver, &(struct operation){.op = OP_HALT, .halt.check = true}, release_ports);
}

static void echo_path(struct driver *driver)
{
    struct request *request = &driver->request;
    request->pkey = driver->attached[ROLE_LOCAL]->attached.pkey;
    show_path(driver);
    for (int role = ROLE_LOCAL; role <= ROLE_REMOTE; role++) {
        const struct path_end *end = &driver->path.ends[role];
        struct request_side *side = &request->sides[role];
        text_copy(side->device, sizeof side->device, end->device);
        text_copy(side->rail, sizeof side->rail, end->rail);
        side->port = end->port;
        side->gid_index = end->gid_index;
        driver->result.sides[role].end.mtu = (int)request->mtu;
    }
}

/* The best candidate's failure is the one to report, or to warn of when another gets further. */
static void end_search(struct driver *driver, bool blocked)
{
    struct path_search *search = &driver->search;
    if (search->candidate > 0 && blocked) {
        driver->fault = search->first;
        driver->request = search->fitted;
        driver->path = search->paths[0];
        driver->stage = FAULT_STAGE_PROBE;
        show_path(driver);
    } else if (search->candidate > 0) {
        warnings_add(&driver->result, WARNING_PATH_PASSED_OVER, FAULT_SIDE_PATH,
                     "a likelier path failed its probe: %s", search->first.detail);
        driver_forget(driver->halted);
        driver->has_halted = false;
    }
    search->settled = true;
}

static void on_tried(struct driver *driver)
{
    struct path_search *search = &driver->search;
    enum fault_code code = driver->fault.code;
    bool blocked =
        code == FAULT_RDMA_PATH_BLOCKED || (code == FAULT_TIMEOUT && search->candidate > 0);
    search->spent_ns += search->probing_ns ? clock_now_ns() - search->probing_ns : 0;
    search->probing_ns = 0;
    if (code == FAULT_QUEUE_TIMEOUT) /* also a light ping's, as it attaches */
        driver->stage = FAULT_STAGE_QUEUE;
    if (!search->settled && blocked && search->candidate + 1 < search->count &&
        search->spent_ns < SEARCH_NS) {
        if (search->candidate == 0) {
            search->first = driver->fault;
            search->fitted = driver->request;
        }
        try_next(driver);
        return;
    }
    if (!search->settled)
        end_search(driver, blocked);
    if (code == FAULT_NONE)
        echo_path(driver);
    search->done(driver);
}

/* Finding the candidates. */

static void list_ports(const struct driver *driver, const struct port_list *port_lists[2])
{
    for (int role = ROLE_LOCAL; role <= ROLE_REMOTE; role++)
        port_lists[role] = &driver->opened[role]->opened.port_list;
}

/* A port that is missing is not blamed while it may be on a device that is only slow to answer. */
static void end_without_path(struct driver *driver)
{
    struct fault *fault = &driver->fault;
    for (int role = ROLE_LOCAL; role <= ROLE_REMOTE; role++)
        if (driver->opened[role]->opened.port_list.awaits_device &&
            (fault->code == FAULT_NO_COMMON_NETWORK ||
             (fault->code == FAULT_NO_DEVICE && fault->side == (enum fault_side)role))) {
            fault->code = FAULT_SETUP_FAILED;
            fault->side = (enum fault_side)role;
        }
    driver->search.done(driver);
}

static bool has_same_port(const struct path *a, const struct path *b, enum role role)
{
    return a->ends[role].port == b->ends[role].port &&
           strcmp(a->ends[role].device, b->ends[role].device) == 0;
}

/* A perftest script sees no warning, so no other port may pass in place of the likeliest. */
static bool keep_to_likeliest(struct path_search *search, struct fault *fault)
{
    const struct path *first = search->paths;
    for (int role = ROLE_LOCAL; role <= ROLE_REMOTE; role++)
        if (*first->passed_over[role]) {
            fault_set(fault, FAULT_PORT_DOWN, "%s", first->passed_over[role]);
            fault->side = (enum fault_side)role;
            return false;
        }
    size_t kept = 1;
    for (size_t i = 1; i < search->count; i++)
        if (has_same_port(first, &search->paths[i], ROLE_LOCAL) &&
            has_same_port(first, &search->paths[i], ROLE_REMOTE))
            search->paths[kept++] = search->paths[i];
    search->count = kept;
    return true;
}

static void rank(struct driver *driver, const struct peer_routes *const routes[2])
{
    struct path_search *search = &driver->search;
    const struct port_list *port_lists[2];
    list_ports(driver, port_lists);
    search->count = path_rank(port_lists, routes, &search->asked, search->paths, &driver->fault);
    if (!search->count ||
        (search->asked.server_half.strict && !keep_to_likeliest(search, &driver->fault))) {
        end_without_path(driver);
        return;
    }
    driver->path = search->paths[0];
    for (int role = ROLE_LOCAL; role <= ROLE_REMOTE; role++)
        if (*driver->path.passed_over[role])
            warnings_add(&driver->result, WARNING_PATH_PASSED_OVER, role,
                         "%s, so the test took another port", driver->path.passed_over[role]);
    try_path(driver);
}

static void on_routes(struct driver *driver)
{
    rank(driver, (const struct peer_routes *[]){&driver->outcomes[ROLE_LOCAL]->routes,
                                                &driver->outcomes[ROLE_REMOTE]->routes});
}

static bool follow_addresses(struct driver *driver, const struct port_list *const port_lists[2])
{
    char notes[2][PATH_NOTE_BYTES] = {"", ""};
    bool followed = address_choice_apply(port_lists, &driver->request, notes, &driver->fault);
    for (int role = ROLE_LOCAL; role <= ROLE_REMOTE; role++)
        if (*notes[role])
            warnings_add(&driver->result, WARNING_ADDRESS_MISMATCH, role, "%s", notes[role]);
    return followed;
}

void path_setup_find(struct driver *driver, driver_step *done)
{
    const struct port_list *port_lists[2];
    struct peer_routes questions[2] = {0};
    list_ports(driver, port_lists);
    driver->search.done = driver->failed = done;
    driver->stage = FAULT_STAGE_PATH;
    bool ok = follow_addresses(driver, port_lists) &&
              path_question_routes(port_lists, &driver->request, questions, &driver->fault);
    driver->search.asked = driver->request;
    if (ok && questions[0].source_count + questions[1].source_count > 0) {
        driver_ask(driver, &(struct operation){.op = OP_ROUTES, .question = questions[ROLE_LOCAL]},
                   &(struct operation){.op = OP_ROUTES, .question = questions[ROLE_REMOTE]},
                   on_routes);
        return;
    }
    codec_clear(peer_routes_members, &questions[ROLE_LOCAL]);
    codec_clear(peer_routes_members, &questions[ROLE_REMOTE]);
    if (ok)
        rank(driver, (const struct peer_routes *[]){NULL, NULL});
    else
        end_without_path(driver);
}

void path_setup_await_again(struct driver *driver, enum role side, const struct port_load *load,
                            driver_step *done)
{
    struct path_search *search = &driver->search;
    search->busy = true;
    search->busy_side = side;
    search->load = *load;
    search->done = done;
    show_wait(driver, side, false);
    try_path(driver);
}
