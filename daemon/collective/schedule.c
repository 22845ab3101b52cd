#include "collective/schedule.h"

#include <sys/param.h>

static bool is_ring(struct collective_group group)
{
    return group.kind != COLLECTIVE_ALL_TO_ALL;
}

uint32_t collective_peer_count(struct collective_group group)
{
    return is_ring(group) ? MIN(group.ranks - 1, 2) : group.ranks - 1;
}

uint32_t collective_peer_rank(struct collective_group group, uint32_t peer)
{
    uint32_t ahead = is_ring(group) && peer > 0 ? group.ranks - 1 : peer + 1;
    return (group.rank + ahead) % group.ranks;
}

uint32_t collective_peer_index(struct collective_group group, uint32_t rank)
{
    uint32_t ahead = (rank + group.ranks - group.rank) % group.ranks;
    return MIN(ahead, collective_peer_count(group)) - 1;
}

bool collective_sends_to(struct collective_group group, uint32_t peer)
{
    return !is_ring(group) || peer == 0;
}

bool collective_receives_from(struct collective_group group, uint32_t peer)
{
    return !is_ring(group) || peer == collective_peer_count(group) - 1;
}

uint64_t collective_share(uint32_t ranks, uint64_t size)
{
    return MAX(size / ranks, 1);
}

uint64_t collective_steps(enum collective_kind kind, uint32_t ranks)
{
    if (kind == COLLECTIVE_ALL_TO_ALL)
        return 1;
    return (uint64_t)(ranks - 1) * (kind == COLLECTIVE_ALL_REDUCE ? 2 : 1);
}

uint64_t collective_may_send(struct collective_group group, uint64_t share, uint64_t received)
{
    uint64_t operation = share * collective_steps(group.kind, group.ranks);
    return MIN(received + share, (received / operation + 1) * operation);
}

double collective_bus_factor(enum collective_kind kind, uint32_t ranks)
{
    return (kind == COLLECTIVE_ALL_REDUCE ? 2.0 : 1.0) * (ranks - 1) / ranks;
}
