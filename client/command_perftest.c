#include "help.h"
#include "http.h"
#include "output.h"
#include "perftest_server.h"

/* The release of perftest whose output is printed, since scripts choose their parser by it. */
#define PERFTEST_RELEASE "6.06"

static void print_help(void)
{
    perftest_print_flags(false);
}

/* Under a tool's name these fail, as perftest's do. */
static int describe(const struct perftest *perftest)
{
    if (perftest->given[PERFTEST_VERSION]) {
        puts("Version: " PERFTEST_RELEASE);
    } else if (perftest->linked) {
        const char *name = perftest->tool->name;
        printf("Usage: %s [FLAGS]           wait for a client\n"
               "       %s [FLAGS] SERVER    run the test\n\n"
               "This is rdmabench, standing in for perftest. rdmabenchd runs the test.\n\n",
               name, name);
        perftest_print_flags(true);
    } else {
        help_command(&command_perftest);
    }
    return perftest->linked ? STATUS_FAIL : STATUS_OK;
}

static int run_parsed(struct perftest *perftest)
{
    const char *const *given = perftest->given;
    if (given[PERFTEST_HELP] || given[PERFTEST_VERSION])
        return describe(perftest);
    if (!perftest_build_request(perftest) || (perftest->server && !perftest_aim(perftest)))
        return STATUS_USAGE;
    struct http http;
    if (!http_open(&http, given[PERFTEST_HOST] ? given[PERFTEST_HOST] : http_own_host(),
                   given[PERFTEST_TOKEN_FILE], given[PERFTEST_CACERT]))
        return http_report(&http);
    return perftest->server ? perftest_follow(perftest, &http, NULL)
                            : perftest_serve(perftest, &http);
}

static int run_tool(bool linked, int argc, char **argv)
{
    struct perftest perftest;
    int status =
        perftest_parse(&perftest, linked, argc, argv) ? run_parsed(&perftest) : STATUS_USAGE;
    perftest_release(&perftest);
    return status;
}

int command_perftest_linked(int argc, char **argv)
{
    return run_tool(true, argc, argv) == STATUS_OK ? STATUS_OK : STATUS_FAIL;
}

static int run_perftest(int argc, char **argv)
{
    return run_tool(false, argc - 1, argv + 1);
}

const struct command command_perftest = {
    "perftest",
    "TOOL [SERVER]",
    .summary = "Take the flags of an ib_* tool, and print its columns",
    .run_raw = run_perftest,
    .help = print_help,
    .complete = perftest_complete,
};
