/* UD packets that have left their queue pair. Neither a lane's delay nor a receiver that does not
 * read holds up the sends behind them. */
#include "nic.h"

struct datagram {
    TAILQ_ENTRY(datagram) entry;
    uint64_t due_ns;
    struct frame frame;
    uint8_t payload[];
};

static TAILQ_HEAD(datagrams,
                  datagram) in_flight = TAILQ_HEAD_INITIALIZER(in_flight); /* by due_ns */

void datagram_send(const struct frame *frame, const uint8_t *payload, uint64_t due_ns)
{
    struct datagram *datagram = malloc(sizeof(*datagram) + frame->payload);
    if (!datagram)
        abort();
    datagram->due_ns = due_ns;
    datagram->frame = *frame;
    memcpy(datagram->payload, payload, frame->payload);
    struct datagram *before = TAILQ_LAST(&in_flight, datagrams);
    while (before && before->due_ns > due_ns)
        before = TAILQ_PREV(before, datagrams, entry);
    if (before)
        TAILQ_INSERT_AFTER(&in_flight, before, datagram, entry);
    else
        TAILQ_INSERT_HEAD(&in_flight, datagram, entry);
}

static void deliver(const struct datagram *datagram)
{
    const struct frame *frame = &datagram->frame;
    struct link *link = link_get(fabric_port(frame->to_lid), frame->to_qpn);
    if (link_takes_datagrams(link)) {
        memcpy(link_reserve(link, frame->payload), datagram->payload, frame->payload);
        link_commit(link, frame);
    }
    link->users--;
}

uint64_t datagram_deliver_due(void)
{
    struct datagram *datagram = TAILQ_FIRST(&in_flight);
    for (uint64_t now = datagram ? nic_now() : 0; datagram && datagram->due_ns <= now;) {
        struct datagram *next = TAILQ_NEXT(datagram, entry);
        TAILQ_REMOVE(&in_flight, datagram, entry);
        deliver(datagram);
        free(datagram);
        datagram = next;
    }
    return datagram ? datagram->due_ns : UINT64_MAX;
}
