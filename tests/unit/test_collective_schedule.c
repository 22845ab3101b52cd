/* A collective's steps, against the definitions of nccl-tests. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <math.h>
#include <sys/param.h>

#include "collective/messages.h"

enum {
    MOST_RANKS = 9,
    SHARE = 12
};

static struct collective_group group_of(int kind, uint32_t ranks, uint32_t rank)
{
    return (struct collective_group){(enum collective_kind)kind, ranks, rank};
}

static void bus_bandwidth_is_what_a_port_sends(void **state)
{
    (void)state;
    assert_true(collective_bus_factor(COLLECTIVE_ALL_REDUCE, 8) == 1.75);
    assert_true(collective_bus_factor(COLLECTIVE_ALL_GATHER, 8) == 0.875);
    assert_true(collective_bus_factor(COLLECTIVE_ALL_TO_ALL, 2) == 0.5);
    for (int kind = 0; kind < COLLECTIVE_KIND_COUNT; kind++)
        for (uint32_t ranks = 2; ranks <= MOST_RANKS; ranks++) {
            struct collective_group group = group_of(kind, ranks, 1);
            uint64_t size = (uint64_t)SHARE * ranks, sent = 0;
            for (uint32_t peer = 0; peer < collective_peer_count(group); peer++)
                if (collective_sends_to(group, peer))
                    sent += collective_share(ranks, size) * collective_steps(group.kind, ranks);
            assert_int_equal(sent,
                             llround((double)size * collective_bus_factor(group.kind, ranks)));
        }
}

static void a_share_is_rounded_down_but_never_empty(void **state)
{
    (void)state;
    assert_int_equal(collective_share(3, 1 << 30), 357913941);
    assert_int_equal(collective_share(8, 7), 1);
}

static void assert_agrees_with_peer(struct collective_group group, uint32_t peer)
{
    uint32_t qpns[2 * MOST_RANKS] = {0};
    struct rank_address whole = {.qpns = qpns,
                                 .qpn_count = (size_t)2 * collective_peer_count(group)};
    struct collective_group other = group;
    other.rank = collective_peer_rank(group, peer);
    uint32_t back = collective_peer_index(other, group.rank);
    assert_int_not_equal(other.rank, group.rank);
    assert_int_equal(collective_peer_index(group, other.rank), peer);
    assert_int_equal(collective_peer_rank(other, back), group.rank);
    assert_int_equal(collective_sends_to(group, peer), collective_receives_from(other, back));
    struct rank_address part = rank_address_for(&whole, group, other.rank);
    assert_ptr_equal(part.qpns, &qpns[(size_t)2 * peer]);
    assert_int_equal(part.qpn_count, 2);
}

static void both_ends_of_a_link_agree(void **state)
{
    (void)state;
    for (int kind = 0; kind < COLLECTIVE_KIND_COUNT; kind++)
        for (uint32_t ranks = 2; ranks <= MOST_RANKS; ranks++)
            for (uint32_t rank = 0; rank < ranks; rank++) {
                struct collective_group group = group_of(kind, ranks, rank);
                for (uint32_t peer = 0; peer < collective_peer_count(group); peer++)
                    assert_agrees_with_peer(group, peer);
            }
}

/* The ticks that a ring takes, when each link moves `rate` bytes in one, and rank 0's `first`. */
static uint64_t time_ring(int kind, uint32_t ranks, uint64_t operations, uint64_t rate,
                          uint64_t first)
{
    uint64_t total = operations * SHARE * collective_steps(kind, ranks);
    uint64_t sent[MOST_RANKS] = {0}, ticks = 0;
    for (uint64_t least = 0; least < total; ticks++) {
        uint64_t received = sent[ranks - 1];
        least = total;
        for (uint32_t rank = 0; rank < ranks; rank++) {
            uint64_t allowed = collective_may_send(group_of(kind, ranks, rank), SHARE, received);
            received = sent[rank];
            sent[rank] = MIN(sent[rank] + (rank ? rate : first), MIN(allowed, total));
            least = MIN(least, sent[rank]);
        }
        assert_true(ticks <= total);
    }
    return ticks;
}

static void each_step_waits_for_the_one_before(void **state)
{
    (void)state;
    assert_int_equal(time_ring(COLLECTIVE_ALL_REDUCE, 8, 3, 1000, 1000), 3 * 14);
    assert_int_equal(time_ring(COLLECTIVE_ALL_GATHER, 8, 3, 1000, 1000), 3 * 7);
    assert_int_equal(time_ring(COLLECTIVE_ALL_GATHER, 2, 3, 1000, 1000), 3);
    struct collective_group all = group_of(COLLECTIVE_ALL_TO_ALL, 8, 0);
    assert_int_equal(collective_may_send(all, SHARE, SHARE - 1), SHARE);
    assert_int_equal(collective_may_send(all, SHARE, SHARE), 2 * SHARE);
}

static void one_slow_link_sets_the_pace(void **state)
{
    (void)state;
    assert_int_equal(time_ring(COLLECTIVE_ALL_REDUCE, 8, 10, 2, 2), 10 * 14 * SHARE / 2);
    assert_int_equal(time_ring(COLLECTIVE_ALL_REDUCE, 8, 10, 2, 1), 10 * 14 * SHARE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bus_bandwidth_is_what_a_port_sends),
        cmocka_unit_test(a_share_is_rounded_down_but_never_empty),
        cmocka_unit_test(both_ends_of_a_link_agree),
        cmocka_unit_test(each_step_waits_for_the_one_before),
        cmocka_unit_test(one_slow_link_sets_the_pace),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
