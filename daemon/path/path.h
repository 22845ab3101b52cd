/* Finding the pair of ports, and of addresses on them, that joins two hosts. No I/O. */
#pragma once

#include "path/peer_routes.h"

#define PATH_MAX_CANDIDATES 4
#define PATH_NOTE_BYTES 320

struct path {
    struct path_end ends[2];      /* by enum role */
    int most_qps;                 /* by the two hosts' [limits] */
    int partition;                /* the one to use unless the request names one; or -1 */
    bool routed;                  /* RoCE between two subnets, so flows may take different paths */
    bool datagrams_ignore_labels; /* at either end */
    /* For each host, a warning's text about ports that would have been chosen if they worked; or
     * empty. */
    char passed_over[2][PATH_NOTE_BYTES];
};

/* Fills `questions` with the routes to ask each host for; the caller releases them. Fails as
 * path_rank does when one host's ports alone rule the test out. */
bool path_question_routes(const struct port_list *const port_lists[2],
                          const struct request *request, struct peer_routes questions[2],
                          struct fault *fault);

/* Fills `paths` with the pairs worth probing, best first, and returns their number. When the best
 * pair is surely on one network, the others are only further addresses of the same two ports, so
 * that a broken rail is reported and not avoided. With no pair it returns 0 and sets no_device,
 * port_down or no_common_network, with the side and what each host has. Each of `routes` is a
 * host's answer, or NULL. Runs on the initiator. */
size_t path_rank(const struct port_list *const port_lists[2],
                 const struct peer_routes *const routes[2], const struct request *request,
                 struct path paths[PATH_MAX_CANDIDATES], struct fault *fault);
