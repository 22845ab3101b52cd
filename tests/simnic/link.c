/* Stream sockets between the processes of a fabric. Requests go out on a link that this process
 * opened, and their answers come back on it. Nothing here ever blocks. */
#include "nic.h"

#include <stdio.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>

#define FROZEN_AFTER_NS (2 * NS_PER_S)

enum {
    WINDOW_BYTES = 256 * 1024,
    DATAGRAM_BACKLOG_BYTES = 32 * 1024 * 1024,
    FIRST_BUFFER_BYTES = 8 * 1024,
    SOCKET_TYPE = SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC,
};

/* A process of a large fleet has hundreds of links, and only the few in use are pumped. */
static LIST_HEAD(, link) links, idle_links;

static void wake(struct link *link)
{
    if (!link->idle)
        return;
    link->idle = false;
    LIST_REMOVE(link, entry);
    LIST_INSERT_HEAD(&links, link, entry);
}

static size_t pending(const struct buffer *buffer)
{
    return buffer->end - buffer->start;
}

/* A buffer that has grown is shared memory, so that it can be told from the program's own. */
static void free_buffer(const struct buffer *buffer)
{
    if (buffer->capacity > FIRST_BUFFER_BYTES)
        munmap(buffer->bytes, buffer->capacity);
    else
        free(buffer->bytes);
}

static void grow(struct buffer *buffer, size_t capacity)
{
    uint8_t *larger = capacity > FIRST_BUFFER_BYTES ? mmap(NULL, capacity, PROT_READ | PROT_WRITE,
                                                           MAP_SHARED | MAP_ANONYMOUS, -1, 0)
                                                    : malloc(capacity);
    if (!larger || larger == MAP_FAILED)
        abort();
    if (buffer->bytes)
        memcpy(larger, buffer->bytes, buffer->end);
    free_buffer(buffer);
    buffer->bytes = larger;
    buffer->capacity = capacity;
}

static uint8_t *make_room(struct buffer *buffer, size_t bytes)
{
    /* A long backlog is not moved for a small gain. */
    if (buffer->start && buffer->start >= pending(buffer) / 4 &&
        (!pending(buffer) || buffer->end + bytes > buffer->capacity)) {
        memmove(buffer->bytes, buffer->bytes + buffer->start, pending(buffer));
        buffer->end -= buffer->start;
        buffer->start = 0;
    }
    if (buffer->end + bytes > buffer->capacity)
        grow(buffer, MAX(MAX(2 * buffer->capacity, FIRST_BUFFER_BYTES), buffer->end + bytes));
    return buffer->bytes + buffer->end;
}

static struct sockaddr_un address_of(unsigned host, unsigned process)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof(address.sun_path), "%s/%u/nic%u", here.directory, host,
             process);
    return address;
}

int link_listen(void)
{
    struct sockaddr_un address = address_of(here.host_index, here.process);
    unlink(address.sun_path);
    int fd = socket(AF_UNIX, SOCKET_TYPE, 0);
    if (fd >= 0 && (bind(fd, (struct sockaddr *)&address, sizeof(address)) || listen(fd, 1024))) {
        close(fd);
        return -1;
    }
    return fd;
}

static struct link *add_link(int fd)
{
    struct link *link = calloc(1, sizeof(*link));
    if (!link)
        abort();
    link->fd = fd;
    TAILQ_INIT(&link->senders);
    LIST_INSERT_HEAD(&links, link, entry);
    if (fd >= 0)
        engine_watch(link, EPOLL_CTL_ADD);
    return link;
}

void link_accept(int listener)
{
    int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd >= 0)
        link_receive(add_link(fd));
}

static int connect_to(unsigned host, unsigned process)
{
    struct sockaddr_un address = address_of(host, process);
    int fd = socket(AF_UNIX, SOCKET_TYPE, 0);
    if (fd >= 0 && connect(fd, (struct sockaddr *)&address, sizeof(address))) {
        close(fd);
        return -1;
    }
    return fd;
}

static unsigned host_of(const struct port *port)
{
    return port ? (fabric_lid(port) - 1) / MAX_PORTS : MAX_HOSTS;
}

bool link_leads_to(const struct link *link, const struct port *to, uint32_t qpn)
{
    return link->outgoing && link->host == host_of(to) && link->process == qpn >> QPN_PROCESS_SHIFT;
}

struct link *link_get(const struct port *to, uint32_t qpn)
{
    struct link *link;
    LIST_FOREACH (link, &links, entry)
        if (link->fd >= 0 && link_leads_to(link, to, qpn))
            break;
    for (struct link *idle = LIST_FIRST(&idle_links); idle && !link; idle = LIST_NEXT(idle, entry))
        if (link_leads_to(idle, to, qpn))
            wake(link = idle);
    if (!link) {
        link = add_link(connect_to(host_of(to), qpn >> QPN_PROCESS_SHIFT));
        link->outgoing = true;
        link->host = host_of(to);
        link->process = qpn >> QPN_PROCESS_SHIFT;
    }
    link->users++;
    return link;
}

bool link_takes_datagrams(const struct link *link)
{
    return link->fd >= 0 && pending(&link->out) < DATAGRAM_BACKLOG_BYTES;
}

uint8_t *link_reserve(struct link *link, uint32_t payload)
{
    return make_room(&link->out, sizeof(struct frame) + payload) + sizeof(struct frame);
}

void link_commit(struct link *link, const struct frame *frame)
{
    memcpy(link->out.bytes + link->out.end, frame, sizeof(*frame));
    link->out.end += sizeof(*frame) + frame->payload;
    wake(link);
}

static void hang_up(struct link *link)
{
    engine_watch(link, EPOLL_CTL_DEL);
    close(link->fd);
    wake(link);
    link->fd = -1;
    link->unanswered = 0;
    link->out.start = link->out.end;
    if (link->users)
        qp_for_each(requester_link_lost, link);
}

/* Returns how many more bytes the frame at the front needs. */
static size_t take_frames(struct link *link)
{
    struct buffer *in = &link->in;
    struct frame frame;
    while (pending(in) >= sizeof(frame)) {
        memcpy(&frame, in->bytes + in->start, sizeof(frame));
        if (pending(in) < sizeof(frame) + frame.payload)
            return sizeof(frame) + frame.payload - pending(in);
        uint8_t *payload = in->bytes + in->start + sizeof(frame);
        in->start += sizeof(frame) + frame.payload;
        if (link->outgoing)
            requester_take_answer(link, &frame, payload);
        else
            responder_take_request(link, &frame, payload);
    }
    return 0;
}

/* Reads a window at most, so that one busy peer cannot keep the mutex from the callers. */
void link_receive(struct link *link)
{
    size_t missing = 0;
    for (size_t total = 0; total < WINDOW_BYTES;) {
        uint8_t *space = make_room(&link->in, missing + FIRST_BUFFER_BYTES);
        size_t room = link->in.capacity - link->in.end;
        ssize_t got = recv(link->fd, space, room, 0);
        if (got == 0 || (got < 0 && errno != EAGAIN))
            hang_up(link);
        if (got <= 0)
            return;
        link->in.end += (size_t)got;
        link->stuck_since_ns = 0;
        total += (size_t)got;
        missing = take_frames(link);
        if ((size_t)got < room)
            return;
    }
}

static void flush(struct link *link)
{
    struct buffer *out = &link->out;
    if (pending(out)) {
        ssize_t sent = send(link->fd, out->bytes + out->start, pending(out), MSG_NOSIGNAL);
        if (sent > 0) {
            out->start += (size_t)sent;
            link->stuck_since_ns = 0;
        } else if (errno != EAGAIN) { /* reading will find the hang-up */
            out->start = out->end;
        }
    }
    if (link->watching_output != (pending(out) != 0)) {
        link->watching_output = !link->watching_output;
        engine_watch(link, EPOLL_CTL_MOD);
    }
}

static bool window_is_open(const struct link *link)
{
    return MAX(link->unanswered, pending(&link->out)) < WINDOW_BYTES;
}

/* Returns when to look again even if the socket stays silent, or UINT64_MAX. */
static uint64_t pump(struct link *link)
{
    do {
        while (!TAILQ_EMPTY(&link->senders) && window_is_open(link))
            requester_step(TAILQ_FIRST(&link->senders), link->fd < 0);
        if (link->fd >= 0)
            flush(link);
    } while (!TAILQ_EMPTY(&link->senders) && window_is_open(link));
    if (TAILQ_EMPTY(&link->senders))
        return UINT64_MAX;

    /* UC waits for a slow process, but not for a frozen one. */
    uint64_t now = nic_now();
    if (!link->stuck_since_ns)
        link->stuck_since_ns = now;
    if (now < link->stuck_since_ns + FROZEN_AFTER_NS)
        return link->stuck_since_ns + FROZEN_AFTER_NS;
    while (!TAILQ_EMPTY(&link->senders))
        requester_step(TAILQ_FIRST(&link->senders), true);
    return UINT64_MAX;
}

/* While a device is open, its next queue pair is likely to lead the same way. */
static void close_if_unused(struct link *link)
{
    if (link->users || (link->fd >= 0 && pending(&link->out)))
        return;
    if (link->fd >= 0 && (!link->outgoing || device_any_is_open())) {
        link->idle = true;
        LIST_REMOVE(link, entry);
        LIST_INSERT_HEAD(&idle_links, link, entry);
        return;
    }
    if (link->fd >= 0)
        hang_up(link);
    LIST_REMOVE(link, entry);
    free_buffer(&link->in);
    free_buffer(&link->out);
    free(link);
}

uint64_t link_pump_all(void)
{
    uint64_t again_ns = UINT64_MAX;
    struct link *link;
    LIST_FOREACH (link, &links, entry) {
        uint64_t when = pump(link);
        again_ns = MIN(again_ns, when);
    }

    struct link *next;
    for (link = device_any_is_open() ? NULL : LIST_FIRST(&idle_links); link; link = next) {
        next = LIST_NEXT(link, entry);
        if (link->outgoing)
            wake(link);
    }
    for (link = LIST_FIRST(&links); link; link = next) {
        next = LIST_NEXT(link, entry);
        close_if_unused(link);
    }
    return again_ns;
}
