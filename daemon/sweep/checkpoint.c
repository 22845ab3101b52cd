/* What a running sweep leaves in the history, in case its daemon is killed. */
#include <event2/event.h>

#include "store/sweeps.h"
#include "sweep/internal.h"

/* The document grows with the ports. */
#define PAUSE_NS NS_PER_S
#define PAUSE_PER_PORT_NS NS_PER_MS

void checkpoint_write(struct sweep *sweep)
{
    link_writer_flush(sweep->writer);
    planner_describe_so_far(sweep->planner);
    json_t *document = document_checkpoint(sweep);
    store_put_sweep(sweep->sweeps->services.store, document, NULL, NULL);
    json_decref(document);
}

void checkpoint_on_timer(int fd, short what, void *arg)
{
    (void)fd, (void)what;
    struct sweep *sweep = arg;
    if (sweep->stage < STAGE_CONCLUDE)
        checkpoint_write(sweep);
}

void checkpoint_soon(struct sweep *sweep)
{
    struct timeval pause =
        clock_timeval(PAUSE_NS + PAUSE_PER_PORT_NS * (int64_t)port_matrix_size(&sweep->matrix));
    if (!evtimer_pending(sweep->checkpoint, NULL))
        evtimer_add(sweep->checkpoint, &pause);
}
