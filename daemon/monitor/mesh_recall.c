/* The ports that were critical for their loss when the daemon stopped. A ping would pass a port
 * that loses 1%, and its node would be resumed. */
#include <stdlib.h>
#include <string.h>

#include "base/wire_values.h"
#include "monitor/mesh_internal.h"
#include "store/suspects.h"

#define RECALLED_MS (INT64_C(30) * 86400 * 1000)
#define PROVING_PROBES 4000

struct mesh_recall {
    struct mesh *mesh; /* NULL once it has been freed */
};

static void on_recalled(json_t *page, const struct problem *problem, void *arg)
{
    (void)problem;
    struct mesh *mesh = ((struct mesh_recall *)arg)->mesh;
    json_t *suspect;
    size_t index;
    free(arg);
    if (!mesh)
        return;
    mesh->recall = NULL;
    json_array_foreach (json_object_get(page, "suspects"), index, suspect) {
        const json_t *end = json_array_get(json_object_get(suspect, "endpoints"), 0);
        if (strcmp(wire_text(suspect, "reason"), link_reason_name(REASON_LOSS)) != 0 ||
            strcmp(wire_text(suspect, "severity"), mesh_status_name(MESH_CRITICAL)) != 0 ||
            strcmp(wire_text(suspect, "ended"), "unknown") != 0 ||
            mesh->recalled_count == MESH_MAX_PORTS)
            continue;
        struct recalled_port *port = &mesh->recalled[mesh->recalled_count++];
        text_copy(port->device, sizeof port->device, wire_text(end, "device"));
        port->port = (int)json_integer_value(json_object_get(end, "port"));
    }
}

void mesh_begin_recall(struct mesh *mesh)
{
    if (!(mesh->recall = malloc(sizeof *mesh->recall)))
        return;
    mesh->recall->mesh = mesh;
    store_list_suspects(mesh->services.store, clock_wall_ms() - RECALLED_MS, on_recalled,
                        mesh->recall);
}

void mesh_end_recall(struct mesh *mesh)
{
    if (mesh->recall)
        mesh->recall->mesh = NULL;
}

bool mesh_awaits_proof(const struct mesh *mesh, const struct mesh_port *port, const char *device,
                       int number)
{
    bool is_proved = port && port->probes[WAY_SEND] >= PROVING_PROBES &&
                     port->probes[WAY_RECEIVE] >= PROVING_PROBES;
    for (size_t i = 0; !is_proved && config_has_mesh(mesh->config) && i < mesh->recalled_count; i++)
        if (mesh->recalled[i].port == number && strcmp(mesh->recalled[i].device, device) == 0)
            return true;
    return false;
}
