#include <stdlib.h>
#include <string.h>

#include "accept/internal.h"
#include "sweep/whole_fleet.h"

struct acceptances *acceptances_new(const struct sweep_services *services, struct sweeps *sweeps)
{
    struct acceptances *acceptances = malloc(sizeof *acceptances);
    if (acceptances)
        *acceptances = (struct acceptances){.services = *services, .sweeps = sweeps};
    return acceptances;
}

void acceptances_free(struct acceptances *acceptances)
{
    free(acceptances);
}

void acceptances_shutdown(struct acceptances *acceptances, void (*done)(void *arg), void *arg)
{
    struct acceptance *acceptance = NULL;
    acceptances->closed = done;
    acceptances->closed_arg = arg;
    LIST_FOREACH (acceptance, &acceptances->live, link)
        acceptance_fail(acceptance, "interrupted",
                        "The daemon stopped before the acceptance had ended.", "Start it again.");
    if (acceptances->live_count == 0)
        done(arg);
}

struct acceptance *acceptances_start(struct acceptances *acceptances, json_t *body,
                                     struct topology_files *files, const struct config *config,
                                     struct problem *problem)
{
    struct accept_request request = {0};
    struct acceptance *acceptance = NULL;
    json_t *filled = whole_fleet_fill(body, membership_current(acceptances->services.membership),
                                      config, problem);
    bool parsed = filled && accept_request_parse(filled, config, &request, problem);
    json_decref(filled);
    if (parsed && acceptances->closed)
        problem_set(problem, 503, "shutting_down", "The daemon is stopping.");
    else if (parsed && acceptances->live_count == ACCEPTANCES_MAX_LIVE)
        problem_set(problem, 429, "limit_exceeded",
                    "This host already runs %d acceptances, which is its limit.",
                    ACCEPTANCES_MAX_LIVE);
    else if (parsed && !(acceptance = acceptance_new(acceptances, &request, files, config)))
        problem_no_memory(problem);
    if (!acceptance) {
        accept_request_free(&request);
        return NULL;
    }
    acceptance->is_of_fleet = request.body != body;
    LIST_INSERT_HEAD(&acceptances->live, acceptance, link);
    acceptances->live_count++;
    return acceptance;
}

struct acceptance *acceptances_find(struct acceptances *acceptances, const char *id)
{
    struct acceptance *acceptance = LIST_FIRST(&acceptances->live);
    while (acceptance && strcmp(acceptance->id, id) != 0)
        acceptance = LIST_NEXT(acceptance, link);
    return acceptance;
}
