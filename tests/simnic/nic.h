/* One process's simulated NIC: its objects, and what its parts ask of each other.
 * One mutex guards all of it. Functions declared here expect it held, except the verbs entry points
 * (named op_ and instant_) and where a comment says otherwise. */
#ifndef SIMNIC_NIC_H
#define SIMNIC_NIC_H

#include <errno.h>
#include <infiniband/verbs.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/queue.h>
#include <time.h>
#include <unistd.h>

#include "fabric.h"

#define EXPORT __attribute__((visibility("default")))
#define NS_PER_S 1000000000ULL
#define NS_PER_MS 1000000ULL
#define MAX_MESSAGE_BYTES (1U << 30)
#define CLOCK_MASK ((1ULL << 48) - 1)

enum {
    MAX_SGE = 4,
    GRH_BYTES = 40,
    PSN_MASK = 0xffffff,
    QPN_PROCESS_SHIFT = 18, /* the top bits of a queue pair number name its process */
    CACHE_LINE_PAIR = 128,
    MAX_HOPS = 5, /* switches between two ports */
    BILLION = 1000000000,
};

extern pthread_mutex_t nic_mutex;

typedef pthread_mutex_t *held_mutex;

static inline held_mutex nic_lock(void)
{
    pthread_mutex_lock(&nic_mutex);
    return &nic_mutex;
}

/* In events.c, as it then announces the completion events that are due. */
void nic_unlock(held_mutex *mutex);

/* Holds the mutex until the end of the block. */
#define NIC_LOCK() held_mutex held __attribute__((cleanup(nic_unlock), unused)) = nic_lock()

static inline int nic_error(int error)
{
    errno = error;
    return error;
}

static inline void *nic_null(int error)
{
    errno = error;
    return NULL;
}

static inline uint64_t nic_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec;
}

static inline struct timespec nic_timespec(uint64_t ns)
{
    return (struct timespec){.tv_sec = (time_t)(ns / NS_PER_S), .tv_nsec = (long)(ns % NS_PER_S)};
}

static inline uint32_t nic_mtu_bytes(uint64_t mtu)
{
    return 128U << mtu;
}

/* Zeroed memory that shares no cache line with anything else. */
static inline void *nic_alloc_apart(size_t size)
{
    size = roundup(size, CACHE_LINE_PAIR);
    void *memory = aligned_alloc(CACHE_LINE_PAIR, size);
    return memory ? memset(memory, 0, size) : NULL;
}

/* events.c: queues behind a pollable descriptor */

struct event {
    TAILQ_ENTRY(event) entry;
    int type;
    void *object; /* a CQ or queue pair; NULL for a port or device */
};

struct event_queue {
    TAILQ_HEAD(, event) events;
    int fd;
};

struct channel {
    struct ibv_comp_channel ibv;
    struct event_queue queue;
};

int events_open(struct event_queue *queue);
void events_close(struct event_queue *queue);
void events_push(struct event_queue *queue, int type, void *object);
/* The same, but the descriptor shows it only once the mutex is free, which its reader needs. */
void events_push_completion(struct event_queue *queue, void *cq);
/* Adds one to an eventfd once the mutex is free. */
void events_ring_on_unlock(int fd);
/* Drops the events about an object that nobody has read yet. */
void events_forget(struct event_queue *queue, const void *object);
/* Blocks, as libibverbs does, until the count of unacknowledged events is zero. */
void events_await_acks(const unsigned *unacked);

/* device.c */

struct context {
    LIST_ENTRY(context) entry;
    struct port *port;
    struct event_queue async;
    uint64_t removals, flaps, gid_changes; /* the port's, as last reported */
    bool fatal_reported;
    struct verbs_context verbs;
};

static inline struct context *context_of(struct ibv_context *ibv)
{
    return (struct context *)((char *)ibv - offsetof(struct context, verbs.context));
}

static inline bool port_is_efa(const struct port *port)
{
    return port->link_layer == IBV_LINK_LAYER_UNSPECIFIED;
}

/* fabric_call, but EIO once the device has been removed. Needs no lock. */
int device_call(struct ibv_context *ibv, enum call call);
/* Turns what the harness has changed into asynchronous events. */
void device_report_changes(void);
bool device_any_is_open(void);

/* memory.c */

struct pd {
    struct ibv_pd ibv;
    unsigned users;
};

/* Where a registered range is, or NULL if key, domain, bounds or access forbid it. */
uint8_t *memory_find(const struct ibv_pd *pd, uint32_t key, uint64_t address, uint64_t length,
                     unsigned access);
/* Writes as a device does: unseen by ThreadSanitizer, and the last byte last. */
void memory_copy(uint8_t *to, const uint8_t *from, size_t length);
/* Copy part of a message from or to a list of buffers; false on a protection error. */
bool memory_gather(const struct ibv_pd *pd, const struct ibv_sge *list, int count, uint64_t offset,
                   uint8_t *to, uint32_t length);
bool memory_scatter(const struct ibv_pd *pd, const struct ibv_sge *list, int count, uint64_t offset,
                    const uint8_t *from, uint32_t length);
uint64_t memory_list_bytes(const struct ibv_sge *list, int count);

/* cq.c and cq_ex.c */

struct qp;

struct cqe {
    struct ibv_wc wc;
    struct qp *qp;
    uint32_t frees_up_to; /* send slots that polling this entry gives back */
    bool is_receive;
};

struct cq {
    union {
        struct ibv_cq ibv;
        struct ibv_cq_ex ex;
    };
    struct cqe *ring;
    uint32_t mask, head, tail;
    bool armed, solicited_only, overrun;
    unsigned users, unacked;
    uint64_t *stamps_ns;   /* beside the ring, whose entries fill a cache line; or NULL */
    struct ibv_wc current; /* what ibv_start_poll or ibv_next_poll took last */
    uint64_t current_ns;
};

void cq_push(struct cq *cq, const struct cqe *cqe, bool solicited, uint64_t stamp_ns);
/* ibv_poll_cq, which also gives the last entry's stamp if the CQ keeps them. Takes the mutex. */
int cq_poll(struct cq *cq, int count, struct ibv_wc *wc, uint64_t *stamp_ns);
void cq_notify(struct cq *cq);
void cq_report_overrun(struct cq *cq);
/* Removes a queue pair's completions, as providers do when it is reset or destroyed. */
void cq_purge(struct cq *cq, const struct qp *qp);
int op_poll_cq(struct ibv_cq *ibv, int count, struct ibv_wc *wc);
int op_req_notify_cq(struct ibv_cq *ibv, int solicited_only);
struct ibv_cq_ex *op_create_cq_ex(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr);

/* receive_queue.c */

struct receive {
    uint64_t wr_id;
    int sge_count;
    struct ibv_sge sges[MAX_SGE];
};

struct receive_queue {
    struct receive *ring;
    struct ibv_pd *pd;
    uint32_t size, max_sge, first, waiting;
    uint32_t used; /* posted, and the completion not yet polled */
};

struct srq {
    struct ibv_srq ibv;
    struct receive_queue queue;
    unsigned users;
};

int receive_queue_init(struct receive_queue *queue, struct ibv_pd *pd, uint32_t size,
                       uint32_t max_sge);
bool receive_queue_take(struct receive_queue *queue, struct receive *receive);
int op_post_recv(struct ibv_qp *ibv, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad);
int op_post_srq_recv(struct ibv_srq *ibv, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad);

/* address.c */

struct route {
    struct port *to; /* NULL when no port has the address */
    bool global;
    bool routable;        /* RoCE v2, and not link-local */
    uint16_t source_port; /* of UDP; 0 unless it is RoCE v2 */
    uint8_t traffic_class;
    uint8_t source_gid[16], destination_gid[16];
};

struct ah {
    struct ibv_ah ibv;
    struct route route;
};

/* `own_label` is the flow label that the device uses when `attr` has none. */
int address_resolve(const struct port *from, const struct ibv_ah_attr *attr, uint32_t own_label,
                    struct route *route);
uint32_t address_label_of_connection(uint32_t qpn, uint32_t remote_qpn);

/* qp.c and qp_state.c */

struct wqe {
    uint64_t wr_id;
    enum ibv_wr_opcode opcode;
    unsigned flags;
    uint32_t length, immediate, rkey, remote_qpn, qkey;
    uint32_t corrupt_at; /* the byte's offset plus one, or 0 */
    uint64_t remote_address, compare_add, swap;
    uint64_t ready_ns, due_ns, left_ns;
    struct route route;
    enum ibv_wc_status status;
    bool done;
    int sge_count;
    struct ibv_sge sges[]; /* or the inline data */
};

TAILQ_HEAD(qp_list, qp);

/* The counters only grow: freed <= completed <= next <= posted. */
struct send_queue {
    uint32_t posted, freed, completed, next;
    uint32_t shuffled; /* SRD: how far srd_shuffle has come */
    uint32_t mask;
    size_t stride;
    uint8_t *ring;
};

struct requester {
    struct link *link; /* NULL on UD */
    TAILQ_ENTRY(qp) entry;
    struct qp_list *waiting_in;
    uint64_t wake_ns;
    uint32_t offset; /* into the next work request */
    uint32_t chunk;
    bool booked, lost, ack_lost; /* about that chunk */
    uint64_t due_ns, delay_ns;
    uint64_t bits_per_s; /* what congestion notifications have left it; 0 before any queue */
    uint64_t completed_ns, lateness_ns;
    uint32_t epoch; /* answers to an earlier attempt are ignored */
    unsigned reads, retries, rnr_retries;
    bool out_of_retries;
};

struct responder {
    uint32_t psn, offset;
    bool has_receive;
    struct receive receive;
};

struct qp {
    union {
        struct ibv_qp ibv;
        struct ibv_qp_ex ex;
    };
    struct gathering *gathering; /* NULL without the ibv_wr_* calls */
    struct send_queue sq;
    struct ibv_qp_attr attr; /* qp_state is the true state; ibv.state is the caller's */
    unsigned signal_all;     /* IBV_SEND_SIGNALED or 0 */
    struct port *port;
    struct route route;
    struct receive_queue own_rq, *rq;
    struct requester requester;
    struct responder responder;
    unsigned unacked;
    LIST_ENTRY(qp) entry;
};

static inline struct wqe *qp_wqe(const struct qp *qp, uint32_t index)
{
    return (struct wqe *)(qp->sq.ring + (index & qp->sq.mask) * qp->sq.stride);
}

static inline bool opcode_is_atomic(enum ibv_wr_opcode opcode)
{
    return opcode == IBV_WR_ATOMIC_CMP_AND_SWP || opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
}

/* Whether the payload comes back from the responder. */
static inline bool opcode_fetches(enum ibv_wr_opcode opcode)
{
    return opcode == IBV_WR_RDMA_READ || opcode_is_atomic(opcode);
}

static inline bool opcode_sends(enum ibv_wr_opcode opcode)
{
    return opcode == IBV_WR_SEND || opcode == IBV_WR_SEND_WITH_IMM;
}

static inline enum ibv_wc_opcode opcode_completion(enum ibv_wr_opcode opcode)
{
    static const enum ibv_wc_opcode completions[8] = {
        [IBV_WR_RDMA_WRITE] = IBV_WC_RDMA_WRITE,
        [IBV_WR_RDMA_WRITE_WITH_IMM] = IBV_WC_RDMA_WRITE,
        [IBV_WR_SEND] = IBV_WC_SEND,
        [IBV_WR_SEND_WITH_IMM] = IBV_WC_SEND,
        [IBV_WR_RDMA_READ] = IBV_WC_RDMA_READ,
        [IBV_WR_ATOMIC_CMP_AND_SWP] = IBV_WC_COMP_SWAP,
        [IBV_WR_ATOMIC_FETCH_AND_ADD] = IBV_WC_FETCH_ADD,
    };
    return completions[opcode & 7];
}

static inline bool qp_is_srd(const struct qp *qp)
{
    return qp->ibv.qp_type == IBV_QPT_DRIVER;
}

static inline bool qp_is_reliable(const struct qp *qp)
{
    return qp->ibv.qp_type == IBV_QPT_RC || qp_is_srd(qp);
}

/* Whether each request names its destination. */
static inline bool qp_is_unconnected(const struct qp *qp)
{
    return qp->ibv.qp_type == IBV_QPT_UD || qp_is_srd(qp);
}

struct qp *qp_find(uint32_t qpn);
void qp_for_each(void (*visit)(struct qp *qp, void *argument), void *argument);
/* Moves to the error state, and flushes both queues. */
void qp_fail(struct qp *qp);
void qp_reset(struct qp *qp);

/* srd.c */

/* Sets what the device decides by itself. */
void srd_fix_attributes(struct ibv_qp_attr *attr);
/* Mixes the requests that were just posted among those that have not left. */
void srd_shuffle(struct qp *qp);

/* send_queue.c */

/* Completes the finished work requests at the head; the first failed one fails the queue pair. */
void send_queue_retire(struct qp *qp);
void send_queue_flush(struct qp *qp);
/* Where a datagram goes. ibv_send_wr has no room for it beside a remote address. */
struct destination {
    struct ibv_ah *ah;
    uint32_t qpn, qkey;
};

/* The steps of a post, under the lock. The second returns 0 or an errno value. */
uint64_t send_queue_ready_time(const struct qp *qp);
int send_queue_add(struct qp *qp, const struct ibv_send_wr *wr, const struct destination *to,
                   uint64_t ready_ns);
void send_queue_ring(struct qp *qp);
struct ibv_qp *op_create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr);
int op_post_send(struct ibv_qp *ibv, struct ibv_send_wr *wr, struct ibv_send_wr **bad);

/* link.c: a socket to another process, or to this one */

/* A chunk of a message, or the answer to one. `payload` bytes follow it. */
struct frame {
    uint64_t remote_address, compare_add, swap;
    uint64_t arrives_ns; /* as hardware would see it, however late the receiving process runs */
    uint32_t payload;
    uint32_t from_qpn, to_qpn, psn, index, epoch;
    uint32_t offset, chunk, length, mtu;
    uint32_t place; /* of the chunk in its message: `offset`, but SRD begins at the end */
    uint32_t rkey, immediate, qkey, reads;
    uint16_t from_lid, to_lid, pkey;
    uint8_t transport, opcode, solicited, global;
    uint8_t status; /* of an answer; the two retry statuses mean "dropped" and "not ready" */
    uint8_t rnr_timer;
    uint8_t ack_lost; /* a write that is to be placed, and will come again */
    uint8_t source_gid[16], destination_gid[16];
};

struct buffer {
    uint8_t *bytes;
    size_t start, end, capacity;
};

struct link {
    LIST_ENTRY(link) entry;
    int fd; /* -1 when nobody is there */
    bool outgoing, watching_output, idle;
    unsigned host, process, users;
    size_t unanswered;
    uint64_t stuck_since_ns;
    struct buffer in, out;
    struct qp_list senders;
};

int link_listen(void);
void link_accept(int listener);
/* A counted reference to the link towards a queue pair, with no descriptor if nobody is there. */
struct link *link_get(const struct port *to, uint32_t qpn);
bool link_leads_to(const struct link *link, const struct port *to, uint32_t qpn);
/* False when nobody is there, or too much already waits for that process. */
bool link_takes_datagrams(const struct link *link);
/* Room for a frame's payload; link_commit then queues the frame. */
uint8_t *link_reserve(struct link *link, uint32_t payload);
void link_commit(struct link *link, const struct frame *frame);
void link_receive(struct link *link);
/* Lets waiting senders send, writes what is queued, and closes the links nobody needs.
 * Returns when it has to be called again at the latest, or UINT64_MAX. */
uint64_t link_pump_all(void);

/* datagram.c */

/* Copies a UD packet, to be queued on its link at that time. */
void datagram_send(const struct frame *frame, const uint8_t *payload, uint64_t due_ns);
/* Returns when the next one is due, or UINT64_MAX. */
uint64_t datagram_deliver_due(void);

/* engine.c: the thread that stands for the device */

int engine_start(void);
void engine_watch(struct link *link, int operation);
/* Ends every entry point that may have made work: sends it, and sets the timer. */
void engine_settle(void);
/* Leaves that to the thread, at the cost of one system call. */
void engine_ring_doorbell(void);
/* Does the thread's pending work in the caller, which must not hold the mutex. */
bool engine_help(void);

/* requester.c and responder.c */

void requester_wake(struct qp *qp);
/* Sends, or books, the next chunk of a queue pair whose turn it is. */
void requester_step(struct qp *qp, bool discard);
/* Steps the UD queue pairs until each is done, or waits for its rate. */
void requester_send_datagrams(void);
void requester_stop(struct qp *qp);
void requester_take_answer(struct link *link, const struct frame *answer, uint8_t *payload);
void requester_link_lost(struct qp *qp, void *link);
/* Wakes the queue pairs that are due. */
void requester_run_timers(void);
uint64_t requester_next_timer(void);

void responder_take_request(struct link *link, const struct frame *request, const uint8_t *payload);
void responder_flush(struct qp *qp);

/* switches.c: the way through the switches. It needs no lock. */

struct hop {
    struct fabric_switch *at;
    struct lane *cable; /* by which it is entered; NULL for the first */
    uint32_t address;   /* of its end of that cable */
};

struct hops {
    unsigned count;
    struct hop hops[MAX_HOPS];
};

/* What switches choose a path by. */
struct flow {
    uint32_t from_address;
    const struct port *to;
    uint16_t source_port;
};

static inline struct fabric_switch *switches_leaf_of(const struct port *port)
{
    return &here.fabric->switches[port->leaf - 1];
}

/* Whether packets between the two are routed, and not just switched. */
static inline bool switches_route_between(const struct port *from, const struct port *to)
{
    return from->interface.gateway != to->interface.gateway;
}

/* From `first` to the leaf of the flow's destination, both included. */
struct hops switches_walk(struct fabric_switch *first, const struct flow *flow);
/* Books an equal share on each way from `at` to `leaf`. Returns as wire_book does. */
uint64_t switches_book_sprayed(struct fabric_switch *at, struct fabric_switch *leaf, uint64_t bytes,
                               uint64_t ready_ns);
uint64_t switches_random(void);

/* trace.c: what comes back for a UDP datagram. It needs no lock. */

struct icmp_answer {
    uint32_t from; /* 0: nothing comes back */
    bool expired;  /* else the peer has no such port */
};

struct icmp_answer trace_send(struct port *from, uint32_t to_address, uint16_t source_port,
                              unsigned ttl);

/* interface.c: the IP interfaces of RoCE ports that hang on switches. It needs no lock. */

/* This host's ports that have one, or none. */
unsigned interface_ports(struct port **first);
struct port *interface_named(const char *name);

/* wire.c: what the fabric does to packets that go from one port to another */

struct wire {
    struct port *from, *to;
    struct lane *lanes[2 + 2 * MAX_HOPS];
    unsigned lane_count;
    unsigned
        sprayed_count; /* the last lanes, when they are one path of those that share the load */
    bool unroutable;
    uint8_t traffic_class;
};

/* `route` may be that of the other direction, whose UDP source port the answers have too. */
struct wire wire_between(struct port *from, struct port *to, const struct route *route);
void wire_add_hops(struct wire *wire, const struct hops *hops);
bool wire_passes(const struct wire *wire, uint32_t packet_bytes);
uint32_t wire_chunk_bytes(const struct wire *wire, uint32_t mtu);
uint32_t wire_lose(const struct wire *wire, uint32_t packets);
uint64_t wire_delay(const struct wire *wire);
uint64_t wire_book_lane(struct lane *lane, uint64_t bytes, uint64_t ready_ns);
/* Takes a turn on every rated lane that has no queue. Returns when the last byte is through; 0 if
 * none is rated. */
uint64_t wire_book(const struct wire *wire, uint64_t bytes, uint64_t ready_ns);
/* The offset, plus one, of the byte to damage in a message that a port sends; or 0. */
uint32_t wire_corruption(struct port *from, uint32_t length);

static inline uint32_t wire_packets(uint32_t bytes, uint32_t mtu)
{
    return bytes ? howmany(bytes, mtu) : 1;
}

/* queue.c */

/* Whether a switch's queue stands before the wire's last port. */
bool queue_is_on(const struct wire *wire);
/* Puts the requester's chunk into that queue. Returns when the queue pair may go on. */
uint64_t queue_admit(struct qp *qp, const struct wire *wire, uint32_t mtu, uint64_t ready_ns);

/* counters.c */

void counters_add(struct port *port, enum counter counter, uint64_t amount);
void counters_sent(struct port *port, uint32_t bytes, uint32_t mtu);
void counters_received(struct port *port, uint32_t bytes, uint32_t mtu);
/* When the sysfs files are next to be written; UINT64_MAX when they are up to date. */
uint64_t counters_due(void);
void counters_publish(void);

/* instant.c */

extern const struct ibv_context_ops instant_ops;

#endif
