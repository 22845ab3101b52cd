/* Naming the bad parts, from the port matrix and from what the retests showed. No I/O. */
#pragma once

#include "localize/cabling.h"
#include "localize/evidence.h"
#include "localize/fabric_finding.h"
#include "localize/judge.h"
#include "localize/scope.h"

#define SUSPECTS_MAX 1000

const char *suspect_scope_name(enum scope scope);
const char *suspect_direction_name(unsigned ways); /* NULL for none */

struct suspect {
    enum scope scope;
    unsigned ways; /* as seen from the first port */
    unsigned reason;
    uint32_t host; /* of the first port; a host may be suspect for having none */
    uint32_t ports[PORT_MATRIX_MAX_RAILS];
    uint32_t port_count;
    uint32_t links; /* of the suspect, in its ways, and how many of them failed */
    uint32_t links_failed;
    uint32_t retests_failed;
    struct citations cited;

    /* Each may be NULL, and belongs to whoever added the suspect. */
    const struct fabric_finding *finding;
    const uint8_t *sides; /* of a group; see struct port_group */
    const struct miscabled_port *cabling;
};

struct suspects {
    struct suspect *items;
    size_t count;
    size_t capacity;
    size_t left_out;  /* past SUSPECTS_MAX */
    size_t unsettled; /* failed links that neither a suspect nor a retest accounts for */
    size_t transient; /* links that failed clearly or often, and passed when tried alone */
};

/* Each may be 0. */
struct suspect_rules {
    double link_bits_per_s;
    uint32_t active_ports;
};

/* What the port's link rate should be, or 0. */
double suspects_expected_rate(const struct port_matrix *matrix, const struct suspect_rules *rules,
                              uint32_t port);

uint32_t suspects_active_ports(const struct port_matrix_host *host);

/* Whether the port matrix's dead rails are spares: every host has the active ports that it should.
 */
bool suspects_dead_rails_are_spare(const struct port_matrix *matrix,
                                   const struct suspect_rules *rules);

/* Marks as faulty the ports that are missing or down, or whose link rate, MTU or PCIe rate is low.
 */
void suspects_inspect(const struct port_matrix *matrix, const struct suspect_rules *rules,
                      struct evidence *evidence);

/* Adds the rails that are slow as a whole. `suspects` starts zeroed; the caller frees its `items`.
 */
void suspects_name_rails(const struct port_matrix *matrix, const struct judge_rules *rules,
                         const struct rail_pair *rail_pairs, struct suspects *suspects);

void suspects_add(struct suspects *suspects, const struct suspect *suspect);

/* Adds the miscabled ports, then hosts and ports, then paths, then what is undecided. */
void suspects_name(const struct port_matrix *matrix, const struct suspect_rules *rules,
                   const struct evidence *evidence, const struct miscabled_ports *miscabled,
                   struct suspects *suspects);
