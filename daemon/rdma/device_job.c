#include "rdma/device_job.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/offload.h"
#include "rdma/sysfs.h"

/* Waiting is counted in ticks, so that a pause of the whole process counts as one. */
#define TICK_NS (100 * NS_PER_MS)
#define OPEN_PATIENCE_NS (5 * NS_PER_S)

struct batch {
    pthread_cond_t finished;
    size_t left;
};

/* Every job that waits or runs. Those without a batch were given up. */
static TAILQ_HEAD(, device_job) queue = TAILQ_HEAD_INITIALIZER(queue);
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_uint failed_opens;

static void leave_batch(struct device_job *job)
{
    if (--job->batch->left == 0)
        pthread_cond_signal(&job->batch->finished);
    job->batch = NULL;
}

static struct device_job *first_waiting(void)
{
    struct device_job *job = TAILQ_FIRST(&queue);
    while (job && job->thread)
        job = TAILQ_NEXT(job, link);
    return job;
}

static void *run_waiting_jobs(void *unused)
{
    pthread_mutex_lock(&lock);
    for (struct device_job *job; (job = first_waiting());) {
        job->thread = (pid_t)syscall(SYS_gettid); /* EL 8 has no gettid() */
        pthread_mutex_unlock(&lock);
        job->work(job);
        pthread_mutex_lock(&lock);
        TAILQ_REMOVE(&queue, job, link);
        if (job->batch) {
            leave_batch(job);
            continue;
        }
        pthread_mutex_unlock(&lock);
        struct ibv_device **list = job->owns_list ? job->list : NULL;
        job->discard(job);
        device_job_free_list(list);
        pthread_mutex_lock(&lock);
    }
    pthread_mutex_unlock(&lock);
    return unused;
}

/* With no thread to be had, the caller does the work. */
static void add_thread(void)
{
    pthread_t thread;
    pthread_mutex_unlock(&lock);
    if (offload_spawn(&thread, "devices", run_waiting_jobs, NULL) == 0)
        pthread_detach(thread);
    else
        run_waiting_jobs(NULL);
    pthread_mutex_lock(&lock);
}

static bool is_hung(const struct ibv_device *device)
{
    const struct device_job *job;
    TAILQ_FOREACH (job, &queue, link)
        if (job->device == device && !job->batch)
            return true;
    return false;
}

/* A runnable thread is short of CPU. But drivers may also spin, so its time counts for a tenth. */
static int64_t tick_ns(pid_t thread)
{
    char status[64];
    sysfs_read_text(PATH_OF("/proc/self/task/%d", (int)thread), "stat", status, sizeof status);
    return strstr(status, ") R ") ? TICK_NS / 10 : TICK_NS;
}

static void give_up_if_hung(struct device_job **place, int64_t patience_ns)
{
    struct device_job *job = *place;
    if (!job || !job->batch)
        return;
    if (job->thread)
        job->waited_ns += tick_ns(job->thread);
    if (job->thread ? job->waited_ns < patience_ns : !is_hung(job->device))
        return;
    leave_batch(job);
    job->given_up_ns = clock_now_ns();
    if (!job->thread) {
        TAILQ_REMOVE(&queue, job, link);
        job->discard(job);
    }
    *place = NULL;
}

/* One thread is enough for sound devices. Each tick that finds a job still waiting adds another. */
void device_jobs_run(struct device_job **jobs, size_t count, int64_t patience_ns)
{
    struct batch batch = {.left = count};
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&batch.finished, &monotonic);
    pthread_condattr_destroy(&monotonic);
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < count; i++) {
        jobs[i]->batch = &batch;
        TAILQ_INSERT_TAIL(&queue, jobs[i], link);
    }
    while (batch.left) {
        for (size_t i = 0; i < count; i++)
            give_up_if_hung(&jobs[i], patience_ns);
        if (first_waiting())
            add_thread();
        int64_t until_ns = clock_now_ns() + TICK_NS;
        struct timespec until = {until_ns / NS_PER_S, until_ns % NS_PER_S};
        for (int error = 0; batch.left && !error;)
            error = pthread_cond_timedwait(&batch.finished, &lock, &until);
    }
    pthread_mutex_unlock(&lock);
    pthread_cond_destroy(&batch.finished);
}

bool device_job_is_stuck(const struct ibv_device *device, int64_t now_ns)
{
    const struct device_job *job;
    bool stuck = false;
    pthread_mutex_lock(&lock);
    TAILQ_FOREACH (job, &queue, link)
        if (job->device == device && !job->batch)
            stuck |=
                (now_ns - job->given_up_ns) / TICK_NS * tick_ns(job->thread) >= DEVICE_JOB_STUCK_NS;
    pthread_mutex_unlock(&lock);
    return stuck;
}

void device_job_free_list(struct ibv_device **list)
{
    pthread_mutex_lock(&lock);
    struct device_job *user = TAILQ_FIRST(&queue);
    while (user && user->list != list)
        user = TAILQ_NEXT(user, link);
    if (user)
        user->owns_list = true;
    pthread_mutex_unlock(&lock);
    if (list && !user)
        ibv_free_device_list(list);
}

/* Opening. */

struct open_job {
    struct device_job job;
    struct ibv_context *context;
    int error;
};

static void open_device(struct device_job *job)
{
    struct open_job *opening = (struct open_job *)job;
    opening->context = ibv_open_device(job->device);
    opening->error = errno;
}

static void close_device(struct device_job *job)
{
    struct open_job *opening = (struct open_job *)job;
    if (opening->context)
        ibv_close_device(opening->context);
    free(opening);
}

struct ibv_context *device_job_open(struct ibv_device **list, struct ibv_device *device,
                                    const char *name, struct fault *fault)
{
    struct open_job *opening = calloc(1, sizeof *opening);
    if (!opening) {
        fault_call(fault, "calloc", ENOMEM);
        return NULL;
    }
    struct device_job *job = &opening->job;
    *job = (struct device_job){list, device, open_device, .discard = close_device};
    device_jobs_run(&job, 1, OPEN_PATIENCE_NS);
    opening = (struct open_job *)job;
    struct ibv_context *context = opening ? opening->context : NULL;
    if (!opening)
        fault_set(fault,
                  device_job_is_stuck(device, clock_now_ns()) ? FAULT_DEVICE_LOST
                                                              : FAULT_SETUP_FAILED,
                  "%s does not answer: ibv_open_device has not returned", name);
    else if (!context)
        fault_call(fault, "ibv_open_device", opening->error);
    failed_opens += !context;
    free(opening);
    return context;
}

unsigned device_job_failed_opens(void)
{
    return failed_opens;
}
