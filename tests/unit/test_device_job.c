#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <semaphore.h>

#include "rdma/device_job.h"

static sem_t answered;
static sem_t discarded;

static void hang(struct device_job *job)
{
    (void)job;
    sem_wait(&answered);
}

static void discard(struct device_job *job)
{
    (void)job;
    sem_post(&discarded);
}

static void a_device_is_stuck_only_while_the_same_call_outlasts_slow_firmware(void **state)
{
    (void)state;
    static struct ibv_device devices[2];
    static struct device_job hanging = {.device = devices, .work = hang, .discard = discard};
    struct device_job *job = &hanging;
    sem_init(&answered, 0, 0);
    sem_init(&discarded, 0, 0);
    int64_t before_ns = clock_now_ns();
    device_jobs_run(&job, 1, 200 * NS_PER_MS);
    assert_null(job);

    int64_t late_ns = clock_now_ns() + DEVICE_JOB_STUCK_NS;
    assert_false(device_job_is_stuck(&devices[0], before_ns + DEVICE_JOB_STUCK_NS));
    assert_true(device_job_is_stuck(&devices[0], late_ns));
    assert_false(device_job_is_stuck(&devices[1], late_ns));
    sem_post(&answered);
    sem_wait(&discarded);
    assert_false(device_job_is_stuck(&devices[0], late_ns));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_device_is_stuck_only_while_the_same_call_outlasts_slow_firmware),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
