/* What a sweep knows of its fabric: the files that it was given, its ports' leaves, and the traces
 * that the planner asks for. */
#include <stdlib.h>

#include "base/offload.h"
#include "store/sweeps.h"
#include "sweep/internal.h"

struct restoring {
    struct job job;
    struct sweep *sweep;
    struct problem problem;
    bool restored;
};

void map_stage_store_files(struct sweep *sweep)
{
    if (sweep->files.stored)
        store_put_topology(sweep->sweeps->services.store, sweep->files.stored);
    json_decref(sweep->files.stored);
    sweep->files.stored = NULL;
}

static void restore(struct job *job)
{
    struct restoring *work = CONTAINER_OF(job, struct restoring, job);
    work->restored = topology_files_restore(&work->sweep->files, &work->problem);
}

/* The files are put again, since the sweep that brought them may have left the history meanwhile.
 */
static void on_restored(struct job *job)
{
    struct restoring *work = CONTAINER_OF(job, struct restoring, job);
    struct sweep *sweep = work->sweep;
    json_t *document = sweep_document(sweep);
    store_put_sweep(sweep->sweeps->services.store, document, NULL, NULL);
    json_decref(document);
    map_stage_store_files(sweep);
    if (!work->restored)
        sweep_fail_with(sweep, &work->problem);
    free(work);
    sweep_end_wait(sweep);
}

static void on_files(json_t *stored, const struct problem *failure, void *arg)
{
    struct sweep *sweep = arg;
    struct restoring *work = failure ? NULL : calloc(1, sizeof *work);
    if (work) {
        work->sweep = sweep;
        sweep->files.stored = json_incref(stored);
        offload_submit_low(sweep->sweeps->services.offload, &work->job, restore, on_restored);
        return;
    }
    if (failure)
        sweep_fail_with(sweep, failure);
    else
        sweep_fail_for_memory(sweep);
    sweep_end_wait(sweep);
}

void map_stage_load_files(struct sweep *sweep)
{
    const char *id = topology_files_id(sweep->request.fields.topology);
    sweep->waiting = id && !sweep->files.topology;
    if (sweep->waiting)
        store_get_topology(sweep->sweeps->services.store, id, on_files, sweep);
}

static void name_host(uint32_t host, const char *names[2], void *arg)
{
    const struct sweep *sweep = arg;
    const struct hello *hello = discovery_hello(sweep->discovery, host);
    names[0] = sweep->request.hosts.names[host];
    names[1] = hello ? hello->name : NULL;
}

void map_stage_begin(struct sweep *sweep)
{
    sweep->leaves =
        leaves_new(&sweep->matrix,
                   sweep->files.topology ? sweep->files.topology
                                         : members_topology(sweep->members, sweep->config),
                   name_host, sweep);
    sweep->tracer = trace_client_new(&sweep->sweeps->services, &sweep->request, &sweep->matrix,
                                     sweep->discovery, sweep_end_wait, sweep);
    if (!sweep->leaves || !sweep->tracer)
        sweep_fail_for_memory(sweep);
}

void map_stage_trace(struct sweep *sweep, struct trace_list *list)
{
    sweep->waiting = trace_client_run(sweep->tracer, list);
    sweep_schedule_step(sweep);
}

bool map_stage_place_ports(struct sweep *sweep)
{
    bool traces = leaves_place(sweep->leaves);
    if (sweep->leaves->map->out_of_memory)
        sweep_fail_for_memory(sweep);
    else if (traces)
        map_stage_trace(sweep, &sweep->leaves->traces);
    return traces;
}
