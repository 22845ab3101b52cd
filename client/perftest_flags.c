/* The tools and their flags. The refused ones are listed too, so that an abbreviation means what it
 * means to perftest. */
#include <getopt.h>
#include <stdlib.h>
#include <string.h>

#include "output.h"
#include "perftest.h"
#include "request/request.h"

#define FIRST_LONG_ONLY 256

static const struct perftest_tool tools[] = {
    {"ib_write_bw", "RDMA_Write", VERB_WRITE, false, 5000},
    {"ib_read_bw", "RDMA_Read", VERB_READ, false, 1000},
    {"ib_send_bw", "Send", VERB_SEND, false, 1000},
    {"ib_atomic_bw", "Atomic", VERB_FETCH_ADD, false, 1000},
    {"ib_write_lat", "RDMA_Write", VERB_WRITE, true, 1000},
    {"ib_read_lat", "RDMA_Read", VERB_READ, true, 1000},
    {"ib_send_lat", "Send", VERB_SEND, true, 1000},
    {"ib_atomic_lat", "Atomic", VERB_FETCH_ADD, true, 1000},
};

enum takers {
    EVERY_TOOL,
    BANDWIDTH_TOOLS, /* a latency tool takes only the value 1 */
    BANDWIDTH_USES,  /* a latency tool takes it without effect */
    LATENCY_TOOLS,
    SUBCOMMAND_ONLY, /* not perftest's, so a link does not take it */
};

#define NO_EFFECT .flag = PERFTEST_NO_EFFECT

static const struct perftest_option {
    char letter;
    const char *name;
    const char *argument; /* its name, N for a whole number; NULL for a switch */
    enum perftest_flag flag;
    const char *key;   /* the request's field, or a few words for the help */
    const char *value; /* what a switch sets the field to */
    enum takers takers;
} options[] = {
    {'a', "all", NULL, PERFTEST_ALL_SIZES, .key = "every power of two from 2 B to 8 MiB"},
    {'A', "atomic_type", "TYPE", PERFTEST_ATOMIC_TYPE, .key = "FETCH_AND_ADD or CMP_AND_SWAP"},
    {'b', "bidirectional", NULL, PERFTEST_BIDIRECTIONAL, "both directions at once",
     .takers = BANDWIDTH_TOOLS},
    {'c', "connection", "TYPE", .key = "transport"},
    {'C', "report-cycles", NULL, PERFTEST_CYCLES, "times in this host's CPU cycles",
     .takers = LATENCY_TOOLS},
    {'d', "ib-dev", "DEVICE", .key = "local.device"},
    {'D', "duration", "N", PERFTEST_DURATION, .key = "seconds to run, margins included"},
    {'e', "events", .key = "completion", .value = "event"},
    {'f', "margin", "N", PERFTEST_MARGIN, .key = "seconds not measured at each end of -D"},
    {'F', "CPU-freq", NO_EFFECT},
    {'h', "help", NULL, PERFTEST_HELP, .key = "show this"},
    {'H', "report-histogram", NULL, PERFTEST_SORTED, "list the samples, sorted",
     .takers = LATENCY_TOOLS},
    {'H', "report-histogrm", NULL, PERFTEST_SORTED, "the same", .takers = LATENCY_TOOLS},
    {'i', "ib-port", "N", .key = "local.port"},
    {'I', "inline_size", "N", .key = "inline"},
    {'j', "source_ip", "ADDRESS", PERFTEST_SOURCE_IP, .key = "use the port with this address"},
    {'l', "post_list", "N", .key = "batch", .takers = BANDWIDTH_TOOLS},
    {'m', "mtu", "N", .key = "mtu"},
    {'n', "iters", "N", .key = "iterations"},
    {'N', "noPeak", NULL, PERFTEST_NO_PEAK, .key = "print the peak as 0.00"},
    {'o', "outs", "N", .key = "outstanding_reads"},
    {'p', "port", "N", PERFTEST_PORT, .key = "pairs a client with its server; by default 18515"},
    {'q', "qp", "N", .key = "qps", .takers = BANDWIDTH_TOOLS},
    {'Q', "cq-mod", "N", .key = "signal_every", .takers = BANDWIDTH_USES},
    {'r', "rx-depth", "N", .key = "rx_depth"},
    {'R', "rdma_cm", NULL, PERFTEST_CM, .key = "connect with librdmacm, to the server's address"},
    {'s', "size", "N", PERFTEST_SIZE, .key = "bytes in a message, perhaps with K or M"},
    {'S', "sl", "N", .key = "service_level"},
    {'t', "tx-depth", "N", .key = "depth", .takers = BANDWIDTH_USES},
    {'T', "tos", "N", PERFTEST_TOS, .key = "the traffic class; with -R it wins over --tclass"},
    {'u', "qp-timeout", "N", .key = "ack_timeout_exponent"},
    {'U', "report-unsorted", NULL, PERFTEST_UNSORTED, "list the samples in the order taken",
     .takers = LATENCY_TOOLS},
    {'V', "version", NULL, PERFTEST_VERSION, .key = "the perftest whose output this prints"},
    {'w', "limit_bw", "RATE", PERFTEST_LIMIT_BANDWIDTH, "fail below this, in the table's unit",
     .takers = BANDWIDTH_USES},
    {'W', "report-counters", "LIST", PERFTEST_COUNTERS,
     .key = "print how these rose, such as counters/port_xmit_data"},
    {'x', "gid-index", "N", .key = "local.gid_index"},
    {'X', "vector", "N", .key = "local.completion_vector"},
    {'y', "limit_msgrate", "MPPS", PERFTEST_LIMIT_MESSAGES, "fail below this message rate",
     .takers = BANDWIDTH_USES},
    {'z', "comm_rdma_cm", NULL, PERFTEST_CM_EXCHANGE, .key = "changes only the header"},
    {0, "bind_source_ip", "ADDRESS", PERFTEST_SOURCE_IP, .key = "the same as --source_ip"},
    {0, "burst_size", "N", .key = "burst", .takers = BANDWIDTH_TOOLS},
    {0, "cpu_util", NULL, PERFTEST_CPU_UTIL, .key = "with -D, add this machine's CPU load"},
    {0, "cqe_poll", "N", NO_EFFECT},
    {0, "cuda_mem_type", "N", PERFTEST_CUDA_TYPE, .key = "0, device memory, is the only kind"},
    {0, "data_validation", .key = "verify", .value = "true"},
    {0, "data_validation_debug", NO_EFFECT},
    {0, "disable_dynamic_polling", NO_EFFECT},
    {0, "disable_numa", NO_EFFECT},
    {0, "disable_pcie_relaxed", .key = "relaxed_ordering", .value = "false"},
    {0, "dont_xchg_versions", NO_EFFECT},
    {0, "flow_label", "LIST", .key = "flow_label"},
    {0, "force-link", "TYPE", NO_EFFECT},
    {0, "ipv6", .key = "prefer_ipv6", .value = "true"},
    {0, "ipv6-addr", NO_EFFECT},
    {0, "latency_gap", "N", PERFTEST_GAP, "microseconds between round trips",
     .takers = LATENCY_TOOLS},
    {0, "mr_per_qp", .key = "mr_per_buffer", .value = "true"},
    {0, "no_enhanced_reorder", NO_EFFECT},
    {0, "no_lock", NO_EFFECT},
    {0, "numa_node", "N", .key = "local.numa_node"},
    {0, "odp", .key = "on_demand_paging", .value = "true"},
    {0, "out_json", NULL, PERFTEST_JSON, .key = "write the header and the last row to a file"},
    {0, "out_json_file", "FILE", PERFTEST_JSON_FILE, .key = "by default perftest_out.json"},
    {0, "output", "FIGURE", PERFTEST_OUTPUT, .key = "bandwidth, message_rate or latency alone"},
    {0, "perform_warm_up", NULL, PERFTEST_WARM_UP, .key = "warm up first"},
    {0, "pin_cores", "LIST", .key = "local.cpus"},
    {0, "pkey_index", "N", .key = "local.pkey_index"},
    {0, "rate_limit", "RATE", PERFTEST_RATE_LIMIT, "the most to send, in --rate_units",
     .takers = BANDWIDTH_TOOLS},
    {0, "rate_limit_type", "SW", PERFTEST_RATE_TYPE, .key = "software is the only kind"},
    {0, "rate_units", "g|M|p", PERFTEST_RATE_UNITS, .key = "Gbit/s, MiB/s or messages/s"},
    {0, "recv_post_list", "N", NO_EFFECT},
    {0, "report-both", NULL, PERFTEST_REPORT_BOTH, .key = "with -b, each host's figures too"},
    {0, "report_gbits", NULL, PERFTEST_GBITS, .key = "Gbit/s in place of MiB/s"},
    {0, "retry_count", "N", .key = "retry_count"},
    {0, "reversed", NULL, PERFTEST_REVERSED, .key = "the server posts the work"},
    {0, "run_infinitely", NULL, PERFTEST_INFINITE, "until a signal, a row every -D seconds, or 5",
     .takers = BANDWIDTH_TOOLS},
    {0, "send_with_imm", NULL, PERFTEST_IMMEDIATE, .key = "with immediate data"},
    {0, "tclass", "N", .key = "traffic_class"},
    {0, "use-srq", .key = "srq", .value = "true"},
    {0, "use_cuda", "N", PERFTEST_CUDA, .key = "buffers on this NVIDIA GPU"},
    {0, "use_cuda_bus_id", "ADDRESS", PERFTEST_CUDA_BUS, .key = "the same, by its PCI address"},
    {0, "use_cuda_dmabuf", NULL, PERFTEST_DMABUF, .key = "register them as a dma-buf"},
    {0, "use_cuda_pcie_mapping", NULL, PERFTEST_PCIE_MAPPING, .key = "only with --use_data_direct"},
    {0, "use_data_direct", NULL, PERFTEST_DATA_DIRECT, .key = "reach the GPU by Data Direct"},
    {0, "use_hugepages", NULL, PERFTEST_HUGE_PAGES, .key = "buffers in huge pages"},
    {0, "use_old_post_send", .key = "posting", .value = "post_send"},
    {0, "use_rocm", "N", PERFTEST_ROCM, .key = "buffers on this AMD GPU"},
    {0, "use_rocm_dmabuf", NULL, PERFTEST_DMABUF, .key = "register them as a dma-buf"},
    {0, "wait_destroy", "N", NO_EFFECT},
    {0, "write_with_imm", NULL, PERFTEST_IMMEDIATE, .key = "with immediate data"},
    {0, "host", "HOST", PERFTEST_HOST, "the daemon that plays this half; this host's by default",
     .takers = SUBCOMMAND_ONLY},
    {0, "token-file", "FILE", PERFTEST_TOKEN_FILE, "read the token from this file",
     .takers = SUBCOMMAND_ONLY},
    {0, "cacert", "FILE", PERFTEST_CACERT, "use TLS, and trust these certificates",
     .takers = SUBCOMMAND_ONLY},
};

/* The first of each is the flag's letter, or a space. */
// clang-format off
static const char *const refused[] = {
    /* Multicast, two ports at once, and memory from a file. */
    "gmcg", "MMGID", " connectionless", "Odualport", " report-per-port", " dlid", " mmap",
    " mmap-offset", " payload_file_path",
    /* One vendor's features. */
    " aes_block_size", " aes_xts", " congest_type", " cpu_id", " credentials_path",
    " data_enc_key_app_path", " data_enc_keys_number", " encrypt_on_tx", " kek_path",
    " log_active_dci_streams", " log_dci_streams", " ph", " sig_before", " sig_offload", " tph_mem",
    " typical_pkt_size", " unsolicited_write", " use-null-mr", " use_ooo",
    /* Other accelerators. */
    " gpu_touch", " opencl_platform_id", " use_hl", " use_ib_dm_dmabuf", " use_mlu",
    " use_mlu_dmabuf", " use_musa", " use_musa_bus_id", " use_musa_dmabuf",
    " use_musa_pcie_mapping", " use_neuron", " use_neuron_dmabuf", " use_opencl",
    /* Raw Ethernet. */
    "Bsource_mac", "Edest_mac", "Guse_rss", "Jdest_ip", "ksource_port", "Kdest_port", "Lhop_limit",
    "Pclient", "vmac_fwd", "Yethertype", "Zserver", " flows", " flows_burst", " local_ip",
    " local_mac", " local_port", " promiscuous", " raw_ipv6", " raw_mcast", " remote_ip",
    " remote_mac", " remote_port", " reply_every", " sniffer", " tcp", " vlan_en", " vlan_pcp",
};
// clang-format on

#define OPTION_COUNT (ARRAY_LENGTH(options) + ARRAY_LENGTH(refused))

const struct perftest_tool *perftest_find_tool(const char *path)
{
    for (size_t i = 0; i < ARRAY_LENGTH(tools); i++)
        if (strcmp(basename(path), tools[i].name) == 0)
            return &tools[i];
    return NULL;
}

void perftest_print_flags(bool linked)
{
    if (!linked) {
        printf("TOOL is one of");
        for (size_t i = 0; i < ARRAY_LENGTH(tools); i++)
            printf("%s%s", i == 4 ? "\n               " : " ", tools[i].name);
        puts("\n");
    }
    for (size_t i = 0; i < ARRAY_LENGTH(options); i++) {
        const struct perftest_option *option = &options[i];
        char spelling[64] = "    ";
        if (linked && option->takers == SUBCOMMAND_ONLY)
            continue;
        if (option->letter)
            text_format(spelling, sizeof spelling, "-%c, ", option->letter);
        text_append(spelling, sizeof spelling, "--%s%s%s", option->name,
                    option->argument ? "=" : "", option->argument ? option->argument : "");
        printf("  %-29s  %s%s%s%s\n", spelling, option->flag == PERFTEST_FIELD ? "sets " : "",
               option->key ? option->key : "taken, and not needed", option->value ? " to " : "",
               option->value ? option->value : "");
    }
}

void perftest_complete(int position, const char *typed)
{
    for (size_t i = 0; position == 1 && i < ARRAY_LENGTH(tools); i++)
        output_completion(typed, "", tools[i].name);
    for (size_t i = 0; position > 1 && *typed == '-' && i < ARRAY_LENGTH(options); i++)
        output_completion(typed, "--", options[i].name);
}

const char *perftest_flag_at(const char *pointer)
{
    char key[REQUEST_NAME_BYTES];
    text_copy(key, sizeof key, pointer + (*pointer == '/'));
    for (char *slash; (slash = strchr(key, '/'));)
        *slash = '.';
    for (size_t i = 0; i < ARRAY_LENGTH(options); i++)
        if (options[i].flag == PERFTEST_FIELD && strcmp(options[i].key, key) == 0)
            return options[i].name;
    return NULL;
}

static struct perftest_option option_at(size_t index)
{
    if (index < ARRAY_LENGTH(options))
        return options[index];
    const char *entry = refused[index - ARRAY_LENGTH(options)];
    return (struct perftest_option){(char)(*entry == ' ' ? 0 : *entry), entry + 1,
                                    .flag = PERFTEST_REFUSED};
}

static int code_of(size_t index)
{
    char letter = option_at(index).letter;
    return letter ? letter : FIRST_LONG_ONLY + (int)index;
}

/* One without a name when there is none. */
static struct perftest_option option_with_code(int code)
{
    for (size_t i = 0; i < OPTION_COUNT; i++)
        if (code_of(i) == code)
            return option_at(i);
    return (struct perftest_option){0};
}

static bool refuse_flag(const struct perftest *perftest, const struct perftest_option *option)
{
    char letter[8] = "";
    if (option->letter)
        text_format(letter, sizeof letter, " (-%c)", option->letter);
    return output_error("%s's flag --%s%s is not supported; --help lists those that are",
                        perftest->tool->name, option->name, letter);
}

/* `word` is the last one that getopt finished. */
static bool refuse_word(const struct perftest *perftest, int code, const char *word)
{
    struct perftest_option option = option_with_code(optopt);
    if (option.flag == PERFTEST_REFUSED)
        return refuse_flag(perftest, &option);
    if (option.name)
        return output_error("--%s %s", option.name,
                            code == ':' ? "needs a value" : "takes no value");
    if (optopt)
        return output_error("%s has no flag -%c", perftest->tool->name, optopt);
    return output_error("%.*s is no flag of %s, or is short for several; see --help",
                        (int)strcspn(word, "="), word, perftest->tool->name);
}

/* perftest reads 010 as 8. The decimal is never longer. */
static void rewrite_octal(char *number)
{
    size_t length = strlen(number);
    if (*number == '0' && strspn(number, "01234567") == length)
        text_format(number, length + 1, "%llu", strtoull(number, NULL, 8));
}

static bool take(struct perftest *perftest, const struct perftest_option *option)
{
    const struct perftest_tool *tool = perftest->tool;
    const char *value = option->argument ? optarg : option->value;
    if (option->flag == PERFTEST_REFUSED)
        return refuse_flag(perftest, option);
    if (option->argument && strcmp(option->argument, "N") == 0)
        rewrite_octal(optarg);
    if (tool->latency && option->takers == BANDWIDTH_USES)
        return true;
    if (tool->latency ? option->takers == BANDWIDTH_TOOLS && !(value && strcmp(value, "1") == 0)
                      : option->takers == LATENCY_TOOLS)
        return output_error("--%s is for the %s tools, not %s", option->name,
                            tool->latency ? "bandwidth" : "latency", tool->name);
    if (option->flag == PERFTEST_FIELD)
        return fields_put(request_fields, perftest->body, option->key, value) ||
               output_error("out of memory");
    perftest->given[option->flag] = value ? value : "";
    return true;
}

static bool parse_flags(struct perftest *perftest, int argc, char **argv)
{
    struct option long_options[OPTION_COUNT + 1] = {0};
    char letters[2 * OPTION_COUNT + 2] = ":";
    for (size_t i = 0, count = 0; i < OPTION_COUNT; i++) {
        struct perftest_option option = option_at(i);
        if (perftest->linked && option.takers == SUBCOMMAND_ONLY)
            continue;
        long_options[count++] =
            (struct option){option.name, option.argument != NULL, NULL, code_of(i)};
        if (option.letter)
            text_append(letters, sizeof letters, "%c%s", option.letter, option.argument ? ":" : "");
    }
    for (int code = 0; (code = getopt_long(argc, argv, letters, long_options, NULL)) != -1;) {
        struct perftest_option option = option_with_code(code);
        if (option.name ? !take(perftest, &option) : !refuse_word(perftest, code, argv[optind - 1]))
            return false;
        if (option.flag == PERFTEST_HELP || option.flag == PERFTEST_VERSION)
            return true;
    }
    if (argc - optind > 1)
        return output_error("\"%s\" is one server too many", argv[optind + 1]);
    perftest->server = optind < argc ? argv[optind] : NULL;
    return true;
}

bool perftest_parse(struct perftest *perftest, bool linked, int argc, char **argv)
{
    *perftest = (struct perftest){.linked = linked, .body = json_object()};
    const char *name = argc > 0 ? argv[0] : "";
    if (strcmp(name, "--help") == 0 || strcmp(name, "-h") == 0) {
        perftest->given[PERFTEST_HELP] = "";
        return true;
    }
    if (!(perftest->tool = perftest_find_tool(name)))
        return output_error(
            "name a tool first: ib_write_bw, ib_read_bw, ib_send_bw or ib_atomic_bw, "
            "or the same with _lat");
    return parse_flags(perftest, argc, argv);
}

void perftest_release(struct perftest *perftest)
{
    json_decref(perftest->body);
    json_decref(perftest->intervals[DIRECTION_FORWARD]);
    json_decref(perftest->intervals[DIRECTION_REVERSE]);
}
