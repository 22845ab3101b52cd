/* Following a test, a sweep or an acceptance to its end. */
#pragma once

#include "http.h"

/* Set the first seven members, of which the callbacks may be NULL, and zero the rest. */
struct follow {
    struct http *http;
    const char *collection; /* such as "/v1/tests" */
    void (*event)(struct follow *follow, const char *name, json_t *data);
    void (*tick)(struct follow *follow); /* several times a second, to draw progress */
    void *arg;
    /* It may last for hours. So only Ctrl-C cancels it, the client goes on without its terminal,
     * and a daemon that stops answering is waited for. */
    bool is_long;
    bool tied; /* the daemon cancels it when this process ends, however that happens */

    json_t *document; /* the latest; the caller releases it, also after a failure */
    int interrupted;  /* the signal that cancelled it, or 0 */
};

/* Starts one from `body` and waits for its end. Ctrl-C, SIGTERM and SIGHUP cancel it, and what was
 * measured still arrives. False when `http` says why. */
bool follow_new(struct follow *follow, const json_t *body);

/* Waits for the end of one that exists. A signal leaves it running. */
bool follow_existing(struct follow *follow, const char *id);

/* The exit status once either has succeeded. */
int follow_status(const struct follow *follow);

/* "COLLECTION/ID" and `tail`. */
void follow_path(char path[HTTP_PATH_BYTES], const char *collection, const char *id,
                 const char *tail);

/* The test, sweep or acceptance with this id, a new reference, and its collection. NULL when `http`
 * says why not. */
json_t *follow_find(struct http *http, const char *id, const char **collection);

/* Whether a signal has asked for a cancellation. Any thread. */
bool follow_is_interrupted(void);
