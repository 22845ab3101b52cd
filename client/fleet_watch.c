/* Following the fleet. Changes are found by comparing whole states, so none is missed for good
 * when events are dropped or the stream breaks. */
#include <string.h>
#include <unistd.h>

#include "fleet.h"
#include "http_error.h"
#include "local_time.h"
#include "reply.h"
#include "suspect.h"

#define RECONNECT_US 500000
/* Past this many hosts in one change, such as when a rail fails, the status line has the count. */
#define MAX_HOST_LINES 20

struct watch {
    bool json;
    bool connected;
    json_t *fleet;    /* the latest state; NULL before the first */
    json_t *suspects; /* by id: those that were printed and have not ended */
};

static void begin_line(enum style style, const char *word)
{
    char now[CLOCK_TEXT_BYTES];
    char local[CLOCK_TEXT_BYTES];
    clock_format(clock_wall_ms(), now);
    output_print(STYLE_DIM, "%s  ", local_time_show(now, local));
    output_print(style, "%-10s", word);
}

/* An array's items by their member `key`. A new reference. */
static json_t *index_by(const json_t *items, const char *key)
{
    json_t *index = json_object();
    for (size_t i = 0; i < json_array_size(items); i++)
        json_object_set(index, reply_text(json_array_get(items, i), key, ""),
                        json_array_get(items, i));
    return index;
}

static bool differ(const json_t *before, const json_t *after, const char *member)
{
    return !reply_is(before, member, reply_text(after, member, ""));
}

static bool print_suspect_changes(json_t *before, json_t *after)
{
    bool any = false;
    const char *id = NULL;
    json_t *suspect = NULL;
    json_object_foreach (before, id, suspect) {
        if (json_object_get(after, id))
            continue;
        any = true;
        begin_line(STYLE_PLAIN, "unlisted");
        fleet_print_suspect_name(suspect);
    }
    json_object_foreach (after, id, suspect) {
        const json_t *earlier = json_object_get(before, id);
        if (!differ(earlier, suspect, "severity") && !differ(earlier, suspect, "reason") &&
            !differ(earlier, suspect, "direction"))
            continue;
        any = true;
        const char *severity = reply_text(suspect, "severity", "?");
        begin_line(fleet_style(severity), severity);
        fleet_print_suspect_name(suspect);
        output_print(STYLE_PLAIN, "  %s\n", reply_text(suspect, "evidence.detail", ""));
        suspect_print_places(suspect, 2);
    }
    return any;
}

static bool print_host_changes(const json_t *before, const json_t *after)
{
    json_t *earlier = index_by(reply_get(before, "hosts"), "host");
    size_t changed = 0;
    size_t index = 0;
    json_t *host = NULL;
    json_array_foreach (reply_get(after, "hosts"), index, host) {
        const char *name = reply_text(host, "host", "");
        const char *status = reply_text(host, "status", "?");
        if (!differ(json_object_get(earlier, name), host, "status") || ++changed > MAX_HOST_LINES)
            continue;
        /* A suspect's own line has said why a host is bad. */
        const char *why = strcmp(status, "unknown") == 0 ? reply_text(host, "detail", "") : "";
        begin_line(fleet_style(status), status);
        output_print(STYLE_PLAIN, "host %s%s%s\n", name, *why ? ": " : "", why);
    }
    json_decref(earlier);
    return changed > 0;
}

static void print_state(const struct watch *watch, const json_t *fleet, json_t *suspects)
{
    if (!watch->fleet) {
        fleet_print_report(fleet);
        output_print(STYLE_PLAIN, "\n");
        return;
    }
    if (!watch->connected) {
        begin_line(STYLE_GOOD, "online");
        output_print(STYLE_PLAIN, "the daemon answers again\n");
    }
    bool changed = print_suspect_changes(watch->suspects, suspects);
    changed |= json_object_size(suspects) != json_array_size(reply_get(watch->fleet, "suspects"));
    changed |= print_host_changes(watch->fleet, fleet);
    if (changed || !watch->connected || differ(watch->fleet, fleet, "status")) {
        begin_line(STYLE_BOLD, "fleet");
        fleet_print_status(fleet);
    }
}

static void take_state(struct watch *watch, json_t *fleet)
{
    json_t *suspects = index_by(reply_get(fleet, "suspects"), "id");
    if (!watch->json)
        print_state(watch, fleet, suspects);
    json_decref(watch->suspects);
    json_decref(watch->fleet);
    watch->suspects = suspects;
    watch->fleet = json_incref(fleet);
    watch->connected = true;
}

static void print_event(const char *name, json_t *data)
{
    char now[CLOCK_TEXT_BYTES];
    clock_format(clock_wall_ms(), now);
    json_t *line = json_pack("{ss ss sO}", "time", now, "event", name, "data", data);
    output_json_line(line);
    json_decref(line);
}

static void on_event(const char *name, json_t *data, void *arg)
{
    struct watch *watch = arg;
    if (watch->json)
        print_event(name, data);
    if (strcmp(name, "state") == 0) {
        take_state(watch, data);
    } else if (strcmp(name, "cleared") == 0 && !watch->json) {
        json_object_del(watch->suspects, reply_text(data, "id", ""));
        begin_line(STYLE_GOOD, "cleared");
        fleet_print_suspect_name(data);
    }
}

/* libcurl ignores SIGPIPE while it runs, so a reader that has gone shows only as an error. */
static bool output_works(void *arg)
{
    (void)arg;
    return fflush(stdout) == 0 && !ferror(stdout);
}

static void print_offline(const struct watch *watch, const char *why)
{
    if (watch->json) {
        json_t *data = json_pack("{ss}", "detail", why);
        print_event("offline", data);
        json_decref(data);
    } else {
        begin_line(STYLE_WARNING, "offline");
        output_print(STYLE_PLAIN, "trying again: %s\n", why);
    }
}

void fleet_watch(struct http *http, bool json)
{
    struct watch watch = {.json = json};
    char told[sizeof http->code] = "";
    while (output_works(NULL)) {
        struct sse sse = {.event = on_event, .arg = &watch};
        if (http_stream(http, "/v1/fleet/events", NULL, &sse, output_works))
            http_error(http, STATUS_NO_ANSWER, "", "%s ended the stream", http->origin);
        sse_free(&sse);
        if (!watch.fleet) {
            http_report(http);
            break;
        }
        /* A daemon that came back and refuses, as with a new token, is news too. */
        if (watch.connected || strcmp(told, http->code) != 0)
            print_offline(&watch, http->error);
        text_copy(told, sizeof told, http->code);
        watch.connected = false;
        if (output_works(NULL))
            usleep(RECONNECT_US);
    }
    json_decref(watch.suspects);
    json_decref(watch.fleet);
}
