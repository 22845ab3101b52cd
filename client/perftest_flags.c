/* The tools, and those of their flags that can be honoured. */
#include <getopt.h>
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

static const struct perftest_option {
    char letter;
    const char *name;
    const char *argument; /* its name; NULL for a switch */
    enum perftest_flag flag;
    const char *key;   /* the request's field, or a few words for the help */
    const char *value; /* what a switch sets the field to */
    bool bandwidth_only;
} options[] = {
    {'a', "all", .key = "size_bytes", .value = "all"},
    {'A', "atomic_type", "TYPE", PERFTEST_ATOMIC_TYPE, .key = "FETCH_AND_ADD or CMP_AND_SWAP"},
    {'b', "bidirectional", NULL, PERFTEST_BIDIRECTIONAL, "both directions at once", NULL, true},
    {'c', "connection", "TYPE", .key = "transport"},
    {'d', "ib-dev", "DEVICE", .key = "local.device"},
    {'D', "duration", "SECONDS", PERFTEST_DURATION, .key = "run for this long, margins included"},
    {'e', "events", .key = "completion", .value = "event"},
    {'f', "margin", "SECONDS", PERFTEST_MARGIN, .key = "not measured at each end of -D"},
    {'F', "CPU-freq", .flag = PERFTEST_NO_EFFECT},
    {'h', "help", NULL, PERFTEST_HELP, .key = "show this"},
    {'i', "ib-port", "PORT", .key = "local.port"},
    {'I', "inline_size", "BYTES", .key = "inline"},
    {'l', "post_list", "N", .key = "batch", .bandwidth_only = true},
    {'m', "mtu", "BYTES", .key = "mtu"},
    {'n', "iters", "N", .key = "iterations"},
    {'N', "noPeak", .flag = PERFTEST_NO_EFFECT},
    {'o', "outs", "N", .key = "outstanding_reads"},
    {'p', "port", "PORT", .flag = PERFTEST_NO_EFFECT},
    {'q', "qp", "N", .key = "qps", .bandwidth_only = true},
    {'Q', "cq-mod", "N", .key = "signal_every", .bandwidth_only = true},
    {'r', "rx-depth", "N", .key = "rx_depth"},
    {'R', "rdma_cm", .key = "connect", .value = "cm"},
    {'s', "size", "BYTES", .key = "size_bytes"},
    {'S', "sl", "N", .key = "service_level"},
    {'t', "tx-depth", "N", .key = "depth", .bandwidth_only = true},
    {'T', "tos", "N", .key = "traffic_class"},
    {'u', "qp-timeout", "N", .key = "ack_timeout_exponent"},
    {'x', "gid-index", "N", .key = "local.gid_index"},
    {0, "dont_xchg_versions", .flag = PERFTEST_NO_EFFECT},
    {0, "flow_label", "LIST", .key = "flow_label"},
    {0, "output", "FIGURE", PERFTEST_OUTPUT, .key = "bandwidth, message_rate or latency alone"},
    {0, "perform_warm_up", NULL, PERFTEST_WARM_UP, .key = "warm up first"},
    {0, "rate_limit", "N", PERFTEST_RATE_LIMIT, "the most to send, in --rate_units", NULL, true},
    {0, "rate_limit_type", "SW", PERFTEST_RATE_TYPE, .key = "software is the only kind"},
    {0, "rate_units", "g|M|p", PERFTEST_RATE_UNITS, .key = "Gbit/s, MiB/s or messages/s"},
    {0, "report-both", NULL, PERFTEST_REPORT_BOTH, "with -b, each host's figures too", NULL, true},
    {0, "report_gbits", NULL, PERFTEST_GBITS, .key = "Gbit/s in place of MiB/s"},
    {0, "reversed", NULL, PERFTEST_REVERSED, .key = "the server posts the work"},
    {0, "send_with_imm", NULL, PERFTEST_IMMEDIATE, .key = "with immediate data"},
    {0, "tclass", "N", .key = "traffic_class"},
    {0, "use-srq", .key = "srq", .value = "true"},
    {0, "use_cuda", "GPU", PERFTEST_CUDA, .key = "buffers on this GPU of both hosts"},
    {0, "use_hugepages", .key = "memory", .value = "hugepages"},
    {0, "use_old_post_send", .flag = PERFTEST_NO_EFFECT},
    {0, "write_with_imm", NULL, PERFTEST_IMMEDIATE, .key = "with immediate data"},
    {0, "host", "HOST", PERFTEST_HOST,
     .key = "the daemon that plays the client; this host's by default"},
    {0, "token-file", "FILE", PERFTEST_TOKEN_FILE, .key = "read the token from this file"},
    {0, "cacert", "FILE", PERFTEST_CACERT, .key = "use TLS, and trust these certificates"},
};

void perftest_print_flags(void)
{
    printf("TOOL is one of");
    for (size_t i = 0; i < ARRAY_LENGTH(tools); i++)
        printf("%s%s", i == 4 ? "\n               " : " ", tools[i].name);
    puts("\n");
    for (size_t i = 0; i < ARRAY_LENGTH(options); i++) {
        const struct perftest_option *option = &options[i];
        char spelling[64] = "    ";
        if (option->letter)
            text_format(spelling, sizeof spelling, "-%c, ", option->letter);
        text_append(spelling, sizeof spelling, "--%s%s%s", option->name,
                    option->argument ? "=" : "", option->argument ? option->argument : "");
        printf("  %-28s %s%s%s%s\n", spelling, option->flag == PERFTEST_FIELD ? "sets " : "",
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

static int code_of(size_t index)
{
    return options[index].letter ? options[index].letter : FIRST_LONG_ONLY + (int)index;
}

static const struct perftest_option *option_with_code(int code)
{
    for (size_t i = 0; i < ARRAY_LENGTH(options); i++)
        if (code_of(i) == code)
            return &options[i];
    return NULL;
}

/* `word` is the last one that getopt finished. */
static bool refuse(const struct perftest *perftest, int code, const char *word)
{
    const struct perftest_option *option = option_with_code(optopt);
    if (option)
        return output_error("--%s %s", option->name,
                            code == ':' ? "needs a value" : "takes no value");
    char name[64];
    if (optopt)
        text_format(name, sizeof name, "-%c", optopt);
    else
        text_format(name, sizeof name, "%.*s", (int)strcspn(word, "="), word);
    return output_error(
        "%s's flag %s is not supported; rdmabench perftest --help lists those that are",
        perftest->tool->name, name);
}

static bool take(struct perftest *perftest, const struct perftest_option *option)
{
    const char *value = option->argument ? optarg : option->value;
    if (option->bandwidth_only && perftest->tool->latency && !(value && strcmp(value, "1") == 0))
        return output_error("--%s is for the bandwidth tools, not %s", option->name,
                            perftest->tool->name);
    if (option->flag != PERFTEST_FIELD) {
        perftest->given[option->flag] = value ? value : "";
        return true;
    }
    /* -a wins over -s, in either order. */
    const char *before = json_string_value(json_object_get(perftest->body, option->key));
    return (before && strcmp(before, "all") == 0) ||
           fields_put(request_fields, perftest->body, option->key, value) ||
           output_error("out of memory");
}

static bool parse_flags(struct perftest *perftest, int argc, char **argv)
{
    struct option long_options[ARRAY_LENGTH(options) + 1] = {0};
    char letters[2 * ARRAY_LENGTH(options) + 2] = ":";
    for (size_t i = 0; i < ARRAY_LENGTH(options); i++) {
        long_options[i] =
            (struct option){options[i].name, options[i].argument != NULL, NULL, code_of(i)};
        if (options[i].letter)
            text_append(letters, sizeof letters, "%c%s", options[i].letter,
                        options[i].argument ? ":" : "");
    }
    for (int code = 0; (code = getopt_long(argc, argv, letters, long_options, NULL)) != -1;) {
        const struct perftest_option *option = option_with_code(code);
        if (option ? !take(perftest, option) : !refuse(perftest, code, argv[optind - 1]))
            return false;
    }
    if (argc - optind > 1)
        return output_error("\"%s\" is one server too many", argv[optind + 1]);
    perftest->server = optind < argc ? argv[optind] : NULL;
    return true;
}

bool perftest_parse(struct perftest *perftest, int argc, char **argv)
{
    *perftest = (struct perftest){.body = json_object()};
    const char *name = argc > 0 ? basename(argv[0]) : "";
    if (strcmp(name, "--help") == 0 || strcmp(name, "-h") == 0) {
        perftest->given[PERFTEST_HELP] = "";
        return true;
    }
    for (size_t i = 0; i < ARRAY_LENGTH(tools); i++)
        if (strcmp(name, tools[i].name) == 0)
            perftest->tool = &tools[i];
    if (!perftest->tool)
        return output_error(
            "name a tool first: ib_write_bw, ib_read_bw, ib_send_bw or ib_atomic_bw, "
            "or the same with _lat");
    return parse_flags(perftest, argc, argv);
}
