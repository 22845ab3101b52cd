/* First the routers between two addresses are counted, with datagrams to ports that nothing uses. A
 * flow's own datagrams then get only TTLs that were seen to expire, so they never reach the peer.
 *
 * Each datagram has a socket of its own until it is answered or given up. So a source port is held
 * only briefly, and traces that need the same one take turns. */
#include "path/trace.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/number.h"
#include "path/trace_socket.h"

enum {
    ROCE_PORT = 4791,
    FIRST_UNUSED_PORT = 33434, /* traceroute's */
    UNUSED_PORTS = 64,
    MOST_SOCKETS = 128,
    /* For each pair of addresses. All but the first wait until a datagram has gone unanswered. */
    COUNTERS = 3,
    TOO_FAR = TOPOLOGY_MAX_HOPS + 2,
};

#define FIRST_WAIT_NS (100 * NS_PER_MS)
#define USUAL_WAIT_NS (250 * NS_PER_MS)
#define LONGEST_WAIT_NS NS_PER_S
#define TURN_NS (10 * NS_PER_MS)
/* A router that rations ICMP answers about once a second. After this long, silence is final. */
#define QUIET_NS (2200 * NS_PER_MS)

/* Two addresses, and what is known of the distance between them. */
struct pair {
    const struct trace_flow *flow; /* any of its flows */
    struct pair *source;           /* the first with the same own address, which keeps: */
    struct in6_addr first_hop;
    bool asks_first_hop;
    int expires; /* the highest TTL that did, or 0 */
    int arrives; /* the lowest TTL that did, or TOO_FAR */
    bool met_silence;
};

/* Sends one datagram at a time, for a flow or to count a pair's routers. */
struct sender {
    struct pair *pair;
    struct trace *trace; /* NULL for one that counts */
    int rank;            /* among those that count */
    struct trace_datagram datagram;
    bool waits;
    bool has_sent;
    int silences;
    int64_t sent_ns;
    int64_t due_ns; /* when it stops waiting, or may send again */
};

struct tracing {
    struct pair *pairs;
    size_t pair_count;
    struct sender *senders;
    size_t sender_count;
    size_t turn;
    struct sender *waiting[MOST_SOCKETS];
    struct pollfd fds[MOST_SOCKETS + 1]; /* theirs, then the interrupt's */
    size_t waiting_count;
    uint64_t random;
    int64_t heard_ns;
    int64_t slowest_ns; /* of the answers; 0 before the first */
};

/* What to ask. */

static int safe_ttl(const struct pair *pair)
{
    return (int)number_min(number_min(pair->expires, pair->arrives - 1), TOPOLOGY_MAX_HOPS);
}

/* Two try the next router, on a new path each time. The last goes further, past silent routers. */
static int next_counting_ttl(const struct sender *sender)
{
    const struct pair *pair = sender->pair;
    int unknown = pair->arrives - pair->expires - 1;
    if (unknown <= 0 || (sender->rank > 0 && !pair->met_silence))
        return 0;
    if (sender->rank == COUNTERS - 1)
        return pair->expires + 1 + sender->silences % unknown;
    /* The first router would be asked by every pair, and the second proves that it is there. */
    return pair->expires == 0 && unknown > 1 ? 2 : pair->expires + 1;
}

/* The hops that are still unknown, in turn. */
static int next_flow_ttl(const struct sender *sender)
{
    const struct pair *source = sender->pair->source;
    int count = safe_ttl(sender->pair);
    for (int i = 0; i < count; i++) {
        int hop = (sender->datagram.ttl + i) % count;
        if (hop == 0 ? IN6_IS_ADDR_UNSPECIFIED(&source->first_hop) && !source->asks_first_hop
                     : IN6_IS_ADDR_UNSPECIFIED(&sender->trace->hops[hop]))
            return hop + 1;
    }
    return 0;
}

static int64_t patience_ns(const struct tracing *tracing, const struct sender *sender)
{
    int64_t growing_ns = FIRST_WAIT_NS << number_min(sender->silences, 4);
    if (tracing->slowest_ns)
        growing_ns = number_max(number_min(growing_ns, USUAL_WAIT_NS), 3 * tracing->slowest_ns);
    return number_min(growing_ns, LONGEST_WAIT_NS);
}

static void send_datagram(struct tracing *tracing, struct sender *sender, int ttl)
{
    struct trace_datagram datagram = sender->datagram;
    datagram.ttl = ttl;
    datagram.token = number_random(&tracing->random);
    if (!sender->trace)
        datagram.port = (uint16_t)(FIRST_UNUSED_PORT + datagram.token % UNUSED_PORTS);
    int fd = trace_socket_send(&datagram);
    sender->sent_ns = clock_now_ns();
    sender->due_ns = sender->sent_ns + (fd < 0 ? TURN_NS : patience_ns(tracing, sender));
    if (fd < 0)
        return;
    sender->datagram = datagram;
    sender->waits = sender->has_sent = true;
    sender->pair->source->asks_first_hop |= ttl == 1;
    tracing->fds[tracing->waiting_count] = (struct pollfd){.fd = fd};
    tracing->waiting[tracing->waiting_count++] = sender;
}

/* Returns when one that has more to ask is next due, or INT64_MAX. */
static int64_t send_due(struct tracing *tracing)
{
    int64_t now_ns = clock_now_ns();
    int64_t next_ns = INT64_MAX;
    for (size_t i = 0; i < tracing->sender_count && tracing->waiting_count < MOST_SOCKETS; i++) {
        struct sender *sender = &tracing->senders[tracing->turn++ % tracing->sender_count];
        int ttl = sender->waits ? 0 : (sender->trace ? next_flow_ttl : next_counting_ttl)(sender);
        if (ttl && sender->due_ns <= now_ns)
            send_datagram(tracing, sender, ttl);
        if (ttl)
            next_ns = number_min(next_ns, sender->due_ns);
    }
    for (size_t i = 0; i < tracing->waiting_count; i++)
        next_ns = number_min(next_ns, tracing->waiting[i]->due_ns);
    return next_ns;
}

/* What comes of it. */

static void take_answer(struct tracing *tracing, struct sender *sender, enum trace_answer answer,
                        const struct in6_addr *from)
{
    struct pair *pair = sender->pair;
    int ttl = sender->datagram.ttl;
    sender->due_ns = tracing->heard_ns = clock_now_ns();
    tracing->slowest_ns = number_max(tracing->slowest_ns, tracing->heard_ns - sender->sent_ns + 1);
    if (answer == TRACE_ANSWER_ARRIVED) {
        pair->arrives = (int)number_min(pair->arrives, ttl);
        return;
    }
    pair->expires = (int)number_max(pair->expires, ttl);
    if (ttl == 1)
        pair->source->first_hop = *from;
    else if (sender->trace)
        sender->trace->hops[ttl - 1] = *from;
}

static void stop_waiting(struct tracing *tracing, size_t index)
{
    struct sender *sender = tracing->waiting[index];
    sender->waits = false;
    if (sender->datagram.ttl == 1)
        sender->pair->source->asks_first_hop = false;
    close(tracing->fds[index].fd);
    tracing->waiting[index] = tracing->waiting[--tracing->waiting_count];
    tracing->fds[index] = tracing->fds[tracing->waiting_count];
}

static void collect(struct tracing *tracing)
{
    int64_t now_ns = clock_now_ns();
    for (size_t i = tracing->waiting_count; i-- > 0;) {
        struct sender *sender = tracing->waiting[i];
        struct in6_addr from;
        enum trace_answer answer =
            tracing->fds[i].revents
                ? trace_socket_read(tracing->fds[i].fd, &sender->datagram, &from)
                : TRACE_ANSWER_NONE;
        if (answer != TRACE_ANSWER_NONE) {
            take_answer(tracing, sender, answer, &from);
        } else if (now_ns >= sender->due_ns) {
            sender->silences++;
            sender->pair->met_silence = true;
            sender->due_ns = now_ns + 2 * TURN_NS; /* another trace may be waiting for the port */
        } else {
            continue;
        }
        stop_waiting(tracing, i);
    }
}

static void exchange(struct tracing *tracing, int64_t deadline_ns,
                     const struct interrupt *interrupt)
{
    while (!interrupt || !interrupt->raised) {
        int64_t end_ns = number_min(deadline_ns, tracing->heard_ns + QUIET_NS);
        int64_t next_ns = clock_now_ns() < end_ns ? send_due(tracing) : INT64_MAX;
        if (next_ns == INT64_MAX)
            break;
        int64_t left_ns = number_max(number_min(next_ns, end_ns) - clock_now_ns(), 0);
        tracing->fds[tracing->waiting_count] =
            (struct pollfd){.fd = interrupt ? interrupt->fd : -1, .events = POLLIN};
        ppoll(tracing->fds, tracing->waiting_count + 1,
              &(struct timespec){left_ns / NS_PER_S, left_ns % NS_PER_S}, NULL);
        collect(tracing);
    }
    while (tracing->waiting_count)
        stop_waiting(tracing, 0);
}

/* Starting and ending. */

static struct pair *pair_of(struct tracing *tracing, const struct trace_flow *flow)
{
    struct pair *added = &tracing->pairs[tracing->pair_count];
    struct pair *source = added;
    for (struct pair *pair = added; pair > tracing->pairs;) {
        pair--;
        if (memcmp(&pair->flow->from, &flow->from, sizeof flow->from) != 0 ||
            strncmp(pair->flow->netdev, flow->netdev, sizeof flow->netdev) != 0)
            continue;
        if (memcmp(&pair->flow->to, &flow->to, sizeof flow->to) == 0)
            return pair;
        source = pair->source;
    }
    tracing->pair_count++;
    *added = (struct pair){flow, source, .arrives = TOO_FAR};
    for (int rank = 0; rank < COUNTERS; rank++)
        tracing->senders[tracing->sender_count++] =
            (struct sender){added, .rank = rank, .datagram.flow = flow};
    return added;
}

static void finish_trace(const struct sender *sender)
{
    const struct pair *pair = sender->pair;
    struct trace *trace = sender->trace;
    int count = pair->arrives < TOO_FAR ? pair->arrives - 1 : safe_ttl(pair);
    /* A flow whose port was never free must not look as if its path were dead. */
    if (count == 0 || (safe_ttl(pair) > 1 && !sender->has_sent)) {
        *trace = (struct trace){0};
        return;
    }
    trace->count = (uint8_t)count;
    trace->open_ended = pair->arrives == TOO_FAR;
    trace->hops[0] = pair->source->first_hop;
}

void trace_run(const struct trace_flow *flows, struct trace *traces, size_t count,
               int64_t deadline_ns, const struct interrupt *interrupt)
{
    int64_t now_ns = clock_now_ns();
    struct tracing tracing = {.pairs = calloc(count + 1, sizeof *tracing.pairs),
                              .senders = calloc(count + 1, (COUNTERS + 1) * sizeof(struct sender)),
                              .random = (uint64_t)now_ns,
                              .heard_ns = now_ns};
    for (size_t i = 0; i < count; i++) {
        traces[i] = (struct trace){0};
        if (!tracing.pairs || !tracing.senders)
            continue;
        struct pair *pair = pair_of(&tracing, &flows[i]);
        tracing.senders[tracing.sender_count++] = (struct sender){
            pair, &traces[i], .datagram = {&flows[i], flows[i].source_port, ROCE_PORT}};
    }
    exchange(&tracing, deadline_ns, interrupt);
    for (size_t i = 0; i < tracing.sender_count; i++)
        if (tracing.senders[i].trace)
            finish_trace(&tracing.senders[i]);
    free(tracing.pairs);
    free(tracing.senders);
}
