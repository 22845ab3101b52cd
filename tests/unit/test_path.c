#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "base/text.h"
#include "host/port_list.h"
#include "made_up_host.h"
#include "path/path.h"
#include "rdma/qp.h"

static struct made_up_host hosts[2];
static struct made_up_host *const local = &hosts[ROLE_LOCAL];
static struct made_up_host *const remote = &hosts[ROLE_REMOTE];
static const char *config_text;
static struct request request;
static struct path paths[PATH_MAX_CANDIDATES];
static struct fault fault;

static void forget_request(void)
{
    request = (struct request){0};
    for (int role = 0; role < 2; role++)
        request.sides[role].port = request.sides[role].gid_index = REQUEST_UNSET;
}

static int reset(void **state)
{
    (void)state;
    memset(hosts, 0, sizeof hosts);
    config_text = "";
    forget_request();
    return 0;
}

static void ask_device(enum role role, const char *device)
{
    text_copy(request.sides[role].device, REQUEST_NAME_BYTES, device);
}

static void ask_rail(const char *rail)
{
    for (int role = 0; role < 2; role++)
        text_copy(request.sides[role].rail, REQUEST_NAME_BYTES, rail);
}

static json_t *write_port_list(struct made_up_host *host)
{
    const struct config *config = made_up_configure(host, config_text);
    const struct host_reading reading = {.inventory = &host->inventory};
    struct port_list list;
    assert_true(port_list_make(&reading, config, PORT_LIST_FULL, &list));
    json_t *json = port_list_to_json(&list);
    port_list_clear(&list);
    config_unref(config);
    return json;
}

static void send_routes(struct peer_routes *routes)
{
    json_t *json = codec_write(peer_routes_members, routes);
    codec_clear(peer_routes_members, routes);
    *routes = (struct peer_routes){0};
    assert_true(codec_read(peer_routes_members, json, routes));
    json_decref(json);
}

/* Ranks from both hosts, which must agree, and leaves the local host's answer. The lists and the
 * routes go through the peer protocol's form. */
static size_t rank(void)
{
    struct port_list lists[2];
    const struct port_list *port_lists[] = {&lists[0], &lists[1]};
    for (int role = 0; role < 2; role++) {
        json_t *json = write_port_list(&hosts[role]);
        assert_true(port_list_from_json(json, &lists[role]));
        json_decref(json);
    }
    struct request swapped = request;
    swapped.sides[0] = request.sides[1];
    swapped.sides[1] = request.sides[0];
    struct path theirs[PATH_MAX_CANDIDATES];
    fault = (struct fault){0};
    struct peer_routes questions[2];
    struct peer_routes answers[2];
    path_question_routes(port_lists, &request, questions, &(struct fault){0});
    for (int role = 0; role < 2; role++) {
        send_routes(&questions[role]);
        answers[role] = made_up_answer(&hosts[role], &questions[role]);
        send_routes(&answers[role]);
    }
    size_t count = path_rank(port_lists, (const struct peer_routes *[]){&answers[0], &answers[1]},
                             &request, paths, &fault);
    assert_int_equal(count, path_rank((const struct port_list *[]){&lists[1], &lists[0]},
                                      (const struct peer_routes *[]){&answers[1], &answers[0]},
                                      &swapped, theirs, &(struct fault){0}));
    for (size_t i = 0; i < count; i++)
        for (int role = 0; role < 2; role++) {
            assert_string_equal(paths[i].ends[role].device, theirs[i].ends[!role].device);
            assert_int_equal(paths[i].ends[role].gid_index, theirs[i].ends[!role].gid_index);
            assert_int_equal(paths[i].partition, theirs[i].partition);
        }
    for (int role = 0; role < 2; role++) {
        port_list_clear(&lists[role]);
        codec_clear(peer_routes_members, &questions[role]);
        codec_clear(peer_routes_members, &answers[role]);
    }
    return count;
}

/* `expected` is the first candidates, each as "device/gid_index-device/gid_index"; a full stop at
 * its end says that there are no more. */
static void assert_paths(const char *expected)
{
    size_t count = rank();
    assert_string_equal(fault.detail, "");
    char found[256] = "";
    for (size_t i = 0; i < count; i++)
        text_append(found, sizeof found, "%s/%d-%s/%d%s", paths[i].ends[0].device,
                    paths[i].ends[0].gid_index, paths[i].ends[1].device, paths[i].ends[1].gid_index,
                    i + 1 < count ? " " : ".");
    if (strncmp(found, expected, strlen(expected)) != 0)
        fail_msg("found %s, expected %s", found, expected);
}

static void assert_fault(enum fault_code code, enum fault_side side, const char *words)
{
    assert_int_equal(rank(), 0);
    assert_string_equal(fault_code_name(fault.code), fault_code_name(code));
    assert_int_equal(fault.side, side);
    if (!strstr(fault.detail, words))
        fail_msg("\"%s\" lacks \"%s\"", fault.detail, words);
}

/* Two rails, which the remote host has in the other order. */
static void make_flat_fabric(void)
{
    made_up_roce(local, "a0", "10.0.0.1/24");
    made_up_roce(local, "a1", "10.1.0.1/24");
    made_up_roce(remote, "b0", "10.1.0.2/24");
    made_up_roce(remote, "b1", "172.16.0.2/24 10.0.0.2/24");
}

static void make_routed_fabric(void)
{
    made_up_route(made_up_roce(local, "a0", "10.0.1.1/24"), "10.0.0.0/8");
    made_up_route(made_up_roce(local, "a1", "10.1.1.1/24"), "10.0.0.0/8");
    made_up_route(made_up_roce(remote, "b0", "10.0.2.1/24"), "0.0.0.0/0");
    made_up_route(made_up_roce(remote, "b1", "10.1.2.1/24"), "0.0.0.0/0");
}

static void subnets_pair_ports_whatever_their_order(void **state)
{
    (void)state;
    make_flat_fabric();
    assert_paths("a0/3-b1/5 a0/2-b1/4.");
    ask_device(ROLE_REMOTE, "b0");
    assert_paths("a1/3-b0/3 a1/2-b0/2.");
}

static void a_shared_subnet_beats_pci_order_and_the_config_beats_both(void **state)
{
    (void)state;
    make_flat_fabric();
    for (int i = 0; i < 4; i++)
        made_up_route(&hosts[i / 2].ports[i % 2], "0.0.0.0/0");
    ask_device(ROLE_LOCAL, "a0");
    assert_paths("a0/3-b1/5");
    config_text = "[rails]\nx = a0 b0\ny = a1 b1\n";
    assert_paths("a0/3-b0/3.");
}

static void ipv4_comes_before_ipv6_and_link_local_is_a_last_resort(void **state)
{
    (void)state;
    made_up_roce(local, "a", "2001:db8::1/64 10.0.0.1/24");
    struct port *port = made_up_roce(remote, "b", "2001:db8::2/64 10.0.0.2/24");
    assert_paths("a/5-b/5 a/4-b/4 a/3-b/3 a/2-b/2.");
    port->address_count = 4;
    assert_paths("a/3-b/3 a/2-b/2.");
    assert_string_equal(paths[0].ends[ROLE_REMOTE].ip, "2001:db8::2");
    port->address_count = 2;
    assert_paths("a/1-b/1.");
}

static void one_gid_index_is_enough(void **state)
{
    (void)state;
    make_flat_fabric();
    request.sides[ROLE_REMOTE].gid_index = 4;
    assert_paths("a0/2-b1/4.");
    request.sides[ROLE_REMOTE].gid_index = 9;
    assert_fault(FAULT_NO_COMMON_NETWORK, FAULT_SIDE_REMOTE, "index 9; it has 0, 1, 2, 3");
}

static void a_rail_is_a_name_an_index_or_a_cidr(void **state)
{
    (void)state;
    make_routed_fabric();
    ask_rail("1");
    assert_paths("a1/3-b1/3.");
    ask_rail("10.1.0.0/16");
    assert_paths("a1/3-b1/3.");
    config_text = "[rails]\n1 = a0 b0\nfast = a1 b1\n";
    ask_rail("fast");
    assert_paths("a1/3-b1/3.");
    ask_rail("1");
    assert_paths("a0/3-b0/3.");
    ask_rail("7");
    assert_fault(FAULT_NO_DEVICE, FAULT_SIDE_LOCAL, "rail \"7\"");
}

static void a_cidr_picks_among_one_ports_addresses(void **state)
{
    (void)state;
    made_up_roce(local, "a", "10.0.0.1/24 10.5.0.1/24");
    made_up_roce(remote, "b", "10.5.0.2/24 10.0.0.2/24");
    ask_rail("10.5.0.0/24");
    assert_paths("a/5-b/3 a/4-b/2.");
}

static void routes_must_lead_both_ways(void **state)
{
    (void)state;
    make_routed_fabric();
    assert_paths("a0/3-b0/3.");
    ask_device(ROLE_LOCAL, "a0");
    ask_device(ROLE_REMOTE, "b1");
    assert_paths("a0/3-b1/3.");
    remote->ports[1].route_count = 0;
    assert_fault(FAULT_NO_COMMON_NETWORK, FAULT_SIDE_PATH,
                 "b1:1 (roce, active, rail 1, 10.1.2.1/24)");
}

static void a_port_that_is_down_is_passed_over_only_when_nothing_was_named(void **state)
{
    (void)state;
    make_routed_fabric();
    remote->ports[0].state = IBV_PORT_DOWN;
    assert_paths("a1/3-b1/3.");
    ask_device(ROLE_LOCAL, "a0");
    assert_fault(FAULT_PORT_DOWN, FAULT_SIDE_REMOTE, "port 1 of b0");
}

static void the_only_partner_being_down_is_port_down(void **state)
{
    (void)state;
    make_flat_fabric();
    local->ports[0].state = IBV_PORT_DOWN;
    remote->ports[0].state = IBV_PORT_INIT;
    assert_fault(FAULT_PORT_DOWN, FAULT_SIDE_LOCAL, "port 1 of a0");
    ask_rail("10.1.0.0/24");
    assert_fault(FAULT_PORT_DOWN, FAULT_SIDE_REMOTE, "state init");
}

static void infiniband_goes_by_order_and_offers_other_ports_too(void **state)
{
    (void)state;
    for (int i = 0; i < 2; i++) {
        made_up_infiniband(local, i ? "a1" : "a0", NULL);
        made_up_infiniband(remote, i ? "b1" : "b0", NULL);
    }
    assert_paths("a0/0-b0/0 a1/0-b1/0 ");
    ask_device(ROLE_REMOTE, "b1");
    assert_paths("a1/0-b1/0 a0/0-b1/0.");
}

static void the_fast_fabric_beats_a_management_nic_with_roce(void **state)
{
    (void)state;
    made_up_roce(local, "eth", "10.0.0.1/24")->link_bits_per_s = 25000000000;
    made_up_roce(remote, "eth", "10.0.0.2/24")->link_bits_per_s = 25000000000;
    made_up_infiniband(local, "ib", NULL);
    made_up_infiniband(remote, "ib", NULL);
    assert_paths("ib/0-ib/0."); /* nor does it stand in when the fabric is blocked */
}

static void loopback_pairs_a_port_with_itself(void **state)
{
    (void)state;
    made_up_roce(local, "a0", "10.0.0.9/24 10.0.0.1/24");
    made_up_roce(local, "a1", "10.0.0.5/24");
    *remote = *local;
    ask_device(ROLE_LOCAL, "a1");
    assert_paths("a1/3-a1/3");
    ask_device(ROLE_REMOTE, "a0");
    assert_paths("a1/3-a0/5");
}

static void tcp_and_the_connection_manager_need_ip_addresses(void **state)
{
    (void)state;
    made_up_infiniband(local, "a0", NULL);
    made_up_infiniband(local, "a1", "10.0.0.1/24");
    made_up_infiniband(remote, "b0", "10.0.0.2/24");
    request.connect = CONNECT_CM;
    assert_paths("a1/0-b0/0.");
    assert_string_equal(paths[0].ends[ROLE_LOCAL].ip, "10.0.0.1");
    forget_request();
    request.transport = TRANSPORT_TCP;
    ask_device(ROLE_LOCAL, "a0");
    assert_fault(FAULT_UNSUPPORTED, FAULT_SIDE_LOCAL, "IP address");
}

static void what_is_missing_is_named(void **state)
{
    (void)state;
    made_up_roce(local, "a", "10.0.0.1/24");
    assert_fault(FAULT_NO_DEVICE, FAULT_SIDE_REMOTE, "no usable RDMA port");
    made_up_infiniband(remote, "b", NULL);
    assert_fault(FAULT_NO_COMMON_NETWORK, FAULT_SIDE_PATH, "infiniband");
    made_up_roce(remote, "c", "10.9.0.2/24");
    assert_fault(FAULT_NO_COMMON_NETWORK, FAULT_SIDE_PATH, "10.9.0.2/24");
    ask_device(ROLE_LOCAL, "a");
    config_text = "[daemon]\nexclude_ports = a\n";
    assert_fault(FAULT_NO_DEVICE, FAULT_SIDE_LOCAL, "excluded by the config");
}

static void an_endpoint_survives_json(void **state)
{
    (void)state;
    make_flat_fabric();
    assert_int_not_equal(rank(), 0);
    json_t *json = path_end_to_json(&paths[0].ends[0]);
    assert_string_equal(json_string_value(json_object_get(json, "gid")), "::ffff:10.0.0.1");
    assert_true(json_is_null(json_object_get(json, "lid")));
    struct path_end end;
    json_t *sent = path_end_write(&paths[0].ends[0]);
    assert_true(path_end_read(sent, &end));
    json_t *again = path_end_to_json(&end);
    assert_true(json_equal(json, again));
    json_object_set_new(sent, "mtu", json_integer(1500));
    assert_false(path_end_read(sent, &end));
    json_decref(sent);
    json_decref(again);
    json_decref(json);
}

static void a_malformed_port_list_is_refused(void **state)
{
    (void)state;
    static const char *const changes[] = {
        "{\"device\": \"\"}",
        "{\"device\": 1}",
        "{\"number\": 4294967297}",
        "{\"number\": 256}",
        "{\"number\": null}",
        "{\"mtu\": 100}",
        "{\"lid\": -1}",
        "{\"fabric\": 4}",
        "{\"rail\": \"\"}",
        "{\"pkey_count\": 17}",
        "{\"bond_members\": -1}",
        "{\"usable_bits_per_s\": null}",
        "{\"addresses\": {}}",
        "{\"addresses\": [7]}",
        "{\"addresses\": [{\"gid\": \"::1\", \"ip\": \"x\"}]}",
    };
    make_flat_fabric();
    for (size_t i = 0; i < ARRAY_LENGTH(changes); i++) {
        json_t *json = write_port_list(remote);
        json_t *port = json_array_get(json_object_get(json, "ports"), 1);
        assert_int_equal(json_object_update_new(port, json_loads(changes[i], 0, NULL)), 0);
        struct port_list list;
        if (port_list_from_json(json, &list))
            fail_msg("took %s", changes[i]);
        port_list_clear(&list);
        json_decref(json);
    }
}

#define TEST(name) cmocka_unit_test_setup(name, reset)

static void either_end_can_require_a_global_route_header(void **state)
{
    (void)state;
    for (int ends = 0; ends < 4; ends++) {
        struct open_port nic = {.local.grh_required = ends & 1, .remote.grh_required = ends & 2};
        struct ibv_qp_attr attr = {0};
        qp_apply_settings(&attr, &nic, &(struct qp_settings){0});
        assert_int_equal(attr.ah_attr.is_global, ends != 0);
    }
}

static void a_port_that_is_down_is_named_only_where_it_would_have_served(void **state)
{
    (void)state;
    made_up_roce(local, "storage", "10.9.0.1/24")->state = IBV_PORT_DOWN;
    made_up_roce(local, "spare", "")->state = IBV_PORT_DOWN;
    made_up_roce(local, "a2", "10.2.0.1/24")->state = IBV_PORT_DOWN;
    made_up_roce(local, "a3", "10.3.0.1/24");
    made_up_roce(local, "a4", "10.4.0.1/24")->state = IBV_PORT_DOWN;
    made_up_roce(remote, "backup", "10.8.0.2/24");
    made_up_roce(remote, "spare", "")->state = IBV_PORT_DOWN;
    made_up_roce(remote, "b2", "10.2.0.2/24");
    made_up_roce(remote, "b3", "10.3.0.2/24");
    made_up_roce(remote, "b4", "10.4.0.2/24");
    assert_paths("a3/3-b3/3");
    const char *note = paths[0].passed_over[ROLE_LOCAL];
    assert_ptr_equal(strstr(note, "a2 port 1 on "), note);
    assert_null(strchr(note, ','));
    assert_string_equal(paths[0].passed_over[ROLE_REMOTE], "");
}

#define GBIT INT64_C(1000000000)

static void add_routed_rails(int count, int64_t bits_per_s)
{
    for (int i = 0; i < 2 * count; i++) {
        char name[16];
        char ip[32];
        text_format(name, sizeof name, "r%d", i / 2);
        text_format(ip, sizeof ip, "10.%d.%d.0/31", i / 2, i % 2);
        struct port *port = made_up_roce(&hosts[i % 2], name, ip);
        made_up_route(port, "0.0.0.0/0");
        port->link_bits_per_s = bits_per_s;
    }
}

static void add_flat_nic(struct made_up_host *host, int64_t bits_per_s)
{
    struct port *port =
        made_up_roce(host, "front", host == local ? "192.0.2.1/24" : "192.0.2.2/24");
    made_up_route(port, "0.0.0.0/0");
    port->link_bits_per_s = bits_per_s;
}

static void add_bridges(int64_t bits_per_s)
{
    for (int i = 0; i < 8; i++) {
        char name[16];
        text_format(name, sizeof name, "bridge%d", i / 2);
        struct port *port = made_up_infiniband(&hosts[i % 2], name, NULL);
        text_format(port->pci, sizeof port->pci, "0000:05:00.%d", i / 2);
        port->link_bits_per_s = bits_per_s;
    }
}

static void routed_rails_beat_a_front_end_nic_on_a_flat_subnet(void **state)
{
    for (int64_t gbits = 25; gbits <= 400; gbits *= 16) {
        reset(state);
        add_flat_nic(local, gbits * GBIT);
        add_flat_nic(remote, gbits * GBIT);
        add_routed_rails(8, 400 * GBIT);
        assert_paths("r0/3-r0/3.");
        ask_device(ROLE_LOCAL, "front");
        assert_paths("front/3-front/3");
    }
}

static void rails_beat_a_faster_front_end_bond_and_its_virtual_functions(void **state)
{
    (void)state;
    add_flat_nic(local, 400 * GBIT);
    add_flat_nic(remote, 400 * GBIT);
    add_routed_rails(4, 200 * GBIT);
    assert_paths("r0/3-r0/3.");
    for (int i = 0; i < 8; i++) {
        add_flat_nic(&hosts[i % 2], 400 * GBIT);
        hosts[i % 2].ports[5 + i / 2].virtual_function = true;
    }
    assert_paths("r0/3-r0/3.");
}

static void a_fast_port_is_found_where_the_orders_differ(void **state)
{
    (void)state;
    add_flat_nic(local, 25 * GBIT);
    add_routed_rails(1, 400 * GBIT);
    add_flat_nic(remote, 25 * GBIT);
    assert_paths("r0/3-r0/3.");
}

static void nvswitch_bridges_never_take_every_try(void **state)
{
    for (int64_t gbits = 100; gbits <= 400; gbits *= 4) {
        reset(state);
        add_bridges(100 * GBIT);
        add_routed_rails(2, gbits * GBIT);
        assert_paths("r0/3-r0/3.");
    }
    reset(state);
    add_bridges(200 * GBIT);
    add_routed_rails(1, 100 * GBIT);
    assert_paths("bridge0/0-bridge0/0 bridge1/0-bridge1/0 r0/3-r0/3");
}

static void a_fast_fabric_that_is_down_is_named_beside_another_link_layer(void **state)
{
    (void)state;
    add_flat_nic(local, 25 * GBIT);
    add_flat_nic(remote, 25 * GBIT);
    made_up_infiniband(local, "ib", NULL)->state = IBV_PORT_DOWN;
    made_up_infiniband(remote, "ib", NULL);
    assert_paths("front/3-front/3");
    assert_non_null(strstr(paths[0].passed_over[ROLE_LOCAL], "ib port 1"));
}

static void the_partition_is_one_in_which_the_two_can_talk(void **state)
{
    (void)state;
    static const struct {
        uint16_t keys[2][2];
        int partition;
    } cases[] = {
        {{{0xffff, 0x8005}, {0xffff, 0x8005}}, 0x7fff}, {{{0x7fff, 0x8005}, {0x7fff, 0x8005}}, 5},
        {{{0x8005, 0x7fff}, {0xffff, 0x8005}}, 5},      {{{0x8001, 0x8002}, {0x8003, 0x8002}}, 2},
        {{{0x8001, 0x7fff}, {0xffff, 0x8002}}, 0x7fff}, {{{0x8001, 0x8002}, {0x8002, 0x8001}}, 2},
        {{{0x7fff, 0x8001}, {0x7fff, 0x8002}}, -1},
    };
    made_up_infiniband(local, "a", NULL)->pkey_count = 2;
    made_up_infiniband(remote, "b", NULL)->pkey_count = 2;
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        for (int role = 0; role < 2; role++)
            memcpy(hosts[role].ports->pkeys, cases[i].keys[role], sizeof cases[i].keys[role]);
        assert_paths("a/0-b/0.");
        assert_int_equal(paths[0].partition, cases[i].partition);
    }
}

static void the_mtu_fits_the_interface(void **state)
{
    (void)state;
    static const int mtus[][2] = {
        {9000, 4096}, {4192, 4096}, {4191, 2048}, {1500, 1024}, {68, 256}};
    make_flat_fabric();
    for (size_t i = 0; i < ARRAY_LENGTH(mtus); i++) {
        remote->interface_mtu = mtus[i][0];
        assert_paths("a0/3-b1/5");
        assert_int_equal(paths[0].ends[ROLE_LOCAL].mtu, 4096);
        assert_int_equal(paths[0].ends[ROLE_REMOTE].mtu, mtus[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(subnets_pair_ports_whatever_their_order),
        TEST(a_shared_subnet_beats_pci_order_and_the_config_beats_both),
        TEST(ipv4_comes_before_ipv6_and_link_local_is_a_last_resort),
        TEST(one_gid_index_is_enough),
        TEST(a_rail_is_a_name_an_index_or_a_cidr),
        TEST(a_cidr_picks_among_one_ports_addresses),
        TEST(routes_must_lead_both_ways),
        TEST(a_port_that_is_down_is_passed_over_only_when_nothing_was_named),
        TEST(the_only_partner_being_down_is_port_down),
        TEST(infiniband_goes_by_order_and_offers_other_ports_too),
        TEST(the_fast_fabric_beats_a_management_nic_with_roce),
        TEST(loopback_pairs_a_port_with_itself),
        TEST(tcp_and_the_connection_manager_need_ip_addresses),
        TEST(a_port_that_is_down_is_named_only_where_it_would_have_served),
        TEST(routed_rails_beat_a_front_end_nic_on_a_flat_subnet),
        TEST(rails_beat_a_faster_front_end_bond_and_its_virtual_functions),
        TEST(a_fast_port_is_found_where_the_orders_differ),
        TEST(nvswitch_bridges_never_take_every_try),
        TEST(a_fast_fabric_that_is_down_is_named_beside_another_link_layer),
        TEST(the_partition_is_one_in_which_the_two_can_talk),
        TEST(the_mtu_fits_the_interface),
        TEST(what_is_missing_is_named),
        TEST(an_endpoint_survives_json),
        TEST(a_malformed_port_list_is_refused),
        TEST(either_end_can_require_a_global_route_header),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
