/* rdmabench fleet: what the mesh says of the whole fleet, now, as it changes, or in the past. */
#include "fleet.h"
#include "http.h"
#include "local_time.h"
#include "reply.h"

static const struct flag fleet_flags[] = {
    {"watch", NULL, "Go on, and print each change with its time, until Ctrl-C"},
    {"since", "AGE", "List the suspects of this long, such as 12h, or since a local date or time"},
    {0},
};

/* The worst that was seen. A history with holes cannot say that all was well. */
static enum plugin_status status_of_history(const json_t *history)
{
    enum plugin_status status =
        json_array_size(reply_get(history, "unanswered")) ? PLUGIN_UNKNOWN : PLUGIN_OK;
    size_t index = 0;
    json_t *suspect = NULL;
    json_array_foreach (reply_get(history, "suspects"), index, suspect) {
        if (reply_is(suspect, "severity", "critical"))
            return PLUGIN_CRITICAL;
        status = PLUGIN_WARNING;
    }
    return status;
}

static int show(struct http *http, const char *since, bool json)
{
    char path[HTTP_PATH_BYTES];
    char zoned[CLOCK_TEXT_BYTES];
    text_copy(path, sizeof path, since ? "/v1/fleet/history" : "/v1/fleet");
    http_path_query(path, "since", local_time_read(since, zoned));
    json_t *reply = http_get(http, path);
    if (!reply) {
        http_report(http);
        return PLUGIN_UNKNOWN;
    }
    if (json)
        output_json(reply);
    else
        (since ? fleet_print_history : fleet_print_report)(reply);
    enum plugin_status status = since ? status_of_history(reply) : plugin_status_of(reply);
    json_decref(reply);
    return (int)status;
}

static int run_fleet(struct invocation *invocation)
{
    struct http http;
    const char *host = invocation->arguments[0] ? invocation->arguments[0] : http_own_host();
    const char *since = invocation_flag(invocation, "since");
    bool watch = invocation_flag(invocation, "watch");
    bool json = invocation_flag(invocation, "json");
    if (watch && since)
        output_error("give --watch or --since, not both");
    else if (!http_open_for(&http, host, invocation))
        http_report(&http);
    else if (watch)
        fleet_watch(&http, json);
    else
        return show(&http, since, json);
    return PLUGIN_UNKNOWN;
}

/* STATUS_USAGE would read as critical. */
static int refuse_usage(int argc, char **argv)
{
    (void)argc;
    (void)argv;
    return PLUGIN_UNKNOWN;
}

const struct command command_fleet = {
    "fleet",
    "[HOST]",
    0,
    1,
    "Show the fleet's suspects, and its hosts by rails",
    fleet_flags,
    .refuse_usage = refuse_usage,
    .run = run_fleet,
};
