#include "peer/transfers.h"

#include <event2/event.h>
#include <stdlib.h>
#include <sys/queue.h>

#include "base/clock.h"

/* Each idle connection costs the other daemon memory and a descriptor too. */
#define CACHED_CONNECTIONS 64L

struct watch {
    LIST_ENTRY(watch) link;
    struct event *event;
};

struct transfers {
    int references;
    struct event_base *base;
    CURLM *multi;
    struct event *timer;
    transfers_done_fn *done;
    LIST_HEAD(, watch) watches;
};

static void drive(evutil_socket_t fd, short what, void *arg)
{
    struct transfers *transfers = transfers_ref(arg);
    int ready = (what & EV_READ ? CURL_CSELECT_IN : 0) | (what & EV_WRITE ? CURL_CSELECT_OUT : 0);
    int count;
    curl_multi_socket_action(transfers->multi, ready ? fd : CURL_SOCKET_TIMEOUT, ready, &count);

    for (CURLMsg *message; (message = curl_multi_info_read(transfers->multi, &count));) {
        if (message->msg != CURLMSG_DONE)
            continue;
        CURLcode result = message->data.result;
        char *owner = NULL;
        curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &owner);
        transfers_stop(transfers, message->easy_handle);
        transfers->done(owner, result);
    }
    transfers_unref(transfers);
}

static void watch_free(struct watch *watch)
{
    LIST_REMOVE(watch, link);
    if (watch->event)
        event_free(watch->event);
    free(watch);
}

/* A socket that cannot be watched costs its own transfer a timeout; failing here would end all. */
static int watch_socket(CURL *handle, curl_socket_t fd, int what, void *arg, void *old_watch)
{
    (void)handle;
    struct transfers *transfers = arg;
    if (old_watch)
        watch_free(old_watch);
    struct watch *watch = what == CURL_POLL_REMOVE ? NULL : malloc(sizeof *watch);
    if (watch) {
        int events = (what & CURL_POLL_IN ? EV_READ : 0) | (what & CURL_POLL_OUT ? EV_WRITE : 0);
        LIST_INSERT_HEAD(&transfers->watches, watch, link);
        watch->event =
            event_new(transfers->base, fd, (short)(events | EV_PERSIST), drive, transfers);
        if (watch->event)
            event_add(watch->event, NULL);
    }
    curl_multi_assign(transfers->multi, fd, watch);
    return 0;
}

static int set_timer(CURLM *multi, long timeout_ms, void *arg)
{
    (void)multi;
    struct transfers *transfers = arg;
    struct timeval delay = clock_timeval(timeout_ms * NS_PER_MS);
    if (timeout_ms < 0)
        event_del(transfers->timer);
    else
        event_add(transfers->timer, &delay);
    return 0;
}

struct transfers *transfers_new(struct event_base *base, transfers_done_fn *done)
{
    struct transfers *transfers = malloc(sizeof *transfers);
    if (!transfers)
        return NULL;
    *transfers = (struct transfers){
        .references = 1,
        .base = base,
        .multi = curl_multi_init(),
        .timer = evtimer_new(base, drive, transfers),
        .done = done,
    };
    if (!transfers->multi || !transfers->timer) {
        transfers_unref(transfers);
        return NULL;
    }
    curl_multi_setopt(transfers->multi, CURLMOPT_SOCKETFUNCTION, watch_socket);
    curl_multi_setopt(transfers->multi, CURLMOPT_SOCKETDATA, transfers);
    curl_multi_setopt(transfers->multi, CURLMOPT_TIMERFUNCTION, set_timer);
    curl_multi_setopt(transfers->multi, CURLMOPT_TIMERDATA, transfers);
    curl_multi_setopt(transfers->multi, CURLMOPT_MAXCONNECTS, CACHED_CONNECTIONS);
    curl_multi_setopt(transfers->multi, CURLMOPT_PIPELINING, CURLPIPE_NOTHING);
    return transfers;
}

struct transfers *transfers_ref(struct transfers *transfers)
{
    transfers->references++;
    return transfers;
}

void transfers_unref(struct transfers *transfers)
{
    if (!transfers || --transfers->references > 0)
        return;
    /* libcurl may be watching connections that it is closing, and does not always take that back.
     */
    curl_multi_setopt(transfers->multi, CURLMOPT_SOCKETFUNCTION, NULL);
    for (struct watch *next = LIST_FIRST(&transfers->watches), *watch; (watch = next);) {
        next = LIST_NEXT(watch, link);
        watch_free(watch);
    }
    curl_multi_cleanup(transfers->multi);
    if (transfers->timer)
        event_free(transfers->timer);
    free(transfers);
}

bool transfers_start(struct transfers *transfers, CURL *handle)
{
    return curl_multi_add_handle(transfers->multi, handle) == CURLM_OK;
}

void transfers_stop(struct transfers *transfers, CURL *handle)
{
    curl_multi_remove_handle(transfers->multi, handle);
}
