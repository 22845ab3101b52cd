/* rdmabench sweep */
#include <string.h>

#include "coordinator.h"
#include "follow.h"
#include "output.h"
#include "reply.h"
#include "request/request.h"
#include "sweep.h"
#include "sweep/fields.h"
#include "topology_files.h"

/* From "a=b,c=d". */
static bool split_pairs(json_t *body)
{
    const char *text = reply_text(body, "pairs", NULL);
    if (!text)
        return true;
    json_t *pairs = json_array();
    for (size_t length; *(text += strspn(text, ", ")); text += length) {
        length = strcspn(text, ", ");
        size_t first = strcspn(text, "=");
        if (first >= length) {
            json_decref(pairs);
            return output_error(
                "--pairs takes FROM=TO, with commas between: node1=node2,node3=node4");
        }
        json_array_append_new(
            pairs, json_pack("[s% s%]", text, first, text + first + 1, length - first - 1));
    }
    return json_object_set_new(body, "pairs", pairs) == 0;
}

static bool read_baseline_file(struct invocation *invocation)
{
    const char *path = invocation_flag(invocation, "baseline-file");
    if (!path)
        return true;
    json_t *sweep = reply_load(path);
    if (!sweep)
        return false;
    json_t *summary = reply_get(sweep, "summary") ? reply_get(sweep, "summary") : sweep;
    json_object_del(summary, "incast");
    json_t *more = json_pack("{s{sO}}", "expect", "baseline", summary);
    json_object_update_recursive(invocation->body, more);
    json_decref(more);
    json_decref(sweep);
    return true;
}

static void on_event(struct follow *follow, const char *name, json_t *data)
{
    if (strcmp(name, "progress") == 0)
        json_object_set(follow->document, "progress", data);
}

static void show_collective(const json_t *progress, double repeats)
{
    double round = reply_number(progress, "round");
    double sizes = reply_number(progress, "collective.sizes");
    double done = reply_number(progress, "collective.sizes_done");
    double ratio = (round - 1 + done / sizes) / repeats;
    if (reply_is(progress, "collective.step", "queued"))
        output_progress(ratio, "waiting for the ports");
    else if (reply_is(progress, "collective.step", "connecting"))
        output_progress(ratio, "connecting the ranks");
    else
        output_progress(ratio, "run %.0f of %.0f, %.0f of %.0f sizes done", round, repeats, done,
                        sizes);
}

static void on_tick(struct follow *follow)
{
    const json_t *progress = reply_get(follow->document, "progress");
    double links = reply_number(progress, "links");
    double done = reply_number(progress, "links_done");
    if (!(links > 0))
        output_progress(-1, "asking the hosts for their ports");
    else if (reply_is(progress, "phase", "retests"))
        output_progress(1, "retesting suspects: %.0f tests so far",
                        reply_number(progress, "retests"));
    else if (reply_get(progress, "collective"))
        show_collective(progress, reply_number(follow->document, "request.repeat"));
    else
        output_progress(done / links, "round %.0f of %.0f, %.0f of %.0f links",
                        reply_number(progress, "round"), reply_number(progress, "rounds"), done,
                        links);
}

static bool print(const struct invocation *invocation, struct http *http, json_t *sweep)
{
    if (invocation_flag(invocation, "json"))
        return sweep_print_json(http, sweep);
    if (invocation_flag(invocation, "csv"))
        return sweep_print_csv(http, sweep);
    sweep_print_report(http, sweep);
    return true;
}

/* A dry run has no verdict to exit by. */
static int unless_plan(const json_t *sweep, int status)
{
    return status == STATUS_INCONCLUSIVE && reply_get(sweep, "plan") ? STATUS_OK : status;
}

int sweep_show(const struct invocation *invocation, struct http *http, const char *id)
{
    char path[HTTP_PATH_BYTES];
    follow_path(path, SWEEPS_PATH, id, "");
    json_t *sweep = http_get(http, path);
    int status = sweep && print(invocation, http, sweep)
                     ? unless_plan(sweep, status_of_verdict(sweep))
                     : http_report(http);
    json_decref(sweep);
    return status;
}

int sweep_follow(const struct invocation *invocation, struct http *http, const char *id)
{
    struct follow follow = {
        .http = http, .collection = SWEEPS_PATH, .event = on_event, .tick = on_tick};
    bool ended = id ? follow_existing(&follow, id) : follow_new(&follow, invocation->body);
    int status = ended && print(invocation, http, follow.document)
                     ? unless_plan(follow.document, follow_status(&follow))
                     : topology_files_report(invocation, http);
    json_decref(follow.document);
    return status;
}

static bool check_flags(const struct invocation *invocation)
{
    if (invocation_flag(invocation, "csv") && invocation_flag(invocation, "json"))
        return output_error("choose one of --csv and --json");
    return !invocation_flag(invocation, "id") ||
           (json_object_size(invocation->body) == 0 && !invocation_flag(invocation, "detach")) ||
           output_error("--id shows a sweep that exists, so it takes no settings");
}

static int run(struct invocation *invocation)
{
    struct hostlist hosts = {0};
    struct http http;
    bool needs_hosts = !reply_get(invocation->body, "pairs") &&
                       !reply_get(invocation->body, "failed_links_of") &&
                       !reply_get(invocation->body, "resume") && !invocation_flag(invocation, "id");
    int status = STATUS_USAGE;
    if (topology_files_read(invocation) && check_flags(invocation) &&
        coordinator_gather_hosts(invocation, needs_hosts, &hosts) &&
        split_pairs(invocation->body) && read_baseline_file(invocation)) {
        if (!coordinator_open(&http, invocation, &hosts))
            status = http_report(&http);
        else if (invocation_flag(invocation, "detach"))
            status = coordinator_detach(invocation, &http, SWEEPS_PATH);
        else
            status = sweep_follow(invocation, &http, invocation_flag(invocation, "id"));
    }
    hostlist_free(&hosts);
    return status;
}

static const struct flag flags[] = {
    {HOSTFILE_FLAG},
    {TOPOLOGY_FLAG},
    {VIA_FLAG},
    {FLEET_TIMEOUT_FLAG},
    {"baseline-file", "FILE", "Compare with a sweep that --json wrote"},
    {"csv", NULL, "Print every link as CSV"},
    {"detach", NULL, "Print the sweep's id, and do not wait for it"},
    {"id", "ID", "Follow or show this sweep, and start none"},
    {0},
};

const struct command command_sweep = {
    "sweep",
    "[HOSTS]",
    0,
    1,
    "Test a fleet, and name the bad parts",
    flags,
    .tables = {{sweep_fields, NULL, {"hosts", "test", "topology"}},
               {request_fields, "test", {"peer"}}},
    .run = run,
};
