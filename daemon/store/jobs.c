/* Hands jobs to the store's thread, and fails them while the disk does not answer. */
#include <stdlib.h>

#include "base/log.h"
#include "base/text.h"
#include "store/internal.h"

/* Counted a second at a time, so that a pause of the whole process is no stall. */
#define STALL_S 5

static void answer(struct store_job *job, const char *why_not)
{
    struct problem failure;
    if (job->answered)
        return;
    job->answered = true;
    if (why_not)
        problem_set(&failure, 503, "history_unavailable", "%s", why_not);
    job->done(job, why_not ? &failure : NULL);
}

static void run_job(struct job *job)
{
    struct store_job *own = CONTAINER_OF(job, struct store_job, job);
    if (!own->yields)
        losses_write(&own->store->database, &own->losses);
    database_run(&own->store->database, own);
}

static void finish_job(struct job *job)
{
    struct store_job *own = CONTAINER_OF(job, struct store_job, job);
    struct store *store = own->store;
    bool was_stalled = store->stalled;
    TAILQ_REMOVE(&store->jobs, own, link);
    if (TAILQ_EMPTY(&store->jobs))
        timer_stop(&store->watchdog);
    store->stalled = false;
    store->quiet_s = 0;
    store->health = own->health;
    bool goes_on = own->unfinished && !own->failed && !own->answered;
    if (goes_on && store->thread) {
        store_submit(store, own);
    } else {
        if (goes_on)
            answer(own, "The daemon is stopping.");
        answer(own, own->failed ? own->health.detail : NULL);
        own->release(own);
    }
    if (was_stalled) {
        log_info("history: the disk answers again");
        timer_trigger(&store->tick);
    }
}

static void finish_late_job(struct mail *mail)
{
    finish_job(CONTAINER_OF(mail, struct job, mail));
}

static void refuse_job(struct mail *mail)
{
    struct store_job *job = CONTAINER_OF(mail, struct store_job, job.mail);
    answer(job, job->health.detail);
    job->release(job);
}

void store_submit(struct store *store, struct store_job *job)
{
    job->store = store;
    job->losses = store->lost;
    tally_add(&job->losses, &store->unsaved);
    if (store->stalled) {
        job->failed = true;
        job->health = store->health;
        mailbox_post(store->replies, &job->job.mail, refuse_job);
        return;
    }
    if (TAILQ_EMPTY(&store->jobs))
        timer_start(&store->watchdog, NS_PER_S);
    TAILQ_INSERT_TAIL(&store->jobs, job, link);
    if (store->thread) {
        (job->yields ? offload_submit_low : offload_submit)(store->thread, &job->job, run_job,
                                                            finish_job);
        return;
    }
    run_job(&job->job);
    mailbox_post(store->replies, &job->job.mail, finish_late_job);
}

struct flush {
    struct store_job job;
    void (*done)(void *arg);
    void *arg;
};

static void flush_work(struct store_job *job, struct sql *sql)
{
    (void)job, (void)sql;
}

static void flush_done(struct store_job *job, const struct problem *failure)
{
    (void)failure;
    struct flush *flush = CONTAINER_OF(job, struct flush, job);
    if (flush->done)
        flush->done(flush->arg);
}

static void flush_release(struct store_job *job)
{
    free(CONTAINER_OF(job, struct flush, job));
}

void store_flush(struct store *store, void (*done)(void *arg), void *arg)
{
    struct flush *flush = malloc(sizeof *flush);
    if (flush) {
        *flush = (struct flush){
            {.work = flush_work, .done = flush_done, .release = flush_release}, done, arg};
        store_submit(store, &flush->job);
    } else if (done) {
        done(arg);
    }
}

static void declare_stall(struct store *store)
{
    struct store_health *health = &store->health;
    store->stalled = true;
    health_set_state(health, STORE_FAILING);
    text_format(health->detail, sizeof health->detail,
                "The history in %s cannot be used: the disk has not answered for %d s.",
                database_name(&store->database), STALL_S);
    log_error("history: %s", health->detail);
    struct store_job *job = NULL;
    TAILQ_FOREACH (job, &store->jobs, link)
        answer(job, health->detail);
}

void store_check_progress(void *arg)
{
    struct store *store = arg;
    if (atomic_exchange(&store->database.progressed, false))
        store->quiet_s = 0;
    else if (!store->stalled && ++store->quiet_s >= STALL_S)
        declare_stall(store);
}
