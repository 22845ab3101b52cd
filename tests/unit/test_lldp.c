#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/text.h"
#include "host/lldp.h"

#define STATION 0x80
#define LOCAL_ID 7

static struct lldp_entry heard[] = {
    {"named", "a", "leaf1", LLDP_ROUTER, LLDP_PORT_ID_NAME, "Ethernet1/1", "node1"},
    {"by_mac", "a", "leaf1", LLDP_BRIDGE, LLDP_PORT_ID_MAC, "02:00:00:00:00:07", "swp7"},
    {"worded", "a", "leaf1", LLDP_BRIDGE, LLDP_PORT_ID_MAC, "02:00:00:00:00:08", "to node 1"},
    {"by_index", "b", "leaf2.example.com", 0, LOCAL_ID, "513", "et-0/0/1"},
    {"crowded", "own", "node1", LLDP_ROUTER, LLDP_PORT_ID_NAME, "eth1", ""},
    {"crowded", "firmware", "", 0, LLDP_PORT_ID_MAC, "02:00:00:00:00:09", ""},
    {"crowded", "a", "leaf1", LLDP_BRIDGE, LLDP_PORT_ID_NAME, "swp9", ""},
    {"crowded", "other", "node2", STATION, LLDP_PORT_ID_NAME, "eth0", ""},
    {"looped", "own", "node1", LLDP_ROUTER, LLDP_PORT_ID_NAME, "eth1", ""},
    {"flooded", "a", "leaf1", LLDP_BRIDGE, LLDP_PORT_ID_NAME, "swp1", ""},
    {"flooded", "b", "leaf2", LLDP_BRIDGE, LLDP_PORT_ID_NAME, "swp1", ""},
    {"flooded", "a", "leaf1", LLDP_BRIDGE, LLDP_PORT_ID_NAME, "swp2", ""},
};

static void assert_chosen(struct netdev_members members, const char *expected)
{
    struct neighbour neighbour = {0};
    char text[256];
    members.count = members.names[1][0] ? 2 : 1;
    lldp_choose(&(struct lldp_table){"own", heard, ARRAY_LENGTH(heard)}, &members, &neighbour);
    text_format(text, sizeof text, "%s|%s|%s", neighbour.chassis, neighbour.name, neighbour.port);
    assert_string_equal(text, expected);
}

#define ON(...) ((struct netdev_members){.names = {__VA_ARGS__}})

static void a_ports_name_is_its_id_or_else_its_description(void **state)
{
    (void)state;
    assert_chosen(ON("named"), "a|leaf1|Ethernet1/1");
    assert_chosen(ON("by_mac"), "a|leaf1|swp7");
    assert_chosen(ON("worded"), "a|leaf1|");
    assert_chosen(ON("by_index"), "b|leaf2.example.com|et-0/0/1");
}

static void only_a_lone_switch_is_a_leaf(void **state)
{
    (void)state;
    assert_chosen(ON("crowded"), "a|leaf1|swp9");
    assert_chosen(ON("looped"), "||");
    assert_chosen(ON("flooded"), "||");
}

static void a_bond_needs_a_switch_on_every_member(void **state)
{
    (void)state;
    assert_chosen(ON("crowded", "by_mac"), "a|leaf1|swp7+swp9");
    assert_chosen(ON("by_index", "named"), "a+b|leaf1+leaf2|Ethernet1/1+et-0/0/1");
    assert_chosen(ON("named", "down"), "||");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_ports_name_is_its_id_or_else_its_description),
        cmocka_unit_test(only_a_lone_switch_is_a_leaf),
        cmocka_unit_test(a_bond_needs_a_switch_on_every_member),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
