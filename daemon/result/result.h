/* A test as its initiator knows it, from the queue to the verdict. result/document.h shows it. */
#pragma once

#include <jansson.h>

#include "base/verdict.h"
#include "result/disturbance.h"
#include "result/figures.h"
#include "result/label_paths.h"

#define TEST_ID_BYTES 21
#define RESULT_MAX_QPNS 64

enum test_state {
    TEST_QUEUED,
    TEST_CONNECTING,
    TEST_RUNNING,
    TEST_COMPLETED, /* these three have ended */
    TEST_FAILED,
    TEST_CANCELLED,
};

enum warning_code {
    WARNING_WATCHES_MEMORY,
    WARNING_VERIFY_USES_IMMEDIATE,
    WARNING_DELIVERY_UNKNOWN,
    WARNING_NUMA_MISMATCH,
    WARNING_DAEMON_PAUSED,
    WARNING_RETRANSMISSIONS,
    WARNING_PFC_MISMATCH,
    WARNING_COUNTER_SATURATED,
    WARNING_FOREIGN_TRAFFIC,
    WARNING_LOAD_UNKNOWN,
    WARNING_PATH_PASSED_OVER,
    WARNING_CPU_BOUND,
    WARNING_CPU_THROTTLED,
    WARNING_LOSS,
    WARNING_NO_SERVER_HALF,
    WARNING_ADDRESS_MISMATCH,
    WARNING_COUNT,
};

struct warning {
    enum warning_code code;
    enum fault_side side;
    char detail[512];
};

/* Where several are missed, the earliest here is the one to report. */
enum check_name {
    CHECK_NONE,
    CHECK_COUNTER,
    CHECK_LOSS,
    CHECK_SHARE,
    CHECK_BITS,
    CHECK_LINK_RATIO,
    CHECK_P99,
    CHECK_WORST_SECOND,
    CHECK_UNLOADED,
    CHECK_NAME_COUNT,
};

struct check_result {
    enum check_name name;
    bool by_default;
    bool of_load;             /* it is about what the load carried */
    enum direction direction; /* these two, or for a counter the next two */
    int64_t size;             /* 0 when nothing was measured */
    enum role role;
    char counter[64];
    double limit;
    double measured;
    enum verdict verdict;
    enum disturbance_cause excuse; /* why a miss is inconclusive */
    char detail[400];              /* unless it passed */
};

struct result_side {
    char host[HOSTLIST_NAME_BYTES]; /* empty until it has answered */
    struct path_end end;            /* no `device` until a path is chosen */
    bool prepared;
    uint32_t qpns[RESULT_MAX_QPNS]; /* each is connected to the other side's at that index */
    size_t qpn_count;
    struct gpu_use gpu;
    const struct side_readings *readings; /* lent; NULL unless it gave them as it halted */
};

struct test_result {
    char id[TEST_ID_BYTES];
    json_t *asked;          /* the caller's body, or NULL */
    struct request request; /* as it is shown: with the settings in force, once they are known */
    enum test_state state;
    int64_t created_ms; /* wall times; 0 until then */
    int64_t started_ms;
    int64_t ended_ms;
    bool waits; /* for a port; the next two say which, and whether a sweep's test has it */
    enum role waits_on;
    bool behind_sweep;
    struct result_side sides[2]; /* by enum role */
    bool loopback;               /* both are on one port */
    struct label_paths paths;
    uint32_t first_psn; /* of every queue pair that was connected directly */
    struct measurement measurement;
    struct measurement load;  /* with a run beside each of those; zeroed without a load */
    struct figures_span span; /* of its measured windows */
    json_t *shown_runs;       /* from figures_of_run, one for each of the measurement's */
    struct check_result *checks;
    size_t check_count;
    struct warning *warnings;
    size_t warning_count;
    enum verdict verdict; /* of the checks so far, and final once it has ended */
    struct fault fault;
};

/* A queued test. `asked` is lent, and may be NULL. False when out of memory; call result_clear
 * either way. */
bool result_init(struct test_result *result, const char *id, const struct request *request,
                 json_t *asked, const char *host_name);
void result_clear(struct test_result *result);

/* That host's name, or while it is unknown what the request called it; lent. */
const char *result_host(const struct test_result *result, enum role role);

/* Its port's counters over the test, or NULL; lent. */
const struct counters *result_counters(const struct test_result *result, enum role role);

/* Gives it its final state and verdict, from `fault` and the checks that it has. */
void result_end(struct test_result *result, const struct fault *fault);

/* How a test that no check has failed ends with this fault. */
enum test_state result_state_after(enum fault_code code);
enum verdict result_verdict_after(enum fault_code code);
