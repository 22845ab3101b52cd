/* What a running sweep leaves in the history, in case its daemon is killed. */

#include "store/sweeps.h"
#include "sweep/internal.h"

/* The document grows with the ports. */
#define PAUSE_NS NS_PER_S
#define PAUSE_PER_PORT_NS NS_PER_MS

void checkpoint_note_fleet(struct sweep *sweep)
{
    if (sweep->is_of_fleet)
        sweep->doubt = whole_fleet_doubt(&sweep->request.hosts, sweep->request.fields.min_hosts,
                                         sweep->sweeps->services.membership);
}

void checkpoint_write(struct sweep *sweep)
{
    checkpoint_note_fleet(sweep);
    link_writer_flush(sweep->writer);
    planner_describe_so_far(sweep->planner);
    json_t *document = document_checkpoint(sweep);
    store_put_sweep(sweep->sweeps->services.store, document, NULL, NULL);
    json_decref(document);
}

void checkpoint_on_timer(void *arg)
{
    struct sweep *sweep = arg;
    if (sweep->stage < STAGE_CONCLUDE)
        checkpoint_write(sweep);
}

void checkpoint_soon(struct sweep *sweep)
{
    if (!timer_is_started(&sweep->checkpoint))
        timer_start(&sweep->checkpoint,
                    PAUSE_NS + PAUSE_PER_PORT_NS * (int64_t)port_matrix_size(&sweep->matrix));
}
