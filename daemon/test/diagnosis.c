#include "test/diagnosis.h"

#include <string.h>

#include "base/text.h"
#include "test/probing.h"

enum weight {
    WEIGHT_FLUSH,   /* follows any other error */
    WEIGHT_SYMPTOM, /* traffic stopped, for a reason yet to be found */
    WEIGHT_ERROR,
    WEIGHT_PEER, /* a daemon that went away takes its queue pairs with it */
    WEIGHT_PORT,
    WEIGHT_DEVICE,
    WEIGHT_FINAL,
};

static enum weight weigh(const struct fault *fault)
{
    switch (fault->code) {
    case FAULT_COMPLETION_ERROR:
        if (fault->secondary)
            return WEIGHT_FLUSH;
        return fault->side == FAULT_SIDE_PATH ? WEIGHT_SYMPTOM : WEIGHT_ERROR;
    case FAULT_STALLED:
    case FAULT_RDMA_PATH_BLOCKED:
    case FAULT_FLOW_LABEL_BLOCKED:
    case FAULT_PATH_MTU:
    case FAULT_TIMEOUT:
        return WEIGHT_SYMPTOM;
    case FAULT_SETUP_FAILED:
        return WEIGHT_ERROR;
    case FAULT_PEER_LOST:
    case FAULT_INTERRUPTED:
        return WEIGHT_PEER;
    case FAULT_NO_COMMON_NETWORK:
    case FAULT_PORT_DOWN:
        return WEIGHT_PORT;
    case FAULT_DEVICE_LOST:
        return WEIGHT_DEVICE;
    default:
        return WEIGHT_FINAL;
    }
}

static void consider(struct fault *cause, const struct fault *other)
{
    if (other->code != FAULT_NONE && weigh(other) > weigh(cause))
        *cause = *other;
}

static void consider_sides(struct driver *driver)
{
    for (int role = ROLE_LOCAL; role <= ROLE_REMOTE; role++) {
        const struct outcome *outcome = driver->halted[role];
        if (!outcome)
            continue;
        struct fault others[] = {fault_told_by(&outcome->halted.of_port, role),
                                 fault_told_by(&outcome->halted.of_workers, role)};
        consider(&driver->fault, &others[0]);
        consider(&driver->fault, &others[1]);
    }
}

/* A daemon that does not run stalls its peer, on a path that is sound. */
static bool blame_pause(struct driver *driver)
{
    struct fault *cause = &driver->fault;
    for (int role = ROLE_LOCAL; role <= ROLE_REMOTE; role++) {
        const struct side_readings *readings = driver->result.sides[role].readings;
        if (!readings || readings->pause_ns <= 0 || cause->code != FAULT_STALLED)
            continue;
        struct fault pause = {.side = role};
        fault_set(&pause, FAULT_PEER_LOST, "the daemon did not run for %.1f s; the test saw: %s",
                  clock_seconds(readings->pause_ns), cause->detail);
        fault_hint(&pause, PAUSE_HINT);
        *cause = pause;
        return true;
    }
    return false;
}

/* Of the run that was cut short, or else of the first. */
static bool nothing_arrived(const struct driver *driver)
{
    const struct measurement *measurement = &driver->result.measurement;
    const struct run_report *reports[] = {driver_halted_run(driver, ROLE_LOCAL),
                                          driver_halted_run(driver, ROLE_REMOTE)};
    int64_t posted = figures_posted(reports);
    if (transport_of(driver->request.transport)->reliable)
        return posted > 0 && figures_completed(reports) == 0 && figures_received(reports) == 0;
    if (posted > 0)
        return posted > 2 * driver->request.threads && figures_received(reports) == 0;
    const struct flow_figures *flows =
        measurement->run_count == 1 ? measurement->runs->flows : NULL;
    return flows && (flows[0].lost / flows[0].posted >= 1 || flows[1].lost / flows[1].posted >= 1);
}

/* With no probe, the test itself is the first to find that nothing passes. */
static void explain_silent_efa(struct driver *driver)
{
    struct fault *cause = &driver->fault;
    if (driver->path.ends[ROLE_LOCAL].fabric != FABRIC_EFA || weigh(cause) != WEIGHT_SYMPTOM ||
        !nothing_arrived(driver))
        return;
    struct fault symptom = *cause;
    *cause = (struct fault){0};
    fault_set(cause, FAULT_RDMA_PATH_BLOCKED,
              "the daemons talk, but no EFA datagram gets through; the test saw: %s",
              symptom.detail);
    fault_hint(cause, "The security group must allow all traffic to and from itself, and both "
                      "instances must be in one availability zone.");
}

static void name_host(struct fault *fault, const struct test_result *result)
{
    if (fault->side == FAULT_SIDE_PATH)
        return;
    const char *host = result_host(result, (enum role)fault->side);
    char detail[sizeof fault->detail];
    text_copy(detail, sizeof detail, fault->detail);
    if (!strstr(detail, host))
        text_format(fault->detail, sizeof fault->detail, "%s: %s", host, detail);
}

static void conclude(struct driver *driver)
{
    struct fault *cause = &driver->fault;
    explain_silent_efa(driver);
    if (cause->code == FAULT_STALLED || cause->code == FAULT_RDMA_PATH_BLOCKED ||
        cause->code == FAULT_FLOW_LABEL_BLOCKED || cause->code == FAULT_PATH_MTU)
        cause->side = FAULT_SIDE_PATH;
    name_host(cause, &driver->result);
    driver->after_diagnosis(driver);
}

static void on_probed(struct driver *driver)
{
    struct fault *cause = &driver->fault;
    bool passes = cause->code == FAULT_NONE;
    if (fault_blames_rdma(cause->code) || cause->code == FAULT_PEER_LOST) {
        text_append(cause->detail, sizeof cause->detail, "; the test saw: %s",
                    driver->symptom.detail);
    } else {
        *cause = driver->symptom;
        if (!blame_pause(driver) && passes && probing_is_possible(driver))
            text_append(
                cause->detail, sizeof cause->detail,
                "; a probe afterwards found nothing wrong, so the fault was brief or needs load");
    }
    conclude(driver);
}

static void on_attached(struct driver *driver)
{
    probing_take_attached(driver);
    probing_run(driver, on_probed);
}

/* Packets that are still queued are then sent again until the queue pair gives up. A probe would
 * wait behind those copies, and take a sound path for blocked. */
static bool blame_ack_timeout(struct driver *driver)
{
    if (driver->fault.code != FAULT_COMPLETION_ERROR || driver->tuning.late_ack_s <= 0)
        return false;
    driver->fault.side = FAULT_SIDE_PATH;
    fault_hint(&driver->fault,
               "At this link's rate an ACK takes about %.2g s, which is more than "
               "ack_timeout_exponent %d allows. Leave that out, or lower depth or qps.",
               driver->tuning.late_ack_s, (int)driver->request.ack_timeout_exponent);
    return true;
}

void diagnosis_explain(struct driver *driver, driver_step *done)
{
    struct fault *cause = &driver->fault;
    if (cause->code == FAULT_NONE) {
        done(driver);
        return;
    }
    driver->after_diagnosis = done;
    if (weigh(rpc_stop_cause(driver->rpc)) == WEIGHT_PEER)
        consider(cause, rpc_stop_cause(driver->rpc));
    consider_sides(driver);
    bool stopped = cause->code == FAULT_STALLED ||
                   (cause->code == FAULT_COMPLETION_ERROR && weigh(cause) <= WEIGHT_SYMPTOM);
    if (!stopped || blame_ack_timeout(driver)) {
        conclude(driver);
        return;
    }
    /* Traffic that stopped says little. Does a small packet pass now, and a full one? */
    driver->symptom = *cause;
    *cause = (struct fault){0};
    driver->failed = on_probed;
    probing_attach(driver, on_attached);
}
