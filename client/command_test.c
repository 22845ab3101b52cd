/* The commands for one test: test, show, watch and cancel. The last three take a sweep or an
 * acceptance too. */
#include <math.h>
#include <string.h>

#include "accept.h"
#include "base/clock.h"
#include "follow.h"
#include "http_error.h"
#include "reply.h"
#include "report.h"
#include "request/request.h"
#include "sweep.h"

#define PROGRESS_INTERVAL_S 0.5
#define FIGURE_BYTES 48

struct progress {
    bool prints_intervals;
    int64_t state_since_ns;
    char figures[2][FIGURE_BYTES]; /* by enum direction */
};

static void describe_interval(const json_t *test, const json_t *interval, char out[FIGURE_BYTES])
{
    bool bandwidth = reply_is(test, "request.kind", "bandwidth");
    bool offered = bandwidth && reply_get(interval, "offered_bits_per_s");
    const char *rate = offered ? "offered_bits_per_s" : "bits_per_s";
    double figure = reply_number(interval, bandwidth ? rate : "mean_ns");
    char text[UNITS_TEXT_BYTES] = "-";
    if (!isnan(figure))
        units_format(figure, bandwidth ? UNIT_BITS_PER_S : UNIT_NS, text);
    text_format(out, FIGURE_BYTES, "%s%s", text, offered ? " offered" : "");
}

static void on_event(struct follow *follow, const char *name, json_t *data)
{
    struct progress *progress = follow->arg;
    if (strcmp(name, "state") == 0)
        progress->state_since_ns = clock_now_ns();
    if (strcmp(name, "interval") != 0)
        return;
    char size[UNITS_TEXT_BYTES];
    char *figure = progress->figures[reply_is(data, "direction", "reverse")];
    describe_interval(follow->document, data, figure);
    if (!progress->prints_intervals)
        return;
    output_print(STYLE_PLAIN, "%8.2f s  %8s  %s  %13s\n", reply_number(data, "start_s"),
                 units_format(reply_number(data, "size_bytes"), UNIT_BYTES, size),
                 reply_text(data, "direction", "?"), figure);
    fflush(stdout);
}

static void on_tick(struct follow *follow)
{
    const struct progress *progress = follow->arg;
    const json_t *request = reply_get(follow->document, "request");
    double elapsed_s = clock_seconds(clock_now_ns() - progress->state_since_ns);
    const char *busy = reply_text(follow->document, "queued_on", NULL);
    if (busy) {
        output_progress(-1, "queued %.1f s: another test has the port of %s", elapsed_s,
                        report_host(follow->document, busy));
        return;
    }
    double sizes = fmax(1, (double)json_array_size(reply_get(request, "size_bytes")));
    double size_s = reply_number(request, "duration_s") + reply_number(request, "warmup_s");
    if (reply_get(request, "load"))
        size_s = 2 * size_s + reply_number(request, "load.warmup_s");
    double done = elapsed_s / (sizes * size_s);
    bool has_bar = reply_is(follow->document, "state", "running") && done >= 0;
    output_progress(has_bar ? done : -1, "%s %.1f s%s%s%s%s",
                    reply_text(follow->document, "state", ""), elapsed_s,
                    progress->figures[0][0] ? "  forward " : "", progress->figures[0],
                    progress->figures[1][0] ? "  reverse " : "", progress->figures[1]);
}

static void print_test(const struct invocation *invocation, const json_t *test)
{
    if (invocation_flag(invocation, "json"))
        output_json(test);
    else
        report_test(test);
}

/* Follows the test `id`, or with none a new one from the invocation's body. */
static int follow_test(struct invocation *invocation, struct http *http, const char *id,
                       bool prints_intervals)
{
    struct progress progress = {
        .prints_intervals = prints_intervals && !invocation_flag(invocation, "json"),
        .state_since_ns = clock_now_ns(),
    };
    struct follow follow = {.http = http,
                            .collection = TESTS_PATH,
                            .event = on_event,
                            .tick = on_tick,
                            .arg = &progress};
    bool ended = id ? follow_existing(&follow, id) : follow_new(&follow, invocation->body);
    if (ended)
        print_test(invocation, follow.document);
    int status = ended ? follow_status(&follow) : http_report(http);
    json_decref(follow.document);
    return status;
}

static int print_and_release(const struct invocation *invocation, const struct http *http,
                             json_t *test)
{
    if (!test)
        return http_report(http);
    print_test(invocation, test);
    int status = status_of_verdict(test);
    json_decref(test);
    return status;
}

static int run_test(struct invocation *invocation)
{
    struct http http;
    json_t *body = invocation->body;
    if (!http_open_for(&http, invocation->arguments[0], invocation))
        return http_report(&http);
    fields_put(request_fields, body, "peer", invocation->arguments[1]);
    if (invocation_flag(invocation, "detach")) {
        json_t *test = http_post(&http, TESTS_PATH, body);
        if (!test || invocation_flag(invocation, "json"))
            return print_and_release(invocation, &http, test);
        output_print(STYLE_PLAIN, "%s\n", reply_text(test, "id", ""));
        json_decref(test);
        return STATUS_OK;
    }

    bool wants_intervals = reply_get(body, "interval_s") != NULL;
    if (!wants_intervals && output_shows_progress() && !invocation_flag(invocation, "json") &&
        strcasecmp(reply_text(body, "kind", "bandwidth"), "bandwidth") == 0)
        json_object_set_new(body, "interval_s", json_real(PROGRESS_INTERVAL_S));
    return follow_test(invocation, &http, NULL, wants_intervals);
}

/* Opens HOST and finds which collection has ID. NULL when `http` says why none has. */
static const char *locate(const struct invocation *invocation, struct http *http)
{
    const char *collection = NULL;
    if (http_open_for(http, invocation->arguments[0], invocation))
        json_decref(follow_find(http, invocation->arguments[1], &collection));
    if (!collection || strcmp(collection, ACCEPTANCES_PATH) == 0 ||
        !accept_files_wanted(invocation))
        return collection;
    http_error(http, STATUS_USAGE, "", "--report and --junit are for an acceptance, and %s is none",
               invocation->arguments[1]);
    return NULL;
}

static int run_show(struct invocation *invocation)
{
    if (!accept_files_check(invocation))
        return STATUS_USAGE;
    struct http http;
    const char *collection = locate(invocation, &http);
    if (!collection)
        return http_report(&http);
    if (strcmp(collection, SWEEPS_PATH) == 0)
        return sweep_show(invocation, &http, invocation->arguments[1]);
    if (strcmp(collection, ACCEPTANCES_PATH) == 0)
        return accept_show(invocation, &http, invocation->arguments[1]);
    char path[HTTP_PATH_BYTES];
    follow_path(path, TESTS_PATH, invocation->arguments[1], "");
    return print_and_release(invocation, &http, http_get(&http, path));
}

static int follow_any(struct invocation *invocation, struct http *http, const char *collection,
                      bool prints_intervals)
{
    const char *id = invocation->arguments[1];
    if (strcmp(collection, ACCEPTANCES_PATH) == 0)
        return accept_follow(invocation, http, id);
    return strcmp(collection, SWEEPS_PATH) == 0
               ? sweep_follow(invocation, http, id)
               : follow_test(invocation, http, id, prints_intervals);
}

static int run_watch(struct invocation *invocation)
{
    if (!accept_files_check(invocation))
        return STATUS_USAGE;
    struct http http;
    const char *collection = locate(invocation, &http);
    return collection ? follow_any(invocation, &http, collection, true) : http_report(&http);
}

static int run_cancel(struct invocation *invocation)
{
    if (!accept_files_check(invocation))
        return STATUS_USAGE;
    struct http http;
    const char *collection = locate(invocation, &http);
    if (!collection)
        return http_report(&http);
    char path[HTTP_PATH_BYTES];
    follow_path(path, collection, invocation->arguments[1], "/cancel");
    json_t *reply = http_post(&http, path, NULL);
    if (!reply)
        return http_report(&http);
    json_decref(reply);
    int status = follow_any(invocation, &http, collection, false);
    return status == STATUS_FAIL || status == STATUS_INCONCLUSIVE ? STATUS_OK : status;
}

static const struct flag test_flags[] = {
    {"detach", NULL, "Print the test's id, and do not wait for it"},
    {0},
};

const struct command command_test = {
    "test",
    "HOST PEER",
    2,
    2,
    "Run a test between two hosts",
    test_flags,
    .tables = {{.fields = request_fields, .except = {"peer"}}},
    .run = run_test,
};

static const struct flag file_flags[] = {{REPORT_FLAG}, {JUNIT_FLAG}, {0}};

const struct command command_show = {
    "show", "HOST ID", 2, 2, "Print a test, a sweep or an acceptance", file_flags, .run = run_show};

const struct command command_watch = {
    "watch",    "HOST ID",       2, 2, "Follow a test, a sweep or an acceptance to its end",
    file_flags, .run = run_watch};

const struct command command_cancel = {
    "cancel",   "HOST ID",        2, 2, "Stop a test, a sweep or an acceptance, and print it",
    file_flags, .run = run_cancel};
