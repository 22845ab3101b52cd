/* The mesh's life, and its work in each second. */
#include <errno.h>
#include <stdlib.h>

#include "host/known_ports.h"
#include "monitor/mesh_internal.h"
#include "monitor/partners.h"
#include "peer/peers.h"

#define READING_PERIOD_S 2

struct mesh_reading {
    struct job job;
    struct mesh *mesh;
    const struct config *config;
    const struct members *members; /* among which it looks for this host; or NULL */
    int self;
    struct host_reading reading;
};

static void read_host(struct job *job)
{
    struct mesh_reading *reading = CONTAINER_OF(job, struct mesh_reading, job);
    const struct mesh_services *services = &reading->mesh->services;
    known_ports_read(services->known, reading->config, HOST_NEIGHBOURS, &reading->reading);
    reading->self = reading->members
                        ? partners_find_self(reading->members, reading->config, services->port)
                        : -1;
}

/* A daemon that is short of memory or descriptors sees no device, and has lost none. */
static bool tells_of_ports(const struct inventory *inventory)
{
    return inventory && inventory->list_error != ENOMEM && inventory->list_error != EMFILE &&
           inventory->list_error != ENFILE;
}

/* Its peers know its links under the name that it had. */
static void take_self(struct mesh *mesh, int found)
{
    mesh->self_is_stale = false;
    if (found < 0 || found == mesh->self)
        return;
    if (mesh->self >= 0)
        mesh_drop_contacts(mesh);
    mesh->self = found;
}

static void take_reading(struct job *job)
{
    struct mesh_reading *reading = CONTAINER_OF(job, struct mesh_reading, job);
    struct mesh *mesh = reading->mesh;
    mesh->reading = NULL;
    if (reading->config == mesh->config && tells_of_ports(reading->reading.inventory)) {
        if (reading->members == mesh->members)
            take_self(mesh, reading->self);
        mesh->has_read = true;
        mesh_take_ports(mesh, &reading->reading);
        mesh_check_cabling(mesh);
        for (size_t i = 0; i < mesh->own.port_count; i++)
            mesh_name_suspects(mesh, mesh->ports[i]);
    }
    host_reading_clear(&reading->reading);
    members_unref(reading->members);
    config_unref(reading->config);
    free(reading);
}

static void begin_reading(struct mesh *mesh)
{
    if (mesh->reading || !(mesh->reading = calloc(1, sizeof *mesh->reading)))
        return;
    mesh->reading->mesh = mesh;
    mesh->reading->config = config_ref(mesh->config);
    if (mesh->self < 0 || mesh->self_is_stale)
        mesh->reading->members = members_ref(mesh->members);
    offload_submit_low(mesh->services.offload, &mesh->reading->job, read_host, take_reading);
}

/* Away from the edges of the windows' seconds, so that each gets one tick. */
static void await_tick(struct mesh *mesh)
{
    int64_t now_ns = clock_now_ns();
    timer_start(&mesh->tick, (now_ns / NS_PER_S + 1) * NS_PER_S + mesh->phase_ns - now_ns);
}

static void on_tick(void *arg)
{
    struct mesh *mesh = arg;
    int64_t now_ns = clock_now_ns();
    mesh->now_s = now_ns / NS_PER_S;
    if (mesh->now_s % READING_PERIOD_S == 0 || !mesh->has_read)
        begin_reading(mesh);
    for (size_t i = 0; i < mesh->own.port_count; i++) {
        struct mesh_port *port = mesh->ports[i];
        mesh_port_collect(mesh, port);
        mesh_fabric_judge(&port->evidence, mesh_topology(mesh), now_ns);
        mesh_judge(&port->evidence, now_ns);
        mesh_name_suspects(mesh, port);
        mesh_record_second(mesh, port);
    }
    mesh_forget_ended(mesh);
    mesh_tend_traces(mesh);
    mesh_tend_peers(mesh, true);
    await_tick(mesh);
}

/* The pinger closes its endpoints for a new config, so no link would last. */
void mesh_set_config(struct mesh *mesh, const struct config *config)
{
    const struct config *old = mesh->config;
    mesh_drop_contacts(mesh);
    if (!config_has_mesh(config))
        mesh_take_ports(mesh, NULL);
    mesh->config = config_ref(config);
    config_unref(old);
    mesh->self = -1;
    mesh->has_read = false;
    mesh->mate_search = (struct mate_search){0};
    timer_stop(&mesh->tick);
    if (config_has_mesh(config)) {
        begin_reading(mesh);
        await_tick(mesh);
    }
}

void mesh_set_members(struct mesh *mesh, const struct members *members)
{
    const struct members *old = mesh->members;
    if (mesh->self >= 0 && (mesh->self = hostlist_find(&members->names, mesh_own_name(mesh))) < 0)
        mesh_drop_contacts(mesh);
    mesh_renumber_contacts(mesh, members);
    mesh->members = members_ref(members);
    members_unref(old);
    mesh->self_is_stale = true;
    mesh->mate_search = (struct mate_search){0};
    for (size_t i = 0; i < mesh->own.port_count; i++) {
        struct place *place = &mesh->ports[i]->evidence.place;
        *place = mesh_place_here(place, mesh_topology(mesh));
    }
}

struct mesh *mesh_new(const struct mesh_services *services, const struct config *config)
{
    struct mesh *mesh = calloc(1, sizeof *mesh);
    if (!mesh)
        return NULL;
    uint64_t seed = (uint64_t)clock_now_ns();
    mesh->services = *services;
    mesh->members = members_ref(peers_members(services->peers));
    mesh->phase_ns = NS_PER_S / 20 + (int64_t)(number_random(&seed) % (NS_PER_S * 3 / 4));
    mesh->own.ports = mesh->notes;
    text_copy(mesh->own.instance, sizeof mesh->own.instance, peers_instance(services->peers));
    timer_init(&mesh->tick, services->base, on_tick, mesh);
    mesh_serve_peers(mesh);
    mesh_begin_recall(mesh);
    mesh_set_config(mesh, config);
    return mesh;
}

void mesh_free(struct mesh *mesh)
{
    if (!mesh)
        return;
    timer_stop(&mesh->tick);
    mesh_end_recall(mesh);
    mesh_end_tracing(mesh);
    mesh_drop_contacts(mesh);
    mesh_take_ports(mesh, NULL);
    members_unref(mesh->members);
    config_unref(mesh->config);
    free(mesh->ended);
    free(mesh);
}

int mesh_own_index(const struct mesh *mesh)
{
    return mesh->self;
}
