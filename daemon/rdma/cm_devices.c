#include "rdma/cm_devices.h"

#include <rdma/rdma_cma.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/interrupt.h"
#include "base/log.h"
#include "base/offload.h"

#define LOOK_EVERY_NS (2 * NS_PER_S)

static struct {
    pthread_once_t once;
    pthread_t thread;
    struct interrupt exiting;
    uint64_t seen;
} watch = {.once = PTHREAD_ONCE_INIT};

/* Differs when a device comes or goes, since the kernel numbers each anew. */
static uint64_t fingerprint(void)
{
    struct ibv_device **list = ibv_get_device_list(NULL);
    uint64_t sum = 0;
    for (size_t i = 0; list && list[i]; i++)
        sum += (UINT64_C(1) << 32) + (uint32_t)ibv_get_device_index(list[i]);
    if (list)
        ibv_free_device_list(list);
    return sum;
}

static void *follow_devices(void *unused)
{
    struct fault fault = {0};
    while (interrupt_wait(&watch.exiting, -1, 0, clock_now_ns() + LOOK_EVERY_NS, &fault) ==
           WAIT_TIMEOUT) {
        uint64_t now = fingerprint();
        struct ibv_context **devices = now != watch.seen ? rdma_get_devices(NULL) : NULL;
        if (devices)
            rdma_free_devices(devices);
        watch.seen = now;
    }
    return unused;
}

static void stop(void)
{
    interrupt_raise(&watch.exiting);
    pthread_join(watch.thread, NULL);
    interrupt_close(&watch.exiting);
}

static void start(void)
{
    watch.seen = fingerprint();
    if (!interrupt_open(&watch.exiting) ||
        offload_spawn(&watch.thread, "cm devices", follow_devices, NULL) != 0 || atexit(stop) != 0)
        log_warning("cannot watch the devices of librdmacm; removing one may wait for a restart");
}

void cm_devices_watch(void)
{
    pthread_once(&watch.once, start);
}
