#include "test/loading.h"

#include <errno.h>
#include <stdlib.h>

#include "base/number.h"
#include "result/warnings.h"

static bool fit(struct driver *driver, const struct device_limits limits[2])
{
    struct driver_load *load = &driver->load;
    struct path path = driver->path;
    struct problem problem;
    if (!request_of_load(&driver->request, &load->asked, &problem))
        return fault_set(&driver->fault, FAULT_UNSUPPORTED, "%s", problem.detail);
    load->request = load->asked;
    load->tuning = driver->tuning;
    /* The hosts' limits are for the two together. */
    path.most_qps -= driver->request.qps;
    if (tuning_fit_path(&load->request, &path, &driver->fault) &&
        tuning_fit_link(&load->request, limits, &load->tuning, &driver->fault))
        return true;
    const struct fault told = driver->fault;
    text_format(driver->fault.detail, sizeof driver->fault.detail, "for the load, %s", told.detail);
    return false;
}

bool loading_tune(struct driver *driver, const struct device_limits limits[2])
{
    const struct request *fitted = &driver->load.request;
    struct request_load *echo = &driver->request.load;
    struct measurement *measurement = &driver->result.load;
    if (!fit(driver, limits))
        return false;
    echo->verb = fitted->verb;
    echo->transport = fitted->transport;
    echo->size_bytes = fitted->size_bytes.items[0];
    echo->qps = fitted->qps;
    double queues = fitted->direction == DIRECTION_BOTH ? 2 : 1;
    driver->tuning.round_trip_ns += clock_ns(queues * tuning_queue_s(fitted, &driver->load.tuning));
    struct plan outline = request_outline(fitted);
    warnings_on_method(&driver->result, &outline);
    measurement->request = fitted;
    measurement->asked = &driver->load.asked;
    measurement->round_trip_ns = (double)driver->load.tuning.round_trip_ns;
    free(measurement->runs);
    measurement->runs = calloc(driver->request.size_bytes.count, sizeof(struct run_figures));
    return measurement->runs || fault_call(&driver->fault, "calloc", ENOMEM);
}

static void connect_sides(struct driver *driver)
{
    driver->stage = FAULT_STAGE_CONNECT;
    driver_swap(driver, (struct operation){.op = OP_CONNECT, .of_load = true}, driver->outcomes,
                driver->load.done);
}

void loading_connect(struct driver *driver, driver_step *done)
{
    struct driver_load *load = &driver->load;
    struct operation prepare = {
        .op = OP_PREPARE, .of_load = true, .request = &load->request, .tuning = load->tuning};
    load->done = done;
    driver->stage = FAULT_STAGE_PREPARE;
    driver_ask_both(driver, &prepare, connect_sides);
}

static void start(struct driver *driver)
{
    driver_ask_both(driver, &(struct operation){.op = OP_START, .of_load = true},
                    driver->load.done);
}

void loading_start(struct driver *driver, driver_step *done)
{
    const struct request *request = &driver->load.request;
    struct run run = {.size = (uint32_t)request->size_bytes.items[0],
                      .warmup_ns = clock_ns(request->warmup_s)};
    driver->load.done = done;
    driver->load.flows = true;
    driver_ask_both(driver, &(struct operation){.op = OP_ARM, .of_load = true, .run = run}, start);
}

static void settle(struct driver *driver)
{
    driver_swap(driver, (struct operation){.op = OP_SETTLE, .of_load = true}, driver->outcomes,
                driver->load.done);
}

void loading_stop(struct driver *driver, driver_step *done)
{
    driver->load.done = done;
    driver_ask_both(driver, &(struct operation){.op = OP_STOP, .of_load = true}, settle);
}

json_t *loading_add_run(struct driver *driver, const struct run_report *const reports[2],
                        enum figures_ending ending)
{
    struct measurement *measurement = &driver->result.load;
    struct figures_input input = {
        .request = measurement->request,
        .size = measurement->request->size_bytes.items[0],
        .reports = {reports[ROLE_LOCAL], reports[ROLE_REMOTE]},
        .intervals = {json_array(), json_array()},
        .clock_offset_ns = rpc_clock_offset(driver->rpc),
        .ending = ending,
    };
    struct run_figures *run = &measurement->runs[measurement->run_count++];
    json_t *shown = figures_of_run(&input, run, &(struct figures_span){0});
    warnings_on_run(&driver->result, run);
    json_decref(input.intervals[DIRECTION_FORWARD]);
    json_decref(input.intervals[DIRECTION_REVERSE]);
    return shown;
}
