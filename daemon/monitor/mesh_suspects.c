/* A suspect's life, from the judge's first verdict to its last, in the log and in the history. */
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/wire_values.h"
#include "monitor/mesh_internal.h"
#include "store/suspects.h"

/* If the daemon is killed, the history knows to within this for how long the fault lasted. */
#define STORING_PERIOD_NS (60 * NS_PER_S)

/* `ending` is NULL while it lasts. */
static void store(struct mesh *mesh, struct open_suspect *open, const char *ending)
{
    int64_t now_ms = clock_wall_ms();
    json_t *document = mesh_suspect_to_json(&open->worst);
    if (json_object_update_new(document,
                               json_pack("{so so ss?}", "last_seen", wire_time(now_ms), "until",
                                         wire_time(ending ? now_ms : 0), "ended", ending)) == 0)
        store_put_suspect(mesh->services.store, document);
    json_decref(document);
    open->stored_ns = clock_now_ns();
}

void mesh_close_suspect(struct mesh *mesh, struct open_suspect **open, enum suspect_ending ending)
{
    static const char *const names[] = {"cleared", "superseded", "unknown"};
    if (!*open)
        return;
    const struct mesh_suspect *suspect = &(*open)->suspect;
    log_info("mesh: suspect %s, %s on %s port %d, has ended: %s", suspect->id,
             link_reason_name(suspect->reason), suspect->ends->device, suspect->ends->port,
             names[ending]);
    store(mesh, *open, names[ending]);
    free(*open);
    *open = NULL;
}

/* While its reason and scope stay, it is one suspect. */
static void keep_open(struct mesh *mesh, struct open_suspect **open, struct mesh_suspect *now)
{
    if (*open && ((*open)->suspect.reason != now->reason || (*open)->suspect.scope != now->scope))
        mesh_close_suspect(mesh, open, ENDED_SUPERSEDED);
    const struct mesh_suspect *before = *open ? &(*open)->suspect : NULL;
    if (before) {
        memcpy(now->id, before->id, sizeof now->id);
        now->since_ms = before->since_ms;
    } else if ((*open = calloc(1, sizeof **open))) {
        text_random_hex(now->id, sizeof now->id);
        log_warning("mesh: suspect %s: %s", now->id, now->detail);
    } else {
        return;
    }
    struct mesh_suspect *worst = &(*open)->worst;
    unsigned ways = worst->ways | now->ways;
    bool critical = worst->critical || now->critical;
    bool grows = ways != worst->ways || critical != worst->critical;
    (*open)->suspect = *now;
    if (grows || (now->ways == ways && now->critical == critical))
        *worst = *now;
    worst->ways = ways;
    worst->critical = critical;
    if (grows || clock_now_ns() - (*open)->stored_ns >= STORING_PERIOD_NS)
        store(mesh, *open, NULL);
}

static enum suspect_ending ending_of_port(const struct mesh_port *port)
{
    unsigned reason = port->suspect->suspect.reason;
    bool by_probes =
        reason == REASON_LOSS || reason == FAULT_RDMA_PATH_BLOCKED || reason == FAULT_PATH_MTU;
    return by_probes && mesh_port_is_unproved(&port->evidence) ? ENDED_UNKNOWN : ENDED_CLEARED;
}

static enum suspect_ending ending_of_link(const struct mesh_port *port,
                                          const struct mesh_link *link)
{
    for (enum way way = 0; way < 2; way++) {
        if (port->suspect || mesh_link_is_explained(link, way))
            return ENDED_SUPERSEDED;
        if (link->faults[way].blocked.unproved || link->faults[way].loss.unproved)
            return ENDED_UNKNOWN;
    }
    return ENDED_CLEARED;
}

void mesh_name_suspects(struct mesh *mesh, struct mesh_port *port)
{
    struct mesh_suspect suspect;
    if (mesh_explain_port(mesh, port, &suspect))
        keep_open(mesh, &port->suspect, &suspect);
    else if (port->suspect)
        mesh_close_suspect(mesh, &port->suspect, ending_of_port(port));
    FOR_EACH_LIVE_LINK (link, port)
        if (mesh_explain_link(port, link, &suspect))
            keep_open(mesh, &link->suspect, &suspect);
        else
            mesh_close_suspect(mesh, &link->suspect, ending_of_link(port, &link->judged));
}
