/* Following an acceptance to its end: the estimate, the progress, and what is written then. */
#include <math.h>
#include <string.h>

#include "accept.h"
#include "follow.h"
#include "local_time.h"
#include "output.h"
#include "reply.h"
#include "topology_files.h"

/* CI systems end a job that has long been silent. */
#define LINE_EVERY_NS (300 * NS_PER_S)

struct progress {
    bool is_new;
    bool introduced;
    int64_t heard_ns; /* when the daemon last gave its figures */
    int64_t line_ns;  /* these two are of the last plain line */
    char stage[32];
};

static void on_event(struct follow *follow, const char *name, json_t *data)
{
    struct progress *progress = follow->arg;
    progress->heard_ns = clock_now_ns();
    if (strcmp(name, "progress") == 0)
        json_object_set(follow->document, "progress", data);
}

static void print_estimate(const json_t *acceptance)
{
    char time[UNITS_TEXT_BYTES];
    char stamp[CLOCK_TEXT_BYTES];
    char end[CLOCK_TEXT_BYTES];
    double left_s = fmin(fmax(reply_number(acceptance, "progress.remaining_s"), 0), 1e9);
    clock_format(clock_wall_ms() + (int64_t)(left_s * 1000), stamp);
    output_error("%.0f ports of %.0f hosts take about %s, until %.16s; retests add to that",
                 reply_number(acceptance, "summary.ports"),
                 reply_number(acceptance, "summary.hosts"),
                 accept_rough_time(reply_number(acceptance, "progress.estimated_s"), time),
                 local_time_show(stamp, end));
}

static void show_progress(struct progress *progress, const json_t *figures)
{
    const char *stage = reply_text(figures, "stage", "finishing");
    int64_t now_ns = clock_now_ns();
    double ratio = fmax(reply_number(figures, "ratio"), 0);
    double suspects = reply_number(figures, "suspects");
    double left_s =
        reply_number(figures, "remaining_s") - clock_seconds(now_ns - progress->heard_ns);
    char time[UNITS_TEXT_BYTES];
    char line[160];
    text_format(line, sizeof line, "%s: %.0f%% of the run", stage, floor(100 * ratio));
    if (left_s >= 1)
        text_append(line, sizeof line, ", about %s left", accept_rough_time(left_s, time));
    if (suspects > 0)
        text_append(line, sizeof line, ", %.0f suspect%s", suspects, suspects > 1 ? "s" : "");

    if (output_shows_progress()) {
        output_progress(ratio, "%s", line);
    } else if (strcmp(stage, progress->stage) != 0 || now_ns - progress->line_ns > LINE_EVERY_NS) {
        output_error("%s", line);
        text_copy(progress->stage, sizeof progress->stage, stage);
        progress->line_ns = now_ns;
    }
}

static void on_tick(struct follow *follow)
{
    struct progress *progress = follow->arg;
    const json_t *acceptance = follow->document;
    if (reply_is_finished(acceptance))
        return;
    if (accept_is_plan(acceptance) || reply_is(acceptance, "state", "connecting")) {
        output_progress(-1, "asking the hosts for their inventory");
        return;
    }
    if (!progress->introduced)
        print_estimate(acceptance);
    if (!progress->introduced && progress->is_new && follow->is_long)
        output_error("Ctrl-C cancels it. If this client is lost, it goes on: rdmabench watch %s %s",
                     follow->http->origin, reply_text(acceptance, "id", ""));
    progress->introduced = true;
    show_progress(progress, reply_get(acceptance, "progress"));
}

/* An earlier report is worth more than one of a run that tested nothing. */
static bool write_files(const struct invocation *invocation, struct http *http,
                        const json_t *acceptance)
{
    bool started = reply_get(acceptance, "started_at") && !accept_is_plan(acceptance);
    if (started || !accept_files_wanted(invocation))
        return accept_files_write(invocation, http, reply_text(acceptance, "id", ""));
    output_error("%s, so no file is written",
                 accept_is_plan(acceptance) ? "this is a dry run" : "the acceptance did not start");
    return true;
}

/* The files come first, since the terminal or the pipe may have gone. */
static int conclude(const struct invocation *invocation, struct http *http,
                    const json_t *acceptance, int status)
{
    bool written = write_files(invocation, http, acceptance);
    if (invocation_flag(invocation, "json"))
        output_json(acceptance);
    else
        accept_print(http, acceptance);
    if (!written)
        return STATUS_NO_ANSWER;
    bool planned = accept_is_plan(acceptance) && reply_is(acceptance, "state", "completed");
    return planned && status == STATUS_INCONCLUSIVE ? STATUS_OK : status;
}

int accept_follow(const struct invocation *invocation, struct http *http, const char *id)
{
    struct progress progress = {.is_new = !id, .heard_ns = clock_now_ns()};
    struct follow follow = {.http = http,
                            .collection = ACCEPTANCES_PATH,
                            .event = on_event,
                            .tick = on_tick,
                            .arg = &progress,
                            .is_long = !http_is_temporary()};
    bool ended = id ? follow_existing(&follow, id) : follow_new(&follow, invocation->body);
    int status = ended ? conclude(invocation, http, follow.document, follow_status(&follow))
                       : topology_files_report(invocation, http);
    if (!ended && follow.document)
        status = STATUS_NO_ANSWER;
    json_decref(follow.document);
    return status;
}

int accept_show(const struct invocation *invocation, struct http *http, const char *id)
{
    char path[HTTP_PATH_BYTES];
    follow_path(path, ACCEPTANCES_PATH, id, "");
    json_t *acceptance = http_get(http, path);
    int status = acceptance ? conclude(invocation, http, acceptance, status_of_verdict(acceptance))
                            : http_report(http);
    json_decref(acceptance);
    return status;
}
