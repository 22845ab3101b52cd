#include "follow.h"

#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "output.h"
#include "reply.h"

#define RECONNECT_US 200000
#define PATIENCE_MINUTES 30
#define RETRY_S 1

static atomic_int signalled;

static void on_signal(int number)
{
    signalled = number;
}

/* A second signal ends the program at once. One that is ignored, as under nohup, stays so. */
static void catch_signals(bool only_ctrl_c)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESETHAND | SA_RESTART};
    for (size_t i = 0; i < (only_ctrl_c ? 1 : ARRAY_LENGTH(numbers)); i++) {
        struct sigaction before;
        if (sigaction(numbers[i], NULL, &before) == 0 && before.sa_handler != SIG_IGN)
            sigaction(numbers[i], &action, NULL);
    }
}

void follow_path(char path[HTTP_PATH_BYTES], const char *collection, const char *id,
                 const char *tail)
{
    text_format(path, HTTP_PATH_BYTES, "%s/", collection);
    http_path_add(path, id);
    text_append(path, HTTP_PATH_BYTES, "%s", tail);
}

json_t *follow_find(struct http *http, const char *id, const char **collection)
{
    static const char *const collections[] = {TESTS_PATH, SWEEPS_PATH, ACCEPTANCES_PATH};
    for (size_t i = 0; i < ARRAY_LENGTH(collections); i++) {
        char path[HTTP_PATH_BYTES];
        follow_path(path, collections[i], id, "");
        json_t *found = http_get(http, path);
        if (found) {
            *collection = collections[i];
            return found;
        }
        /* While its history is down, a daemon cannot say that it has no such test. */
        if (strcmp(http->code, "not_found") != 0 && strcmp(http->code, "history_unavailable") != 0)
            return NULL;
    }
    if (strcmp(http->code, "not_found") == 0)
        text_format(http->error, sizeof http->error, "%s has no test, sweep or acceptance \"%s\"",
                    http->origin, id);
    return NULL;
}

static bool replace_document(struct follow *follow, json_t *document)
{
    if (document) {
        json_decref(follow->document);
        follow->document = document;
    }
    return document != NULL;
}

static void on_event(const char *name, json_t *data, void *arg)
{
    struct follow *follow = arg;
    if (strcmp(name, "state") == 0 || strcmp(name, "result") == 0)
        replace_document(follow, json_incref(data));
    if (follow->event)
        follow->event(follow, name, data);
}

static bool on_tick(void *arg)
{
    struct follow *follow = arg;
    if (signalled && !follow->interrupted) {
        char path[HTTP_PATH_BYTES];
        follow_path(path, follow->collection, reply_text(follow->document, "id", ""), "/cancel");
        follow->interrupted = signalled;
        /* A script that stops a perftest command takes the last line for a row. */
        if (!follow->tied || output_shows_progress())
            output_error("cancelling; interrupt again to leave without the result");
        json_t *reply = http_post(follow->http, path, NULL);
        if (!reply)
            http_report(follow->http);
        json_decref(reply);
    }
    if (follow->tick)
        follow->tick(follow);
    return !reply_is_finished(follow->document);
}

static bool fetch_again(struct follow *follow, const char *path)
{
    struct http *http = follow->http;
    int64_t deadline_ns = clock_now_ns() + NS_PER_S * 60 * PATIENCE_MINUTES;
    for (bool first = true; !replace_document(follow, http_get(http, path)); first = false) {
        if (!follow->is_long || signalled || http->status != STATUS_NO_ANSWER ||
            clock_now_ns() > deadline_ns)
            return false;
        if (first)
            output_error("%s; trying again for %d minutes", http->error, PATIENCE_MINUTES);
        sleep(RETRY_S);
    }
    return true;
}

static bool await_end(struct follow *follow)
{
    char own[HTTP_PATH_BYTES];
    char events[HTTP_PATH_BYTES];
    const char *id = reply_text(follow->document, "id", "");
    follow_path(own, follow->collection, id, "");
    follow_path(events, follow->collection, id, follow->tied ? "/events?tied=true" : "/events");

    if (follow->is_long) {
        (void)signal(SIGHUP, SIG_IGN);
        (void)signal(SIGPIPE, SIG_IGN);
    }

    /* A stream may be cut or refused while the daemon is well, so only a plain call decides. */
    bool answering = true;
    while (answering && on_tick(follow)) {
        struct sse sse = {.event = on_event, .arg = follow};
        http_stream(follow->http, events, NULL, &sse, on_tick);
        sse_free(&sse);
        if (reply_is_finished(follow->document))
            break;
        usleep(RECONNECT_US);
        answering = fetch_again(follow, own);
    }
    output_progress_clear();
    if (!answering)
        output_error("lost the daemon while waiting for %s", own);
    if (!answering && follow->is_long)
        output_error("it may still be running: rdmabench watch %s %s", follow->http->origin,
                     reply_text(follow->document, "id", ""));
    return answering;
}

bool follow_new(struct follow *follow, const json_t *body)
{
    catch_signals(follow->is_long);
    return replace_document(follow, http_post(follow->http, follow->collection, body)) &&
           await_end(follow);
}

bool follow_existing(struct follow *follow, const char *id)
{
    char path[HTTP_PATH_BYTES];
    follow_path(path, follow->collection, id, "");
    return replace_document(follow, http_get(follow->http, path)) && await_end(follow);
}

bool follow_is_interrupted(void)
{
    return signalled != 0;
}

int follow_status(const struct follow *follow)
{
    return follow->interrupted ? STATUS_INTERRUPTED : status_of_verdict(follow->document);
}
