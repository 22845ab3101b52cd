#include "follow.h"
#include "help.h"
#include "perftest.h"
#include "reply.h"
#include "report.h"

static void on_tick(struct follow *follow)
{
    output_progress(-1, "%s", reply_text(follow->document, "state", ""));
}

/* A script takes any row for a figure, so a test that was cut short prints none. */
static void print_test(const struct perftest *perftest, const json_t *test)
{
    const json_t *warnings = reply_get(test, "warnings");
    const json_t *error = reply_get(test, "error");
    if (reply_is(test, "state", "completed"))
        perftest_print_result(perftest, test);
    for (size_t i = 0; i < json_array_size(warnings); i++)
        output_error("warning (%s): %s",
                     report_host(test, reply_text(json_array_get(warnings, i), "side", "path")),
                     reply_text(json_array_get(warnings, i), "detail", ""));
    if (error) {
        output_error("%s (side: %s): %s", reply_text(error, "code", "?"),
                     reply_text(error, "side", "?"), reply_text(error, "detail", ""));
        output_error("hint: %s", reply_text(error, "hint", ""));
    } else if (!reply_is(test, "state", "completed")) {
        output_error("test %s: %s, with the verdict %s", reply_text(test, "id", "?"),
                     reply_text(test, "state", "?"), reply_text(test, "verdict", "?"));
    }
}

static int run_parsed(struct perftest *perftest)
{
    const char *const *given = perftest->given;
    if (given[PERFTEST_HELP]) {
        help_command(&command_perftest);
        return STATUS_OK;
    }
    if (!perftest->server) {
        output_error("nothing to do without a server's name: the daemon is the server");
        return STATUS_OK;
    }
    if (!perftest_build_request(perftest))
        return STATUS_USAGE;

    struct http http;
    struct follow follow = {.http = &http, .collection = TESTS_PATH, .tick = on_tick};
    bool ended = http_open(&http, given[PERFTEST_HOST] ? given[PERFTEST_HOST] : http_own_host(),
                           given[PERFTEST_TOKEN_FILE], given[PERFTEST_CACERT]) &&
                 follow_new(&follow, perftest->body);
    if (ended)
        print_test(perftest, follow.document);
    int status = ended ? follow_status(&follow) : http_report(&http);
    /* perftest judges nothing: it succeeds whenever it has a figure. */
    if (ended && reply_is(follow.document, "state", "completed"))
        status = STATUS_OK;
    json_decref(follow.document);
    return status;
}

static int run_perftest(int argc, char **argv)
{
    struct perftest perftest;
    int status =
        perftest_parse(&perftest, argc - 1, argv + 1) ? run_parsed(&perftest) : STATUS_USAGE;
    json_decref(perftest.body);
    return status;
}

const struct command command_perftest = {
    "perftest",
    "TOOL SERVER",
    .summary = "Take the flags of an ib_* tool, and print its columns",
    .run_raw = run_perftest,
    .help = perftest_print_flags,
    .complete = perftest_complete,
};
