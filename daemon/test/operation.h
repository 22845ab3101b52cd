/* What the driver asks of a side, and what comes of it. Both are counted on the main thread, and do
 * not change once they have been handed over. docs/architecture.md has the operations in order. */
#pragma once

#include "path/peer_routes.h"
#include "path/trace.h"
#include "rdma/path_probe.h"
#include "result/readings.h"
#include "test/port_queue.h"
#include "test/tests.h"
#include "test/traffic_watch.h"
#include "test/tuning.h"

enum op {
    OP_OPEN,
    OP_MEET,
    OP_ROUTES,
    OP_ACQUIRE,
    OP_ATTACH,
    OP_LOOK,
    OP_JOIN,
    OP_PROBE,
    OP_TRACE,
    OP_PREPARE,
    OP_CONNECT,
    OP_ARM,
    OP_WARM_UP,
    OP_START,
    OP_STOP,
    OP_SETTLE,
    OP_CEASE,
    OP_HALT,
    OP_CLOSE,
    OP_COUNT,
};

struct operation {
    unsigned references;
    enum op op;
    /* Of the other side: for `join` its `attach`, for `connect` its `prepare`, and for `settle` its
     * `start` or `stop`. */
    struct outcome *theirs;
    struct request *request; /* `open` for the peer, and `prepare`; its own */
    bool of_load;            /* from `prepare` to `settle`: it is for a latency test's load */
    union {
        struct {
            enum test_keep keep;
            char group[PORT_HOLDER_BYTES];
        } open;
        struct request_server_half meet;
        struct peer_routes question; /* `routes` */
        struct {
            char device[PORT_NAME_BYTES]; /* empty to give up the port that it has */
            int port;
            bool wait;
        } acquire;
        struct {
            struct path_end ends[2]; /* by enum role */
            int mtu;
            int pkey;
            int pkey_indexes[2]; /* by enum role; -1 to choose */
            int service_level;
            int traffic_class;
            size_t label_count; /* to probe; 0 for no probe */
            uint32_t labels[PATH_PROBE_MAX_LABELS];
            struct traffic_terms terms;
        } attach;
        struct {
            bool again; /* the port was busy */
            int64_t patience_ns;
        } look;
        struct {
            bool rate;
            int64_t patience_ns;
        } probe;
        struct {
            uint64_t labels; /* of those that were probed */
            int64_t patience_ns;
        } trace;
        struct tuning tuning; /* `prepare` */
        struct run run;       /* `arm`; for `warm_up`, the run after it */
        struct {
            bool intervals;
            int64_t warmup_ns;
        } start;
        struct {
            bool check;  /* the port itself, and not only its events */
            bool ceased; /* so there is nothing to read */
        } halt;          /* and `cease` */
    };
};

struct halted {
    struct run_report run; /* these two are of runs that were cut short */
    struct run_report load_run;
    struct side_readings readings;
    struct fault of_port;
    struct fault of_workers;
};

struct outcome {
    unsigned references;
    enum op op;
    struct fault fault; /* with one, the rest means nothing */
    union {
        struct {
            struct port_list port_list;
            char instance[64];
            char host[HOSTLIST_NAME_BYTES];
        } opened;
        struct {
            json_t *remote; /* the server half's settings; NULL when none came */
            char tool[REQUEST_NAME_BYTES];
        } met;
        struct peer_routes routes;
        struct {
            bool granted;
            char holder[PORT_HOLDER_BYTES]; /* another that has the port */
            bool of_sweep;
        } acquired;
        struct {
            int gid_index;
            int pkey;
            struct device_limits limits;
            struct path_probe_address probe;
            bool idle; /* for sure, and without a `look` */
        } attached;
        struct port_load load; /* `look` */
        struct path_probe_result probed;
        struct {
            struct trace *traces; /* one for each label that was probed */
            size_t count;
        } traced;
        struct {
            struct engine_address address;
            struct gpu_use gpu;
            bool off_node;
        } prepared;
        struct {
            uint64_t *counts; /* by worker */
            size_t count;
        } posted; /* `start` and `stop` */
        struct run_report settled;
        struct halted halted; /* and `cease` */
    };
};

/* Zeroed but for `op`, with one reference. NULL when out of memory. */
struct outcome *outcome_new(enum op op);

/* A copy of `model`, which gives up its `question`. The copy has a reference of its own to
 * `theirs`, and its own `request`. NULL when out of memory. */
struct operation *operation_from(const struct operation *model);

/* All take NULL. */
struct operation *operation_ref(struct operation *operation);
struct outcome *outcome_ref(struct outcome *outcome);
void operation_unref(struct operation *operation);
void outcome_unref(struct outcome *outcome);

const char *operation_name(enum op op);

/* Sets peer_incompatible, for an operation that is out of turn or malformed. Returns false. */
bool operation_refuse(enum op op, struct fault *fault);
