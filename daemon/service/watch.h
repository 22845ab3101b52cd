/* Noticing that the files of a config have changed, where nobody sends a signal.
 *
 * It looks, since inotify sees nothing on a shared file system, and its instances are often used up
 * on a Kubernetes node. */
#pragma once

#include "base/config.h"
#include "base/offload.h"
#include "base/timer.h"

/* Main thread only. Its members are watch.c's. */
struct watch {
    struct offload *offload;
    void (*changed)(void *arg);
    void *arg;
    const struct config *config; /* in force; NULL when nothing is watched */
    struct timer timer;
    struct job job;
    const struct config *looked_at; /* while the job is under way */
    uint64_t stamp;                 /* the job's result */
    uint64_t seen;                  /* at the look before */
    unsigned same_looks;            /* since then */
    bool is_owed;                   /* `changed` has run, and no config has come of it */
};

/* Whether the config's files are to be watched. It blocks; any thread. */
bool watch_is_wanted(const struct config *config);

/* A digest of those files as they are now, and never 0. It blocks; any thread. */
uint64_t watch_stamp(const struct config *config);

/* `changed` runs once the files differ from the config's `files_stamp` and have come to rest, and
 * ever more rarely until watch_set_config follows. */
void watch_init(struct watch *watch, struct event_base *base, struct offload *offload,
                void (*changed)(void *arg), void *arg);

/* NULL, or a config without a `files_stamp`, ends the watching. */
void watch_set_config(struct watch *watch, const struct config *config);
