#include "sweep/fields.h"

#include "sweep/planner.h"

static const char *const patterns[] = {
    [PATTERN_ALL_PAIRS] = "all_pairs",   [PATTERN_RING] = "ring",
    [PATTERN_BISECTION] = "bisection",   [PATTERN_BIPARTITE] = "bipartite",
    [PATTERN_INCAST] = "incast",         [PATTERN_OUTCAST] = "outcast",
    [PATTERN_LOOPBACK] = "loopback",     [PATTERN_PAIRS] = "pairs",
    [PATTERN_TOPOLOGY] = "topology",     [PATTERN_UPLINKS] = "uplinks",
    [PATTERN_ALL_REDUCE] = "all_reduce", [PATTERN_ALL_GATHER] = "all_gather",
    [PATTERN_ALL_TO_ALL] = "all_to_all",
};

static const char *const keeps[] = {
    [KEEP_TESTS_ALL] = "all", [KEEP_TESTS_FAILED] = "failed", [KEEP_TESTS_NONE] = "none"};

static const char *const controls[] = {
    [CONTROL_ECN] = "ecn", [CONTROL_PFC] = "pfc", [CONTROL_LOSSY] = "lossy"};

#define EXPECT(member) FIELD_AT(struct sweep_expect, member)

static const struct field expect_fields[] = {
    {"min_ratio_to_median", &field_number, EXPECT(min_ratio_to_median), .unit = UNIT_RATIO,
     .max = 1,
     .help =
         "The lowest share of the fleet's median that passes; by default 0.9 for bandwidth, 0.5 "
         "for latency, 0.125 for pings, and 0 (no check) for incast and outcast"},
    {"min_ratio_to_rails", &field_number, EXPECT(min_ratio_to_rails), .unit = UNIT_RATIO, .max = 1,
     .help = "The lowest share of another rail's bandwidth that a rail of the same link rate may "
             "have; by default 0.5, or 0 where min_ratio_to_median is"},
    {"min_payload_ratio", &field_number, EXPECT(min_payload_ratio), .unit = UNIT_RATIO, .max = 1,
     .help = "The lowest share of its ports' payload rate for a link that shares no uplink"},
    {"min_bits_per_s", &field_number, EXPECT(min_bits_per_s), .unit = UNIT_BITS_PER_S, .max = 1e15,
     .help = "The lowest bandwidth for such a link"},
    {"link_bits_per_s", &field_number, EXPECT(link_bits_per_s), .unit = UNIT_BITS_PER_S, .min = 1,
     .max = 1e15, .help = "The lowest link rate for any port; by default its rail's commonest"},
    {"active_ports", &field_integer, EXPECT(active_ports), .min = 1, .max = PORT_MATRIX_MAX_RAILS,
     .help = "The fewest active ports for any host"},
    {"baseline", &field_json, EXPECT(baseline),
     .help = "An earlier sweep to compare with, rail by rail: its id, or its summary"},
    {"max_drop_ratio", &field_number, EXPECT(max_drop_ratio), .unit = UNIT_RATIO, .max = 1,
     .help = "The most that a link or a rail may lose against the baseline; by default 0.1"},
    {"congestion", &field_choice, EXPECT(congestion.control), FIELD_CHOICES(controls),
     .help =
         "For incast: whether ECN holds the senders back, PFC alone does, or the class is lossy"},
    {"priority", &field_integer, EXPECT(congestion.priority), .max = COUNTER_PRIORITIES - 1,
     .help = "For incast: the Ethernet priority that must carry the traffic at every port"},
    {"min_bystander_ratio", &field_number, EXPECT(congestion.min_bystander_ratio),
     .unit = UNIT_RATIO, .max = 1,
     .help = "For incast: the lowest share of their rate alone that the bystanders may get"},
    {0},
};

#define AT(member) FIELD_AT(struct sweep_fields, member)

const struct field sweep_fields[] = {
    {"hosts", &field_json, AT(hosts),
     .help = "A host list such as node[01-16,20], or an array; by default the whole fleet, if "
             "there is one"},
    {"min_hosts", &field_integer, AT(min_hosts), .min = 1, .max = HOSTLIST_MAX_HOSTS,
     .help = "The fewest hosts that will do. Hosts that join the fleet meanwhile then do not keep "
             "it from passing"},
    {"pattern", &field_choice, AT(pattern), FIELD_CHOICES(patterns),
     .help = "Which hosts meet; by default all_pairs, or pairs when those are given"},
    {"peers", &field_json, AT(peers),
     .help = "For bipartite: the known-good hosts, as a host list"},
    {"target", &field_text, AT(target), .help = "For incast and outcast: the one host"},
    {"bystanders", &field_json, AT(bystanders),
     .help = "For incast: two hosts that take no part, and are measured alone and beside it"},
    {"pairs", &field_json, AT(pairs),
     .help = "For pairs: an array of [from, to]; as a flag, a=b,c=d"},
    {"rails", &field_json, AT(rails),
     .help = "same (the default), all (every port with every port), or a list of rails"},
    {"test", &field_json, AT(test), .help = "A test request without a peer or ports"},
    {"expect", .members = expect_fields, AT(expect), .help = "What passes, over the whole fleet"},
    {"topology", &field_json, AT(topology),
     .help = "The text of a file that describes the fabric, or an array of such texts; by default "
             "the config's"},
    {"paths", &field_integer, AT(paths), .min = 1, .max = FLOW_LABELS_MAX,
     .help = "The flow labels for each pair of RoCE ports; by default one, and across routers 8 "
             "for bandwidth and 4 otherwise"},
    {"repeat", &field_integer, AT(repeat), .min = 1, .max = 1e6, .fallback = "1",
     .help = "How many times to go through the pattern"},
    {"seed", &field_integer, AT(seed), .min = 0, .max = UINT32_MAX,
     .help = "Shuffles the hosts and picks other flow labels; by default hosts keep their order"},
    {"max_concurrent_tests", &field_integer, AT(max_concurrent_tests), .min = 1, .max = 1e6,
     .help = "The most tests in one round"},
    {"max_retest_rounds", &field_integer, AT(max_retest_rounds), .max = 1000,
     .fallback = TEXT_OF(PLANNER_RETEST_ROUNDS), .help = "The budget for finding who is at fault"},
    {"start_timeout_s", &field_number, AT(start_timeout_s), .unit = UNIT_SECONDS, .min = 0.1,
     .max = 3600, .fallback = "10", .help = "How long a round waits for all its tests to connect"},
    {"lost_host_timeout_s", &field_number, AT(lost_host_timeout_s), .unit = UNIT_SECONDS,
     .max = 86400, .fallback = "60",
     .help = "How long the sweep waits for a host that stops answering"},
    {"keep_tests", &field_choice, AT(keep_tests), FIELD_CHOICES(keeps),
     .help = "Which tests stay in their hosts' histories; by default all, and for pings failed"},
    {"failed_links_of", &field_text, AT(failed_links_of),
     .help = "A completed sweep's id: repeat only its suspects, and its links that did not pass"},
    {"resume", &field_text, AT(resume),
     .help = "An ended sweep's id: keep what it measured, run the rest, and judge the whole"},
    {"dry_run", &field_bool, AT(dry_run), .fallback = "false",
     .help = "Ask the hosts for their ports and return the plan, without traffic"},
    {0},
};
