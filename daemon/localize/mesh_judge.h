/* From the mesh's evidence about one port to its faults. The rule is a sweep's: a port is faulty
 * when it fails with two reference ports, and a path when both its ends work with others.
 * docs/mesh.md has the figures. No I/O. */
#pragma once

#include "localize/mesh_evidence.h"

/* What to tell users of a port, or of one of its links. Its reason is 0 when nothing is wrong. */
struct mesh_verdict {
    struct mesh_fault fault;
    unsigned ways;
};

/* Call it each second, once every window has moved on. */
void mesh_judge(struct mesh_evidence *port, int64_t now_ns);

/* The part about blocked links, which can also follow a peer's reply at once. */
void mesh_judge_blocked(struct mesh_evidence *port, int64_t now_ns);

struct mesh_verdict mesh_port_verdict(const struct mesh_evidence *port);
struct mesh_verdict mesh_link_verdict(const struct mesh_link *link);

/* Whether the port itself is blocked that way, with peers that it once reached. */
bool mesh_port_is_blocked(const struct mesh_evidence *port, enum way way);

/* Whether the port's last fault ended without proof that it is gone. */
bool mesh_port_is_unproved(const struct mesh_evidence *port);

/* Whether the link's peer should be asked for its summary in this second. All of a port's links
 * that need it are asked in the same second, so that their summaries can be compared. */
bool mesh_wants_summary(const struct mesh_evidence *port, const struct mesh_link *link,
                        int64_t now_ns);

/* Whether the link carried both sizes both ways just now, and has lost nothing of late. */
bool mesh_link_is_clean(const struct mesh_link *link, int64_t now_ns);
