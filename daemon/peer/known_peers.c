/* What this daemon knows about the daemons that it calls. */
#include <string.h>

#include "base/address.h"
#include "base/cache.h"
#include "base/clock.h"
#include "base/text.h"
#include "peer/internal.h"

int64_t peers_clock_ms(const struct peers *peers)
{
    return (clock_now_ns() - peers->started_ns) / NS_PER_MS;
}

void peer_authority(const struct peers *peers, const struct address *address,
                    char out[PEER_AUTHORITY_BYTES])
{
    text_format(out, PEER_AUTHORITY_BYTES, strchr(address->host, ':') ? "[%s]:%d" : "%s:%d",
                address->host,
                address->port == ADDRESS_NO_PORT ? peers->default_port : address->port);
}

struct known_peer *known_peer_get(struct peers *peers, const char *authority)
{
    int64_t now_ns = clock_now_ns();
    struct known_peer *known = cache_find(peers->known, authority, now_ns);
    if (!known && (known = cache_add(peers->known, authority, now_ns)))
        text_random_hex(known->id, sizeof known->id);
    return known;
}

void known_peer_learn(struct peers *peers, const char *authority, const char *instance,
                      int64_t clock_ms)
{
    struct known_peer *known = known_peer_get(peers, authority);
    if (!known)
        return;
    text_copy(known->instance, sizeof known->instance, instance);
    known->clock_offset_ms = clock_ms - peers_clock_ms(peers);
}
