/* The thread that stands for the device. It sleeps unless a socket or a timer has work for it. */
#include "nic.h"

#include <signal.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>

#define MAX_EVENTS 32

pthread_mutex_t nic_mutex = PTHREAD_MUTEX_INITIALIZER;

static int poller = -1, listener = -1, timer = -1, doorbell = -1;
static uint64_t timer_ns = UINT64_MAX;
static _Atomic unsigned dropped_links;

void engine_watch(struct link *link, int operation)
{
    struct epoll_event event = {.events = EPOLLIN | (link->watching_output ? EPOLLOUT : 0),
                                .data.ptr = link};
    epoll_ctl(poller, operation, link->fd, &event);
    if (operation == EPOLL_CTL_DEL)
        dropped_links++;
}

static void set_timer(uint64_t when_ns)
{
    struct itimerspec when = {.it_value = nic_timespec(when_ns == UINT64_MAX ? 0 : when_ns)};
    timerfd_settime(timer, TFD_TIMER_ABSTIME, &when, NULL);
    timer_ns = when_ns;
}

void engine_settle(void)
{
    requester_send_datagrams();
    uint64_t datagram_ns = datagram_deliver_due();
    uint64_t next_ns = link_pump_all();
    next_ns = MIN(next_ns, datagram_ns);
    next_ns = MIN(next_ns, MIN(requester_next_timer(), counters_due()));
    if (next_ns < timer_ns)
        set_timer(next_ns);
}

void engine_ring_doorbell(void)
{
    events_ring_on_unlock(doorbell);
}

static void work(const struct epoll_event *events, int count)
{
    for (int i = 0; i < count; i++) {
        if (events[i].data.ptr == &timer) {
            set_timer(UINT64_MAX);
            requester_run_timers();
            if (counters_due() <= nic_now())
                counters_publish();
        } else if (events[i].data.ptr == &listener) {
            device_report_changes(); /* the harness connects to say that it changed something */
            link_accept(listener);
        } else if (events[i].data.ptr != &doorbell) {
            link_receive(events[i].data.ptr);
        }
    }
    engine_settle();
}

/* Without the mutex a link may be freed at any time, and then the events must be fetched anew. */
static bool await_work(int timeout_ms)
{
    struct epoll_event events[MAX_EVENTS];
    unsigned dropped_before = dropped_links;
    int count = epoll_wait(poller, events, MAX_EVENTS, timeout_ms);
    if (count <= 0)
        return false;
    NIC_LOCK();
    work(events,
         dropped_links == dropped_before ? count : epoll_wait(poller, events, MAX_EVENTS, 0));
    return true;
}

bool engine_help(void)
{
    return await_work(0);
}

/* With a short slice this thread preempts one that spins on memory (Linux 6.12 and later). */
static void ask_for_short_slices(void)
{
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t runtime_ns, deadline_ns, period_ns;
    } attr = {0};
    if (syscall(SYS_sched_getattr, 0, &attr, sizeof(attr), 0) != 0)
        return;
    attr.runtime_ns = 100000;
    syscall(SYS_sched_setattr, 0, &attr, 0);
}

static void *run(void *unused)
{
    pthread_setname_np(pthread_self(), "simnic");
    ask_for_short_slices();
    for (;;)
        await_work(-1);
    return unused;
}

static int watch_own(int *fd, uint32_t flags)
{
    struct epoll_event event = {.events = EPOLLIN | flags, .data.ptr = fd};
    return epoll_ctl(poller, EPOLL_CTL_ADD, *fd, &event);
}

static int start(void)
{
    if ((poller = epoll_create1(EPOLL_CLOEXEC)) < 0 || (listener = link_listen()) < 0 ||
        (timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC)) < 0 ||
        (doorbell = eventfd(0, EFD_CLOEXEC)) < 0 || watch_own(&listener, 0) ||
        watch_own(&timer, 0) || watch_own(&doorbell, EPOLLET))
        return errno;
    sigset_t all, before;
    pthread_t thread;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(&thread, NULL, run, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error ? error : pthread_detach(thread);
}

int engine_start(void)
{
    static int outcome = -1;
    if (outcome < 0)
        outcome = start();
    return outcome;
}
