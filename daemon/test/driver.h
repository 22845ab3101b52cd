/* The initiator's script for a test, from finding the path to the verdict. It runs from top to
 * bottom on a thread of its own, and reaches the two sides through test/rpc.h. */
#pragma once

#include <stdatomic.h>

#include "path/path.h"
#include "result/figures.h"
#include "test/port_load.h"
#include "test/rpc.h"
#include "test/tuning.h"

struct path_search {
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
    struct rpc_call call; /* its `op` is NULL when there is none */
    enum role role;
    char holder[PORT_HOLDER_BYTES];
};

/* Zero it and set the members up to `document`. */
struct driver {
    struct rpc *rpc;
    struct request request; /* gains its effective settings as they are found */
    enum test_keep keep;
    char group[PORT_HOLDER_BYTES];
    bool gated;
    json_t *document; /* the driver's own; final when the script has ended */
    struct figures_span span;
    struct measurement measurement; /* set its `asked` too */

    const char *stage;
    struct fault fault;
    struct rpc_call opened;
    struct rpc_call attached;
    struct rpc_call prepared;
    struct rpc_call halted; /* what the sides last said of the path that the result shows */
    bool winding_up;        /* calls go on although the test was stopped */
    bool brisk;             /* see brisk.h */
    struct path_search search;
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
bool driver_run(struct driver *driver);

/* Releases all but `rpc` and `document`. */
void driver_clear(struct driver *driver);

/* For the parts of the script. These take the references to the arguments, and leave the results
 * in `call`. Asking one side keeps the other's result there. */
bool driver_ask_one(struct driver *driver, enum role role, const char *op, json_t *args,
                    struct rpc_call *call);
bool driver_ask_each(struct driver *driver, const char *op, json_t *local_args, json_t *remote_args,
                     struct rpc_call *call);
bool driver_ask_both(struct driver *driver, const char *op, json_t *args, struct rpc_call *call);

void driver_enter_state(struct driver *driver, const char *state);
