/* Why a test failed: the `error` of a result. Plain data, copied by assignment. */
#pragma once

#include <stdbool.h>

enum fault_code {
    FAULT_NONE,
    FAULT_CANCELLED, /* ends a test like a fault, but is reported as a state */
    FAULT_PEER_UNREACHABLE,
    FAULT_PEER_UNAUTHORIZED,
    FAULT_PEER_INCOMPATIBLE,
    FAULT_PEER_LOST,
    FAULT_QUEUE_TIMEOUT,
    FAULT_PORT_IN_USE,
    FAULT_NO_DEVICE,
    FAULT_PORT_DOWN,
    FAULT_NO_COMMON_NETWORK,
    FAULT_RDMA_PATH_BLOCKED,
    FAULT_FLOW_LABEL_BLOCKED, /* and others pass, so both ports work */
    FAULT_PATH_MTU,
    FAULT_MEMLOCK_LIMIT,
    FAULT_UNSUPPORTED,
    FAULT_COMPLETION_ERROR,
    FAULT_STALLED,
    FAULT_DATA_CORRUPT,
    FAULT_DEVICE_LOST,
    FAULT_INTERRUPTED,
    FAULT_TIMEOUT,        /* timeout_s passed while the test was making progress */
    FAULT_LIMIT_EXCEEDED, /* a daemon's own limit, or its host's memory */
    FAULT_SETUP_FAILED,   /* a verbs or system call refused */
    FAULT_CODE_COUNT,
};

/* As the initiator sees it. Lower layers leave it at FAULT_SIDE_LOCAL, and test/ corrects it. */
enum fault_side {
    FAULT_SIDE_LOCAL,
    FAULT_SIDE_REMOTE,
    FAULT_SIDE_PATH,
};

enum fault_stage {
    FAULT_STAGE_NONE,
    FAULT_STAGE_CONTACT,
    FAULT_STAGE_PATH,
    FAULT_STAGE_QUEUE,
    FAULT_STAGE_PROBE,
    FAULT_STAGE_PREPARE,
    FAULT_STAGE_CONNECT,
    FAULT_STAGE_RUN,
    FAULT_STAGE_COUNT,
};

struct fault {
    enum fault_code code;
    enum fault_side side;
    enum fault_stage stage;
    bool secondary; /* such as a flushed request: it follows from any other error */
    char detail[640];
    char hint[320];
};

/* Records a fault with its code's usual hint. If `fault` is set already, that first error is kept.
 * Returns false, so that a failing function can end with `return fault_set(...)`. */
bool fault_set(struct fault *fault, enum fault_code code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* fault_set for a call that failed with `error`, an errno value of either sign. */
bool fault_call(struct fault *fault, const char *call, int error);

/* Replaces the hint. Returns false. */
bool fault_hint(struct fault *fault, const char *format, ...) __attribute__((format(printf, 2, 3)));

const char *fault_code_name(enum fault_code code);
const char *fault_side_name(enum fault_side side);
const char *fault_stage_name(enum fault_stage stage);

/* FAULT_NONE for a name that this version does not know. */
enum fault_code fault_code_from_name(const char *name);

/* Whether the code says that RDMA is broken (verdict `fail`), and not just that it went untested.
 */
bool fault_blames_rdma(enum fault_code code);

/* A copy of a fault that `side` reported, attributed to that side unless it blames the path. */
struct fault fault_told_by(const struct fault *fault, enum fault_side side);
