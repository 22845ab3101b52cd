/* Tells loss that is a fault from chance, and says where it lies. No I/O. */
#pragma once

#include "localize/mesh_evidence.h"

/* The fault that the port's links show in that way since `after_ns`, if any. */
struct mesh_fault mesh_loss_of_port(const struct mesh_evidence *port, enum way way,
                                    int64_t after_ns, int64_t now_ns);

/* The same for the path of one link. */
struct mesh_fault mesh_loss_of_link(const struct mesh_evidence *port, const struct mesh_link *link,
                                    enum way way, int64_t after_ns, int64_t now_ns);

/* The same for the port's counters of damage. */
struct mesh_fault mesh_damage_of_port(const struct mesh_evidence *port, int64_t after_ns,
                                      int64_t now_ns);

/* Whether the port has come halfway to one of these, so that judging it needs this link's summary.
 */
bool mesh_loss_is_in_question(const struct mesh_evidence *port, const struct mesh_link *link);

/* The scope of a fault that only one link shows, by whether each end has other links and does well
 * on them. False when it is not for this end to name. */
bool mesh_scope_of_link(const struct mesh_link *link, const bool alone[2], const bool well[2],
                        enum scope *scope);
