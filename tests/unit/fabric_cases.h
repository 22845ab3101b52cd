/* Random fabrics and faults for the model, and whether a sweep named them. */
#pragma once

#include "fabric_model.h"

/* One of those by which routes can be known. */
enum knowledge cases_knowledge(uint64_t seed);

/* Two or three tiers, with 16 to `most_hosts` hosts. Free it with clos_free. */
void cases_draw_fabric(struct clos *clos, uint64_t seed, uint32_t most_hosts,
                       enum knowledge knowledge);

/* Adds a fault of SCOPE_PORT, SCOPE_UPLINK, SCOPE_SWITCH or SCOPE_CABLING, on switches that have
 * none yet. False when it finds no room for one. */
bool cases_add_fault(struct clos *clos, enum scope scope);

/* From one to three, of any scope. */
void cases_add_faults(struct clos *clos);

/* Whether each fault is one suspect, which holds no part that some route could have cleared, and
 * there is no other suspect. */
bool cases_named_exactly(struct clos *clos);
void cases_print(const struct clos *clos);
