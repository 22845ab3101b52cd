/* rdmabench perftest: the command lines and the output of the ib_* tools. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "engine/verb.h"

/* The flags that the command itself reads. Each of the others sets one field of the request. */
enum perftest_flag {
    PERFTEST_FIELD,
    PERFTEST_NO_EFFECT,
    PERFTEST_ATOMIC_TYPE,
    PERFTEST_BIDIRECTIONAL,
    PERFTEST_CACERT,
    PERFTEST_CUDA,
    PERFTEST_DURATION,
    PERFTEST_GBITS,
    PERFTEST_HELP,
    PERFTEST_HOST,
    PERFTEST_IMMEDIATE,
    PERFTEST_MARGIN,
    PERFTEST_OUTPUT,
    PERFTEST_RATE_LIMIT,
    PERFTEST_RATE_TYPE,
    PERFTEST_RATE_UNITS,
    PERFTEST_REPORT_BOTH,
    PERFTEST_REVERSED,
    PERFTEST_TOKEN_FILE,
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

struct perftest {
    const struct perftest_tool *tool;
    const char *server;                     /* NULL for the server's half of a script */
    const char *given[PERFTEST_FLAG_COUNT]; /* "" for a switch; NULL when not given */
    json_t *body;
};

/* Reads "TOOL FLAGS [SERVER]". False after printing what is wrong; the caller releases `body`. */
bool perftest_parse(struct perftest *perftest, int argc, char **argv);

void perftest_print_flags(void);
void perftest_complete(int position, const char *typed);

/* Completes `body` from the flags and the tool's defaults. False after printing what is wrong. */
bool perftest_build_request(struct perftest *perftest);

/* "forward" or "reverse": the direction whose work requests this host posts. */
const char *perftest_own_direction(const struct perftest *perftest);

void perftest_print_result(const struct perftest *perftest, const json_t *test);
