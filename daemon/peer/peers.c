#include "peer/peers.h"

#include <assert.h>
#include <stdlib.h>

#include "base/cache.h"
#include "base/clock.h"
#include "base/text.h"
#include "peer/internal.h"
#include "peer/replay.h"
#include "peer/resolver.h"
#include "peer/transfers.h"

#define KNOWN_IDLE_NS (3600 * NS_PER_S)

struct peers *peers_new(struct event_base *base, const struct config *config, int default_port)
{
    struct peers *peers = malloc(sizeof *peers);
    if (!peers || curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK) {
        free(peers);
        return NULL;
    }
    *peers = (struct peers){
        .base = base,
        .config = config_ref(config),
        .members = members_new(),
        .default_port = default_port,
        .started_ns = clock_now_ns(),
        .resolver = resolver_new(base),
        .known = cache_new(sizeof(struct known_peer), HOSTLIST_MAX_HOSTS, KNOWN_IDLE_NS),
        .replay = replay_new(),
    };
    text_random_hex(peers->instance, sizeof peers->instance);
    TAILQ_INIT(&peers->waiting);
    timer_init(&peers->turn, base, peer_calls_take_turn, peers);
    if (peers->members && peers->resolver && peers->known && peers->replay)
        return peers;
    peers_free(peers);
    return NULL;
}

void peers_free(struct peers *peers)
{
    if (!peers)
        return;
    while (!LIST_EMPTY(&peers->calls))
        peer_call_cancel(LIST_FIRST(&peers->calls));
    timer_stop(&peers->turn);
    transfers_unref(peers->transfers);
    curl_global_cleanup();
    resolver_free(peers->resolver);
    cache_free(peers->known);
    replay_free(peers->replay);
    members_unref(peers->members);
    config_unref(peers->config);
    free(peers);
}

void peers_set_config(struct peers *peers, const struct config *config)
{
    const struct config *old = peers->config;
    peers->config = config_ref(config);
    config_unref(old);
    transfers_unref(peers->transfers);
    peers->transfers = NULL;
}

void peers_set_members(struct peers *peers, const struct members *members)
{
    const struct members *old = peers->members;
    peers->members = members_ref(members);
    members_unref(old);
}

const struct members *peers_members(const struct peers *peers)
{
    return peers->members;
}

void peers_serve(struct peers *peers, const char *method, peer_method_fn *handler, void *arg)
{
    assert(peers->method_count < PEERS_MAX_METHODS);
    peers->methods[peers->method_count++] = (struct peer_method){method, handler, arg};
}

const char *peers_instance(const struct peers *peers)
{
    return peers->instance;
}
