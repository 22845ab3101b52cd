/* Calls to a device that may never return, as when its firmware hangs. They run on another thread,
 * so that the caller can give them up. Any thread may use this. */
#pragma once

#include <infiniband/verbs.h>
#include <sys/queue.h>

#include "base/clock.h"
#include "base/fault.h"

/* Well beyond any firmware command that is merely slow. */
#define DEVICE_JOB_STUCK_NS (30 * NS_PER_S)

/* Make it the first member of the job's data, which comes from calloc. */
struct device_job {
    struct ibv_device **list; /* which has the device; free it with device_job_free_list */
    struct ibv_device *device;
    void (*work)(struct device_job *job);
    void (*discard)(struct device_job *job); /* frees a job that was given up; on any thread */

    TAILQ_ENTRY(device_job) link; /* the rest is private */
    struct batch *batch;          /* NULL once it is done, or given up */
    pid_t thread;                 /* 0 until it starts */
    int64_t waited_ns;
    int64_t given_up_ns;
    bool owns_list;
};

/* Runs the jobs, and sets to NULL each that it gives up. That is one which takes `patience_ns`, not
 * counting time without a CPU, or whose device has yet to finish a job that did. */
void device_jobs_run(struct device_job **jobs, size_t count, int64_t patience_ns);

/* Whether a job that was given up DEVICE_JOB_STUCK_NS before `now_ns` is still in the device. Until
 * then, a device that does not answer is not to be blamed. */
bool device_job_is_stuck(const struct ibv_device *device, int64_t now_ns);

/* ibv_free_device_list, put off while a job that was given up still uses the list. Takes NULL. */
void device_job_free_list(struct ibv_device **list);

/* ibv_open_device as a job, for the device that is called `name`. NULL and a fault on failure,
 * which for a hang is device_lost only once the device is stuck. */
struct ibv_context *device_job_open(struct ibv_device **list, struct ibv_device *device,
                                    const char *name, struct fault *fault);

/* How often that has failed. */
unsigned device_job_failed_opens(void);
