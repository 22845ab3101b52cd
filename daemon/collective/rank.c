#include "collective/rank.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "collective/rank_port.h"
#include "test/registry.h"

/* One port, as the main thread sees it. During a job, `port` is its thread's. */
struct rank {
    struct ranks *ranks;
    struct ticket ticket;
    struct offload *thread; /* from `open` until it is closed */
    struct job job;
    struct interrupt interrupt;
    struct rank_port port;
};

struct ranks {
    struct test *test; /* NULL once it holds nothing of the host */
    struct side_host *host;
    const struct config *config;
    enum collective_kind kind;
    struct request request;
    char holder[PORT_HOLDER_BYTES];
    void (*changed)(void *arg); /* NULL once it is freed */
    void *changed_arg;
    struct timer news_timer;
    struct timer grant_timer;
    struct pause_detector pauses;

    struct rank *items;
    size_t count;
    struct rank_order order; /* the last */
    int64_t ordered_ns;
    size_t jobs;
    bool ending;
    struct rank_status status;
};

static void tell_news(void *arg)
{
    struct ranks *ranks = arg;
    if (ranks->changed)
        ranks->changed(ranks->changed_arg);
}

/* ---- The port queue ---- */

static void release_ports(struct ranks *ranks)
{
    timer_stop(&ranks->grant_timer);
    for (size_t i = 0; i < ranks->count; i++)
        port_queue_release(&ranks->host->ports, &ranks->items[i].ticket);
    ranks->status.holds_ports = false;
}

/* The first that it does not hold, in the order in which tests take ports; or NULL. */
static struct ticket *next_ticket(struct ranks *ranks)
{
    struct ticket *first = NULL;
    for (size_t i = 0; i < ranks->count; i++) {
        struct ticket *ticket = &ranks->items[i].ticket;
        int order = first ? strcmp(ticket->device, first->device) : -1;
        if (!ticket->granted && (order < 0 || (order == 0 && ticket->port < first->port)))
            first = ticket;
    }
    return first;
}

/* Leaves it in the queue of the first port that another holds. */
static bool take_ports(struct ranks *ranks)
{
    struct rank_status *status = &ranks->status;
    status->holder[0] = '\0';
    for (struct ticket *ticket; (ticket = next_ticket(ranks));) {
        if (!ticket->queued)
            port_queue_request(&ranks->host->ports, ticket);
        if (ticket->granted)
            continue;
        const struct ticket *other = port_queue_other_holder(&ranks->host->ports, ticket);
        text_copy(status->holder, sizeof status->holder, other ? other->holder : "");
        return false;
    }
    return status->holds_ports = true;
}

static void take_further_ports(void *arg)
{
    struct ranks *ranks = arg;
    ranks->status.done = take_ports(ranks);
    tell_news(ranks);
}

static void on_grant(struct ticket *ticket)
{
    timer_trigger(&CONTAINER_OF(ticket, struct rank, ticket)->ranks->grant_timer);
}

/* ---- Ending ---- */

static void destroy(struct ranks *ranks)
{
    timer_stop(&ranks->news_timer);
    for (size_t i = 0; i < ranks->count; i++) {
        rank_port_clear(&ranks->items[i].port);
        interrupt_close(&ranks->items[i].interrupt);
    }
    codec_clear(rank_order_members, &ranks->order);
    config_unref(ranks->config);
    free(ranks->items);
    free(ranks->status.ports);
    free(ranks);
}

static void leave_host(struct ranks *ranks)
{
    struct test *test = ranks->test;
    release_ports(ranks);
    timer_stop(&ranks->pauses.timer);
    ranks->test = NULL;
    ranks->status.done = true;
    if (ranks->changed)
        timer_trigger(&ranks->news_timer);
    else
        destroy(ranks);
    registry_discard(test);
}

static void close_port(struct job *job)
{
    rank_port_close(&CONTAINER_OF(job, struct rank, job)->port);
}

static void on_closed(struct job *job)
{
    struct rank *rank = CONTAINER_OF(job, struct rank, job);
    struct ranks *ranks = rank->ranks;
    spares_give(&ranks->host->endpoints, rank->thread);
    rank->thread = NULL;
    port_queue_release(&ranks->host->ports, &rank->ticket); /* though another device may hang */
    if (--ranks->jobs == 0)
        leave_host(ranks);
}

/* Once no step is at work. */
static void close_ports(struct ranks *ranks)
{
    for (size_t i = 0; i < ranks->count; i++) {
        struct rank *rank = &ranks->items[i];
        ranks->status.ports[i].address = (struct rank_address){0};
        if (rank->thread) {
            ranks->jobs++;
            offload_submit(rank->thread, &rank->job, close_port, on_closed);
        }
    }
    if (!ranks->jobs)
        leave_host(ranks);
}

static void end(struct ranks *ranks)
{
    if (ranks->ending)
        return;
    ranks_stop(ranks);
    ranks->ending = true;
    if (!ranks->jobs)
        close_ports(ranks);
}

static void fail(struct ranks *ranks, const struct fault *cause)
{
    if (ranks->ending)
        return;
    ranks->status.fault = *cause;
    timer_trigger(&ranks->news_timer);
    end(ranks);
}

static void on_shutdown(struct test *test, const struct fault *cause)
{
    fail(test->owner, cause);
}

void ranks_stop(struct ranks *ranks)
{
    if (ranks->ending || ranks->status.done)
        return;
    for (size_t i = 0; i < ranks->count; i++)
        interrupt_raise(&ranks->items[i].interrupt);
    if (ranks->order.step == RANK_AWAIT_PORTS) {
        release_ports(ranks);
        ranks->status.done = true;
    }
}

void ranks_free(struct ranks *ranks)
{
    if (!ranks)
        return;
    ranks->changed = NULL;
    if (ranks->test)
        end(ranks);
    else
        destroy(ranks);
}

/* ---- Orders ---- */

static void perform(struct job *job)
{
    struct rank *rank = CONTAINER_OF(job, struct rank, job);
    rank_port_perform(&rank->port, &rank->ranks->order);
}

static void on_performed(struct job *job)
{
    struct rank *rank = CONTAINER_OF(job, struct rank, job);
    struct ranks *ranks = rank->ranks;
    struct rank_status *status = &ranks->status;
    status->ports[rank->port.index] = rank->port.status;
    if (ranks->order.step == RANK_RUN)
        status->pause_s =
            clock_seconds(pause_detector_longest_ns(&ranks->pauses, ranks->ordered_ns));
    status->done = --ranks->jobs == 0;
    if (status->done || rank->port.status.fault.code != FAULT_NONE)
        timer_trigger(&ranks->news_timer);
    if (status->done && ranks->ending)
        close_ports(ranks);
}

static bool start_jobs(struct ranks *ranks, struct fault *fault)
{
    for (struct rank *rank = ranks->items; rank < ranks->items + ranks->count; rank++)
        if (!rank->thread && !(rank->thread = spares_take(&ranks->host->endpoints)))
            return fault_call(fault, "starting a thread", errno);
    for (size_t i = 0; i < ranks->count; i++) {
        struct rank *rank = &ranks->items[i];
        ranks->status.ports[i] = (struct rank_port_status){0};
        interrupt_clear(&rank->interrupt);
        offload_submit(rank->thread, &rank->job, perform, on_performed);
    }
    ranks->jobs = ranks->count;
    ranks->status.done = false;
    return true;
}

static bool add_ports(struct ranks *ranks, const struct rank_order *order, struct fault *fault)
{
    ranks->items = calloc(order->port_count, sizeof *ranks->items);
    ranks->status.ports = calloc(order->port_count, sizeof *ranks->status.ports);
    if (!ranks->items || !ranks->status.ports)
        return fault_call(fault, "calloc", ENOMEM);
    for (size_t i = 0; i < order->port_count; i++) {
        struct rank *rank = &ranks->items[i];
        ranks->status.port_count = ++ranks->count;
        rank->ranks = ranks;
        rank->ticket =
            (struct ticket){.port = order->ports[i].port, .of_sweep = true, .on_grant = on_grant};
        text_copy(rank->ticket.device, sizeof rank->ticket.device, order->ports[i].device);
        text_copy(rank->ticket.holder, sizeof rank->ticket.holder, ranks->holder);
        rank->port.kind = ranks->kind;
        rank->port.index = (unsigned)i;
        rank->port.request = &ranks->request;
        rank->port.config = ranks->config;
        rank->port.interrupt = &rank->interrupt;
        rank->port.watch = TRAFFIC_WATCH_CLOSED(ranks->host->usages);
        if (!interrupt_open(&rank->interrupt))
            return fault_call(fault, "eventfd", errno);
    }
    return true;
}

static bool has_its_ports(const struct ranks *ranks, const struct rank_order *order)
{
    if (!ranks->count)
        return order->port_count > 0 && order->port_count <= RANK_MAX_PORTS;
    bool same = order->port_count == ranks->count;
    for (size_t i = 0; same && i < ranks->count; i++)
        same = order->ports[i].port == ranks->items[i].ticket.port &&
               strcmp(order->ports[i].device, ranks->items[i].ticket.device) == 0;
    return same;
}

static bool is_in_turn(const struct ranks *ranks, enum rank_step step)
{
    enum rank_step last = ranks->order.step;
    if (ranks->jobs)
        return false;
    if (step <= RANK_OPEN)
        return last < RANK_OPEN && (step < RANK_OPEN || ranks->status.holds_ports);
    return step == RANK_PREPARE ? last >= RANK_OPEN && last < RANK_RUN : step == last + 1;
}

static bool obey(struct ranks *ranks, struct rank_order *order, struct fault *fault)
{
    if (!has_its_ports(ranks, order) || !is_in_turn(ranks, order->step))
        return fault_set(
            fault, FAULT_PEER_INCOMPATIBLE,
            "the coordinator sent a collective's step out of turn, or for other ports");
    if (!ranks->count && !add_ports(ranks, order, fault))
        return false;
    struct rank_order last = ranks->order;
    ranks->order = *order;
    *order = last;
    ranks->ordered_ns = clock_now_ns();
    enum rank_step step = ranks->order.step;
    if (step >= RANK_OPEN)
        return start_jobs(ranks, fault);
    timer_stop(&ranks->grant_timer);
    bool held = step != RANK_RELEASE_PORTS && take_ports(ranks);
    ranks->status.done = held || step != RANK_AWAIT_PORTS;
    if (!held && ranks->status.done)
        release_ports(ranks);
    return true;
}

void ranks_order(struct ranks *ranks, struct rank_order *order)
{
    struct fault fault = {0};
    if (!ranks->ending && !obey(ranks, order, &fault))
        fail(ranks, &fault);
    codec_clear(rank_order_members, order);
    *order = (struct rank_order){0};
}

const struct rank_status *ranks_status(struct ranks *ranks)
{
    for (size_t i = 0; i < ranks->count; i++)
        ranks->status.ports[i].sizes_done = ranks->items[i].port.run.sizes_done;
    return &ranks->status;
}

struct ranks *ranks_new(struct tests *tests, enum collective_kind kind,
                        const struct request *request, const char *holder,
                        void (*changed)(void *arg), void *arg, struct fault *fault)
{
    struct ranks *ranks = calloc(1, sizeof *ranks);
    if (!ranks) {
        fault_call(fault, "calloc", ENOMEM);
        return NULL;
    }
    if (!(ranks->test = registry_add(tests, "", TEST_KEEP_NEVER, json_null(), fault))) {
        free(ranks);
        return NULL;
    }
    ranks->test->owner = ranks;
    ranks->test->stop = on_shutdown;
    ranks->host = &tests->host;
    ranks->config = config_ref(tests->config);
    ranks->kind = kind;
    ranks->request = *request;
    text_copy(ranks->holder, sizeof ranks->holder, holder);
    ranks->changed = changed;
    ranks->changed_arg = arg;
    ranks->status.done = true;
    timer_init(&ranks->news_timer, tests->host.base, tell_news, ranks);
    timer_init(&ranks->grant_timer, tests->host.base, take_further_ports, ranks);
    pause_detector_start(&ranks->pauses, tests->host.base);
    return ranks;
}
