/* Puts a sweep's ports on their leaves. Some switches give each routed port a gateway and a MAC
 * address of its own; such ports share a leaf when a trace between them has one hop. No I/O.
 *
 *     while (leaves_place(leaves)) fill in leaves->traces;
 *
 * The loop is run again when the port matrix has gained ports. */
#pragma once

#include "localize/fabric_search.h"
#include "localize/port_matrix.h"

/* A host's two names: as the request spelled it, and its own or NULL. Both are lent. */
typedef void leaves_names_fn(uint32_t host, const char *names[2], void *arg);

/* Read it freely. */
struct leaves {
    const struct port_matrix *matrix;
    leaves_names_fn *name_host;
    void *arg;
    struct fabric_map *map; /* its `out_of_memory` is this one's too */
    struct trace_list traces;
    bool *unlisted; /* by host: there are files, and they have none of its ports */
    struct leaf_port *ports;
    int pass;
};

/* `matrix` and `topology`, which may be NULL, must outlive it. NULL when out of memory. */
struct leaves *leaves_new(const struct port_matrix *matrix, const struct topology *topology,
                          leaves_names_fn *name_host, void *arg);
void leaves_free(struct leaves *leaves); /* takes NULL */

/* True when `traces` is to be filled in, and it is to be called again. */
bool leaves_place(struct leaves *leaves);

/* Fills in each host's leaf on the rail of which most is known, or FABRIC_NONE. Returns whether
 * there are several. */
bool leaves_of_hosts(const struct leaves *leaves, uint32_t *by_host);

/* Whether the map has no route from some port's leaf to the others of its rail, or no leaf for it.
 */
bool leaves_lack_routes(const struct leaves *leaves);
