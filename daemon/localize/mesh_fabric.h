/* The faults of the fabric that one of the mesh's ports meets, from their first sign to their end.
 * docs/mesh.md has the rules. No I/O. */
#pragma once

#include "localize/mesh_blame.h"

#define MESH_FABRIC_FAULTS 4

/* A port's `fabric` has MESH_FABRIC_FAULTS of them. Zeroed, the place is free. */
struct fabric_fault {
    struct mesh_finding finding; /* the latest that tells enough, */
    int64_t taken_ns;            /* and when that was */
    bool named;
    int64_t since_ns;
    int64_t seen_ns;
    int64_t hold_ns; /* for how long it must not show, because it has come back before */
    bool has_cleared;
};

/* Moves the flows on. Call it each second, before adding to them. */
void mesh_fabric_age(struct mesh_evidence *port, int64_t now_ns);

/* Call it each second, once the windows and the flows are up to date and before mesh_judge.
 * `topology` may be NULL. */
void mesh_fabric_judge(struct mesh_evidence *port, const struct topology *topology, int64_t now_ns);

bool mesh_fabric_has_named(const struct mesh_evidence *port);

/* Whether the link shows a named fault, and so should outlast its turn. */
bool mesh_fabric_needs(const struct mesh_evidence *port, const struct mesh_link *link);
