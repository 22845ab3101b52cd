/* The one table of a test request's fields. */
#include "request/request_internal.h"

#define YEAR_S (366.0 * 86400)

static const char *const kinds[] = {
    [KIND_BANDWIDTH] = "bandwidth", [KIND_LATENCY] = "latency", [KIND_PING] = "ping"};
static const char *const directions[] = {
    [DIRECTION_FORWARD] = "forward", [DIRECTION_REVERSE] = "reverse", [DIRECTION_BOTH] = "both"};
static const char *const completions[] = {
    [COMPLETION_ADAPTIVE] = "adaptive", [COMPLETION_EVENT] = "event", [COMPLETION_POLL] = "poll"};
static const char *const postings[] = {[POSTING_AUTO] = "auto",
                                       [POSTING_POST_SEND] = "post_send",
                                       [POSTING_WR] = "wr",
                                       [POSTING_DIRECT] = "direct"};
static const char *const connect_modes[] = {
    [CONNECT_AUTO] = "auto", [CONNECT_DIRECT] = "direct", [CONNECT_CM] = "cm"};
static const char *const in_use_policies[] = {
    [IF_IN_USE_REFUSE] = "refuse", [IF_IN_USE_WAIT] = "wait", [IF_IN_USE_RUN] = "run"};
static const char *const mtus[] = {"256", "512", "1024", "2048", "4096"};

#define SIDE(member) FIELD_AT(struct request_side, member)

static const struct field side_fields[] = {
    {"rail", &field_text, SIDE(rail), .help = "This side's rail, when it differs"},
    {"device", &field_text, SIDE(device), .help = "The RDMA device, such as mlx5_0"},
    {"port", &field_integer, SIDE(port), .min = 1, .max = 255, .help = "The device's port"},
    {"gid_index", &field_integer, SIDE(gid_index), .max = 65535,
     .help = "The entry of the port's GID table"},
    {"pkey_index", &field_integer, SIDE(pkey_index), .max = 65535,
     .help = "The entry of the port's P_Key table; by default the other side's, if it has one"},
    {"address", &request_type_address, SIDE(address),
     .help = "An IP address that chooses the port; with connect cm it overrules device"},
    {"cpus", &request_type_cpus, SIDE(cpus),
     .help = "CPUs for the workers, such as 0-3,8; by default those near the NIC"},
    {"affinity", &request_type_cpus, SIDE(affinity),
     .help = "Keeps the workers among these CPUs, as taskset would, without pinning each to one"},
    {"numa_node", &field_integer, SIDE(numa_node), .max = 1023,
     .help = "The NUMA node for the workers and their memory; by default the NIC's"},
    {"completion_vector", &field_integer, SIDE(completion_vector), .max = 65535,
     .help = "The interrupt vector for completion events; by default one for each worker"},
    {"memory", &request_type_memory, SIDE(memory), FIELD_CHOICES(memory_kinds),
     .help = "This side's memory, when it differs"},
    {"gpu_registration", &field_choice, SIDE(memory.registration),
     FIELD_CHOICES(gpu_registration_names), .help = "This side's registration, when it differs"},
    {"completion", &field_choice, SIDE(completion), FIELD_CHOICES(completions),
     .help = "This side's way of waiting, when it differs"},
    {0},
};

/* The same rows serve `expect` itself and each direction in it. */
// clang-format off
#define FLOOR_FIELDS(AT)                                                                           \
    {"min_bits_per_s", &field_number, AT(min_bits_per_s), .unit = UNIT_BITS_PER_S, .max = 1e15,    \
     .help = "The lowest payload rate that passes"},                                               \
    {"min_link_ratio", &field_number, AT(min_link_ratio), .unit = UNIT_RATIO, .max = 1,            \
     .help = "The lowest share of the slower port's rate that passes; by default 0.5, 0 for any"}, \
    {"max_p99_ns", &field_number, AT(max_p99_ns), .unit = UNIT_NS, .max = 3600e9,                  \
     .help = "The highest 99th percentile of latency that passes"},                                \
    {"max_loss_ratio", &field_number, AT(max_loss_ratio), .unit = UNIT_RATIO, .max = 1,            \
     .help = "The highest share of lost messages that passes; by default 0.001"},                  \
    {"min_share_ratio", &field_number, AT(min_share_ratio), .unit = UNIT_RATIO, .max = 1,          \
     .help = "The least for a flow label or an incast's sender, beside the best; by default 0.25"},\
    {"min_worst_second_ratio", &field_number, AT(min_worst_second_ratio), .unit = UNIT_RATIO,      \
     .max = 1, .help = "The least for the worst second, as a share of the floor; by default 0.5"}
// clang-format on

#define FLOOR(member) FIELD_AT(struct request_floor, member)
#define EXPECT(member) FIELD_AT(struct request_expect, member)
#define SHARED_FLOOR(member) EXPECT(each_direction.member)
#define COUNTERS_HELP                                                                              \
    "The most that each counter may rise: loss, damage, ecn, pause or a driver's name"

const struct field request_floor_fields[] = {FLOOR_FIELDS(FLOOR), {0}};

static const struct field counter_fields[] = {
    {"max_counter_delta", &request_type_counters, .size = sizeof(struct request_counter_limits),
     .max = 1e15, .help = COUNTERS_HELP},
    {0},
};

static const struct field expect_fields[] = {
    FLOOR_FIELDS(SHARED_FLOOR),
    {"max_counter_delta", &request_type_counters, EXPECT(each_side), .max = 1e15,
     .help = COUNTERS_HELP},
    {"forward", .members = request_floor_fields, EXPECT(directions[DIRECTION_FORWARD]),
     .help = "For the forward direction alone"},
    {"reverse", .members = request_floor_fields, EXPECT(directions[DIRECTION_REVERSE]),
     .help = "For the reverse direction alone"},
    {"local", .members = counter_fields, EXPECT(sides[ROLE_LOCAL]),
     .help = "For the host that got the request alone"},
    {"remote", .members = counter_fields, EXPECT(sides[ROLE_REMOTE]), .help = "For the peer alone"},
    {0},
};

#define LOAD(member) FIELD_AT(struct request_load, member)

static const struct field load_fields[] = {
    {"verb", &field_choice, LOAD(verb), FIELD_CHOICES(verb_table),
     .help = "The load's operation; by default write"},
    {"transport", &field_choice, LOAD(transport), FIELD_CHOICES(transport_table),
     .help = "The load's transport; by default rc, and on EFA srd"},
    {"direction", &field_choice, LOAD(direction), FIELD_CHOICES(directions),
     .help = "Which way the load runs; by default both"},
    {"size_bytes", &field_integer, LOAD(size_bytes), .unit = UNIT_BYTES, .min = 1, .max = 0x1p30,
     .help = "The size of the load's messages; by default 64 KiB"},
    {"warmup_s", &field_number, LOAD(warmup_s), .unit = UNIT_SECONDS, .max = 3600,
     .help = "How long the load runs before the first loaded sample; by default 0.2 s"},
    {"qps", &field_integer, LOAD(qps), .min = 1, .max = 0x1p24,
     .help = "The load's queue pairs per direction; by default enough to fill the link"},
    {"threads", &field_integer, LOAD(threads), .min = 1, .max = 65536,
     .help = "The load's own worker threads on each host; by default 1"},
    {"depth", &field_integer, LOAD(depth), .min = 1, .max = 32768,
     .help = "The load's messages in flight on each queue pair; by default fitted to the link"},
    {"rx_depth", &field_integer, LOAD(rx_depth), .min = 4, .max = 32768,
     .help = "Receives kept posted on each of the load's queues"},
    {"outstanding_reads", &field_integer, LOAD(outstanding_reads), .min = 1, .max = 255,
     .help = "The load's reads or atomics in flight on each queue pair"},
    {"batch", &field_integer, LOAD(batch), .min = 1, .max = 1024,
     .help = "The load's messages for each doorbell"},
    {"signal_every", &field_integer, LOAD(signal_every), .min = 1, .max = INT32_MAX,
     .help = "The load's messages for each completion"},
    {"service_level", &field_integer, LOAD(service_level), .max = 15,
     .help = "The load's service level; by default the test's"},
    {"traffic_class", &field_integer, LOAD(traffic_class), .max = 255,
     .help = "The load's traffic class; by default the test's"},
    {"flow_label", &request_type_list, LOAD(flow_label), .max = REQUEST_MAX_FLOW_LABEL,
     .help = "The load's flow labels; by default the test's, so that it takes the same paths"},
    {"memory", &request_type_memory, LOAD(memory), FIELD_CHOICES(memory_kinds),
     .help = "Where the load's buffers are; by default where the test's are"},
    {"verify", &field_bool, LOAD(verify), .help = "Check every payload of the load"},
    {"rate_limit_bits_per_s", &field_number, LOAD(rate_limit_bits_per_s), .unit = UNIT_BITS_PER_S,
     .min = 1, .max = 1e15, .help = "The most that each direction of the load sends"},
    {"expect", .members = request_floor_fields, LOAD(expect),
     .help = "What each direction of the load must carry"},
    {0},
};

#define HALF(member) FIELD_AT(struct request_server_half, member)

static const struct field server_half_fields[] = {
    {"port", &field_integer, HALF(port), .max = 65535, .help = "The -p that both halves give"},
    {"tool", &field_text, HALF(tool), .help = "Such as ib_write_bw; both halves must run the same"},
    {"wait_s", &field_number, HALF(wait_s), .unit = UNIT_SECONDS, .max = 3600,
     .help = "How long to wait for one that is late; by default not at all"},
    {"strict", &field_bool, HALF(strict),
     .help = "Fail for a dead port that may have been meant, instead of taking another"},
    {0},
};

#define AT(member) FIELD_AT(struct request, member)

const struct field request_fields[] = {
    {"peer", &request_type_peer, AT(peer),
     .help = "The other host: a name, IPv4 or [IPv6], with an optional port"},
    {"kind", &field_choice, AT(kind), FIELD_CHOICES(kinds), .fallback = "bandwidth",
     .help = "What to measure; a ping is a few round trips, and a light one skips the queue"},
    {"verb", &field_choice, AT(verb), FIELD_CHOICES(verb_table),
     .help = "The operation; by default write for bandwidth on rc, uc and srd, else send"},
    {"transport", &field_choice, AT(transport), FIELD_CHOICES(transport_table),
     .help = "By default rc, for a ping ud where that can work, and on EFA srd; tcp is a baseline"},
    {"direction", &field_choice, AT(direction), FIELD_CHOICES(directions),
     .help = "Forward is towards the peer; by default both for bandwidth, else forward"},
    {"size_bytes", &request_type_sizes, AT(size_bytes), .unit = UNIT_BYTES, .min = 1, .max = 0x1p30,
     .help = "Message size, a list, or all; by default 64 KiB for bandwidth, else 8 B"},
    {"duration_s", &field_number, AT(duration_s), .unit = UNIT_SECONDS, .min = 0.001, .max = YEAR_S,
     .help = "Measured time for each size; by default 2 s"},
    {"iterations", &field_integer, AT(iterations), .min = 1, .max = 1e15,
     .help = "Messages per queue pair and direction, in place of a duration; 32 for a ping"},
    {"warmup_s", &field_number, AT(warmup_s), .unit = UNIT_SECONDS, .max = 3600,
     .help = "Uncounted traffic first; by default 0.2 s, up to 5 ms with iterations, 0 for a ping"},
    {"cooldown_s", &field_number, AT(cooldown_s), .unit = UNIT_SECONDS, .max = 3600,
     .fallback = "0",
     .help = "Uncounted traffic last, for tests that share the port and end later"},
    {"gap_s", &field_number, AT(gap_s), .unit = UNIT_SECONDS, .max = 1,
     .help = "Idle time after each round trip, which is in no sample"},
    {"qps", &field_integer, AT(qps), .min = 1, .max = 0x1p24,
     .help = "Queue pairs per direction; by default one for each thread or flow label, and more to "
             "fill a bond or a link above 200 Gb/s"},
    {"threads", &field_integer, AT(threads), .min = 1, .max = 65536, .fallback = "1",
     .help = "Worker threads on each host"},
    {"depth", &field_integer, AT(depth), .min = 1, .max = 32768,
     .help = "Messages in flight on each queue pair; by default fitted to the link"},
    {"rx_depth", &field_integer, AT(rx_depth), .min = 4, .max = 32768,
     .help = "Receives kept posted on each queue"},
    {"outstanding_reads", &field_integer, AT(outstanding_reads), .min = 1, .max = 255,
     .help = "Reads or atomics in flight on each queue pair; by default the devices' limit"},
    {"srq", &field_bool, AT(srq), .fallback = "false", .help = "Use shared receive queues"},
    {"batch", &field_integer, AT(batch), .min = 1, .max = 1024,
     .help = "Messages posted with one doorbell; by default chosen for speed"},
    {"signal_every", &field_integer, AT(signal_every), .min = 1, .max = INT32_MAX,
     .help = "Messages for each completion; by default chosen for speed"},
    {"inline", &request_type_inline, AT(inline_bytes), .unit = UNIT_BYTES, .max = 0x1p20,
     .help = "The largest message sent inline; by default at most 64 B in a stream, else 256"},
    {"posting", &field_choice, AT(posting), FIELD_CHOICES(postings), .fallback = "auto",
     .help = "How requests reach the device: by ibv_post_send, by ibv_wr_*, or on mlx5 directly"},
    {"completion", &field_choice, AT(completion), FIELD_CHOICES(completions),
     .fallback = "adaptive", .help = "How workers wait; adaptive spins briefly, then sleeps"},
    {"connect", &field_choice, AT(connect), FIELD_CHOICES(connect_modes), .fallback = "auto",
     .help = "How queue pairs connect: through the daemons, or with librdmacm as iWARP needs"},
    {"mtu", &request_type_mtu, AT(mtu), FIELD_CHOICES(mtus), .unit = UNIT_BYTES, .min = 256,
     .max = REQUEST_MAX_MTU, .help = "The path MTU; by default the smaller of the two ports'"},
    {"lower_to_fit", &field_bool, AT(lower_to_fit), .fallback = "false",
     .help = "Lower mtu, outstanding_reads and a datagram's size to what the ports allow"},
    {"ack_timeout_exponent", &field_integer, AT(ack_timeout_exponent), .min = 1, .max = 31,
     .help = "RC sends again after 4.096 us times 2 to this power; by default fitted to the link"},
    {"retry_count", &field_integer, AT(retry_count), .max = 7,
     .help = "How often RC sends again before it gives up; by default 6"},
    {"service_level", &field_integer, AT(service_level), .max = 15, .fallback = "0",
     .help = "The InfiniBand service level"},
    {"pkey", &field_integer, AT(pkey), .max = 0xffff,
     .help = "The partition key's value, such as 0x8001, not its index"},
    {"traffic_class", &field_integer, AT(traffic_class), .max = 255, .fallback = "0",
     .help = "The whole byte: the DSCP times 4, plus the ECN bits"},
    {"flow_label", &request_type_list, AT(flow_label), .max = REQUEST_MAX_FLOW_LABEL,
     .help = "One label or a list, spread over the queue pairs to cover ECMP paths"},
    {"trace", &field_bool, AT(trace), .fallback = "false",
     .help = "On RoCE, find the routers that each flow label passes"},
    {"prefer_ipv6", &field_bool, AT(prefer_ipv6), .fallback = "false",
     .help = "Use the ports' IPv6 addresses where IPv4 ones would do as well"},
    {"memory", &request_type_memory, AT(memory), FIELD_CHOICES(memory_kinds), .fallback = "host",
     .help = "Where the buffers are; cuda or rocm is the GPU nearest the NIC"},
    {"gpu_registration", &field_choice, AT(memory.registration),
     FIELD_CHOICES(gpu_registration_names), .fallback = "auto",
     .help = "How the NIC is given a GPU's memory; auto is the best way that the host has"},
    {"rail", &field_text, AT(rail), .help = "Which of the hosts' ports to use"},
    {"local", .members = side_fields, AT(sides[ROLE_LOCAL]),
     .help = "The host that got the request; all found automatically"},
    {"remote", .members = side_fields, AT(sides[ROLE_REMOTE]),
     .help = "The peer; all found automatically"},
    {"if_in_use", &field_choice, AT(if_in_use), FIELD_CHOICES(in_use_policies),
     .fallback = "refuse", .help = "What a heavy test does when a port carries other traffic"},
    {"share_port", &field_bool, AT(share_port), .fallback = "false",
     .help = "Run beside other tests that say so too, instead of queueing behind them"},
    {"server_half", .members = server_half_fields, AT(server_half),
     .help = "A perftest server half on the peer, whose settings then replace those of remote"},
    {"timeout_s", &field_number, AT(timeout_s), .unit = UNIT_SECONDS, .min = 0.01,
     .max = 2 * YEAR_S, .help = "For the whole test, queueing included; by default ample"},
    {"stall_timeout_s", &field_number, AT(stall_timeout_s), .unit = UNIT_SECONDS, .min = 0.01,
     .max = YEAR_S, .help = "For no progress; by default fitted to the link"},
    {"mr_per_buffer", &field_bool, AT(mr_per_buffer), .fallback = "false",
     .help = "Register each buffer by itself"},
    {"relaxed_ordering", &field_bool, AT(relaxed_ordering), .fallback = "true",
     .help = "In a bandwidth test, let PCIe reorder the NIC's accesses to the buffers"},
    {"on_demand_paging", &field_bool, AT(on_demand_paging), .fallback = "false",
     .help = "Register the buffers without pinning them, on a device that can"},
    {"verify", &field_bool, AT(verify), .fallback = "false", .help = "Check every payload"},
    {"rate_limit_bits_per_s", &field_number, AT(rate_limit_bits_per_s), .unit = UNIT_BITS_PER_S,
     .min = 1, .max = 1e15, .help = "The most that each direction sends"},
    {"burst", &field_integer, AT(burst), .min = 1, .max = 0x1p20,
     .help = "Under a rate limit, the messages that each worker sends back to back"},
    {"interval_s", &field_number, AT(interval_s), .unit = UNIT_SECONDS, .min = 0.05, .max = YEAR_S,
     .help = "Report a figure this often"},
    {"keep_samples", &field_bool, AT(keep_samples), .fallback = "false",
     .help = "List the time of every round trip in the result"},
    {"load", &field_bool, load_fields, AT(load),
     .help = "Measure latency idle, and then beside a bandwidth test on the same ports"},
    {"labels", &request_type_labels, AT(labels),
     .help = "Names and values of your own, to find the test by"},
    {"expect", .members = expect_fields, AT(expect),
     .help = "What passes; each applies to every tested direction, or to both sides"},
    {0},
};

const char *request_choice_name(const char *key, int value)
{
    return field_choice_name(fields_find(request_fields, key), (size_t)value);
}
