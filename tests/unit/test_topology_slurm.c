/* Slurm's topology.conf and topology.yaml, and how hosts' names are matched. */
#include "base/text.h"
#include "topology_rig.h"

#define TREE "- topology: t\n  tree:\n    switches:\n"

static const char *leaf_of(const struct topology *topology, const char *given, const char *own)
{
    return socket_of(topology, TOPOLOGY_SLURM, (struct topology_port){.hosts = {given, own}});
}

static void reads_one_tree_from_each_form(void **state)
{
    (void)state;
    static const char *const files[] = {"topology.conf", "scontrol.txt", "topology.yaml"};
    for (size_t i = 0; i < ARRAY_LENGTH(files); i++) {
        const struct topology *topology = read_text(fixture(files[i]));
        assert_string_equal(switches_of(topology),
                            "rack1@0>spine rack2@0>spine rack3@0>top spine@1>top top@2");
        for (int node = 1; node <= 12; node++) {
            char host[16];
            char leaf[16];
            text_format(host, sizeof host, "node%02d", node);
            text_format(leaf, sizeof leaf, "rack%d:", (node + 3) / 4);
            assert_string_equal(leaf_of(topology, host, NULL), leaf);
        }
        assert_true(topology_lacks_host(topology, "node13"));
        assert_int_equal(topology->has_kind[TOPOLOGY_KIND_SLURM_YAML], i == 2);
    }
}

static void reads_blocks_as_groups_of_hosts(void **state)
{
    (void)state;
    static const char *const texts[] = {
        "\xef\xbb\xbf BlockName=b1 Nodes=n[1-2]\r\nBlockName = b2 \\\r\n  Nodes = "
        "n3\r\nBlockSizes=2,4",
        "BlockName=b1 BlockIndex=0 Nodes=n[1-2] BlockSize=2\nBlockName=b2 BlockIndex=1 Nodes=n3\n"
        "AggregatedBlock=b[1-2] BlockIndex=2 Nodes=n[1-3] BlockSize=4\n",
        "- topology: a\n  block: {blocks: [{block: other, nodes: n3}]}\n"
        "- topology: b\n  cluster_default: true\n  block:\n    blocks:\n"
        "    - block: b1\n      nodes: n[1-2]\n    - block: b2\n      nodes: n3\n",
    };
    for (size_t i = 0; i < ARRAY_LENGTH(texts); i++) {
        const struct topology *topology = read_text(texts[i]);
        assert_string_equal(switches_of(topology), "b1@0 b2@0");
        assert_string_equal(leaf_of(topology, "n3", NULL), "b2:");
    }
}

static void gives_no_leaf_or_parent_where_there_are_several(void **state)
{
    (void)state;
    const struct topology *topology = read_text(
        "SwitchName=a Nodes=n[1-2]\nSwitchName=b Nodes=n[2-3]\nSwitchName=c Nodes=(null)\n"
        "SwitchName=s1 Switches=a,b,c\nSwitchName=s2 Nodes= Switches=a\n");
    assert_string_equal(switches_of(topology), "a@0 b@0>s1 c@0>s1 s1@1 s2@1");
    assert_string_equal(leaf_of(topology, "n1", NULL), "a:");
    assert_string_equal(leaf_of(topology, "n2", NULL), "");
    assert_false(topology_lacks_port(topology, &(struct topology_port){.hosts = {"n2"}}));
}

static void matches_a_host_with_or_without_its_domain(void **state)
{
    (void)state;
    const struct topology *topology =
        read_text("SwitchName=a Nodes=n1,n2.east,n3.east,192.0.2.1,127.0.0.1:15000\n"
                  "SwitchName=b Nodes=n3.west,192\n");
    static const char *const cases[][3] = {
        {"N1.example.org", NULL, "a:"},
        {"n1:14791", NULL, "a:"},
        {"n2", NULL, "a:"},
        {"n2.west", NULL, ""},
        {"n3", NULL, ""},
        {"n3", "n3.west", "b:"},
        {"192.0.2.1:14791", "", "a:"},
        {"192.0.2.9", "", ""},
        {"192.0.2.9", "n1", "a:"},
        {"127.0.0.1:15000", NULL, "a:"},
        {"127.0.0.1:15001", NULL, ""},
        {"n11", NULL, ""},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++)
        assert_string_equal(leaf_of(topology, cases[i][0], cases[i][1]), cases[i][2]);
}

static void refuses_a_conf_with_the_line(void **state)
{
    (void)state;
    assert_refused("SwitchName=a Nodes=n1,\\\nn2\nSwitchName=b Node=n3", 3, "no such key: Node=n3");
    assert_refused("SwitchName=a Nodes=n[2-1]", 1, "bad range");
    assert_refused("SwitchName=a Nodes=n1 n2", 1, "expected Key=value");
    assert_refused("SwitchName=a Nodes=\"n1", 1, "expected Key=value");
    assert_refused("SwitchName=a Nodes=n1 SwitchName=b Nodes=n2", 1, "already has such a key");
    assert_refused("SwitchName=a Nodes=n1\nNodes=n2", 2, "no SwitchName");
    assert_refused("SwitchName=a\n\nSwitchName=a", 3, "already defined, on line 1");
    assert_refused("SwitchName=s[1-2] Nodes=n1", 1, "one switch");
    assert_refused("SwitchName=a Nodes=n1\nSwitchName=s Switches=a,b", 2, "b is defined nowhere");
    assert_refused("SwitchName=a Nodes=n1 Switches=b", 1, "both nodes and switches");
    assert_refused("SwitchName=a Nodes=n1\nSwitchName=s Switches=a,s", 2, "loop");
    assert_refused("SwitchName=a Nodes=n1\ninclude more.conf", 2, "Include is not followed");
    assert_refused("SwitchName=a Nodes=n[1-9999]", 1, "more than 8192");
    assert_refused("SwitchName=top Switches=s[1-8192]", 1, "more than 8192 switches");
}

static void refuses_ranges_that_would_take_too_long(void **state)
{
    (void)state;
    char text[4096] = "";
    for (int i = 0; i < 100; i++)
        text_append(text, sizeof text, "SwitchName=s%d Nodes=n[1-8192]\n", i);
    assert_refused(text, 65, "more than 524288 names");
}

static void refuses_a_yaml_with_the_line(void **state)
{
    (void)state;
    assert_refused(TREE "    - switch: a\n\tnodes: n1\n", 5, "not YAML");
    assert_refused(TREE "    - switch: a\xff\n", 4, "not YAML");
    assert_refused(TREE "    - switch: a\n      node: n1\n", 5, "`nodes` or `children`");
    assert_refused(TREE "    - switch: a\n      nodes: [n1, n2]\n", 5, "one text");
    assert_refused(TREE "    - nodes: n1\n", 4, "`switch: NAME`");
    assert_refused(TREE "    - switch: a\n    - switch: s\n      children: b\n", 5, "nowhere");
    assert_refused(TREE "    - switch: a\n---\n" TREE, 5, "second YAML document");
    assert_refused("- topology: t\n  tree: {}\n", 2, "needs a list `switches`");
    assert_refused("---\n- topology: t\n  flat: true\n", 2, "no topology here has a `tree`");
    assert_refused("topology: t\n", 1, "is a list");
    assert_refused("---\n[[[[[[[[[[[[[[[[[[[[]]]]]]]]]]]]]]]]]]]]", 2, "more than 16 levels");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_one_tree_from_each_form),
        cmocka_unit_test(reads_blocks_as_groups_of_hosts),
        cmocka_unit_test(gives_no_leaf_or_parent_where_there_are_several),
        cmocka_unit_test(matches_a_host_with_or_without_its_domain),
        cmocka_unit_test(refuses_a_conf_with_the_line),
        cmocka_unit_test(refuses_ranges_that_would_take_too_long),
        cmocka_unit_test(refuses_a_yaml_with_the_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
