/* rdmabench sweep */
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/textfile.h"
#include "follow.h"
#include "hostfile.h"
#include "output.h"
#include "reply.h"
#include "request/request.h"
#include "sweep.h"
#include "sweep/fields.h"
#include "topology_files.h"

#define SEARCH_NS (30 * NS_PER_S)
#define PROBE_TIMEOUT_MS 3000

static bool read_host_file(struct hostlist *hosts, const char *path)
{
    char error[256];
    char *text = textfile_read(strcmp(path, "-") == 0 ? "/dev/stdin" : path, error, sizeof error);
    bool read = text && hostfile_read(hosts, text);
    if (!read)
        output_error("%s: %s", path, text ? hosts->error : error);
    free(text);
    return read && (hosts->count > 0 || output_error("%s names no host", path));
}

/* A lone list goes to the daemon as it was written, so that the result shows it that way. */
static bool gather_hosts(struct invocation *invocation, struct hostlist *hosts)
{
    const char *list = invocation->arguments[0];
    const char *file = invocation_flag(invocation, "hostfile");
    bool needed = !reply_get(invocation->body, "pairs") &&
                  !reply_get(invocation->body, "failed_links_of") &&
                  !reply_get(invocation->body, "resume") && !invocation_flag(invocation, "id");
    if (!list && !file && needed && !(list = getenv("SLURM_JOB_NODELIST")))
        return output_error("no hosts: give a list such as node[01-16], or --hostfile, or run this "
                            "inside a Slurm job");
    if (list && !hostlist_add(hosts, list))
        return output_error("the host list is refused: %s", hosts->error);
    if (file && !read_host_file(hosts, file))
        return false;
    if (list && !file)
        json_object_set_new(invocation->body, "hosts", json_string(list));
    if (file)
        json_object_set_new(invocation->body, "hosts", json_array());
    for (size_t i = 0; file && i < hosts->count; i++)
        json_array_append_new(reply_get(invocation->body, "hosts"), json_string(hosts->names[i]));
    return true;
}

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

static bool answers(struct http *http)
{
    struct http probe = *http;
    probe.timeout_ms = PROBE_TIMEOUT_MS;
    json_t *reply = http_get(&probe, "/healthz");
    json_decref(reply);
    return reply != NULL;
}

/* Any host can run a sweep, so dead ones at the start of the list need not stop it. */
static bool open_coordinator(struct http *http, const struct invocation *invocation,
                             const struct hostlist *hosts)
{
    const char *named = invocation_flag(invocation, "via");
    const char *own = getenv("RDMABENCH_HOST");
    const json_t *first_pair = json_array_get(reply_get(invocation->body, "pairs"), 0);
    if (!named && !(own && *own)) {
        int64_t deadline_ns = clock_now_ns() + SEARCH_NS;
        for (size_t i = 0; i < hosts->count && clock_now_ns() < deadline_ns; i++)
            if (http_open_for(http, hosts->names[i], invocation) && answers(http))
                return true;
        named = hosts->count ? hosts->names[0] : json_string_value(json_array_get(first_pair, 0));
    }
    return http_open_for(http, named ? named : http_own_host(), invocation);
}

static void on_event(struct follow *follow, const char *name, json_t *data)
{
    if (strcmp(name, "progress") == 0)
        json_object_set(follow->document, "progress", data);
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
    struct follow follow = {http, SWEEPS_PATH, on_event, on_tick, NULL, NULL, false};
    bool ended = id ? follow_existing(&follow, id) : follow_new(&follow, invocation->body);
    int status = ended && print(invocation, http, follow.document)
                     ? unless_plan(follow.document, follow_status(&follow))
                     : topology_files_report(invocation, http);
    json_decref(follow.document);
    return status;
}

static int start_detached(const struct invocation *invocation, struct http *http)
{
    json_t *sweep = http_post(http, SWEEPS_PATH, invocation->body);
    if (!sweep)
        return topology_files_report(invocation, http);
    if (invocation_flag(invocation, "json"))
        output_json(sweep);
    else
        output_print(STYLE_PLAIN, "%s\n", reply_text(sweep, "id", ""));
    output_error("to follow it: rdmabench watch %s %s", http->origin, reply_text(sweep, "id", ""));
    json_decref(sweep);
    return STATUS_OK;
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
    int status = STATUS_USAGE;
    if (topology_files_read(invocation) && check_flags(invocation) &&
        gather_hosts(invocation, &hosts) && split_pairs(invocation->body) &&
        read_baseline_file(invocation)) {
        if (!open_coordinator(&http, invocation, &hosts))
            status = http_report(&http);
        else if (invocation_flag(invocation, "detach"))
            status = start_detached(invocation, &http);
        else
            status = sweep_follow(invocation, &http, invocation_flag(invocation, "id"));
    }
    hostlist_free(&hosts);
    return status;
}

static const struct flag flags[] = {
    {"hostfile", "FILE", "Read hosts from this file, one a line; - is standard input"},
    {"topology", "FILE",
     "A map of the fabric: ibnetdiscover's or dump_fts's output, Slurm's topology, or a cabling "
     "plan in CSV; give it again for a further file"},
    {"via", "HOST",
     "The daemon that runs the sweep; by default the first host that answers, of those tried in 30 "
     "s"},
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
