#include "api/fleet_watch.h"

#include <stdlib.h>
#include <string.h>

#include "base/timer.h"
#include "base/wire_values.h"
#include "fleet/membership.h"
#include "localize/suspects.h"

/* A larger fleet is gathered less often. */
#define PAUSE_NS NS_PER_S
#define PAUSE_FOR_EACH_HOST_NS (4 * NS_PER_MS)
#define FIGURES_PERIOD_NS (10 * NS_PER_S)

struct fleet_watcher {
    LIST_ENTRY(fleet_watcher) link;
    struct fleet_watch *watch;
    struct exchange *exchange;
    bool streams;
    bool has_state;
};

/* It exists while it has watchers. */
struct fleet_watch {
    struct api *api;
    LIST_HEAD(, fleet_watcher) watchers;
    struct fleet_query *query;
    struct timer pause;
    json_t *outline;  /* of the last state that was sent */
    json_t *suspects; /* by id: those that were announced and have not cleared */
    int64_t sent_ns;
};

static void free_if_unwatched(struct fleet_watch *watch)
{
    if (!LIST_EMPTY(&watch->watchers))
        return;
    if (watch->query)
        fleet_query_cancel(watch->query);
    timer_stop(&watch->pause);
    json_decref(watch->outline);
    json_decref(watch->suspects);
    watch->api->fleet_watch = NULL;
    free(watch);
}

/* Returns its exchange, which is still owed its reply. */
static struct exchange *release(struct fleet_watcher *watcher)
{
    struct exchange *exchange = watcher->exchange;
    LIST_REMOVE(watcher, link);
    free(watcher);
    return exchange;
}

static void on_left(void *arg)
{
    struct fleet_watcher *watcher = arg;
    struct fleet_watch *watch = watcher->watch;
    if (watcher->streams)
        exchange_stream_end(release(watcher));
    else
        exchange_refuse_with(release(watcher), 503, "unavailable", "The request was given up.");
    free_if_unwatched(watch);
}

static void announce(struct fleet_watch *watch, const char *event, json_t *suspect)
{
    struct fleet_watcher *watcher;
    LIST_FOREACH (watcher, &watch->watchers, link)
        if (watcher->has_state)
            exchange_stream_send(watcher->exchange, event, suspect, false);
}

/* A suspect whose host has fallen silent, or that another has replaced, has not cleared. */
static bool all_are_ok(const json_t *suspect, const json_t *statuses)
{
    json_t *end;
    size_t index;
    json_array_foreach (json_object_get(suspect, "endpoints"), index, end) {
        char key[HOSTLIST_NAME_BYTES + PORT_NAME_BYTES + 16];
        text_format(key, sizeof key, "%s %s %d", wire_text(end, "host"), wire_text(end, "device"),
                    (int)json_integer_value(json_object_get(end, "port")));
        if (strcmp(wire_text(statuses, key), "ok") != 0)
            return false;
    }
    return true;
}

/* All of the document that is not a figure: the status of each host and port, and the suspects. */
static json_t *outline_of(const json_t *document)
{
    json_t *outline = json_object();
    json_t *item;
    size_t index;
    json_array_foreach (json_object_get(document, "hosts"), index, item) {
        json_t *port;
        size_t place;
        json_object_set(outline, wire_text(item, "host"), json_object_get(item, "status"));
        json_array_foreach (json_object_get(item, "ports"), place, port) {
            char key[HOSTLIST_NAME_BYTES + PORT_NAME_BYTES + 16];
            text_format(key, sizeof key, "%s %s %d", wire_text(item, "host"),
                        wire_text(port, "device"),
                        (int)json_integer_value(json_object_get(port, "port")));
            json_object_set(outline, key, json_object_get(port, "status"));
        }
    }
    json_array_foreach (json_object_get(document, "suspects"), index, item)
        json_object_set_new(
            outline, wire_text(item, "id"),
            json_pack("[ss]", wire_text(item, "scope"), wire_text(item, "direction")));
    return outline;
}

static void announce_changes(struct fleet_watch *watch, const json_t *document,
                             const json_t *outline)
{
    const char *id;
    json_t *suspect;
    void *next;
    size_t index;
    json_object_foreach_safe (watch->suspects, next, id, suspect) {
        if (json_object_get(outline, id))
            continue;
        bool has_cleared = all_are_ok(suspect, outline);
        if (has_cleared)
            announce(watch, "cleared", suspect);
        if (has_cleared || json_object_size(watch->suspects) > (size_t)2 * SUSPECTS_MAX)
            json_object_del(watch->suspects, id);
    }
    json_array_foreach (json_object_get(document, "suspects"), index, suspect) {
        if (!json_object_get(watch->suspects, wire_text(suspect, "id")))
            announce(watch, "suspect", suspect);
        json_object_set(watch->suspects, wire_text(suspect, "id"), suspect);
    }
}

static void stream(struct fleet_watch *watch, json_t *document)
{
    struct fleet_watcher *watcher;
    json_t *outline = outline_of(document);
    bool is_news = !json_equal(outline, watch->outline) ||
                   clock_now_ns() - watch->sent_ns >= FIGURES_PERIOD_NS;
    announce_changes(watch, document, outline);
    LIST_FOREACH (watcher, &watch->watchers, link) {
        if (is_news || !watcher->has_state)
            exchange_stream_send(watcher->exchange, "state", document, !watcher->has_state);
        watcher->has_state = true;
    }
    watch->sent_ns = is_news ? clock_now_ns() : watch->sent_ns;
    json_decref(watch->outline);
    watch->outline = outline;
}

static void on_gathered(json_t *document, const struct problem *problem, void *arg)
{
    struct fleet_watch *watch = arg;
    int64_t hosts = (int64_t)membership_current(watch->api->membership)->names.count;
    watch->query = NULL;
    for (struct fleet_watcher *next = LIST_FIRST(&watch->watchers), *watcher; (watcher = next);) {
        next = LIST_NEXT(watcher, link);
        if (!watcher->streams)
            exchange_reply_read(document, problem, release(watcher));
    }
    if (document && !LIST_EMPTY(&watch->watchers))
        stream(watch, document);
    timer_start(&watch->pause, PAUSE_NS + hosts * PAUSE_FOR_EACH_HOST_NS);
    free_if_unwatched(watch);
}

static void gather(void *arg)
{
    struct fleet_watch *watch = arg;
    struct problem problem;
    if (watch->query)
        return;
    timer_stop(&watch->pause);
    watch->query =
        fleet_ask_status(&watch->api->fleet, watch->api->runs.config, on_gathered, watch);
    if (!watch->query && !problem_no_memory(&problem))
        on_gathered(NULL, &problem, watch);
}

void fleet_watch_add(struct api *api, struct exchange *exchange, bool streams)
{
    struct problem problem;
    if (!api->fleet_watch && (api->fleet_watch = calloc(1, sizeof *api->fleet_watch))) {
        api->fleet_watch->api = api;
        api->fleet_watch->suspects = json_object();
        timer_init(&api->fleet_watch->pause, api->base, gather, api->fleet_watch);
    }
    struct fleet_watch *watch = api->fleet_watch;
    struct fleet_watcher *watcher = watch ? malloc(sizeof *watcher) : NULL;
    problem_no_memory(&problem);
    if (watcher && exchange_hold_reader(exchange, on_left, watcher, &problem)) {
        *watcher = (struct fleet_watcher){.watch = watch, .exchange = exchange, .streams = streams};
        LIST_INSERT_HEAD(&watch->watchers, watcher, link);
        gather(watch);
        return;
    }
    free(watcher);
    exchange_refuse(exchange, &problem);
    if (watch)
        free_if_unwatched(watch);
}
