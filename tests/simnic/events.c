/* Completion channels and asynchronous events. A queue's descriptor counts its events. */
#include "nic.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>

static pthread_cond_t acknowledged = PTHREAD_COND_INITIALIZER;
static int unrung = -1; /* a descriptor that is owed a count when the mutex is released */

static void ring_now(void)
{
    if (unrung >= 0)
        eventfd_write(unrung, 1);
    unrung = -1;
}

void nic_unlock(held_mutex *mutex)
{
    int fd = unrung;
    unrung = -1;
    pthread_mutex_unlock(*mutex);
    if (fd >= 0)
        eventfd_write(fd, 1);
}

int events_open(struct event_queue *queue)
{
    TAILQ_INIT(&queue->events);
    queue->fd = eventfd(0, EFD_CLOEXEC | EFD_SEMAPHORE);
    return queue->fd < 0 ? errno : 0;
}

void events_close(struct event_queue *queue)
{
    struct event *next;
    for (struct event *event = TAILQ_FIRST(&queue->events); event; event = next) {
        next = TAILQ_NEXT(event, entry);
        free(event);
    }
    close(queue->fd);
}

static void add(struct event_queue *queue, int type, void *object)
{
    struct event *event = malloc(sizeof(*event));
    if (!event)
        abort();
    *event = (struct event){.type = type, .object = object};
    TAILQ_INSERT_TAIL(&queue->events, event, entry);
}

void events_push(struct event_queue *queue, int type, void *object)
{
    add(queue, type, object);
    eventfd_write(queue->fd, 1);
}

void events_ring_on_unlock(int fd)
{
    ring_now();
    unrung = fd;
}

void events_push_completion(struct event_queue *queue, void *cq)
{
    add(queue, 0, cq);
    events_ring_on_unlock(queue->fd);
}

/* Another thread may be about to count the event. Waiting for that makes closing safe. */
static void drop(struct event_queue *queue, struct event *event)
{
    eventfd_t count;
    TAILQ_REMOVE(&queue->events, event, entry);
    free(event);
    ring_now();
    while (eventfd_read(queue->fd, &count) != 0 && (errno == EAGAIN || errno == EINTR))
        poll(&(struct pollfd){.fd = queue->fd, .events = POLLIN}, 1, -1);
}

void events_forget(struct event_queue *queue, const void *object)
{
    struct event *next;
    for (struct event *event = TAILQ_FIRST(&queue->events); event; event = next) {
        next = TAILQ_NEXT(event, entry);
        if (event->object == object)
            drop(queue, event);
    }
}

void events_await_acks(const unsigned *unacked)
{
    ring_now();
    while (*unacked)
        pthread_cond_wait(&acknowledged, &nic_mutex);
}

static void acknowledge(unsigned *unacked, unsigned count)
{
    NIC_LOCK();
    *unacked -= count;
    pthread_cond_broadcast(&acknowledged);
}

static bool take(struct event_queue *queue, struct event *taken)
{
    while (TAILQ_EMPTY(&queue->events)) {
        if (fcntl(queue->fd, F_GETFL) & O_NONBLOCK) {
            errno = EAGAIN;
            return false;
        }
        struct pollfd readable = {.fd = queue->fd, .events = POLLIN};
        pthread_mutex_unlock(&nic_mutex);
        poll(&readable, 1, -1);
        pthread_mutex_lock(&nic_mutex);
    }
    *taken = *TAILQ_FIRST(&queue->events);
    drop(queue, TAILQ_FIRST(&queue->events));
    return true;
}

static unsigned *unacked_count(int type, void *object)
{
    return type == IBV_EVENT_CQ_ERR ? &((struct cq *)object)->unacked
                                    : &((struct qp *)object)->unacked;
}

EXPORT int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event)
{
    if (fabric_call(CALL_ibv_get_async_event))
        return -1;
    NIC_LOCK();
    struct event taken;
    if (!take(&context_of(context)->async, &taken))
        return -1;
    *event = (struct ibv_async_event){.event_type = taken.type};
    if (taken.object) {
        event->element.qp = taken.object;
        ++*unacked_count(taken.type, taken.object);
    } else if (taken.type != IBV_EVENT_DEVICE_FATAL) {
        event->element.port_num = 1;
    }
    return 0;
}

EXPORT void ibv_ack_async_event(struct ibv_async_event *event)
{
    switch (event->event_type) {
    case IBV_EVENT_CQ_ERR:
    case IBV_EVENT_QP_REQ_ERR:
    case IBV_EVENT_QP_ACCESS_ERR:
    case IBV_EVENT_QP_LAST_WQE_REACHED:
        acknowledge(unacked_count(event->event_type, event->element.qp), 1);
        break;
    default:
        break;
    }
}

EXPORT struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context)
{
    if (device_call(context, CALL_ibv_create_comp_channel))
        return NULL;
    struct channel *channel = calloc(1, sizeof(*channel));
    if (!channel || events_open(&channel->queue)) {
        free(channel);
        return NULL;
    }
    channel->ibv = (struct ibv_comp_channel){.context = context, .fd = channel->queue.fd};
    fabric_count(OBJ_CHANNEL, 1);
    return &channel->ibv;
}

EXPORT int ibv_destroy_comp_channel(struct ibv_comp_channel *channel)
{
    if (fabric_call(CALL_ibv_destroy_comp_channel))
        return errno;
    NIC_LOCK();
    if (channel->refcnt)
        return nic_error(EBUSY);
    events_close(&((struct channel *)channel)->queue);
    free(channel);
    fabric_count(OBJ_CHANNEL, -1);
    return 0;
}

EXPORT int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq, void **cq_context)
{
    if (fabric_call(CALL_ibv_get_cq_event))
        return -1;
    NIC_LOCK();
    struct event taken;
    if (!take(&((struct channel *)channel)->queue, &taken))
        return -1;
    ((struct cq *)taken.object)->unacked++;
    *cq = taken.object;
    *cq_context = (*cq)->cq_context;
    return 0;
}

EXPORT void ibv_ack_cq_events(struct ibv_cq *cq, unsigned int nevents)
{
    acknowledge(&((struct cq *)cq)->unacked, nevents);
}
