/* The messages between one rank and its peers, and the loop that moves them. Every message is an RC
 * write with immediate data. One thread at a time uses it, but for messenger_volume. */
#pragma once

#include <stdatomic.h>

#include "collective/queues.h"
#include "test/volume.h"

#define MESSENGER_MOST_VALUE ((UINT32_C(1) << 29) - 1)

/* Its kind and one value are all that a message says. They are part of the peer protocol. */
enum message_kind {
    MESSAGE_NONE,
    MESSAGE_DATA,    /* the value is its length */
    MESSAGE_CREDIT,  /* so many receives were posted again; it needs no credit itself */
    MESSAGE_ALIVE,   /* of any length: a probe, or a sign of life on a link with nothing to send */
    MESSAGE_ARRIVED, /* at a barrier, with all the ranks behind the sender */
    MESSAGE_RELEASE, /* from a barrier, with the first rank's value */
};

/* The time for which data was under way, to which each acknowledgement adds. */
struct busy_time {
    int64_t total_ns;
    int64_t until_ns;
};

/* One queue pair. */
struct messenger_pair {
    uint64_t posted;
    uint64_t completed;
    uint32_t credits;
    uint32_t owed; /* to the peer */
};

struct messenger_link {
    char name[HOSTLIST_NAME_BYTES + PORT_NAME_BYTES + 16]; /* the peer and its port */
    uint64_t buffer;
    uint32_t key;
    uint32_t mtu;
    bool failed;

    /* Data, in bytes. The first two are of the operations in hand; a peer may be ahead. */
    uint64_t sent;
    uint64_t received;
    int64_t unacknowledged;
    int64_t window; /* the most of that */
    struct busy_time busy;

    uint32_t next_pair;
    uint32_t signal;     /* a barrier's message that waits for room; else 0 */
    uint64_t pending;    /* messages of any kind that are not acknowledged */
    int64_t quickest_ns; /* from a post to its acknowledgement */
    int64_t posted_ns;
    int64_t acknowledged_ns; /* or since when something has been pending */
    int64_t heard_ns;
};

struct messenger_count {
    uint64_t messages;
    uint64_t bytes;
};

enum {
    COUNT_POSTED,
    COUNT_ACKNOWLEDGED,
    COUNT_ARRIVED,
    COUNTS
};

struct messenger {
    const struct rank_queues *queues;
    const struct interrupt *interrupt;
    struct messenger_link *links; /* by peer */
    uint32_t link_count;
    struct messenger_pair *pairs;
    struct messenger_slot *slots;
    struct fault fault;
    bool probing; /* so a link that fails leaves the others at work */

    int64_t spin_ns; /* before it sleeps */
    int64_t stall_ns;
    int64_t now_ns;
    int64_t reviewed_ns;
    bool armed;

    uint64_t share;      /* of the operations in hand */
    uint64_t allowed;    /* what each link may have sent of them */
    uint64_t data_bytes; /* of them, acknowledged on all links */
    struct busy_time busy;
    uint32_t arrivals; /* at the next barrier */
    bool released;
    uint32_t release_value;

    struct messenger_count counts[COUNTS];
    struct {
        _Atomic uint64_t messages[COUNTS];
        _Atomic uint64_t bytes[COUNTS];
        _Atomic int64_t polled_ns;
    } shown;
};

/* `queues` is open, and lent like `interrupt`. The caller fills in the first four members of each
 * link, and each pair's credits. NULL when out of memory. */
struct messenger *messenger_new(const struct rank_queues *queues, const struct request *request,
                                const struct interrupt *interrupt);
void messenger_free(struct messenger *messenger); /* takes NULL */

/* Starts the peers' deadlines afresh, after a time in which nobody was waiting. */
void messenger_resume(struct messenger *messenger);

/* Posts at once, on a queue pair that has room and credit. */
void messenger_post(struct messenger *messenger, size_t pair, enum message_kind kind,
                    uint32_t value, uint32_t bytes);

/* Sends a barrier's message as soon as there is room. */
void messenger_signal(struct messenger *messenger, uint32_t peer, enum message_kind kind,
                      uint32_t value);

/* Lets every link that carries data send until it has sent `bytes`. */
void messenger_allow(struct messenger *messenger, uint64_t bytes);

/* Moves messages until `is_done`, which is asked whenever something has completed. False after a
 * fault, the interrupt, or a peer's silence. */
bool messenger_wait(struct messenger *messenger,
                    bool (*is_done)(struct messenger *messenger, void *arg), void *arg);

/* Marks the link, and keeps `cause`, with the peer's name, unless there is a better one. */
void messenger_fail_link(struct messenger *messenger, uint32_t peer, const struct fault *cause);

/* Bounds on all that it has put on the wire and taken from it, which hold until `polled_ns`. Any
 * thread. */
struct volume messenger_volume(const struct messenger *messenger, int mtu, uint64_t largest_share,
                               int64_t *polled_ns);
