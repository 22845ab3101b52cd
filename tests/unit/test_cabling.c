/* Places, cabling and the fabric's document, from what each port hears and the text of files. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "base/text.h"
#include "localize/cabling.h"
#include "path/topology_read.h"
#include "sweep/fabric_document.h"

#define MOST_PORTS 8192
#define PLAN_BYTES (MOST_PORTS * 48)

static struct site {
    uint32_t hosts;
    uint32_t rails;
    struct neighbour heard[MOST_PORTS];
    struct cabled_port ports[MOST_PORTS];
    char file[PLAN_BYTES];
    const struct topology *topology;
    struct fabric_map *map;
} site;

static char host_names[MOST_PORTS][16];
static const char *const rail_names[] = {"0", "1", "2", "3", "4", "5", "6", "7"};

static uint32_t port_of(uint32_t host, uint32_t rail)
{
    return host * site.rails + rail;
}

static void plug(uint32_t port, uint32_t leaf, uint32_t socket)
{
    struct neighbour *heard = &site.heard[port];
    text_format(heard->chassis, sizeof heard->chassis, "02:00:%04x", leaf);
    text_format(heard->name, sizeof heard->name, "leaf%u", leaf);
    text_format(heard->port, sizeof heard->port, "swp%u", socket + 1);
}

static int forget_map(void **state)
{
    (void)state;
    fabric_map_free(site.map);
    topology_unref(site.topology);
    site.map = NULL;
    site.topology = NULL;
    return 0;
}

/* Each group of `per_leaf` hosts has a leaf for each `rails_per_leaf` of its rails. */
static void build(uint32_t hosts, uint32_t rails, uint32_t per_leaf, uint32_t rails_per_leaf)
{
    site.hosts = hosts;
    site.rails = rails;
    site.file[0] = '\0';
    for (uint32_t port = 0; port < hosts * rails; port++) {
        uint32_t host = port / rails;
        uint32_t rail = port % rails;
        site.ports[port] = (struct cabled_port){host, rail, (int)rail, .pci = 1 + rail};
        site.heard[port] = (struct neighbour){0};
        plug(port, host / per_leaf * rails + rail / rails_per_leaf,
             host % per_leaf * rails_per_leaf + rail % rails_per_leaf);
        text_format(host_names[host], sizeof *host_names, "node%u", host);
    }
}

/* The plan of the cabling as it is. It calls "swp5" `before` + (5 * scale + shift) + `after`. */
static void write_plan(const char *leaf_prefix, const char *before, int scale, int shift,
                       const char *after)
{
    char *end = stpcpy(site.file, "host,device,switch,switch_port\n");
    for (uint32_t port = 0; port < site.hosts * site.rails; port++) {
        text_format(end, 96, "node%u,mlx5_%u,%s%s,%s%ld%s\n", port / site.rails, port % site.rails,
                    leaf_prefix, site.heard[port].name + strlen("leaf"), before,
                    strtol(site.heard[port].port + strlen("swp"), NULL, 10) * scale + shift, after);
        end += strlen(end);
    }
}

static void swap(uint32_t one, uint32_t other)
{
    struct neighbour kept = site.heard[one];
    site.heard[one] = site.heard[other];
    site.heard[other] = kept;
}

static void mute(uint32_t port)
{
    site.heard[port].chassis[0] = site.heard[port].name[0] = site.heard[port].port[0] = '\0';
}

static void make_map(void)
{
    static struct place places[MOST_PORTS];
    uint32_t count = site.hosts * site.rails;
    struct topology_error error = {0};
    forget_map(NULL);
    site.topology = site.file[0] ? topology_read((const char *[]){site.file}, 1, &error) : NULL;
    assert_string_equal(error.why, "");
    for (uint32_t port = 0; port < count; port++) {
        char device[16];
        text_format(device, sizeof device, "mlx5_%u", port % site.rails);
        struct topology_port known = {.hosts = {host_names[port / site.rails], ""},
                                      .device = device,
                                      .number = 1,
                                      .rail = rail_names[port % site.rails]};
        places[port] = place_find(site.topology, &known, &site.heard[port]);
    }
    assert_true(place_reconcile(places, count));
    site.map = fabric_map_new(site.topology, count);
    for (uint32_t port = 0; port < count; port++)
        fabric_map_place(site.map, port, &places[port]);
}

static void assert_leaves(const char *expected)
{
    char text[512] = "";
    make_map();
    for (uint32_t port = 0; port < site.map->port_count; port++) {
        uint32_t leaf = site.map->ports[port].leaf;
        text_append(text, sizeof text, "%s%s", port ? ", " : "",
                    leaf == FABRIC_NONE ? "-" : site.map->switches[leaf].name);
    }
    assert_string_equal(text, expected);
}

static struct miscabled_ports inspect(void)
{
    struct miscabled_ports found = {0};
    make_map();
    assert_true(cabling_inspect(site.map, site.ports, &found));
    return found;
}

/* Each as "PORT REASON FOUND > EXPECTED =SWAPPED;", with a place as "leaf:port/rail". */
static void assert_findings(const char *expected)
{
    struct miscabled_ports found = inspect();
    char text[1024] = "";
    for (struct miscabled_port *item = found.items; item < found.items + found.count; item++)
        text_append(text, sizeof text, "%u %s %s:%s/%d > %s:%s/%d =%d;", item->port,
                    link_reason_name(item->reason), item->found.leaf, item->found.port,
                    (int)item->found.rail, item->expected.leaf, item->expected.port,
                    (int)item->expected.rail, (int)item->swapped_with);
    free(found.items);
    assert_string_equal(text, expected);
}

static void assert_document(const char *expected)
{
    static struct fabric_port_names names[MOST_PORTS];
    for (uint32_t port = 0; port < site.map->port_count; port++)
        names[port] = (struct fabric_port_names){host_names[port / site.rails],
                                                 rail_names[port % site.rails]};
    json_t *document = fabric_document(site.map, names);
    char *text = json_dumps(document, JSON_COMPACT | JSON_ENCODE_ANY);
    for (char *quote = text; (quote = strchr(quote, '"'));)
        *quote = '\'';
    assert_string_equal(text, expected);
    free(text);
    json_decref(document);
}

static void route(uint32_t port, const char *gateway, const char *mac)
{
    text_copy(site.heard[port].gateway, sizeof site.heard->gateway, gateway);
    text_copy(site.heard[port].gateway_mac, sizeof site.heard->gateway_mac, mac);
    site.heard[port].point_to_point = mac[0];
}

/* Places. */

static void a_gateway_is_a_leaf_by_its_address_or_its_mac(void **state)
{
    (void)state;
    build(8, 1, 8, 1);
    for (uint32_t port = 0; port < 8; port++)
        mute(port);
    route(0, "192.0.2.1", "");
    route(1, "192.0.2.1", "");
    route(2, "198.18.0.10", "aa");
    route(3, "198.18.0.2", "aa");
    route(4, "198.18.0.4", "bb");
    route(5, "fe80::1", "cc");
    route(6, "fe80::1", "");
    assert_leaves("192.0.2.1, 192.0.2.1, 198.18.0.2, 198.18.0.2, 198.18.0.4, cc, -, -");
}

static void ports_without_lldp_do_not_split_a_leaf(void **state)
{
    (void)state;
    build(6, 1, 3, 1);
    for (uint32_t port = 0; port < 6; port++)
        route(port, port < 3 ? "192.0.2.1" : "192.0.2.129", "");
    mute(0);
    mute(3);
    mute(4);
    assert_leaves("leaf0, leaf0, leaf0, 192.0.2.129, 192.0.2.129, 192.0.2.129");

    build(6, 1, 3, 1);
    write_plan("LEAF", "", 1, 0, "");
    mute(0);
    mute(3);
    mute(4);
    swap(1, 5);
    assert_leaves("leaf0, leaf1, leaf0, leaf1, leaf1, leaf0");
}

static void a_gateway_that_all_leaves_share_places_nobody_on_one(void **state)
{
    (void)state;
    build(6, 1, 3, 1);
    for (uint32_t port = 0; port < 6; port++)
        route(port, "192.0.2.1", "");
    mute(0);
    assert_leaves("-, leaf0, leaf0, leaf1, leaf1, leaf1");
}

static void switches_of_one_name_stay_apart(void **state)
{
    (void)state;
    build(2, 1, 1, 1);
    strcpy(site.heard[0].name, "sonic");
    strcpy(site.heard[1].name, "sonic");
    assert_leaves("sonic 02:00:0000, sonic 02:00:0001");
}

static void a_slurm_switch_is_a_leaf_on_each_rail(void **state)
{
    (void)state;
    build(2, 2, 2, 1);
    for (uint32_t port = 0; port < 4; port++)
        mute(port);
    make_map();
    assert_document("null");
    strcpy(site.file, "SwitchName=s0 Nodes=node[0-1]\nSwitchName=s1 Nodes=other\n"
                      "SwitchName=top Switches=s[0-1]\n");
    assert_leaves("s0/0, s0/1, s0/0, s0/1");
    assert_document(
        "{'sources':['slurm'],'routes':null,'switches':["
        "{'name':'s0/0','tier':0,'source':'slurm','hosts':['node0','node1'],'rail':'0'},"
        "{'name':'s0/1','tier':0,'source':'slurm','hosts':['node0','node1'],'rail':'1'},"
        "{'name':'top','tier':1,'source':'slurm'}],'links':[[0,2],[1,2]]}");
}

static void the_document_shows_a_traced_switch_once(void **state)
{
    (void)state;
    static const char *const hops[][2] = {{"198.19.11.2", "198.19.21.1"},
                                          {"198.19.12.2", "198.19.22.1"},
                                          {"198.19.21.2", "198.19.11.1"},
                                          {"198.19.22.2", "198.19.12.1"}};
    build(2, 1, 1, 1);
    make_map();
    for (uint32_t i = 0; i < ARRAY_LENGTH(hops); i++) {
        struct trace trace = {.count = 3};
        for (int hop = 0; hop < 2; hop++) {
            struct subnet address;
            assert_true(subnet_parse(hops[i][hop], &address));
            trace.hops[1 + hop] = address.address;
        }
        fabric_map_add_route(site.map, i / 2, 1 - i / 2, &trace);
    }
    fabric_map_join_addresses(site.map);
    assert_document("{'sources':['lldp','trace'],'routes':'traced','switches':["
                    "{'name':'leaf0','tier':0,'source':'lldp','hosts':['node0'],'rail':'0'},"
                    "{'name':'leaf1','tier':0,'source':'lldp','hosts':['node1'],'rail':'0'},"
                    "{'name':'198.19.11.2','tier':1,'source':'trace'},"
                    "{'name':'198.19.12.2','tier':1,'source':'trace'}],"
                    "'links':[[0,2],[0,3],[1,2],[1,3]]}");
}

/* Against a plan. */

static void a_plan_may_spell_switches_and_ports_its_own_way(void **state)
{
    (void)state;
    static const struct {
        const char *leaf, *before;
        int scale, shift;
        const char *after;
    } plans[] = {{"LEAF", "", 1, 0, ""},          {"leaf", "Ethernet1/", 1, 0, ""},
                 {"leaf", "Eth", 1, 0, "/1"},     {"rack-", "swp", 1, 0, ""},
                 {"leaf", "Ethernet", 4, -4, ""}, {"leaf", "et-0/0/", 1, -1, ""}};
    for (size_t i = 0; i < ARRAY_LENGTH(plans); i++) {
        build(8, 2, 4, 1);
        write_plan(plans[i].leaf, plans[i].before, plans[i].scale, plans[i].shift, plans[i].after);
        for (uint32_t port = 0; port < 16; port++)
            text_append(site.heard[port].name, sizeof site.heard->name,
                        i % 2 ? ".example.com" : "(FDO123)");
        assert_findings("");
        swap(port_of(0, 0), port_of(5, 0));
        struct miscabled_ports found = inspect();
        assert_int_equal(found.count, 2);
        assert_int_equal(found.items[0].swapped_with, port_of(5, 0));
        free(found.items);
    }
}

static void ports_against_the_plan_are_named_with_both_places(void **state)
{
    (void)state;
    build(8, 2, 4, 1);
    write_plan("leaf", "Eth1/", 1, 0, "");
    swap(port_of(0, 0), port_of(1, 0));
    plug(port_of(2, 1), 1, 20);
    plug(port_of(7, 1), 99, 0);
    assert_findings("0 against_plan leaf0:swp2/-1 > leaf0:Eth1/1/-1 =2;"
                    "2 against_plan leaf0:swp1/-1 > leaf0:Eth1/2/-1 =0;"
                    "5 against_plan leaf1:swp21/-1 > leaf1:Eth1/3/-1 =-1;"
                    "15 against_plan leaf99:swp1/-1 > leaf3:Eth1/4/-1 =-1;");
}

static void what_the_plan_intends_is_no_fault(void **state)
{
    (void)state;
    build(4, 2, 4, 1);
    swap(0, 1);
    write_plan("leaf", "swp", 1, 0, "");
    assert_findings("");
    for (uint32_t port = 0; port < 8; port++) {
        text_append(site.heard[port].name, sizeof site.heard->name, "+twin");
        text_append(site.heard[port].port, sizeof site.heard->port, "+swp40");
    }
    assert_findings("");
}

/* Without one. */

static void a_leafs_ports_vote_on_its_rail(void **state)
{
    (void)state;
    build(3, 2, 3, 1);
    swap(0, 1);
    assert_findings("0 wrong_rail leaf1:swp1/1 > leaf0:swp1/0 =1;"
                    "1 wrong_rail leaf0:swp1/0 > leaf1:swp1/1 =0;");
    build(8, 4, 4, 1);
    plug(port_of(5, 2), 7, 30);
    assert_findings("22 wrong_rail leaf7:swp31/3 > leaf6:/2 =-1;");
    build(4, 4, 4, 1);
    swap(0, 1);
    swap(1, 2);
    assert_findings("0 wrong_rail leaf1:swp1/1 > leaf0:/0 =-1;"
                    "1 wrong_rail leaf2:swp1/2 > leaf1:/1 =-1;"
                    "2 wrong_rail leaf0:swp1/0 > leaf2:/2 =-1;");
    build(2, 2, 2, 1);
    swap(0, 1);
    assert_findings("");
}

static void subnets_against_most_hosts_pci_order_are_swapped_cables(void **state)
{
    (void)state;
    build(4, 2, 4, 1);
    for (uint32_t port = 0; port < 8; port++) {
        mute(port);
        site.ports[port].by_subnet = true;
    }
    site.ports[2].order = 1;
    site.ports[3].order = 0;
    assert_findings("2 wrong_rail :/0 > :/1 =3;3 wrong_rail :/1 > :/0 =2;");
    site.ports[2].pci = 77; /* another model of host */
    assert_findings("");
    site.ports[2].pci = 2;
    site.ports[4].order = 1;
    site.ports[5].order = 0;
    assert_findings("");
}

static uint32_t pick(uint64_t *seed, uint32_t least, uint32_t most)
{
    return least + (uint32_t)(number_random(seed) % (most - least + 1));
}

/* As on a host whose PCI order runs the other way, and which is cabled to suit. */
static void make_other_model(uint32_t host)
{
    for (uint32_t rail = 0; rail < site.rails; rail++) {
        site.ports[port_of(host, rail)].pci += 100;
        if (2 * rail < site.rails)
            swap(port_of(host, rail), port_of(host, site.rails - 1 - rail));
    }
}

static void no_healthy_fabric_has_a_finding(void **state)
{
    (void)state;
    for (uint64_t round = 0, seed = 1; round < 1500; round++) {
        uint32_t rails = 1U << pick(&seed, 0, 3);
        uint32_t hosts = pick(&seed, 1, 70);
        uint32_t sockets = 32U << pick(&seed, 0, 1);
        uint32_t shape = pick(&seed, 0, 3);
        build(hosts, rails, pick(&seed, 1, 32),
              (uint32_t)number_min(rails, 1 << pick(&seed, 0, 3)));
        for (uint32_t port = 0; port < hosts * rails; port++) {
            uint32_t by_rail = port % rails * hosts + port / rails;
            if (shape == 0) /* filled host by host */
                plug(port, port / (sockets - 2), port % (sockets - 2));
            if (shape == 1 && rails > 2) /* or rail by rail */
                plug(port, by_rail / sockets, by_rail % sockets);
        }
        if (shape == 2)
            make_other_model(pick(&seed, 0, hosts - 1));
        if (round % 3 == 0)
            write_plan(round % 2 ? "leaf" : "sw", "Ethernet1/", 1, 0, "");
        for (uint32_t port = 0; port < hosts * rails; port++) {
            if (round % 4 == 0)
                route(port, "192.0.2.1", "");
            if (shape != 1 && pick(&seed, 0, 9) < round % 5)
                mute(port);
        }
        struct miscabled_ports found = inspect();
        if (found.count)
            fail_msg("round %d: shape %u, %u hosts, %u rails: port %u", (int)round, shape, hosts,
                     rails, found.items->port);
        free(found.items);
    }
}

static void any_swap_between_rails_is_found(void **state)
{
    (void)state;
    for (uint64_t round = 0, seed = 2; round < 400; round++) {
        uint32_t rails = round < 2 ? 8 : 1U << pick(&seed, 1, 3);
        uint32_t per_leaf = round < 2 ? 32 : pick(&seed, 4, 16);
        uint32_t hosts = per_leaf * (round < 2 ? 32 : pick(&seed, 1, 4));
        uint32_t together = rails > 2 ? pick(&seed, 1, 2) : 1;
        build(hosts, rails, per_leaf, together);
        if (round % 2)
            write_plan("leaf", "", 1, 0, "");
        uint32_t host = pick(&seed, 0, hosts - 1);
        uint32_t one = port_of(host, pick(&seed, 0, rails / 2 - 1));
        uint32_t other = port_of(round % 3 ? host : pick(&seed, host, hosts - 1),
                                 pick(&seed, rails / 2, rails - 1));
        swap(one, other);
        struct miscabled_ports found = inspect();
        if (found.count != 2 || found.items[0].port != one || found.items[0].swapped_with != other)
            fail_msg("round %d: %zu findings", (int)round, found.count);
        assert_string_equal(found.items[0].expected.leaf, site.heard[other].name);
        free(found.items);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_gateway_is_a_leaf_by_its_address_or_its_mac),
        cmocka_unit_test(ports_without_lldp_do_not_split_a_leaf),
        cmocka_unit_test(a_gateway_that_all_leaves_share_places_nobody_on_one),
        cmocka_unit_test(switches_of_one_name_stay_apart),
        cmocka_unit_test(a_slurm_switch_is_a_leaf_on_each_rail),
        cmocka_unit_test(the_document_shows_a_traced_switch_once),
        cmocka_unit_test(a_plan_may_spell_switches_and_ports_its_own_way),
        cmocka_unit_test(ports_against_the_plan_are_named_with_both_places),
        cmocka_unit_test(what_the_plan_intends_is_no_fault),
        cmocka_unit_test(a_leafs_ports_vote_on_its_rail),
        cmocka_unit_test(subnets_against_most_hosts_pci_order_are_swapped_cables),
        cmocka_unit_test(no_healthy_fabric_has_a_finding),
        cmocka_unit_test(any_swap_between_rails_is_found),
    };
    return cmocka_run_group_tests(tests, NULL, forget_map);
}
