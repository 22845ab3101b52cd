#include <stdlib.h>

#include "sweep/internal.h"
#include "sweep/whole_fleet.h"

struct sweeps *sweeps_new(const struct sweep_services *services, const struct config *config)
{
    struct sweeps *sweeps = malloc(sizeof *sweeps);
    if (!sweeps)
        return NULL;
    *sweeps = (struct sweeps){.services = *services, .agent = agent_new(services, config)};
    if (sweeps->agent)
        return sweeps;
    sweeps_free(sweeps);
    return NULL;
}

void sweeps_set_config(struct sweeps *sweeps, const struct config *config)
{
    agent_set_config(sweeps->agent, config);
}

void sweeps_observe(struct sweeps *sweeps, void (*ended)(const json_t *document, void *arg),
                    void *arg)
{
    sweeps->ended = ended;
    sweeps->ended_arg = arg;
}

void sweeps_free(struct sweeps *sweeps)
{
    if (!sweeps)
        return;
    sweeps_cancel_fetches(sweeps);
    agent_free(sweeps->agent);
    free(sweeps);
}

void sweeps_shutdown(struct sweeps *sweeps, void (*done)(void *arg), void *arg)
{
    struct sweep *sweep = NULL;
    sweeps->closing = true;
    sweeps->closed = done;
    sweeps->closed_arg = arg;
    sweeps_cancel_fetches(sweeps);
    LIST_FOREACH (sweep, &sweeps->live, link)
        sweep_fail(sweep, "interrupted", "The daemon stopped before the sweep had ended.",
                   "Give its id as resume once the daemon is back.");
    if (sweeps->live_count == 0)
        done(arg);
}

static bool has_room(const struct sweeps *sweeps, struct problem *problem)
{
    if (sweeps->closing)
        return problem_set(problem, 503, "shutting_down", "The daemon is stopping.");
    return sweeps->live_count < SWEEPS_MAX_LIVE ||
           problem_set(problem, 429, "limit_exceeded",
                       "This host already runs %d sweeps, which is its limit.", SWEEPS_MAX_LIVE);
}

struct sweep *sweeps_start(struct sweeps *sweeps, json_t *body, struct topology_files *files,
                           const struct config *config, struct problem *problem)
{
    struct sweep_request request = {0};
    json_t *filled =
        whole_fleet_fill(body, membership_current(sweeps->services.membership), config, problem);
    bool parsed = filled && sweep_request_parse(filled, config, &request, problem);
    json_decref(filled);
    if (!parsed || !has_room(sweeps, problem)) {
        sweep_request_free(&request);
        return NULL;
    }
    struct sweep *sweep = sweep_new(sweeps, body, &request, files, config);
    if (!sweep) {
        problem_no_memory(problem);
        return NULL;
    }
    LIST_INSERT_HEAD(&sweeps->live, sweep, link);
    sweeps->live_count++;
    return sweep;
}
