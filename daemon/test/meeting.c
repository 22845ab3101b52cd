#include "test/meeting.h"

#include <string.h>

#include "path/filter.h"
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

/* A server half that has not come may have named any of the peer's ports. One that has vanished
 * shows only where the peer has fewer than this host, and lacks the device that the client named.
 */
static bool check_every_port(const struct driver *driver, struct fault *fault)
{
    const struct port_list *list = &driver->opened[ROLE_REMOTE]->opened.port_list;
    const char *named = driver->request.sides[ROLE_LOCAL].device;
    bool lacks =
        *named && list->port_count < driver->opened[ROLE_LOCAL]->opened.port_list.port_count;
    struct port_filter filter =
        port_filter_make(list, &driver->request.sides[ROLE_REMOTE], ROLE_REMOTE);
    for (const struct port *port = list->ports; port < list->ports + list->port_count; port++) {
        if (!port->excluded && port->state != IBV_PORT_ACTIVE)
            return port_filter_blame_port(&filter, port, fault);
        lacks &= strcmp(port->device, named) != 0;
    }
    if (list->trouble[0])
        return fault_set(fault, FAULT_NO_DEVICE, "%s cannot use %s", list->host, list->trouble);
    return !lacks || fault_set(fault, FAULT_NO_DEVICE, "%s has no %s", list->host, named);
}

static void do_without(struct driver *driver)
{
    const struct request_server_half *wanted = &driver->request.server_half;
    warnings_add(&driver->result, WARNING_NO_SERVER_HALF, FAULT_SIDE_REMOTE,
                 "no server half came to port %d of %s within %g s to name its device",
                 (int)wanted->port, result_host(&driver->result, ROLE_REMOTE), wanted->wait_s);
    if (!wanted->strict || check_every_port(driver, &driver->fault))
        return;
    driver->fault.side = FAULT_SIDE_REMOTE;
    fault_hint(&driver->fault, "The missing server half may have meant that one. Read its output, "
                               "or set RDMABENCH_SERVER_WAIT=0 if the script starts none.");
}

static void on_met(struct driver *driver)
{
    const struct outcome *outcome = driver->outcomes[ROLE_REMOTE];
    json_t *settings = outcome->met.remote;
    if (!settings && driver->request.server_half.wait_s > 0)
        do_without(driver);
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
