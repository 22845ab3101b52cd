#include "test/measuring.h"

#include <errno.h>
#include <stdlib.h>

#include "base/number.h"
#include "base/text.h"
#include "result/warnings.h"
#include "test/loading.h"

enum {
    INTERVALS_PER_RUN = 512,
    INTERVALS_PER_TEST = 2048,
};

/* Intervals. */

static json_t *interval_event(const struct driver *driver, enum direction direction,
                              const struct interval_series_point *point)
{
    json_t *event = interval_series_point_to_json(point, &driver->outline, driver->size);
    json_object_update_new(event, json_pack("{s:I, s:s}", "size_bytes", driver->size, "direction",
                                            request_choice_name("direction", direction)));
    return event;
}

void measuring_take_sample(enum role role, const struct interval_sample *sample, void *arg)
{
    struct driver *driver = arg;
    if (!driver->size)
        return;
    enum direction direction = request_direction_of(&driver->request, role, sample->end);
    interval_series_add(&driver->series[direction], &sample->point);
    json_t *event = interval_event(driver, direction, &sample->point);
    if (event)
        driver->publish(driver, TEST_EVENT_INTERVAL, event);
    json_decref(event);
}

json_t *measuring_past_intervals(const struct driver *driver)
{
    json_t *events = json_array();
    for (enum direction way = DIRECTION_FORWARD; way <= DIRECTION_REVERSE; way++)
        for (size_t i = 0; i < driver->series[way].count; i++)
            json_array_append_new(events,
                                  interval_event(driver, way, &driver->series[way].points[i]));
    return events;
}

static void end_run(struct driver *driver)
{
    driver->size = 0;
    driver->load.flows = false;
    driver_forget(driver->load.idle);
    driver_forget(driver->load.loaded);
    interval_series_clear(&driver->series[DIRECTION_FORWARD]);
    interval_series_clear(&driver->series[DIRECTION_REVERSE]);
}

/* Results. */

/* One size's reports, each by enum role. Without a load, only the first two are set. */
struct size_reports {
    const struct run_report *measured[2];
    const struct run_report *idle[2];
    const struct run_report *load[2];
};

static void add_run(struct driver *driver, const struct size_reports *reports,
                    enum figures_ending ending)
{
    struct test_result *result = &driver->result;
    struct figures_input input = {
        .request = &driver->request,
        .size = driver->request.size_bytes.items[result->measurement.run_count],
        .reports = {reports->measured[ROLE_LOCAL], reports->measured[ROLE_REMOTE]},
        .idle_reports = {reports->idle[ROLE_LOCAL], reports->idle[ROLE_REMOTE]},
        .clock_offset_ns = rpc_clock_offset(driver->rpc),
        .ending = ending,
    };
    for (int way = DIRECTION_FORWARD; way <= DIRECTION_REVERSE; way++)
        input.intervals[way] =
            interval_series_to_json(&driver->series[way], &driver->outline, driver->size);
    struct run_figures *run = &result->measurement.runs[result->measurement.run_count];
    json_t *shown = figures_of_run(&input, run, &result->span);
    if (driver->request.load.on)
        json_object_set_new(shown, "load", loading_add_run(driver, reports->load, ending));
    if (json_array_append_new(result->shown_runs, shown) == 0)
        result->measurement.run_count++;
    else
        fault_call(&driver->fault, "malloc", ENOMEM);
    warnings_on_run(result, run);
    json_decref(input.intervals[DIRECTION_FORWARD]);
    json_decref(input.intervals[DIRECTION_REVERSE]);
    end_run(driver);
}

/* A load that failed may have done so long before that showed, so its samples say nothing. */
void measuring_add_halted_run(struct driver *driver)
{
    static const struct run_report none;
    const struct driver_load *load = &driver->load;
    enum fault_code code = driver->fault.code;
    bool trusted = code == FAULT_CANCELLED || code == FAULT_TIMEOUT;
    struct size_reports reports = {0};
    for (int role = ROLE_LOCAL; role <= ROLE_REMOTE; role++) {
        const struct run_report *halted = driver->size ? driver_halted_run(driver, role) : &none;
        reports.measured[role] = load->loaded[role] ? &load->loaded[role]->settled : halted;
        if (!driver->request.load.on)
            continue;
        reports.idle[role] = load->idle[role] ? &load->idle[role]->settled : halted;
        reports.load[role] = driver->halted[role] ? &driver->halted[role]->halted.load_run : &none;
        if (!load->flows || !trusted)
            reports.measured[role] = &none;
    }
    if (figures_posted(driver->request.load.on ? reports.idle : reports.measured) > 0)
        add_run(driver, &reports, code == FAULT_TIMEOUT ? FIGURES_OUT_OF_TIME : FIGURES_CUT_SHORT);
}

void measuring_drop_runs(struct driver *driver)
{
    struct test_result *result = &driver->result;
    end_run(driver);
    result->span = (struct figures_span){0};
    result->started_ms = 0;
    result->measurement.run_count = result->load.run_count = 0;
    json_array_clear(result->shown_runs);
    warnings_drop_runs(result);
}

/* Loss is a result, but a direction in which nothing arrived has no figure to report. */
static bool check_arrivals(struct driver *driver)
{
    const struct measurement *measurement = &driver->result.measurement;
    for (int direction = DIRECTION_FORWARD; direction <= DIRECTION_REVERSE; direction++) {
        const struct flow_figures *flow =
            &measurement->runs[measurement->run_count - 1].flows[direction];
        if (flow->lost / flow->posted >= 1)
            return fault_set(&driver->fault, FAULT_STALLED, "all %.0f %s messages were lost",
                             flow->lost, request_choice_name("direction", direction));
    }
    return true;
}

/* The runs, from the last step back to the first. */

static void begin_size(struct driver *driver);
static void warm_up_and_run(struct driver *driver);
static void begin_run(struct driver *driver, enum op op);
static void start(struct driver *driver);

/* So that a test which shares the port, and began a little later, is never left alone on it. */
static void cool_down(struct driver *driver)
{
    driver->run =
        (struct run){.size = driver->run.size, .duration_ns = clock_ns(driver->request.cooldown_s)};
    driver_ask_both(driver, &(struct operation){.op = OP_ARM, .run = driver->run}, start);
}

static bool has_sizes_left(const struct driver *driver)
{
    return driver->result.measurement.run_count < driver->request.size_bytes.count;
}

static void end_size(struct driver *driver)
{
    struct size_reports reports = {0};
    for (int role = ROLE_LOCAL; role <= ROLE_REMOTE; role++) {
        reports.measured[role] = &driver->outcomes[role]->settled;
        if (!driver->request.load.on)
            continue;
        reports.load[role] = reports.measured[role];
        reports.measured[role] = &driver->load.loaded[role]->settled;
        reports.idle[role] = &driver->load.idle[role]->settled;
    }
    add_run(driver, &reports, FIGURES_SETTLED);
    bool goes_on = driver->fault.code == FAULT_NONE && check_arrivals(driver);
    if (goes_on && has_sizes_left(driver))
        begin_size(driver);
    else if (goes_on && clock_ns(driver->request.cooldown_s) > 0)
        cool_down(driver);
    else
        driver->after_measuring(driver);
}

/* With a load, each size is measured twice: idle, and then while the load flows. */
static void on_settled(struct driver *driver)
{
    if (!has_sizes_left(driver)) {
        driver->after_measuring(driver);
    } else if (!driver->size) {
        begin_run(driver, OP_ARM);
    } else if (!driver->request.load.on) {
        end_size(driver);
    } else if (!driver->load.flows) {
        driver_keep(driver, driver->load.idle);
        loading_start(driver, warm_up_and_run);
    } else {
        driver_keep(driver, driver->load.loaded);
        loading_stop(driver, end_size);
    }
}

static void settle(struct driver *driver)
{
    driver_swap(driver, (struct operation){.op = OP_SETTLE}, driver->outcomes, on_settled);
}

static void stop(struct driver *driver)
{
    driver_ask_both(driver, &(struct operation){.op = OP_STOP}, settle);
}

/* Stopping is a step of its own only to tell each side how many messages it must await. */
static void start(struct driver *driver)
{
    bool idle = driver->request.load.on && !driver->load.flows;
    struct operation operation = {.op = OP_START,
                                  .start = {driver->size > 0 && !idle, driver->run.warmup_ns}};
    bool stops = !driver->run.iterations && plan_counts_arrivals(&driver->outline);
    driver_ask_both(driver, &operation, stops ? stop : settle);
}

static int64_t size_in_hand(const struct driver *driver)
{
    return driver->request.size_bytes.items[driver->result.measurement.run_count];
}

static void start_measuring(struct driver *driver)
{
    driver->size = size_in_hand(driver);
    start(driver);
}

/* By `arm`, or by a `warm_up` that ends with it. */
static void begin_run(struct driver *driver, enum op op)
{
    const struct request *request = &driver->request;
    struct run *run = &driver->run;
    *run = (struct run){.size = (uint32_t)size_in_hand(driver)};
    if (request->iterations > 0) {
        run->iterations = (uint64_t)request->iterations;
    } else {
        run->warmup_ns = clock_ns(request->warmup_s);
        run->duration_ns = clock_ns(request->duration_s);
    }
    driver_ask_both(driver, &(struct operation){.op = op, .run = *run}, start_measuring);
}

static void start_warm_up(struct driver *driver)
{
    if (driver->run.iterations && !plan_counts_arrivals(&driver->outline))
        begin_run(driver, OP_WARM_UP);
    else
        start(driver);
}

/* With iterations the window starts at the first post, so the warm-up is a run of its own. */
static void warm_up_and_run(struct driver *driver)
{
    const struct request *request = &driver->request;
    if (request->iterations <= 0 || clock_ns(request->warmup_s) <= 0) {
        begin_run(driver, OP_ARM);
        return;
    }
    int64_t size = size_in_hand(driver);
    uint64_t messages = tuning_warmup_messages(request, &driver->tuning, size);
    driver->size = 0;
    driver->run = (struct run){.size = (uint32_t)size,
                               .iterations = messages,
                               .duration_ns = messages ? 0 : clock_ns(request->warmup_s)};
    driver_ask_both(driver, &(struct operation){.op = OP_ARM, .run = driver->run}, start_warm_up);
}

static void begin_size(struct driver *driver)
{
    driver_enter_state(driver, TEST_RUNNING);
    warm_up_and_run(driver);
}

static void begin_runs(struct driver *driver)
{
    int64_t share = INTERVALS_PER_TEST / (int64_t)driver->request.size_bytes.count;
    for (int way = DIRECTION_FORWARD; way <= DIRECTION_REVERSE; way++)
        driver->series[way].capacity = (size_t)number_min(share, INTERVALS_PER_RUN) & ~(size_t)1;
    driver->stage = FAULT_STAGE_RUN;
    driver->result.started_ms = clock_wall_ms();
    begin_size(driver);
}

/* Connecting. */

static void on_connected(struct driver *driver)
{
    if (driver->gated)
        driver_await_gate(driver, begin_runs);
    else
        begin_runs(driver);
}

static void connect_load(struct driver *driver)
{
    loading_connect(driver, on_connected);
}

/* The flow that the initiator posts comes first. */
static void show_qpns(struct result_side *side, const struct engine_address *address,
                      enum role role)
{
    side->qpn_count = 0;
    for (int flow = 0; flow < 2; flow++) {
        const struct flow_address *end =
            &address->ends[flow == (role == ROLE_REMOTE) ? END_ACTIVE : END_PASSIVE];
        for (size_t i = 0; i < end->qpn_count && side->qpn_count < RESULT_MAX_QPNS; i++)
            side->qpns[side->qpn_count++] = end->qpns[i];
    }
}

static void on_prepared(struct driver *driver)
{
    for (int role = ROLE_LOCAL; role <= ROLE_REMOTE; role++) {
        const struct outcome *outcome = driver->outcomes[role];
        struct result_side *side = &driver->result.sides[role];
        side->prepared = true;
        show_qpns(side, &outcome->prepared.address, role);
        side->gpu = outcome->prepared.gpu;
        if (outcome->prepared.off_node)
            warnings_add(&driver->result, WARNING_NUMA_MISMATCH, role,
                         "workers on %s ran outside the NIC's NUMA node",
                         result_host(&driver->result, role));
    }
    driver->stage = FAULT_STAGE_CONNECT;
    driver_swap(driver, (struct operation){.op = OP_CONNECT}, driver->outcomes,
                driver->request.load.on ? connect_load : on_connected);
}

static bool tune(struct driver *driver)
{
    struct test_result *result = &driver->result;
    const struct device_limits limits[] = {driver->attached[ROLE_LOCAL]->attached.limits,
                                           driver->attached[ROLE_REMOTE]->attached.limits};
    char secret[2 * sizeof(uint64_t) + 1];
    text_random_hex(secret, sizeof secret);
    driver->tuning.secret = strtoull(secret, NULL, 16);
    result->first_psn = tuning_first_psn(&driver->tuning);
    if ((driver->request.load.on && !loading_tune(driver, limits)) ||
        !tuning_fit_link(&driver->request, limits, &driver->tuning, &driver->fault))
        return false;
    driver->outline = request_outline(&driver->request);
    result->request = driver->request;
    warnings_on_method(result, &driver->outline);
    free(result->measurement.runs);
    result->measurement.runs = calloc(driver->request.size_bytes.count, sizeof(struct run_figures));
    return result->measurement.runs || fault_call(&driver->fault, "calloc", ENOMEM);
}

void measuring_run(struct driver *driver, driver_step *done)
{
    driver->stage = FAULT_STAGE_PREPARE;
    driver->after_measuring = driver->failed = done;
    if (tune(driver))
        driver_ask_both(driver,
                        &(struct operation){.op = OP_PREPARE,
                                            .request = &driver->request,
                                            .tuning = driver->tuning},
                        on_prepared);
    else
        done(driver);
}
