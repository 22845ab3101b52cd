/* The initiator's script for a test, from finding the path to the verdict. It runs from top to
 * bottom on a thread of its own, and reaches the two sides through a relay. */
#pragma once

#include "control/port_load.h"
#include "control/relay.h"
#include "control/tuning.h"
#include "path/path.h"
#include "result/figures.h"

/* Zero it and set the members up to `document`. */
struct conductor {
    struct relay *relay;
    struct request request; /* gains its effective settings as they are found */
    enum test_keep keep;
    char group[PORTS_HOLDER_BYTES];
    bool gated;
    json_t *document; /* the conductor's own; final when conductor_run returns */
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
    struct path path;
    bool stood_down; /* and waits to start again; these two say why */
    enum fault_side stood_down_side;
    struct port_load stood_down_load;
    struct tuning tuning;
    struct plan outline;
    int64_t size; /* of the run in hand; 0 during a warm-up of its own */
};

void conductor_run(struct conductor *conductor);

/* For the parts of the script. These take the references to the arguments, and leave the results
 * in `call`. Asking one side keeps the other's result there. */
bool conductor_ask_one(struct conductor *conductor, enum role role, const char *op, json_t *args,
                       struct relay_call *call);
bool conductor_ask_each(struct conductor *conductor, const char *op, json_t *local_args,
                        json_t *remote_args, struct relay_call *call);
bool conductor_ask_both(struct conductor *conductor, const char *op, json_t *args,
                        struct relay_call *call);

void conductor_enter_state(struct conductor *conductor, const char *state);
