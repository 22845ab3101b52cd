#include "test/wind_up.h"

#include "base/number.h"
#include "result/checks.h"
#include "result/warnings.h"
#include "test/diagnosis.h"
#include "test/measuring.h"
#include "test/path_setup.h"

static void on_halted(struct driver *driver)
{
    driver_keep(driver, driver->halted);
    driver->after_halt(driver);
}

/* A device that hangs is not waited for twice. */
static void on_ceased(struct driver *driver)
{
    const struct operation halt = {.op = OP_HALT, .halt.ceased = true};
    driver_keep(driver, driver->halted);
    if (driver->timed_out)
        driver->after_halt(driver);
    else
        driver_clean_up(driver, &halt, &halt, driver->after_halt);
}

/* After an early end, a side that destroyed its queue pairs would make the other send again, so
 * both read their counters first. */
void wind_up_halt(struct driver *driver, driver_step *done)
{
    bool early = driver->fault.code != FAULT_NONE;
    bool ceases = early && driver->attached[ROLE_LOCAL] &&
                  (driver->stage == FAULT_STAGE_PROBE || driver->stage == FAULT_STAGE_RUN);
    const struct operation operation = {.op = ceases ? OP_CEASE : OP_HALT, .halt.check = early};
    driver->has_halted = true;
    driver->after_halt = done;
    driver_clean_up(driver, &operation, &operation, ceases ? on_ceased : on_halted);
}

/* A link that went down fails a test even if no traffic suffered, and is more than a stand-down. */
static void take_port_fault(struct driver *driver, enum role role)
{
    const struct fault *of_port = &driver->halted[role]->halted.of_port;
    if ((driver->fault.code == FAULT_NONE || driver->fault.code == FAULT_PORT_IN_USE) &&
        fault_blames_rdma(of_port->code))
        driver->fault = fault_told_by(of_port, (enum fault_side)role);
}

static void take_readings(struct driver *driver, enum role role)
{
    struct test_result *result = &driver->result;
    const struct side_readings *readings = &driver->halted[role]->halted.readings;
    result->sides[role].readings = readings;
    result->measurement.foreign_bits_per_s[role] = fmax(readings->load.bits_per_s, 0);
    result->measurement.load_unknown[role] = readings->load.unseen[0];
    result->measurement.shared_port[role] =
        driver->request.share_port && readings->other_runs > path_setup_is_loopback(driver);
    warnings_on_readings(result, role);
}

/* Only for a single size, and where both directions agree; each run has its own `settings`. */
static void echo_fitted_settings(struct test_result *result)
{
    if (result->measurement.run_count != 1)
        return;
    const struct flow_figures *flows = result->measurement.runs->flows;
    const struct flow_settings *one = &flows[!flows[DIRECTION_FORWARD].settings.known].settings;
    const struct flow_settings *other = &flows[flows[DIRECTION_REVERSE].settings.known].settings;
    struct request *echo = &result->request;
    if (!one->known)
        return;
    echo->depth = one->depth == other->depth ? one->depth : echo->depth;
    echo->batch = one->batch == other->batch ? one->batch : echo->batch;
    echo->signal_every =
        one->signal_every == other->signal_every ? one->signal_every : echo->signal_every;
    echo->inline_bytes =
        one->inline_bytes == other->inline_bytes ? one->inline_bytes : echo->inline_bytes;
}

/* What holds for the ports holds for the load on them. */
static void share_with_load(struct test_result *result)
{
    const struct measurement *own = &result->measurement;
    result->load.fault = own->fault;
    result->load.link_bits_per_s = own->link_bits_per_s;
    for (int role = ROLE_LOCAL; role <= ROLE_REMOTE; role++) {
        result->load.foreign_bits_per_s[role] = own->foreign_bits_per_s[role];
        result->load.load_unknown[role] = own->load_unknown[role];
        result->load.shared_port[role] = own->shared_port[role];
    }
}

/* The test need not have its link to itself in a loopback, or on a port that its group shares. */
static void judge(struct driver *driver)
{
    struct test_result *result = &driver->result;
    struct measurement *measurement = &result->measurement;
    const struct path_end *ends = driver->path.ends;
    int64_t rate = number_min(ends[ROLE_LOCAL].link_bits_per_s, ends[ROLE_REMOTE].link_bits_per_s);
    driver->fault.stage = driver->last_stage;
    result->loopback = path_setup_is_loopback(driver);
    measurement->request = &driver->request;
    measurement->fault = driver->fault.code;
    measurement->link_bits_per_s = rate > 0 ? (double)rate : NAN;
    measurement->round_trip_ns = (double)driver->tuning.round_trip_ns;
    if (!*driver->group && !result->loopback) {
        measurement->usable_bits_per_s = tuning_usable_bits_per_s(&driver->request, ends);
        if (result->load.request)
            result->load.usable_bits_per_s = tuning_usable_bits_per_s(result->load.request, ends);
    }
    share_with_load(result);
    echo_fitted_settings(result);
    warnings_on_loss(result);
    checks_apply(result);
    result_end(result, &driver->fault);
    driver->after_wind_up(driver);
}

static void explain(struct driver *driver)
{
    for (int role = ROLE_LOCAL; role <= ROLE_REMOTE; role++)
        if (driver->halted[role] && driver->last_stage != FAULT_STAGE_QUEUE)
            take_port_fault(driver, role);
    measuring_add_halted_run(driver);
    for (int role = ROLE_LOCAL; role <= ROLE_REMOTE; role++)
        if (driver->halted[role])
            take_readings(driver, role);
    diagnosis_explain(driver, judge);
}

void wind_up_run(struct driver *driver, driver_step *done)
{
    driver->last_stage = driver->stage;
    driver->winding_up = true;
    driver->after_wind_up = done;
    if (driver->has_halted)
        explain(driver);
    else
        wind_up_halt(driver, explain);
}
