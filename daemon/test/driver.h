/* The initiator's script for a test, from finding the path to the verdict. It runs from top to
 * bottom on a thread of its own, and reaches the two sides through a relay. */
#pragma once

#include <stdatomic.h>

#include "path/path.h"
#include "result/figures.h"
#include "test/port_load.h"
#include "test/rpc.h"
#include "test/tuning.h"

struct route_search {
    struct request asked; /* before it was fitted to a path */
    struct path paths[PATH_MAX_CANDIDATES];
    size_t count;
    size_t candidate;   /* the one in hand */
    struct fault first; /* these two are the best one's, once it has failed */
    struct request fitted;
    int64_t spent_ns;  /* on probes */
    int64_t probed_ns; /* when the last one ended */
};

/* A wait for a port that another test holds. */
struct port_wait {
    struct relay_call call; /* its `op` is NULL when there is none */
    enum role role;
    char holder[PORTS_HOLDER_BYTES];
};

/* Zero it and set the members up to `document`. */
struct conductor {
    struct relay *relay;
    struct request request; /* gains its effective settings as they are found */
    enum test_keep keep;
    char group[PORTS_HOLDER_BYTES];
    bool gated;
    json_t *document; /* the conductor's own; final when the script has ended */
    struct figures_span span;
    struct measurement measurement; /* set its `asked` too */

    const char *stage;
    struct fault fault;
    struct relay_call opened;
    struct relay_call attached;
    struct relay_call prepared;
    struct relay_call halted; /* what the sides last said of the path that the result shows */
    bool winding_up;          /* calls go on although the test was stopped */
    bool brisk;               /* see brisk.h */
    struct route_search search;
    struct port_wait queued;
    atomic_bool behind_sweep; /* of its latest wait; the main thread reads it */
    struct path path;
    bool stood_down; /* and waits to start again; these two say why */
    enum fault_side stood_down_side;
    struct port_load stood_down_load;
    struct tuning tuning;
    struct plan outline;
    int64_t size; /* of the run in hand; 0 during a warm-up of its own */
};

/* False when the test must queue, for which it needs no thread. The caller then makes
 * `queued.call`, with its failure in `fault`, and calls this again. */
bool conductor_run(struct conductor *conductor);

/* Releases all but `relay` and `document`. */
void conductor_clear(struct conductor *conductor);

/* For the parts of the script. These take the references to the arguments, and leave the results
 * in `call`. Asking one side keeps the other's result there. */
bool conductor_ask_one(struct conductor *conductor, enum role role, const char *op, json_t *args,
                       struct relay_call *call);
bool conductor_ask_each(struct conductor *conductor, const char *op, json_t *local_args,
                        json_t *remote_args, struct relay_call *call);
bool conductor_ask_both(struct conductor *conductor, const char *op, json_t *args,
                        struct relay_call *call);

void conductor_enter_state(struct conductor *conductor, const char *state);
