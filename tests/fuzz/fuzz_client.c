/* The client's command lines, and the replies that it reads. */
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../../client/flags.h"
#include "../../client/limits_file.h"
#include "../../client/perftest.h"
#include "../../client/report.h"
#include "../../client/sse.h"
#include "accept/fields.h"
#include "base/text.h"
#include "request/request.h"
#include "targets.h"

#define MAX_WORDS 64

/* A command-line parser explains itself on stderr, so that is caught. */
static bool parse_words(char *text, bool (*parse)(int argc, char **argv))
{
    char *words[MAX_WORDS + 1] = {0};
    int count = 0;
    while (text && count < MAX_WORDS)
        words[count++] = strsep(&text, " ");

    char *said = NULL;
    size_t length = 0;
    FILE *real_stderr = stderr;
    stderr = open_memstream(&said, &length);
    FUZZ_CHECK(stderr);
    bool taken = parse(count, words);
    (void)fclose(stderr);
    stderr = real_stderr;
    FUZZ_CHECK(taken || (length > 0 && strchr(said, '\n') == said + length - 1));
    FUZZ_CHECK(!strchr(said, '\033'));
    free(said);
    return taken;
}

static bool parse_flags(int argc, char **argv)
{
    static const struct flag own[] = {{"detach", NULL, ""}, {"host", "HOST", ""}, {0}};
    static const struct command command = {.name = "test",
                                           .arguments = "HOST PEER",
                                           .min_arguments = 1,
                                           .max_arguments = 2,
                                           .flags = own,
                                           .tables = {{request_fields, "test", {"peer"}}}};
    struct invocation invocation;
    bool taken = flags_parse(&command, argc, argv, &invocation);
    FUZZ_CHECK(!taken || invocation.arguments[0] || invocation_flag(&invocation, "help"));
    FUZZ_CHECK(!invocation.arguments[command.max_arguments]);
    json_decref(invocation.flags);
    json_decref(invocation.body);
    return taken;
}

/* The daemon must take whatever the file gives. */
bool fuzz_limits(char *text, size_t size)
{
    (void)size;
    char error[256];
    json_t *limits = limits_file_parse(text, error, sizeof error);
    if (!limits)
        return fuzz_refused(error);
    struct accept_fields fields;
    struct problem problem;
    json_t *body = json_pack("{so}", "limits", limits);
    fields_clear(accept_fields, &fields);
    FUZZ_CHECK(json_object_size(limits) > 0 && fields_read(accept_fields, body, &fields, &problem));
    json_decref(body);
    return true;
}

bool fuzz_flags(char *text, size_t size)
{
    (void)size;
    return parse_words(text, parse_flags);
}

static bool parse_perftest(int argc, char **argv)
{
    struct perftest perftest;
    optind = 0; /* getopt starts afresh */
    bool taken = perftest_parse(&perftest, false, argc, argv);
    if (taken && !perftest.given[PERFTEST_HELP])
        taken = perftest_build_request(&perftest);
    perftest_release(&perftest);
    return taken;
}

bool fuzz_perftest(char *text, size_t size)
{
    (void)size;
    return parse_words(text, parse_perftest);
}

static void collect(const char *name, json_t *data, void *events)
{
    FUZZ_CHECK(json_array_append_new(events, json_pack("[sO]", name, data)) == 0);
}

static json_t *read_events(const char *text, size_t size, size_t piece)
{
    struct sse sse = {.event = collect, .arg = json_array()};
    for (size_t at = 0; at < size; at += piece)
        FUZZ_CHECK(sse_feed(&sse, text + at, size - at < piece ? size - at : piece));
    sse_free(&sse);
    return sse.arg;
}

/* How the network cuts the stream makes no difference. */
bool fuzz_sse(char *text, size_t size)
{
    json_t *events = read_events(text, size, size);
    bool any = json_array_size(events) > 0;
    fuzz_check_same(events, read_events(text, size, 1 + size % 7));
    return any;
}

/* Whatever a daemon sends as a test, printing it sends the terminal no command. */
bool fuzz_result(char *text, size_t size)
{
    json_t *test = json_loadb(text, size, 0, NULL);
    if (!test)
        return false;
    char *shown = NULL;
    size_t length = 0;
    FILE *real_stdout = stdout;
    stdout = open_memstream(&shown, &length);
    FUZZ_CHECK(stdout);
    report_test(test);
    (void)fclose(stdout);
    stdout = real_stdout;
    FUZZ_CHECK(length > 0 && !strpbrk(shown, "\033\r\a\b"));
    free(shown);
    json_decref(test);
    return true;
}
