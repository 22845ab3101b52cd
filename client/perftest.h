/* The command lines and the output of perftest's ib_* tools. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "engine/ticks.h"
#include "engine/verb.h"

#define PERFTEST_RULE                                                                              \
    "---------------------------------------------------------------------------------------"

struct http;

/* The flags that the client itself reads. A PERFTEST_FIELD sets one field of the request. */
enum perftest_flag {
    PERFTEST_FIELD,
    PERFTEST_NO_EFFECT,
    PERFTEST_REFUSED,
    PERFTEST_ALL_SIZES,
    PERFTEST_ATOMIC_TYPE,
    PERFTEST_BIDIRECTIONAL,
    PERFTEST_CACERT,
    PERFTEST_CM,
    PERFTEST_CM_EXCHANGE,
    PERFTEST_COUNTERS,
    PERFTEST_CPU_UTIL,
    PERFTEST_CUDA,
    PERFTEST_CUDA_BUS,
    PERFTEST_CUDA_TYPE,
    PERFTEST_CYCLES,
    PERFTEST_DATA_DIRECT,
    PERFTEST_DMABUF,
    PERFTEST_DURATION,
    PERFTEST_GAP,
    PERFTEST_GBITS,
    PERFTEST_HELP,
    PERFTEST_HOST,
    PERFTEST_HUGE_PAGES,
    PERFTEST_IMMEDIATE,
    PERFTEST_INFINITE,
    PERFTEST_JSON,
    PERFTEST_JSON_FILE,
    PERFTEST_LIMIT_BANDWIDTH,
    PERFTEST_LIMIT_MESSAGES,
    PERFTEST_MARGIN,
    PERFTEST_NO_PEAK,
    PERFTEST_OUTPUT,
    PERFTEST_PCIE_MAPPING,
    PERFTEST_PORT,
    PERFTEST_RATE_LIMIT,
    PERFTEST_RATE_TYPE,
    PERFTEST_RATE_UNITS,
    PERFTEST_REPORT_BOTH,
    PERFTEST_REVERSED,
    PERFTEST_ROCM,
    PERFTEST_SIZE,
    PERFTEST_SORTED,
    PERFTEST_SOURCE_IP,
    PERFTEST_TOKEN_FILE,
    PERFTEST_TOS,
    PERFTEST_UNSORTED,
    PERFTEST_VERSION,
    PERFTEST_WARM_UP,
    PERFTEST_FLAG_COUNT,
};

struct perftest_tool {
    const char *name;
    const char *title;
    enum verb_id verb;
    bool latency;
    int iterations;
};

/* The whole machine's time, in the kernel's ticks. */
struct perftest_cpu {
    double user;
    double idle;
};

struct perftest {
    const struct perftest_tool *tool;
    bool linked;                            /* started under the tool's own name */
    const char *server;                     /* NULL in the server's half of a script */
    const char *given[PERFTEST_FLAG_COUNT]; /* "" for a switch; NULL when not given */
    json_t *body;

    /* From perftest_build_request. */
    int port;
    const char *source_ip;  /* may be NULL */
    double least_bandwidth; /* in the table's units; 0 for any */
    double least_millions;
    struct ticks ticks;

    /* While the test runs. */
    bool running;
    bool header_printed;
    struct perftest_cpu cpu; /* at the start of the row */
    json_t *intervals[2];    /* those not yet printed, by enum direction */
};

/* perftest_flags.c */

/* NULL unless the last part of `path` is a tool's name. */
const struct perftest_tool *perftest_find_tool(const char *path);

/* Reads "TOOL FLAGS [SERVER]", and may reorder and rewrite `argv`, which must outlive `perftest`.
 * False after printing what is wrong. The caller releases it either way. */
bool perftest_parse(struct perftest *perftest, bool linked, int argc, char **argv);
void perftest_release(struct perftest *perftest);

void perftest_print_flags(bool linked);
void perftest_complete(int position, const char *typed);

/* The long name of the flag that sets the field at a JSON pointer, or NULL. */
const char *perftest_flag_at(const char *pointer);

/* perftest_request.c */

/* Completes `body` from the flags and the tool's defaults, but for its peer. False after
 * printing what is wrong. */
bool perftest_build_request(struct perftest *perftest);

/* "forward" or "reverse": the direction whose work requests this half posts, unless --reversed. */
const char *perftest_own_direction(const struct perftest *perftest);

/* perftest_header.c */

void perftest_print_waiting(const struct perftest *perftest);

/* "local" or "remote": this half's side of a test. */
const char *perftest_own_side(const struct perftest *perftest);

/* The header under the names of --out_json's `test_info`. A new reference. */
json_t *perftest_settings(const struct perftest *perftest, const json_t *test);

void perftest_print_header(const struct perftest *perftest, const json_t *test);

/* perftest_print.c. Both print the header first if it is due, and keep --out_json's file up to
 * date. `cpu_percent` is NaN for a table without that column. False after printing why a script
 * should fail. */

/* One row of --run_infinitely, from the interval of each direction, of which either may be NULL.
 * With neither, only the header. */
bool perftest_print_interval(struct perftest *perftest, const json_t *test,
                             json_t *const intervals[2], double cpu_percent);

bool perftest_print_result(struct perftest *perftest, const json_t *test, double cpu_percent);

/* perftest_follow.c */

/* Starts `body` on the daemon, or with an `id` follows that test there, and prints it. Gives the
 * exit status, unless a signal ends the program. */
int perftest_follow(struct perftest *perftest, struct http *http, const char *id);
