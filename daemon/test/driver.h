/* The initiator's state for one test, and how its steps ask the two sides. A step ends by asking
 * something and naming the step that takes the answer. Main thread only.
 *
 * test/initiator.c joins the parts: meeting, path_setup, measuring and wind_up. Each ends by
 * calling the `done` that it was given, with `fault` set if it failed. */
#pragma once

#include "test/interval_series.h"
#include "test/rpc.h"

struct driver;
typedef void driver_step(struct driver *driver);

struct path_search {
    struct request asked; /* before it was fitted to a path */
    struct path paths[PATH_MAX_CANDIDATES];
    size_t count;
    size_t candidate;   /* the one in hand */
    bool settled;       /* no other is tried any more */
    struct fault first; /* these two are the best one's, once it has failed */
    struct request fitted;
    int64_t probing_ns; /* when the probe in hand began, or 0 */
    int64_t spent_ns;   /* on probes */
    enum role acquiring;
    char holder[PORT_HOLDER_BYTES]; /* of the port that it queues for */
    bool busy;                      /* others' traffic was last seen; these two say where */
    enum role busy_side;
    struct port_load load;
    driver_step *done;
};

/* A latency test's load. */
struct driver_load {
    struct request asked;
    struct request request; /* fitted to the path and the link */
    struct tuning tuning;
    bool flows;              /* the run in hand is a loaded one */
    struct outcome *idle[2]; /* these two are what `settle` gave for the size in hand */
    struct outcome *loaded[2];
    driver_step *done;
};

/* Zero it and set the members up to `publish`. */
struct driver {
    struct rpc *rpc;
    struct test_result result;
    const struct config *config; /* a reference of its own */
    struct request asked;
    struct request request; /* gains its effective settings as they are found */
    enum test_keep keep;
    char group[PORT_HOLDER_BYTES];
    bool gated;
    /* For TEST_EVENT_STATE, `data` is NULL and `result` is to be shown. */
    void (*publish)(struct driver *driver, enum test_event event, json_t *data);

    enum fault_stage stage;
    struct fault fault;
    bool winding_up;     /* calls go on although the test was stopped */
    driver_step *failed; /* takes the place of the next step after a fault */

    /* The call in hand. The outcomes are by enum role, and NULL for a side that gave none. */
    driver_step *next;
    bool cleans_up;
    bool timed_out; /* a call that cleans up did */
    struct outcome *outcomes[2];

    /* Earlier outcomes that later steps need. */
    struct outcome *opened[2];
    struct outcome *attached[2];
    struct outcome *traced[2];
    struct outcome *halted[2]; /* what the sides last said of the path that the result shows */
    bool has_halted;

    driver_step *after_meeting;
    struct path_search search;
    struct path path;
    driver_step *after_probe;
    struct probed_labels probed_labels; /* these three are of the probe in hand */
    uint64_t blocked_labels;
    uint64_t lost_labels[2]; /* by the role of their sender, where that is known */
    struct tuning tuning;
    struct plan outline;
    struct driver_load load;
    struct run run;
    int64_t size;                     /* of the run in hand; 0 during one that is not counted */
    struct interval_series series[2]; /* by enum direction */
    driver_step *after_measuring;
    driver_step *after_halt;
    driver_step *after_diagnosis;
    driver_step *after_wind_up;
    enum fault_stage last_stage; /* before it wound up */
    struct fault symptom;        /* while the diagnosis probes again */
};

/* Each side is given a copy of its model, as by operation_from, and one that is NULL is skipped. */
void driver_ask(struct driver *driver, const struct operation *local,
                const struct operation *remote, driver_step *next);
void driver_ask_both(struct driver *driver, const struct operation *model, driver_step *next);

/* Gives each side the other's outcome from `outcomes`. */
void driver_swap(struct driver *driver, struct operation model, struct outcome *const outcomes[2],
                 driver_step *next);

/* As driver_ask, but even after a stop, and whatever comes of it `fault` stays as it is. */
void driver_clean_up(struct driver *driver, const struct operation *local,
                     const struct operation *remote, driver_step *next);

/* For a gated test. */
void driver_await_gate(struct driver *driver, driver_step *next);

/* The `answered` of its rpc_setup; `arg` is the driver. */
void driver_take_answer(struct outcome *outcomes[2], const struct fault *fault, void *arg);

/* Replaces `kept` with the last call's outcomes, and empties it. */
void driver_keep(const struct driver *driver, struct outcome *kept[2]);
void driver_forget(struct outcome *kept[2]);

/* The run that was cut short as a side halted, which may be empty. Lent. */
const struct run_report *driver_halted_run(const struct driver *driver, enum role role);

void driver_enter_state(struct driver *driver, enum test_state state);

/* Releases all but `rpc`. */
void driver_clear(struct driver *driver);
