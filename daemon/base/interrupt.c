#include "base/interrupt.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/clock.h"

bool interrupt_open(struct interrupt *interrupt)
{
    interrupt->raised = false;
    interrupt->fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    return interrupt->fd >= 0;
}

void interrupt_close(struct interrupt *interrupt)
{
    if (interrupt->fd >= 0)
        close(interrupt->fd);
    interrupt->fd = -1;
}

void interrupt_raise(struct interrupt *interrupt)
{
    interrupt->raised = true;
    eventfd_write(interrupt->fd, 1);
}

void interrupt_clear(struct interrupt *interrupt)
{
    eventfd_t count;
    if (atomic_exchange(&interrupt->raised, false))
        eventfd_read(interrupt->fd, &count);
}

bool interrupt_check(const struct interrupt *interrupt, struct fault *fault)
{
    return !interrupt->raised || fault_set(fault, FAULT_CANCELLED, "cancelled");
}

enum wait_result interrupt_wait(const struct interrupt *interrupt, int fd, short events,
                                int64_t deadline_ns, struct fault *fault)
{
    struct pollfd fds[] = {{.fd = interrupt->fd, .events = POLLIN}, {.fd = fd, .events = events}};
    while (interrupt_check(interrupt, fault)) {
        int64_t left = deadline_ns - clock_now_ns();
        if (left <= 0)
            return WAIT_TIMEOUT;
        struct timespec span = {.tv_sec = left / NS_PER_S, .tv_nsec = left % NS_PER_S};
        if (ppoll(fds, 2, &span, NULL) > 0 && !fds[0].revents)
            return WAIT_READY;
    }
    return WAIT_INTERRUPTED;
}
