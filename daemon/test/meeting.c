#include "test/meeting.h"

#include <string.h>

#include "result/warnings.h"

/* The caller's body is parsed again, so that the server half's settings are held to every rule. The
 * address that the client called stays, unless the server half has one of its own. */
static bool take_settings(struct driver *driver, json_t *settings)
{
    const char *called = driver->request.sides[ROLE_REMOTE].address;
    struct problem problem;
    struct request request;
    json_t *body = json_copy(driver->result.asked);
    json_t *remote = json_pack("{ss?}", "address", *called ? called : NULL);
    json_object_update(remote, settings);
    bool parsed = json_object_set_new(body, "remote", remote) == 0
                      ? request_parse(body, driver->config, &request, &problem)
                      : problem_no_memory(&problem);
    json_decref(body);
    if (!parsed)
        return fault_set(&driver->fault, FAULT_UNSUPPORTED, "with the server half's settings, %s",
                         problem.detail);
    driver->asked = driver->request = driver->result.request = request;
    return true;
}

static bool check_tool(struct driver *driver, const char *theirs)
{
    const struct request_server_half *wanted = &driver->request.server_half;
    if (strcmp(theirs, wanted->tool) == 0)
        return true;
    fault_set(&driver->fault, FAULT_UNSUPPORTED,
              "the server half on port %d of %s runs \"%s\", and its client \"%s\"",
              (int)wanted->port, result_host(&driver->result, ROLE_REMOTE), theirs, wanted->tool);
    return fault_hint(&driver->fault, "Run the same tool on both hosts, and each pair of halves "
                                      "with a -p of its own.");
}

static void on_met(struct driver *driver)
{
    const struct outcome *outcome = driver->outcomes[ROLE_REMOTE];
    const struct request_server_half *wanted = &driver->request.server_half;
    json_t *settings = outcome->met.remote;
    if (!settings && wanted->wait_s > 0)
        warnings_add(&driver->result, WARNING_NO_SERVER_HALF, FAULT_SIDE_REMOTE,
                     "no server half came to port %d of %s within %g s, so its daemon chose the "
                     "device",
                     (int)wanted->port, result_host(&driver->result, ROLE_REMOTE), wanted->wait_s);
    if (settings && !(check_tool(driver, outcome->met.tool) && take_settings(driver, settings)))
        driver->fault.side = FAULT_SIDE_REMOTE;
    driver->after_meeting(driver);
}

void meeting_run(struct driver *driver, driver_step *done)
{
    if (driver->request.server_half.port == REQUEST_UNSET || !driver->result.asked) {
        done(driver);
        return;
    }
    driver->after_meeting = driver->failed = done;
    driver_ask(driver, NULL,
               &(struct operation){.op = OP_MEET, .meet = driver->request.server_half}, on_met);
}
