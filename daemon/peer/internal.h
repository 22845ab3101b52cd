/* What the files of the peer module share. */
#pragma once

#include <curl/curl.h>
#include <sys/queue.h>

#include "base/address.h"
#include "base/timer.h"
#include "peer/peers.h"
#include "peer/signature.h"

#define PEERS_MAX_METHODS 16
/* In a call's body: the member that it is for, since an address may pass to another node. */
#define PEER_CALLEE "callee"
#define PEER_AUTHORITY_BYTES (ADDRESS_HOST_BYTES + 16)

struct peer_method {
    const char *name;
    peer_method_fn *handler;
    void *arg;
};

/* What a caller knows about the daemon at one address. */
struct known_peer {
    char id[SIGNATURE_ID_BYTES];
    int64_t sequence;
    char instance[SIGNATURE_ID_BYTES]; /* empty before the first reply */
    int64_t clock_offset_ms;           /* from this daemon's clock to that one's */
};

struct peers {
    struct event_base *base;
    const struct config *config;
    const struct members *members;
    int default_port;
    char instance[SIGNATURE_ID_BYTES];
    int64_t started_ns;

    struct transfers *transfers; /* for calls under `config`; NULL before the first */
    struct resolver *resolver;
    struct cache *known;
    LIST_HEAD(, peer_call) calls;
    TAILQ_HEAD(, peer_call) waiting; /* those of them whose turn has not come */
    struct timer turn;

    struct replay *replay;
    struct peer_method methods[PEERS_MAX_METHODS];
    size_t method_count;
};

/* Milliseconds since this daemon started. Calls to it carry their time on this clock. */
int64_t peers_clock_ms(const struct peers *peers);

/* HOST:PORT. */
void peer_authority(const struct peers *peers, const struct address *address,
                    char out[PEER_AUTHORITY_BYTES]);

/* Adds an entry if there is none, or NULL when out of memory. Lent until the next call of these. */
struct known_peer *known_peer_get(struct peers *peers, const char *authority);

/* `clock_ms` is that daemon's clock now. */
void known_peer_learn(struct peers *peers, const char *authority, const char *instance,
                      int64_t clock_ms);

/* For a caller that gives up after `waited_ns`: true, and `fault` is set, when the call is still
 * waiting for the name's addresses. */
bool peer_call_blame_lookup(const struct peer_call *call, int64_t waited_ns, struct fault *fault);

/* The callback of `turn`. */
void peer_calls_take_turn(void *arg);

/* A transfers_done_fn. */
void peer_call_transfer_done(void *owner, CURLcode result);
