#include "accept/fields.h"

#include "localize/port_matrix.h"

#define LIMIT(member) FIELD_AT(struct accept_limits, member)

static const struct field limit_fields[] = {
    {"min_link_ratio", &field_number, LIMIT(min_link_ratio), .unit = UNIT_RATIO, .max = 1,
     .help = "The lowest share of the link's payload rate that each direction must carry; by "
             "default 0.9, or 0 (no check) with min_bits_per_s"},
    {"min_bits_per_s", &field_number, LIMIT(min_bits_per_s), .unit = UNIT_BITS_PER_S, .min = 1e5,
     .max = 1e15,
     .help = "The lowest payload rate that each direction must carry, on software devices too"},
    {"min_ratio_to_median", &field_number, LIMIT(min_ratio_to_median), .unit = UNIT_RATIO, .max = 1,
     .help = "The lowest share of its rail's median bandwidth that a link may have; by default "
             "0.9, and 0.75 on software devices"},
    {"max_p99_ns", &field_number, LIMIT(max_p99_ns), .unit = UNIT_NS, .min = 1, .max = 3600e9,
     .help = "The highest 99th percentile of latency; by default links are only compared"},
    {"max_damage_per_hour", &field_number, LIMIT(max_damage_per_hour), .max = 1e15,
     .help = "The most symbol and CRC errors that a port may count in an hour, or in a shorter "
             "run; by default 10"},
    {"max_drop_ratio", &field_number, LIMIT(max_drop_ratio), .unit = UNIT_RATIO, .max = 1,
     .help = "The most that a link or a rail may lose against the baseline; by default 0.1"},
    {"link_bits_per_s", &field_number, LIMIT(link_bits_per_s), .unit = UNIT_BITS_PER_S, .min = 1e6,
     .max = 1e15, .help = "The lowest link rate for any port; by default its rail's commonest"},
    {"active_ports", &field_integer, LIMIT(active_ports), .min = 1, .max = PORT_MATRIX_MAX_RAILS,
     .help = "The fewest active ports for any host; by default those that most hosts have"},
    {"mtu", &field_integer, LIMIT(mtu), .unit = UNIT_BYTES, .min = 256, .max = 4096,
     .help = "The lowest RDMA MTU for any port; by default its rail's commonest"},
    {"pcie_width", &field_integer, LIMIT(pcie_width), .min = 1, .max = 32,
     .help = "The fewest PCIe lanes for any card; by default what most cards like it have"},
    {"firmware", &field_text, LIMIT(firmware),
     .help = "The firmware versions that pass, parted by commas; by default that of most cards of "
             "the same model"},
    {0},
};

#define AT(member) FIELD_AT(struct accept_fields, member)

const struct field accept_fields[] = {
    {"hosts", &field_json, AT(hosts),
     .help = "A host list such as node[01-16,20], or an array; by default the whole fleet, if "
             "there is one"},
    {"min_hosts", &field_integer, AT(min_hosts), .min = 1, .max = HOSTLIST_MAX_HOSTS,
     .help = "The fewest hosts that will do. Hosts that join the fleet meanwhile then do not keep "
             "it from passing"},
    {"rails", &field_json, AT(rails), .help = "The rails to accept, as a list; by default all"},
    {"burn_in_s", &field_number, AT(burn_in_s), .unit = UNIT_SECONDS, .max = 30 * 86400,
     .fallback = "0", .help = "How long to load every port at once, such as 8h; 0 for no burn-in"},
    {"duration_s", &field_number, AT(duration_s), .unit = UNIT_SECONDS, .min = 0.1, .max = 600,
     .fallback = "2", .help = "Measured time of each bandwidth test; the other tests follow it"},
    {"limits", .members = limit_fields, AT(limits), .help = "What passes"},
    {"baseline", &field_json, AT(baseline),
     .help = "An earlier acceptance to compare with: its id, or its document"},
    {"test", &field_json, AT(test),
     .help = "Fields of a test request that the site needs, such as traffic_class or memory"},
    {"topology", &field_json, AT(topology),
     .help = "The text of a file that describes the fabric, or an array of such texts; by default "
             "the config's"},
    {"labels", &request_type_labels, AT(labels),
     .help = "Names and values of your own, for the report and to find it by"},
    {"lost_host_timeout_s", &field_number, AT(lost_host_timeout_s), .unit = UNIT_SECONDS,
     .max = 86400, .fallback = "60", .help = "How long to wait for a host that stops answering"},
    {"dry_run", &field_bool, AT(dry_run), .fallback = "false",
     .help = "Take the inventory and return the estimate, without RDMA traffic"},
    {0},
};
