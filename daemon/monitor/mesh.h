/* The always-on mesh: this host's ports probe peers' ports, and the host judges its own.
 * docs/mesh.md describes it. Without a fleet it only answers calls. Main thread only. */
#pragma once

#include <jansson.h>

#include "base/members.h"
#include "monitor/exposition.h"
#include "monitor/mesh_status.h"

struct mesh;
struct mesh_view;

/* All of them must outlive it. */
struct mesh_services {
    struct event_base *base;
    struct offload *offload; /* that of `known` */
    struct peers *peers;
    struct store *store;
    struct pinger *pinger;
    struct known_ports *known;
    int port; /* that the daemon listens on */
};

/* Its members are at first those of the peers. NULL when out of memory. */
struct mesh *mesh_new(const struct mesh_services *services, const struct config *config);
void mesh_set_config(struct mesh *mesh, const struct config *config);

/* Unlike a new config, they leave alone the links with hosts that stay. */
void mesh_set_members(struct mesh *mesh, const struct members *members);

/* Once the offload has no jobs left, and before the pinger is freed. Takes NULL. */
void mesh_free(struct mesh *mesh);

/* This host's place among the members, or -1. */
int mesh_own_index(const struct mesh *mesh);

/* Fills a zeroed `view`; release it with codec_clear. False when out of memory. */
bool mesh_make_view(const struct mesh *mesh, struct mesh_view *view);

/* The reply to /v1/mesh. A new reference. */
json_t *mesh_document(const struct mesh *mesh);

/* The reply to /v1/fleet/port. A new reference, or NULL when there is no such port. */
json_t *mesh_port_document(const struct mesh *mesh, const char *device, int number);

void mesh_expose(const struct mesh *mesh, struct exposition *out);

#define MESH_OPINION_PEERS 8

/* What the node check can take from the mesh about one port. Zeroed, it is nothing. */
struct mesh_opinion {
    bool settles; /* it is fresh and clear, so that pings would add nothing */
    enum mesh_status status;
    char reason[640]; /* unless the status is ok */
    double round_trip_ns;
    char peers[MESH_OPINION_PEERS][HOSTLIST_NAME_BYTES]; /* with which it works */
    size_t peer_count;
};

void mesh_give_opinion(const struct mesh *mesh, const char *device, int number,
                       struct mesh_opinion *opinion);
