/* What any stage may do to its sweep: have it take its next step, or end it early. */
#include <string.h>

#include "sweep/internal.h"

void sweep_schedule_step(void *sweep)
{
    timer_start(&((struct sweep *)sweep)->step, 0);
}

void sweep_end_wait(void *sweep)
{
    ((struct sweep *)sweep)->waiting = false;
    sweep_schedule_step(sweep);
}

bool sweep_is_ending(const struct sweep *sweep)
{
    return sweep->cancelled || sweep->error || sweep->stage >= STAGE_CONCLUDE;
}

static void halt(struct sweep *sweep)
{
    discovery_cancel(sweep->discovery);
    discovery_cancel(sweep->rediscovery);
    if (sweep->rail_check && sweep->waiting)
        rail_check_stop(sweep->rail_check);
    trace_client_stop(sweep->tracer);
    if (sweep->halt) {
        sweep->halt(sweep->halt_arg);
    } else if (sweep->stage == STAGE_ROUNDS && sweep->waiting) {
        ping_batch_stop(sweep->pings);
        round_client_stop(sweep->client);
    }
    sweep_schedule_step(sweep);
}

void sweep_cancel(struct sweep *sweep)
{
    if (sweep_is_ending(sweep))
        return;
    sweep->cancelled = true;
    halt(sweep);
}

void sweep_fail(struct sweep *sweep, const char *code, const char *detail, const char *hint)
{
    if (sweep_is_ending(sweep))
        return;
    sweep->error =
        json_pack("{ss ss ss ss ss}", "code", code, "side", "local", "stage",
                  sweep->stage < STAGE_ROUNDS ? "prepare" : "run", "detail", detail, "hint", hint);
    sweep->cancelled = !sweep->error;
    halt(sweep);
}

void sweep_fail_for_memory(struct sweep *sweep)
{
    sweep_fail(sweep, "setup_failed", "The host that runs the sweep is out of memory.",
               "Sweep fewer links at once, or start the sweep on another host.");
}

void sweep_fail_with(struct sweep *sweep, const struct problem *problem)
{
    const char *hint = "Change the request and send it again.";
    if (problem->status == 404)
        hint = "An id means something only on the host that ran the sweep.";
    else if (problem->status >= 500)
        hint = "See the findings of GET /v1/host, and send the request again.";
    sweep_fail(sweep, problem->code, problem->detail, hint);
}

bool sweep_take_stored(struct sweep *sweep, const json_t *document, const struct problem *failure,
                       struct stored_sweep *stored)
{
    codec_clear(stored_sweep_members, stored);
    *stored = (struct stored_sweep){0};
    if (failure)
        sweep_fail_with(sweep, failure);
    else if (codec_read(stored_sweep_members, document, stored))
        return true;
    else
        sweep_fail(sweep, "setup_failed", "The earlier sweep could not be read from the history.",
                   "Start a new sweep.");
    return false;
}

struct sweep *sweeps_find(struct sweeps *sweeps, const char *id)
{
    struct sweep *sweep = NULL;
    LIST_FOREACH (sweep, &sweeps->live, link)
        if (strcmp(sweep->id, id) == 0)
            break;
    return sweep;
}
