/* One half of a perftest run, from the start of its test to the exit status. */
#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "base/textfile.h"
#include "follow.h"
#include "output.h"
#include "perftest.h"
#include "reply.h"
#include "report.h"
#include "request/request.h"

static struct perftest_cpu read_cpu(void)
{
    char *stat = textfile_read_in("/proc", "stat");
    double columns[4] = {0}; /* user, nice, system, idle */
    char *at = stat ? stat + strcspn(stat, " ") : NULL;
    for (size_t i = 0; at && i < ARRAY_LENGTH(columns); i++)
        columns[i] = strtod(at, &at);
    free(stat);
    return (struct perftest_cpu){columns[0], columns[3]};
}

/* perftest's figure since the last call: user time, as a share of user and idle time. NaN unless
 * the table has that column. */
static double take_cpu_percent(struct perftest *perftest)
{
    if (!perftest->given[PERFTEST_CPU_UTIL] || !perftest->given[PERFTEST_DURATION])
        return NAN;
    struct perftest_cpu before = perftest->cpu;
    perftest->cpu = read_cpu();
    double user = perftest->cpu.user - before.user;
    double all = user + perftest->cpu.idle - before.idle;
    return all > 0 ? 100 * user / all : 0;
}

/* A row needs the interval of each direction. */
static void take_interval(struct follow *follow, json_t *interval)
{
    struct perftest *perftest = follow->arg;
    json_t **intervals = perftest->intervals;
    int direction =
        reply_is(interval, "direction", "forward") ? DIRECTION_FORWARD : DIRECTION_REVERSE;
    if (follow->interrupted)
        return;
    json_decref(intervals[direction]);
    intervals[direction] = json_incref(interval);
    if (reply_is(follow->document, "request.direction", "both") && !intervals[!direction])
        return;
    perftest_print_interval(perftest, follow->document, intervals, take_cpu_percent(perftest));
    for (int i = 0; i < 2; i++) {
        json_decref(intervals[i]);
        intervals[i] = NULL;
    }
}

static void on_event(struct follow *follow, const char *name, json_t *data)
{
    const struct perftest *perftest = follow->arg;
    if (perftest->given[PERFTEST_INFINITE] && strcmp(name, "interval") == 0)
        take_interval(follow, data);
}

static void on_tick(struct follow *follow)
{
    struct perftest *perftest = follow->arg;
    if (!perftest->running && reply_is(follow->document, "state", "running")) {
        perftest->running = true;
        double cpu_percent = take_cpu_percent(perftest);
        if (perftest->given[PERFTEST_INFINITE])
            perftest_print_interval(perftest, follow->document, perftest->intervals, cpu_percent);
    }
    if (!perftest->linked && !perftest->given[PERFTEST_INFINITE])
        output_progress(-1, "%s", reply_text(follow->document, "state", ""));
}

/* Scripts merge the two streams and take the last lines, or fail on any word on stderr. So warnings
 * come first, and a link has them only for a person. But a server half that is missing has failed
 * unseen. */
static void print_warnings(const struct perftest *perftest, const json_t *test)
{
    const json_t *warnings = reply_get(test, "warnings");
    bool all = !perftest->linked || output_shows_progress() || reply_get(test, "error");
    for (size_t i = 0; i < json_array_size(warnings); i++)
        if (all || reply_is(json_array_get(warnings, i), "code", "no_server_half"))
            output_error("warning (%s): %s",
                         report_host(test, reply_text(json_array_get(warnings, i), "side", "path")),
                         reply_text(json_array_get(warnings, i), "detail", ""));
}

static int finish(struct perftest *perftest, const json_t *test)
{
    const json_t *error = reply_get(test, "error");
    print_warnings(perftest, test);
    /* perftest judges only by its limits. */
    if (reply_is(test, "state", "completed"))
        return perftest_print_result(perftest, test, take_cpu_percent(perftest)) ? STATUS_OK
                                                                                 : STATUS_FAIL;
    /* A script takes any row for a figure, so a test that was cut short prints none. */
    if (error) {
        output_error("%s (side: %s): %s", reply_text(error, "code", "?"),
                     reply_text(error, "side", "?"), reply_text(error, "detail", ""));
        output_error("hint: %s", reply_text(error, "hint", ""));
    } else {
        output_error("test %s: %s, with the verdict %s", reply_text(test, "id", "?"),
                     reply_text(test, "state", "?"), reply_text(test, "verdict", "?"));
    }
    return status_of_verdict(test) == STATUS_INCONCLUSIVE ? STATUS_INCONCLUSIVE : STATUS_FAIL;
}

static int report_refusal(const struct http *http)
{
    const char *flag = perftest_flag_at(http->pointer);
    int status = http_report(http);
    if (flag)
        output_error("that field is set by --%s", flag);
    return status;
}

int perftest_follow(struct perftest *perftest, struct http *http, const char *id)
{
    struct follow follow = {.http = http,
                            .collection = TESTS_PATH,
                            .event = on_event,
                            .tick = on_tick,
                            .arg = perftest,
                            .tied = true};
    take_cpu_percent(perftest);
    bool ended = id ? follow_existing(&follow, id) : follow_new(&follow, perftest->body);
    if (follow.interrupted && perftest->linked) {
        /* As perftest does, and with its last row as the last word. The handler has been reset. */
        fflush(stdout);
        raise(follow.interrupted);
    }
    int status = ended ? finish(perftest, follow.document) : report_refusal(http);
    if (ended && follow.interrupted && status != STATUS_OK)
        status = STATUS_INTERRUPTED;
    json_decref(follow.document);
    return status;
}
