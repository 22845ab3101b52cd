/* Cabling plans, as spreadsheets save them. */
#include <sys/mman.h>
#include <unistd.h>

#include "base/text.h"
#include "topology_rig.h"

#define HEADER "host,device,switch,switch_port\n"
#define ENDS "StartDevice,StartPort,EndDevice,EndPort\n"

static const struct topology_port port = {.hosts = {"node1.example.org", "node1"},
                                          .device = "mlx5_1",
                                          .number = 1,
                                          .netdev = "ens2f0",
                                          .pci = "0000:3b:00.0",
                                          .rail = "3",
                                          .port_guid = 0x11};

static const char *planned(const struct topology *topology)
{
    return socket_of(topology, TOPOLOGY_PLAN, port);
}

static void reads_every_spelling_of_one_cable(void **state)
{
    (void)state;
    static const char *const texts[] = {
        HEADER "node1,mlx5_0,leaf1,1\nnode1,mlx5_1,leaf2,17\nnode2,mlx5_1,leaf2,18",
        "\xef\xbb\xbf\"Host Name\";\"NIC\";\"Leaf\";\"Leaf "
        "port\"\r\n\"NODE1\";\"mlx5_1\";\"leaf2\";17,0\r\n",
        "Hall 2, row "
        "B\r\r,,,\rsep=\t\rswitch\tport\tnode\tinterface\rleaf2\t017\tnode1\tens2f0\r\t\t\t\r",
        "note,host,port,switch,port\n\"two\nlines, \"\"quoted\"\"\", node1\xc2\xa0, mlx5_1 "
        ",leaf2,17\n",
        "host,device,port,switch,\"switch\nport\"\nnode1,mlx5_1,2,leaf9,1\nnode1,mlx5_1,1,leaf2,"
        "17\n",
        "host,nic,device,interface,switch,switch port\nnode1,CX7,mlx5_1,ens2f0,leaf2,17\n",
        "host|pci|switch|port\nnode1|0000:3B:00.0|leaf2|17\n",
        "host,rail,switch,port\nnode1,0,leaf1,17\nnode1,Rail 3,leaf2,17\n",
        HEADER
        "Rack 4,,,\n# spare\nnode1,mlx5_1/1,MF0;leaf2:MQM9701/U1,17\nnode1,mlx5_2,,\n,,leaf2,18\n",
        HEADER "node1,mlx5_1,leaf2,17\n" HEADER "node1,mlx5_1,Leaf2,17\nTotal,2\n",
        ENDS "leaf2,17,node1 mlx5_1,1\n",
        "Device A,Termination A,Device B,Termination B\nnode1,ens2f0,leaf2,17\n",
    };
    for (size_t i = 0; i < ARRAY_LENGTH(texts); i++)
        assert_string_equal(planned(read_text(texts[i])), "leaf2:17");
}

static void leaves_out_ports_that_it_does_not_name(void **state)
{
    (void)state;
    const struct topology *topology = read_text(fixture("plan.csv"));
    struct topology_port other = port;
    assert_string_equal(planned(topology), "leaf2:1");
    other.number = 2;
    assert_true(topology_lacks_port(topology, &other));
    other = (struct topology_port){.hosts = {"node1"}, .device = "mlx5_10", .number = 1};
    assert_true(topology_lacks_port(topology, &other));
    assert_false(topology_lacks_host(topology, "node3"));
    assert_true(topology_lacks_host(topology, "node4"));
}

static void reads_uplinks_from_either_end_or_another_sheet(void **state)
{
    (void)state;
    const struct topology *topology = read_texts(
        ENDS "spine1,swp1,leaf1,swp49\nleaf1,swp49,spine1,swp1\nleaf2,Eth1/49,spine1,swp2\n"
             "leaf2,Eth1/50,spine2,swp2\n",
        HEADER "node1,mlx5_0,leaf1,swp1\nnode1,mlx5_1,leaf2,Eth1/1/2\n");
    assert_string_equal(switches_of(topology), "leaf1@0>spine1 leaf2@0 spine1@1 spine2@1");
    assert_int_equal(topology->cable_count, 3);
    assert_string_equal(topology->cables[0].ports[0], "swp49");
    assert_string_equal(planned(topology), "leaf2:Eth1/1/2");
}

static void needs_ibnetdiscover_to_tell_which_device_an_hca_is(void **state)
{
    (void)state;
    const char *plan = ENDS "node1 HCA-1,1,leaf2,17\nnode1 HCA-2,1,leaf1,17\n";
    assert_string_equal(planned(read_text(plan)), "");
    const struct topology *topology =
        read_texts(plan, "Switch 9 \"S-a\" # \"MF0;leaf1:MQM8700/U1\" base port 0 lid 2 lmc 0\n"
                         "[4] \"H-10\"[1](11) # \"node1 HCA-1\" lid 1 4xHDR\n");
    assert_string_equal(planned(topology), "leaf2:17");
    assert_string_equal(socket_of(topology, TOPOLOGY_IBNETDISCOVER, port), "leaf1:4");
}

static const struct topology *read_saved(const void *bytes, size_t size,
                                         struct topology_error *error)
{
    char path[32];
    int fd = memfd_create("plan", MFD_CLOEXEC);
    assert_int_equal(write(fd, bytes, size), size);
    text_format(path, sizeof path, "/proc/self/fd/%d", fd);
    const struct topology *topology = topology_read_files((const char *[]){path}, 1, error);
    close(fd);
    return topology;
}

static void reads_utf16_and_a_code_page_outside_the_names(void **state)
{
    (void)state;
    static const uint16_t wide[] = u"\ufeffhost\tdevice\tswitch\r\nnode1\tmlx5_1\tS\u00fcd\r\n";
    static const char note[] = "host;device;switch;note\r\nnode1;mlx5_1;leaf2;S\xfc\r\n";
    static const char name[] = "host;device;switch\r\nnode1;mlx5_1;S\xfc\r\n";
    struct topology_error error;
    const struct topology *topology = read_saved(wide, sizeof wide - sizeof *wide, &error);
    assert_string_equal(planned(topology), "S\u00fcd:");
    topology_unref(topology);
    topology = read_saved(note, sizeof note - 1, &error);
    assert_string_equal(planned(topology), "leaf2:");
    topology_unref(topology);
    assert_null(read_saved(name, sizeof name - 1, &error));
    assert_memory_equal(error.why, "line 2: a switch's name is one line of UTF-8", 44);
}

static void refuses_with_the_line(void **state)
{
    (void)state;
    assert_refused("node1,mlx5_0,leaf1,1\n", 1, "header such as host,device,switch,switch_port");
    assert_refused("Plan\n" HEADER "\n", 2, "no cable below");
    assert_refused("Plan\nhost,switch,port\nnode1,leaf1,1\n", 2, "needs a column \"device\"");
    assert_refused("port,switch,device,host\n", 1, "unclear whose");
    assert_refused("StartDevice,EndDevice\na,b\n", 1, "StartPort and EndPort");
    assert_refused(HEADER "node1,mlx5_0,leaf1,1\n,mlx5_1,leaf2,1\n", 3, "merged");
    assert_refused(HEADER "node1,mlx5_0,leaf1,1\nnode1,mlx5_0,leaf2,1\n", 3, "to leaf1, on line 2");
    assert_refused(HEADER "node1,mlx5_0,leaf1,1,\"a\nb\"\nnode2,\"mlx5_0,leaf1,2\n", 4, "quote");
    assert_refused(HEADER "node[1-4],mlx5_0,leaf1,1\n", 2, "one host");
    assert_refused(HEADER "node1,1,leaf1,1\n", 2, "which port of node1");
    assert_refused("host,device,port,switch\nnode1,mlx5_0,17,leaf1\n", 2, "\"switch port\"");
    assert_refused(HEADER "node1,mlx5_0,leaf1,2-Jan\n", 2, "date");
    assert_refused(HEADER "node1,mlx5_0,leaf1,01/02/2026\n", 2, "date");
    assert_refused(ENDS "node1,1,leaf1,1\n", 2, "no cable from here on ends at a host");
    assert_refused(ENDS "node1,ib0,node2,ib0\n", 2, "both ends");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_every_spelling_of_one_cable),
        cmocka_unit_test(leaves_out_ports_that_it_does_not_name),
        cmocka_unit_test(reads_uplinks_from_either_end_or_another_sheet),
        cmocka_unit_test(needs_ibnetdiscover_to_tell_which_device_an_hca_is),
        cmocka_unit_test(reads_utf16_and_a_code_page_outside_the_names),
        cmocka_unit_test(refuses_with_the_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
