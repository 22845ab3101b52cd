/* What this daemon knows about the daemons that it calls. */
#include <string.h>

#include "base/address.h"
#include "base/cache.h"
#include "base/clock.h"
#include "base/text.h"
#include "peer/internal.h"

#define LATEST_CLOCK_MS (INT64_C(1) << 48)

bool peer_authority(const struct peers *peers, const char *peer, char out[PEER_AUTHORITY_BYTES])
{
    struct address address;
    if (!address_parse(peer, &address))
        return false;
    text_format(out, PEER_AUTHORITY_BYTES, strchr(address.host, ':') ? "[%s]:%d" : "%s:%d",
                address.host, address.port == ADDRESS_NO_PORT ? peers->default_port : address.port);
    return true;
}

struct peer_link *peer_link_get(struct peers *peers, const char *authority)
{
    int64_t now_ns = clock_now_ns();
    struct peer_link *link = cache_find(peers->links, authority, now_ns);
    if (!link && (link = cache_add(peers->links, authority, now_ns)))
        text_random_hex(link->id, sizeof link->id);
    return link;
}

void peer_link_learn(struct peers *peers, const char *authority, const char *instance,
                     int64_t clock_ms)
{
    struct peer_link *link = peer_link_get(peers, authority);
    if (!link)
        return;
    text_copy(link->instance, sizeof link->instance, instance);
    link->clock_offset_ms = clock_ms - peers_clock_ms(peers);
}

json_t *peers_introduction(struct peers *peers, const char *address)
{
    char authority[PEER_AUTHORITY_BYTES];
    const struct peer_link *link = peer_authority(peers, address, authority)
                                       ? cache_find(peers->links, authority, clock_now_ns())
                                       : NULL;
    if (!link || !*link->instance)
        return NULL;
    json_int_t clock_ms = peers_clock_ms(peers) + link->clock_offset_ms;
    return json_pack("{ss sI}", "instance", link->instance, "clock_ms", clock_ms);
}

/* It goes into a header. */
static bool is_instance(const char *text)
{
    size_t length = strspn(text, "0123456789abcdef");
    return length == SIGNATURE_ID_BYTES - 1 && !text[length];
}

void peers_introduce(struct peers *peers, const char *address, const json_t *introduction)
{
    const char *instance = NULL;
    json_int_t clock_ms = 0;
    char authority[PEER_AUTHORITY_BYTES];
    if (json_unpack((json_t *)introduction, "{ss sI}", "instance", &instance, "clock_ms",
                    &clock_ms) == 0 &&
        is_instance(instance) && clock_ms >= 0 && clock_ms <= LATEST_CLOCK_MS &&
        peer_authority(peers, address, authority) &&
        !cache_find(peers->links, authority, clock_now_ns()))
        peer_link_learn(peers, authority, instance, clock_ms);
}
