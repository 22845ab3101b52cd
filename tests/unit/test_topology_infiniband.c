/* The output of ibnetdiscover and dump_fts. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/text.h"
#include "base/textfile.h"
#include "topology_rig.h"

#define SWITCH(guid, name)                                                                         \
    "Switch\t36 \"S-" guid "\"\t# \"" name "\" enhanced port 0 lid 90 lmc 0\n"
#define HOST(port, guid, name, lid)                                                                \
    "[" port "]\t\"H-" guid "0\"[1](" guid ") \t# \"" name "\" lid " lid " 4xNDR\n"
#define CABLE(port, guid, far) "[" port "]\t\"S-" guid "\"[" far "]\t# \"any\" lid 91 4xNDR\n"
#define TABLE(guid, rows)                                                                          \
    "Unicast lids [0x0-0x9] of switch Lid 90 guid 0x" guid " (any):\n" rows "2 valid lids "        \
    "dumped\n"

/* As two subnets have it: the same LIDs, and other GUIDs. */
#define LEAF_A(n) SWITCH(n "a", "a" n) HOST("1", n "1", "one", "1") CABLE("2", n "b", "3")
#define LEAF_B(n) SWITCH(n "b", "b" n) HOST("1", n "2", "two", "2") CABLE("3", n "a", "2")
#define SUBNET(n) LEAF_A(n) LEAF_B(n)
#define TABLES(n) TABLE(n "a", "0x0001 001\n0x0002 002\n") TABLE(n "b", "0x0001 003\n0x0002 001\n")

static const char *socket_of_guid(const struct topology *topology, uint64_t guid)
{
    return socket_of(topology, TOPOLOGY_IBNETDISCOVER, (struct topology_port){.port_guid = guid});
}

static uint32_t leaf_of(const struct topology *topology, uint64_t guid)
{
    struct topology_port port = {.port_guid = guid};
    return topology_find_port(topology, TOPOLOGY_IBNETDISCOVER, &port).leaf;
}

/* The ports by which it leaves one switch and enters the next, such as "5>1 3>5 ". */
static const char *route_of(const struct topology *topology, uint64_t from, int lid)
{
    static char text[128];
    struct topology_route route;
    if (!topology_find_route(topology, leaf_of(topology, from), lid, &route))
        return "none";
    *text = '\0';
    for (uint32_t hop = 1; hop < route.count; hop++) {
        const struct topology_cable *cable = &topology->cables[route.cables[hop]];
        int far = cable->switches[1] == route.switches[hop];
        assert_int_equal(cable->switches[far], route.switches[hop]);
        assert_int_equal(cable->switches[!far], route.switches[hop - 1]);
        text_append(text, sizeof text, "%s>%s ", cable->ports[!far], cable->ports[far]);
    }
    return text;
}

static void reads_the_switches_and_their_tiers(void **state)
{
    (void)state;
    static const char *const files[] = {"ibnetdiscover.txt", "ibnetdiscover-grouped.txt"};
    for (size_t i = 0; i < ARRAY_LENGTH(files); i++) {
        const struct topology *topology = read_text(fixture(files[i]));
        /* spine1 has an aggregation node, and spine2 the subnet manager's host. */
        assert_string_equal(switches_of(topology),
                            "core/S01@2 leaf1@0 leaf2@0 leaf3@0 leaf4@0 spine1@1>core/S01 "
                            "spine2@1>core/S01 switch-0x0000000000200006@1>core/S01 "
                            "switch-0x0000000000200007@1>core/S01");
        assert_int_equal(topology->cable_count, 16);
        for (uint32_t cable = 0; cable < topology->cable_count; cable++) {
            const uint32_t *ends = topology->cables[cable].switches;
            assert_int_equal(topology->switches[ends[0]].tier + 1,
                             topology->switches[ends[1]].tier);
        }
        assert_string_equal(socket_of_guid(topology, 0x100013), "leaf4:2");
        assert_string_equal(route_of(topology, 0x100013, 1), "none");
        assert_false(topology->has_routes);
        assert_false(topology_lacks_host(topology, "node6.example.org:14791"));
        assert_true(topology_lacks_host(topology, "node7"));
    }
}

static uint64_t number_after(const char *line, const char *mark, int base)
{
    const char *at = strstr(line, mark);
    assert_non_null(at);
    return at ? strtoull(at + strlen(mark), NULL, base) : 0;
}

static void assert_routes_are_ibtracerts(const struct topology *topology)
{
    char *copy = strdup(fixture("ibtracert.txt"));
    char hops[128] = "";
    uint64_t from = 0;
    int routes = 0;
    bool at_host = true;
    for (char *rest = copy, *line; (line = textfile_next_line(&rest));) {
        if (strstr(line, "From ca") == line) {
            from = number_after(line, "{", 16) + 1; /* ibsim numbers a port after its node */
            *hops = '\0';
            at_host = true;
        } else if (strstr(line, "-> switch")) {
            if (!at_host)
                text_append(hops, sizeof hops, "%d>%d ", (int)number_after(line, "[", 10),
                            (int)number_after(line, "}[", 10));
            at_host = false;
        } else if (strstr(line, "-> ca")) {
            assert_string_equal(route_of(topology, from, (int)number_after(line, " lid ", 10)),
                                hops);
            routes++;
        }
    }
    free(copy);
    assert_int_equal(routes, 22);
}

static void follows_the_routes_that_ibtracert_shows(void **state)
{
    (void)state;
    assert_routes_are_ibtracerts(read_texts(fixture("ibnetdiscover.txt"), fixture("dump_fts.txt")));
    char *both;
    assert_true(asprintf(&both, "%s%s", fixture("dump_fts-short.txt"),
                         fixture("ibnetdiscover-grouped.txt")) > 0);
    assert_routes_are_ibtracerts(read_text(both));
    free(both);
}

static void keeps_subnets_apart_and_takes_one_twice(void **state)
{
    (void)state;
    const struct topology *topology =
        read_text(SUBNET("1") TABLES("1") "ibwarn: [7] slow\n" SUBNET("2") SUBNET("1"));
    assert_string_equal(switches_of(topology), "a1@0 a2@0 b1@0 b2@0");
    assert_int_equal(topology->cable_count, 2);
    assert_string_equal(route_of(topology, 0x11, 2), "2>3 ");
    assert_string_equal(route_of(topology, 0x11, 1), "");
    assert_string_equal(route_of(topology, 0x21, 2), "none");
}

static void has_no_route_where_the_tables_lead_elsewhere(void **state)
{
    (void)state;
    const struct topology *topology = read_text(
        SUBNET("1") TABLE("1a", "0x0002 002\n0x0003 002\n0x0004 255\n0x0005 000\n0x0006 001\n")
            TABLE("1b", "0x0002 003\n0x0003 002\n"));
    static const int lids[] = {-1, 0, 2, 3, 4, 5, 6, 7, 60000};
    for (size_t i = 0; i < ARRAY_LENGTH(lids); i++)
        assert_string_equal(route_of(topology, 0x11, lids[i]), "none");
}

static void joins_on_guids_and_never_on_descriptions(void **state)
{
    (void)state;
    const struct topology *topology =
        read_text(SWITCH("a", "leaf") HOST("1", "11", "node2 mlx5_0", "7")
                      HOST("2", "12", "MT4123 ConnectX6   Mellanox Technologies", "8")
                          HOST("3", "13", "Mellanox Technologies Aggregation Node",
                               "9") "[4][ext 9]\t\"R-20\"[1](21) \t# \"router\" lid 10 4xEDR\n");
    struct topology_port port = {.hosts = {"node2"}, .device = "mlx5_0", .lid = 7};
    assert_true(topology_lacks_port(topology, &port));
    port.port_guid = 0x12;
    assert_string_equal(socket_of(topology, TOPOLOGY_IBNETDISCOVER, port), "leaf:2");
    assert_int_equal(topology_find_port(topology, TOPOLOGY_IBNETDISCOVER, &port).lid, 8);
    assert_string_equal(socket_of_guid(topology, 0x13), "");
    assert_string_equal(socket_of_guid(topology, 0x21), "");
    assert_false(topology_lacks_host(topology, "node9"));
}

static void gives_each_switch_a_name_of_its_own(void **state)
{
    (void)state;
    assert_string_equal(
        switches_of(read_text(SWITCH("1", "MF0;twin:MQM8700/U1") SWITCH("2", "MF0;Twin:SX6036/U1")
                                  SWITCH("3", "MF0;big:CS7500/L01/U2") SWITCH("4", "")
                                      SWITCH("5", " row \"B\" \xe4\x01 "))),
        "Twin-0x0000000000000002@0 big/L01/U2@0 row \"B\" ??@0 switch-0x0000000000000004@0 "
        "twin-0x0000000000000001@0");
}

static void refuses_with_the_line(void **state)
{
    (void)state;
    assert_refused("# nothing\n\n", 0, "empty");
    assert_refused("\n# x\nCA: node1 mlx5_0:\n", 3, "does not begin the output of ibnetdiscover");
    assert_refused("Ca\t1 \"H-1\"\t# \"node1\"\n", 0, "no switch");
    assert_refused(SUBNET("1") "$ exit\n", 7, "neither ibnetdiscover nor dump_fts");
    assert_refused(SWITCH("a", "a") "[1]\t\"H-10\"[1](11) \t# \"node1 ml", 2, "switch's port");
    assert_refused("vendid=0x2c9\n" HOST("1", "11", "one", "1"), 2, "before the Switch");
    assert_refused(SWITCH("a", "a") CABLE("1", "b", "1"), 2, "no record of the switch");
    assert_refused(SUBNET("1") SWITCH("1a", "a") HOST("5", "11", "one", "1"), 8, "another cable");
    assert_refused(SUBNET("1") SWITCH("1a", "a") CABLE("2", "1b", "4"), 8, "another cable");
    assert_refused(TABLES("1"), 1, "need ibnetdiscover");
    assert_refused(SUBNET("1") TABLES("2"), 7, "no record of the switch 0x000000000000002a");
    assert_refused(SUBNET("1") "Unicast lids [0x0-0x9] guid 0x1a (a):\n0x0001 01", 8, "cut short");
    assert_refused(SUBNET("1") TABLE("1a", "0xc000 001\n"), 8, "a LID and a port");
    assert_refused(SUBNET("1") TABLE("1a", "0x0001 256\n"), 8, "a LID and a port");
    assert_refused(SUBNET("1") "Multicast mlids [0xc000-0xc3ff] of switch\n", 7, "without -M");
}

static void refuses_tables_that_would_fill_the_memory(void **state)
{
    (void)state;
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    for (int guid = 1; guid < 3000; guid++)
        fprintf(out, TABLE("%x", "0xbfff 001\n"), guid);
    fclose(out);
    assert_refused(text, 3 * 2730 + 2, "more than 128 MiB");
    free(text);
}

static void reads_a_file_that_is_too_large_for_a_text(void **state)
{
    (void)state;
    char path[32];
    FILE *file = fdopen(memfd_create("tables", MFD_CLOEXEC), "w");
    text_format(path, sizeof path, "/proc/self/fd/%d", fileno(file));
    int lines = 0;
    for (; ftell(file) < (long)TOPOLOGY_MAX_TEXT_BYTES; lines++)
        fprintf(file, "# %01000d\r\n", lines);
    fputs(SUBNET("1") TABLES("1"), file);
    fflush(file);
    struct topology_error error;
    const struct topology *topology = topology_read_files((const char *[]){path}, 1, &error);
    assert_non_null(topology);
    assert_string_equal(route_of(topology, 0x12, 1), "3>2 ");
    topology_unref(topology);

    char *text =
        textfile_read_up_to(path, 2 * TOPOLOGY_MAX_TEXT_BYTES, error.why, sizeof error.why);
    assert_refused(text, 0, "over 16 MiB");
    free(text);

    fputs("oops\n", file);
    fflush(file);
    assert_null(topology_read_files((const char *[]){path}, 1, &error));
    assert_int_equal(number_after(error.why, "line ", 10), lines + 15);
    fclose(file);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_the_switches_and_their_tiers),
        cmocka_unit_test(follows_the_routes_that_ibtracert_shows),
        cmocka_unit_test(keeps_subnets_apart_and_takes_one_twice),
        cmocka_unit_test(has_no_route_where_the_tables_lead_elsewhere),
        cmocka_unit_test(joins_on_guids_and_never_on_descriptions),
        cmocka_unit_test(gives_each_switch_a_name_of_its_own),
        cmocka_unit_test(refuses_with_the_line),
        cmocka_unit_test(refuses_tables_that_would_fill_the_memory),
        cmocka_unit_test(reads_a_file_that_is_too_large_for_a_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
