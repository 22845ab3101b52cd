#include "base/offload.h"

#include <errno.h>
#include <semaphore.h>
#include <stdlib.h>

struct job_queue {
    struct job *first;
    struct job **tail;
};

struct offload {
    pthread_t thread;
    pthread_mutex_t lock;
    sem_t due; /* one for each job, and one more to end the thread */
    struct job_queue usual;
    struct job_queue low;
    struct mailbox *replies;
};

static struct job *await_job(struct offload *offload)
{
    while (sem_wait(&offload->due) != 0)
        continue;
    pthread_mutex_lock(&offload->lock);
    struct job_queue *queue = offload->usual.first ? &offload->usual : &offload->low;
    struct job *job = queue->first;
    if (job)
        queue->first = job->next;
    if (!queue->first)
        queue->tail = &queue->first;
    pthread_mutex_unlock(&offload->lock);
    return job;
}

static void deliver_done(struct mail *mail)
{
    struct job *job = CONTAINER_OF(mail, struct job, mail);
    job->done(job);
}

static void *run_jobs(void *arg)
{
    struct offload *offload = arg;
    for (struct job *job; (job = await_job(offload));) {
        job->work(job);
        mailbox_post(offload->replies, &job->mail, deliver_done);
    }
    return NULL;
}

struct offload *offload_new(struct mailbox *replies, const char *thread_name)
{
    struct offload *offload = calloc(1, sizeof *offload);
    if (!offload)
        return NULL;
    pthread_mutex_init(&offload->lock, NULL);
    sem_init(&offload->due, 0, 0);
    offload->usual.tail = &offload->usual.first;
    offload->low.tail = &offload->low.first;
    offload->replies = replies;
    int error = offload_spawn(&offload->thread, thread_name, run_jobs, offload);
    if (error) {
        free(offload);
        errno = error;
        return NULL;
    }
    return offload;
}

void offload_free(struct offload *offload)
{
    if (!offload)
        return;
    sem_post(&offload->due);
    pthread_join(offload->thread, NULL);
    sem_destroy(&offload->due);
    pthread_mutex_destroy(&offload->lock);
    free(offload);
}

static void enqueue(struct offload *offload, struct job_queue *queue, struct job *job)
{
    pthread_mutex_lock(&offload->lock);
    *queue->tail = job;
    queue->tail = &job->next;
    pthread_mutex_unlock(&offload->lock);
    sem_post(&offload->due);
}

void offload_submit(struct offload *offload, struct job *job, void (*work)(struct job *job),
                    void (*done)(struct job *job))
{
    *job = (struct job){.work = work, .done = done};
    enqueue(offload, &offload->usual, job);
}

void offload_submit_low(struct offload *offload, struct job *job, void (*work)(struct job *job),
                        void (*done)(struct job *job))
{
    *job = (struct job){.work = work, .done = done};
    enqueue(offload, &offload->low, job);
}
