/* Gives fabric_blame the flows of one of the mesh's ports and of its peers, and keeps the findings
 * that have enough behind them. No I/O. */
#pragma once

#include "localize/mesh_evidence.h"
#include "localize/mesh_marks.h"

#define MESH_MAX_FINDINGS 4

/* A part of the fabric that spoils some of the port's own flows. Plain data. */
struct mesh_finding {
    enum scope scope;
    unsigned reason;
    unsigned ways;
    uint32_t flows; /* that cross it, the peers' too, and those of them that failed */
    uint32_t failed;
    double loss_ratio; /* of those; NaN unless the reason is loss */
    uint64_t peer;     /* the key of one that fails through it with this port, */
    enum way way;      /* and in which way */
    char subject[256]; /* see fabric_finding_tell */
    struct finding_names names;
    struct fault_marks marks;
};

/* Fills `findings` for that kind of loss, and returns their number. It excuses the links whose
 * flows they account for. `topology` may be NULL. */
size_t mesh_blame(struct mesh_evidence *port, const struct topology *topology, enum loss_kind kind,
                  struct mesh_finding findings[MESH_MAX_FINDINGS], int64_t now_ns);
