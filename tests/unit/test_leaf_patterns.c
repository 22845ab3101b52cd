/* The patterns that go by leaves, on fleets of many shapes, and the leaves that they go by. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/text.h"
#include "sweep/leaves.h"
#include "sweep/pattern.h"

#define MAX_HOSTS 40
#define MAX_LEAVES 6
#define FLEETS 3000

struct fleet {
    uint32_t count;
    uint32_t leaves[MAX_HOSTS];
    uint32_t sizes[MAX_LEAVES];
    uint32_t largest;
};

/* Hosts are in no order, and in every fourth fleet some have no known leaf. */
static struct fleet draw_fleet(uint64_t seed)
{
    uint64_t random = seed;
    struct fleet fleet = {2 + (uint32_t)(number_random(&random) % (MAX_HOSTS - 1)), .largest = 1};
    uint64_t leaves = 1 + number_random(&random) % MAX_LEAVES;
    for (uint32_t host = 0; host < fleet.count; host++) {
        bool known = seed % 4 || number_random(&random) % 3;
        uint32_t leaf = (uint32_t)(number_random(&random) % leaves);
        fleet.leaves[host] = known ? leaf : FABRIC_NONE;
        if (known)
            fleet.largest = (uint32_t)number_max(fleet.largest, ++fleet.sizes[leaf]);
    }
    return fleet;
}

static bool crosses(const struct fleet *fleet, struct pair pair)
{
    uint32_t leaf = fleet->leaves[pair.ends[0]];
    return leaf == FABRIC_NONE || leaf != fleet->leaves[pair.ends[1]];
}

/* Returns how many pairs cross in the last round. */
static size_t check_rounds(const struct fleet *fleet, struct pattern_spec spec)
{
    struct pattern *pattern = pattern_new(&spec);
    uint32_t last_round[MAX_HOSTS] = {0};
    uint64_t total = 0;
    size_t crossing = 0;
    assert_in_range(pattern_round_count(pattern), 1, 5);
    for (uint32_t round = 0; round < pattern_round_count(pattern); round++) {
        struct pair pairs[MAX_HOSTS];
        size_t count = pattern_round(pattern, round, pairs);
        assert_true(count > 0);
        total += count;
        crossing = 0;
        for (size_t i = 0; i < 2 * count; i++) {
            assert_int_not_equal(last_round[pairs[i / 2].ends[i % 2]], round + 1);
            last_round[pairs[i / 2].ends[i % 2]] = round + 1;
            crossing += i % 2 && crosses(fleet, pairs[i / 2]);
        }
        if (spec.kind == PATTERN_UPLINKS)
            assert_true(crossing == 0 || crossing == count);
    }
    for (uint32_t host = 0; host < fleet->count; host++)
        assert_true(last_round[host] > 0);
    assert_true(total <= pattern_pair_count(&spec));
    pattern_free(pattern);
    return crossing;
}

static void every_host_is_met_and_as_many_as_can_cross_at_once(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < FLEETS; seed++) {
        struct fleet fleet = draw_fleet(seed);
        struct pattern_spec spec = {PATTERN_UPLINKS, fleet.count, .seed = seed % 3,
                                    .leaves = fleet.leaves, .crosses_leaves = true};
        size_t most = (size_t)number_min(fleet.count / 2, fleet.count - fleet.largest);
        assert_int_equal(check_rounds(&fleet, spec), most);
        spec.kind = PATTERN_TOPOLOGY;
        size_t crossing = check_rounds(&fleet, spec);
        if (fleet.count > 3)
            assert_int_equal(crossing, most);
    }
}

static void a_leaf_is_loaded_from_many_others(void **state)
{
    (void)state;
    uint32_t leaves[256];
    struct pair pairs[256];
    for (uint32_t host = 0; host < 256; host++)
        leaves[host] = host % 16;
    struct pattern *pattern =
        pattern_new(&(struct pattern_spec){PATTERN_UPLINKS, 256, .leaves = leaves});
    assert_int_equal(pattern_round_count(pattern), 4);
    for (uint32_t round = 1; round < 4; round++) {
        unsigned met[16] = {0};
        for (size_t i = 2 * pattern_round(pattern, round, pairs); i-- > 0;)
            met[leaves[pairs[i / 2].ends[i % 2]]] |= 1U << leaves[pairs[i / 2].ends[1 - i % 2]];
        for (int leaf = 0; leaf < 16; leaf++)
            assert_true(__builtin_popcount(met[leaf]) >= 6);
    }
    pattern_free(pattern);
}

static void name_host(uint32_t host, const char *names[2], void *arg)
{
    (void)host;
    (void)arg;
    names[0] = "host";
    names[1] = NULL;
}

/* All share a gateway. The first port hears no switch, and takes that of the next three, until two
 * late ones hear another. By then the planner has flows from its leaf. */
static void a_late_host_takes_no_ports_leaf_away(void **state)
{
    (void)state;
    struct port_facts ports[6];
    struct slot slots[6] = {0};
    struct port_matrix matrix = {.host_count = 6, .rail_count = 1, .slots = slots};
    struct leaves *leaves = leaves_new(&matrix, NULL, name_host, NULL);
    for (uint32_t port = 0; port < 6; port++) {
        ports[port] = (struct port_facts){.fabric = FABRIC_ROCE, .neighbour.gateway = "192.0.2.1"};
        struct neighbour *heard = &ports[port].neighbour;
        if (port > 0) {
            text_format(heard->chassis, sizeof heard->chassis, "chassis%u", port / 4);
            text_format(heard->name, sizeof heard->name, "leaf%u", port / 4);
        }
        slots[port] = (struct slot){SLOT_ACTIVE, &ports[port]};
        if (port % 2 == 0 || port < 3)
            continue;
        assert_false(leaves_place(leaves));
        assert_int_not_equal(leaves->map->ports[0].leaf, FABRIC_NONE);
        assert_int_equal(leaves->map->ports[0].leaf, leaves->map->ports[1].leaf);
    }
    assert_int_equal(fabric_map_leaf_count(leaves->map), 2);
    leaves_free(leaves);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_host_is_met_and_as_many_as_can_cross_at_once),
        cmocka_unit_test(a_leaf_is_loaded_from_many_others),
        cmocka_unit_test(a_late_host_takes_no_ports_leaf_away),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
