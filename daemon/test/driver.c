#include "test/driver.h"

#include <errno.h>

static void ask(struct driver *driver, const struct operation *local,
                const struct operation *remote, driver_step *next, bool cleans_up)
{
    struct operation *operations[] = {local ? operation_from(local) : NULL,
                                      remote ? operation_from(remote) : NULL};
    if (!operations[ROLE_LOCAL] != !local || !operations[ROLE_REMOTE] != !remote) {
        struct fault fault = {0};
        fault_call(&fault, "malloc", ENOMEM);
        rpc_stop(driver->rpc, &fault);
        driver->winding_up = false; /* so that the stop holds */
    }
    driver->next = next;
    driver->cleans_up = cleans_up;
    rpc_ask(driver->rpc, operations, cleans_up || driver->winding_up);
}

void driver_ask(struct driver *driver, const struct operation *local,
                const struct operation *remote, driver_step *next)
{
    ask(driver, local, remote, next, false);
}

void driver_ask_both(struct driver *driver, const struct operation *model, driver_step *next)
{
    ask(driver, model, model, next, false);
}

void driver_swap(struct driver *driver, struct operation model, struct outcome *const outcomes[2],
                 driver_step *next)
{
    struct operation remote = model;
    model.theirs = outcomes[ROLE_REMOTE];
    remote.theirs = outcomes[ROLE_LOCAL];
    ask(driver, &model, &remote, next, false);
}

void driver_clean_up(struct driver *driver, const struct operation *local,
                     const struct operation *remote, driver_step *next)
{
    ask(driver, local, remote, next, true);
}

void driver_await_gate(struct driver *driver, driver_step *next)
{
    driver->next = next;
    driver->cleans_up = false;
    if (rpc_await_gate(driver->rpc))
        driver->publish(driver, TEST_EVENT_READY, NULL);
}

void driver_take_answer(struct outcome *outcomes[2], const struct fault *fault, void *arg)
{
    struct driver *driver = arg;
    driver_forget(driver->outcomes);
    driver->outcomes[ROLE_LOCAL] = outcomes[ROLE_LOCAL];
    driver->outcomes[ROLE_REMOTE] = outcomes[ROLE_REMOTE];
    driver->timed_out = fault->code == FAULT_TIMEOUT;
    if (fault->code == FAULT_NONE || driver->cleans_up) {
        driver->next(driver);
        return;
    }
    if (driver->fault.code == FAULT_NONE)
        driver->fault = *fault;
    driver->failed(driver);
}

void driver_keep(const struct driver *driver, struct outcome *kept[2])
{
    driver_forget(kept);
    for (int role = ROLE_LOCAL; role <= ROLE_REMOTE; role++)
        kept[role] = outcome_ref(driver->outcomes[role]);
}

void driver_forget(struct outcome *kept[2])
{
    for (int role = ROLE_LOCAL; role <= ROLE_REMOTE; role++) {
        outcome_unref(kept[role]);
        kept[role] = NULL;
    }
}

const struct run_report *driver_halted_run(const struct driver *driver, enum role role)
{
    static const struct run_report none;
    return driver->halted[role] ? &driver->halted[role]->halted.run : &none;
}

void driver_enter_state(struct driver *driver, enum test_state state)
{
    driver->result.state = state;
    driver->publish(driver, TEST_EVENT_STATE, NULL);
}

void driver_clear(struct driver *driver)
{
    driver_forget(driver->outcomes);
    driver_forget(driver->opened);
    driver_forget(driver->attached);
    driver_forget(driver->traced);
    driver_forget(driver->halted);
    driver_forget(driver->load.idle);
    driver_forget(driver->load.loaded);
    interval_series_clear(&driver->series[DIRECTION_FORWARD]);
    interval_series_clear(&driver->series[DIRECTION_REVERSE]);
    result_clear(&driver->result);
    config_unref(driver->config);
}
