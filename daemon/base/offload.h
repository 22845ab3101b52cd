/* A thread that runs blocking jobs, one after another, for an event loop that must not block. */
#pragma once

#include <pthread.h>

#include "base/mailbox.h"

struct offload;

/* Embed one in the job's data. It belongs to the offload until `done` is called. */
struct job {
    struct mail mail;
    struct job *next;
    void (*work)(struct job *job); /* on the offload's thread */
    void (*done)(struct job *job); /* then on the loop */
};

/* Results go to `replies`, which must outlive it. NULL and errno when no thread can be started. */
struct offload *offload_new(struct mailbox *replies, const char *thread_name);

/* Finishes the queued jobs and joins the thread, so it is instant once every `done` was called. */
void offload_free(struct offload *offload);

void offload_submit(struct offload *offload, struct job *job, void (*work)(struct job *job),
                    void (*done)(struct job *job));

/* For what only readers wait for: the job runs when none from offload_submit is waiting. */
void offload_submit_low(struct offload *offload, struct job *job, void (*work)(struct job *job),
                        void (*done)(struct job *job));

/* pthread_create with a name, a modest stack and every signal blocked. Returns an errno value. */
int offload_spawn(pthread_t *thread, const char *name, void *(*run)(void *), void *arg);
