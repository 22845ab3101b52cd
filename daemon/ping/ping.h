/* A ping between two ports' endpoints. It stands in for a ping test only when nothing at all went
 * wrong; any other is run again as a whole test, which finds the cause. No I/O. */
#pragma once

#include "result/summary.h"

/* Where an endpoint answers. Datagrams carry it as it is, so its numbers are in network order.
 * Zeroed, there is no endpoint. */
struct ping_address {
    uint8_t gid[16];
    uint64_t key; /* random, and told only in signed calls; nothing without it is answered */
    uint32_t qpn;
    uint16_t lid;
    uint16_t pkey;
    uint16_t mtu;
    uint8_t fabric;
    uint8_t grh_required;
    uint8_t subnet_bits;  /* of its IP address, as in struct subnet */
    uint8_t more_subnets; /* the port is also in others, which another host could share */
    uint8_t unused[2];
};

struct ping_target {
    char peer[HOSTLIST_NAME_BYTES];
    struct ping_address address;
    int flow_label;
    int more_labels; /* so many of those that follow it get a ping too */
};

/* On each label, after the opening one. */
#define PING_TRIPS (REQUEST_PING_ITERATIONS + 1)

/* What a request asks of its pings. */
struct ping_terms {
    int traffic_class;
    int service_level;
};

/* Times are halves of round trips. Without them, the ping did not pass. */
struct ping_figures {
    bool lossy; /* its first datagram was answered, and a later one was not */
    int64_t p50_ns;
    int64_t p99_ns;
    int64_t waited_ns[2]; /* for a CPU, by enum role */
    /* Which round trip after the first was lost, from 1 and on through the labels. It is 0 unless
     * the same endpoint then answered a later datagram, which one that is only late or has
     * restarted does not do. */
    int lost_trip;
};

/* False unless the request is the default ping, but for its ports, its class and one flow label. A
 * limit in `expect` needs a whole test, or a miss would get a second try. */
bool ping_terms_of(const struct request *request, struct ping_terms *terms);

/* Whether the two are different ports with one kind of link and one partition, between which a test
 * would use these addresses. A ping also needs them to have one MTU. */
bool ping_share_network(const struct ping_address *from, const struct ping_address *to);
bool ping_can_reach(const struct ping_address *from, const struct ping_address *to);

/* Makes `summary`, which came from summary_init or from here, that of a ping that passed. */
void ping_summarize(struct test_summary *summary, const struct ping_figures *figures);

/* Adds a ping's `lost_trip`, and those before it, to the whole test that then ran to its end, and
 * judges their loss together. If that fails, the label that lost it has failed. */
void ping_add_loss(struct test_summary *summary, int lost_trip, int labels);

extern const struct codec_member ping_terms_members[];

#define CODEC_PING_ADDRESS .form = CODEC_FORM_BYTES
