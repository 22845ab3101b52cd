/* A collective's time and bandwidths for each rail and size, over all of a sweep's runs. No I/O. */
#pragma once

#include "sweep/collective_members.h"
#include "sweep/link_writer.h"

struct collective_row;

struct collective_figures {
    const struct request_list *sizes;
    size_t largest; /* its index */
    uint32_t rail_count;
    struct collective_row *run; /* these two by rail and size */
    struct collective_row *totals;
};

/* `sizes` must outlive it. False when out of memory; it must be freed either way. */
bool collective_figures_init(struct collective_figures *figures, const struct request_list *sizes,
                             uint32_t rail_count);
void collective_figures_free(struct collective_figures *figures);

/* Takes the sizes that a port finished, and gives its member the figures of its links. */
void collective_figures_note(struct collective_figures *figures, struct collective_members *members,
                             uint32_t port, const struct rank_port_status *status);

/* Adds the sizes that every rank of a rail finished to the totals. Returns the bits a second that
 * all ports sent together at the largest size. */
double collective_figures_close_run(struct collective_figures *figures,
                                    const struct collective_members *members);

/* What each port of the rail sent at the largest size, or 0. */
double collective_figures_bus_bits_per_s(const struct collective_figures *figures, uint32_t rail);

/* summary.collectives. A new reference. */
json_t *collective_figures_to_json(const struct collective_figures *figures,
                                   const struct port_matrix *matrix,
                                   const struct link_writer *writer);
