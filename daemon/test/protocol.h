/* The messages between a test's initiator and a side, and their JSON for the peer method "test".
 *
 * An operation takes effect once, when its `seq` is new; a newer one cuts it short. The reply has
 * its outcome, or after a while none, and the initiator then asks again. A call without `seq` only
 * asks for news. */
#pragma once

#include "test/interval_sampler.h"
#include "test/operation.h"

#define TEST_PROTOCOL_METHOD "test"

/* A responder that says nothing for this long is lost. It waits a little longer itself. */
#define TEST_PROTOCOL_SILENCE_NS (7 * NS_PER_S)
#define TEST_PROTOCOL_LEASE_NS (TEST_PROTOCOL_SILENCE_NS + NS_PER_S)

struct side_call {
    char id[TEST_ID_BYTES];
    int64_t seq;
    struct operation *operation; /* NULL without `seq` */
    int64_t seen;                /* the intervals that the initiator has */
    json_t *document;            /* the test's latest, for the peer; may be NULL */
    json_t *intervals;           /* their new events, for a server half there; may be NULL */
    struct traffic_news traffic;
};

struct side_reply {
    bool unknown; /* the peer has no such test */
    bool final;   /* it has no more to say of it; `outcome` stands for whatever was asked */
    int64_t seq;
    struct outcome *outcome; /* may be NULL */
    int64_t now_ns;
    struct fault ended; /* once something there has ended the test */
    struct interval_sample *intervals;
    size_t interval_count;
    struct traffic_news traffic;
};

/* New references, or NULL when out of memory. */
json_t *test_protocol_write_call(const struct side_call *call);
json_t *test_protocol_write_reply(const struct side_reply *reply);

/* Both take anything, and what they fill in is to be cleared either way. A request is held to the
 * limits in `config`. */
bool test_protocol_read_call(const json_t *json, const struct config *config,
                             struct side_call *call, struct fault *fault);
bool test_protocol_read_reply(const json_t *json, struct side_reply *reply);

void test_protocol_clear_call(struct side_call *call);
void test_protocol_clear_reply(struct side_reply *reply);
