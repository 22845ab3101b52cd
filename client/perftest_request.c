/* The request that does what a perftest command line would, with perftest's defaults. */
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/cpulist.h"
#include "base/text.h"
#include "base/units.h"
#include "output.h"
#include "perftest.h"
#include "reply.h"
#include "request/request.h"

#define PORT 18515
#define BANDWIDTH_BYTES 65536
#define LATENCY_BYTES 2
#define TX_DEPTH 128
#define RX_DEPTH 512
#define CQ_MODERATION 100
#define CQ_MODERATION_MAX_BYTES 8192
#define RETRY_COUNT 7
#define ROW_INTERVAL_S 5
#define ENDLESS_BYTES 0x1p60

static void set(json_t *body, const char *key, const char *text)
{
    fields_put(request_fields, body, key, text);
}

static void set_number(json_t *body, const char *key, double number)
{
    json_object_set_new(body, key, json_real(number));
}

static void set_default(json_t *body, const char *key, double number)
{
    if (!json_object_get(body, key))
        set_number(body, key, number);
}

/* NaN for one that is missing or bad, which the daemon then judges. */
static double number_in(const json_t *body, const char *key, enum unit unit)
{
    char why[UNITS_WHY_BYTES];
    double number = reply_number(body, key);
    units_parse(reply_text(body, key, ""), unit, &number, why);
    return number;
}

static bool read_number(const char *flag, const char *text, enum unit unit, double *number)
{
    char why[UNITS_WHY_BYTES];
    return !text || units_parse(text, unit, number, why) || output_error("%s: %s", flag, why);
}

static bool choose_verb(const struct perftest *perftest)
{
    enum verb_id verb = perftest->tool->verb;
    const char *atomic = perftest->given[PERFTEST_ATOMIC_TYPE];
    if (atomic && verb != VERB_FETCH_ADD)
        return output_error("--atomic_type is for the atomic tools");
    if (atomic && strcasecmp(atomic, "CMP_AND_SWAP") == 0)
        verb = VERB_CMP_SWAP;
    else if (atomic && strcasecmp(atomic, "FETCH_AND_ADD") != 0)
        return output_error("--atomic_type takes FETCH_AND_ADD or CMP_AND_SWAP");
    if (perftest->given[PERFTEST_IMMEDIATE]) {
        if (verb_table[verb].fetches)
            return output_error(
                "--write_with_imm and --send_with_imm are for the write and send tools");
        verb = verb == VERB_WRITE ? VERB_WRITE_IMM : VERB_SEND_IMM;
    }
    set(perftest->body, "verb", verb_table[verb].name);
    return true;
}

/* NULL for one that perftest does not share with the daemon. */
static const struct transport_traits *find_transport(const char *name)
{
    for (size_t i = 0; i < TRANSPORT_COUNT; i++)
        if (!transport_table[i].sockets && strcasecmp(name, transport_table[i].name) == 0)
            return &transport_table[i];
    return NULL;
}

static void choose_size(const struct perftest *perftest, const struct transport_traits *transport)
{
    const struct perftest_tool *tool = perftest->tool;
    const char *size = perftest->given[PERFTEST_SIZE];
    char *unit = NULL;
    double digits = size ? (double)strtoll(size, &unit, 0) : 0;
    /* The daemon's own sizes are right for atomics, and for a datagram as large as can be. */
    bool fills_packet = !tool->latency && transport->datagram && tool->verb == VERB_SEND;
    if (perftest->given[PERFTEST_ALL_SIZES] && !perftest->given[PERFTEST_INFINITE]) {
        set(perftest->body, "size_bytes", "all");
    } else if (size && perftest->linked && *unit) {
        /* A script's limits were set by what perftest measured, however odd its reading. */
        char last = unit[strlen(unit) - 1];
        double bytes = digits * (last == 'K' ? 0x1p10 : last == 'M' ? 0x1p20 : 1);
        set_number(perftest->body, "size_bytes", bytes);
        if (strcmp(unit, "K") != 0 && strcmp(unit, "M") != 0)
            output_error("--size %s is %.0f bytes, as in perftest, whose units are K and M", size,
                         bytes);
    } else if (size) {
        set(perftest->body, "size_bytes", size);
    } else if (tool->verb != VERB_FETCH_ADD && !fills_packet) {
        set_number(perftest->body, "size_bytes", tool->latency ? LATENCY_BYTES : BANDWIDTH_BYTES);
    }
}

/* A bandwidth test's direction follows the payload, which a read fetches. */
static bool posts_forward(const struct perftest_tool *tool)
{
    return tool->latency || tool->verb != VERB_READ;
}

const char *perftest_own_direction(const struct perftest *perftest)
{
    return posts_forward(perftest->tool) == (perftest->server != NULL) ? "forward" : "reverse";
}

static void choose_direction(const struct perftest *perftest)
{
    bool forward = posts_forward(perftest->tool) != (perftest->given[PERFTEST_REVERSED] != NULL);
    set(perftest->body, "direction", forward ? "forward" : "reverse");
    if (perftest->given[PERFTEST_BIDIRECTIONAL])
        set(perftest->body, "direction", "both");
}

/* A duration would be refused by a host whose limit is lower. A count runs until that limit. */
static bool choose_no_end(const struct perftest *perftest)
{
    json_t *body = perftest->body;
    double interval_s = ROW_INTERVAL_S;
    if (perftest->given[PERFTEST_COUNTERS])
        return output_error("--report-counters is not supported with --run_infinitely");
    if (!read_number("--duration", perftest->given[PERFTEST_DURATION], UNIT_SECONDS, &interval_s))
        return false;
    double messages = fmin(fields_find(request_fields, "iterations")->max,
                           ENDLESS_BYTES / number_in(body, "size_bytes", UNIT_BYTES));
    set_number(body, "iterations", ceil(messages / fmax(number_in(body, "qps", UNIT_COUNT), 1)));
    set_number(body, "interval_s", interval_s);
    return true;
}

static bool choose_length(const struct perftest *perftest)
{
    json_t *body = perftest->body;
    const char *const *given = perftest->given;
    if (!given[PERFTEST_WARM_UP])
        set_number(body, "warmup_s", 0);
    /* A count takes as long as it takes. A stall still ends it, and so does the command's end. */
    if (given[PERFTEST_INFINITE] || !given[PERFTEST_DURATION])
        set_number(body, "timeout_s", fields_find(request_fields, "timeout_s")->max);
    if (given[PERFTEST_INFINITE])
        return choose_no_end(perftest);
    if (!given[PERFTEST_DURATION]) {
        set_default(body, "iterations", perftest->tool->iterations);
        return true;
    }
    double duration_s = 0;
    if (!read_number("--duration", given[PERFTEST_DURATION], UNIT_SECONDS, &duration_s))
        return false;
    double margin_s = floor(duration_s / 4);
    if (!read_number("--margin", given[PERFTEST_MARGIN], UNIT_SECONDS, &margin_s))
        return false;
    if (duration_s <= 2 * margin_s)
        return output_error("--duration must be more than its two margins");
    json_object_del(body, "iterations");
    set_number(body, "duration_s", duration_s - 2 * margin_s);
    if (margin_s != 0)
        set_number(body, "warmup_s", margin_s);
    if (!perftest->tool->latency)
        set_number(body, "cooldown_s", margin_s);
    return true;
}

static void choose_send_queue(json_t *body, const struct transport_traits *transport)
{
    double batch = number_in(body, "batch", UNIT_COUNT);
    double iterations = number_in(body, "iterations", UNIT_COUNT);
    bool large = number_in(body, "size_bytes", UNIT_BYTES) > CQ_MODERATION_MAX_BYTES &&
                 !transport->datagram && !reply_is(body, "completion", "event");
    set_default(body, "depth", fmax(TX_DEPTH, batch));
    if (iterations < number_in(body, "depth", UNIT_COUNT) && !(iterations < batch))
        set_number(body, "depth", iterations);
    if (transport->signals_all)
        set_number(body, "signal_every", 1);
    if (batch > 1)
        set_default(body, "signal_every", batch);
    set_default(body, "signal_every",
                large ? 1 : fmin(CQ_MODERATION, number_in(body, "depth", UNIT_COUNT)));
    set_default(body, "batch", 1);
    set_default(body, "inline", 0);
}

static void choose_receive_queue(const struct perftest *perftest)
{
    json_t *body = perftest->body;
    double least = fields_find(request_fields, "rx_depth")->min;
    if (perftest->tool->verb != VERB_SEND && !perftest->given[PERFTEST_IMMEDIATE])
        json_object_del(body, "rx_depth");
    else if (number_in(body, "rx_depth", UNIT_COUNT) < least)
        set_number(body, "rx_depth", least);
    else
        set_default(body, "rx_depth", RX_DEPTH);
}

static bool choose_rate_limit(const struct perftest *perftest)
{
    const char *type = perftest->given[PERFTEST_RATE_TYPE];
    const char *units = perftest->given[PERFTEST_RATE_UNITS];
    double rate = NAN;
    if (type && strcasecmp(type, "SW") != 0)
        return output_error("--rate_limit_type=%s is not supported, only SW", type);
    if (!perftest->given[PERFTEST_RATE_LIMIT] || reply_is(perftest->body, "burst", "0"))
        json_object_del(perftest->body, "burst");
    if (!perftest->given[PERFTEST_RATE_LIMIT])
        return true;
    if (!read_number("--rate_limit", perftest->given[PERFTEST_RATE_LIMIT], UNIT_COUNT, &rate))
        return false;
    if (!units || strcmp(units, "g") == 0)
        rate *= 1e9;
    else if (strcmp(units, "M") == 0)
        rate *= 0x1p20 * 8;
    else
        rate *=
            strcmp(units, "p") == 0 ? number_in(perftest->body, "size_bytes", UNIT_BYTES) * 8 : NAN;
    if (!isfinite(rate))
        return output_error("--rate_units takes g, M, or p with one --size");
    set_number(perftest->body, "rate_limit_bits_per_s", rate);
    return true;
}

static bool choose_round_trips(const struct perftest *perftest)
{
    double gap_us = 0;
    if (!read_number("--latency_gap", perftest->given[PERFTEST_GAP], UNIT_COUNT, &gap_us))
        return false;
    if (gap_us != 0)
        set_number(perftest->body, "gap_s", gap_us / 1e6);
    if ((perftest->given[PERFTEST_SORTED] || perftest->given[PERFTEST_UNSORTED]) &&
        !perftest->given[PERFTEST_DURATION])
        set(perftest->body, "keep_samples", "true");
    return true;
}

/* A GPU's number counts within the list that `variable` shows the caller. The daemon sees all. */
static bool find_visible_gpu(const char *variable, int64_t *gpu)
{
    const char *list = getenv(variable);
    const char *entry = list;
    if (!list)
        return true;
    for (int64_t skipped = 0; entry && skipped < *gpu; skipped++)
        entry = strchr(entry, ',') ? strchr(entry, ',') + 1 : NULL;
    char number[REQUEST_NAME_BYTES] = "";
    char why[UNITS_WHY_BYTES];
    if (entry)
        text_format(number, sizeof number, "%.*s", (int)strcspn(entry, ","), entry);
    return units_parse_integer(number, UNIT_COUNT, 0, INT32_MAX, gpu, why) ||
           output_error("%s=%s has no GPU's number at position %lld", variable, list,
                        (long long)*gpu);
}

static bool name_gpu(const struct perftest *perftest, char memory[REQUEST_NAME_BYTES])
{
    const char *cuda = perftest->given[PERFTEST_CUDA];
    int64_t gpu = 0;
    char why[UNITS_WHY_BYTES];
    if (!units_parse_integer(cuda ? cuda : perftest->given[PERFTEST_ROCM], UNIT_COUNT, 0, INT32_MAX,
                             &gpu, why))
        return output_error("--use_%s: %s", cuda ? "cuda" : "rocm", why);
    bool hip = !cuda && getenv("HIP_VISIBLE_DEVICES");
    if (!find_visible_gpu(hip ? "HIP_VISIBLE_DEVICES" : "CUDA_VISIBLE_DEVICES", &gpu) ||
        (!cuda && !find_visible_gpu("ROCR_VISIBLE_DEVICES", &gpu)))
        return false;
    text_format(memory, REQUEST_NAME_BYTES, "%s:%lld", cuda ? "cuda" : "rocm", (long long)gpu);
    return true;
}

/* The other side's stand in for a server half that never comes. */
static void set_on_both_sides(json_t *body, const char *name, const char *value)
{
    char key[REQUEST_NAME_BYTES];
    text_format(key, sizeof key, "local.%s", name);
    set(body, key, value);
    text_format(key, sizeof key, "remote.%s", name);
    set(body, key, value);
}

static bool choose_memory(const struct perftest *perftest)
{
    const char *const *given = perftest->given;
    bool cuda = given[PERFTEST_CUDA] || given[PERFTEST_CUDA_BUS];
    bool gpu = cuda || given[PERFTEST_ROCM];
    char memory[REQUEST_NAME_BYTES] = "hugepages";
    if (cuda && given[PERFTEST_ROCM])
        return output_error("give --use_cuda or --use_rocm, not both");
    if (!gpu && (given[PERFTEST_DMABUF] || given[PERFTEST_DATA_DIRECT]))
        return output_error("a dma-buf and --use_data_direct need --use_cuda or --use_rocm");
    if (given[PERFTEST_PCIE_MAPPING] && !given[PERFTEST_DATA_DIRECT])
        return output_error("--use_cuda_pcie_mapping is supported only with --use_data_direct");
    if (given[PERFTEST_CUDA_TYPE] && strcmp(given[PERFTEST_CUDA_TYPE], "0") != 0)
        return output_error("--cuda_mem_type=%s is not supported, only 0",
                            given[PERFTEST_CUDA_TYPE]);
    if (given[PERFTEST_CUDA_BUS])
        text_format(memory, sizeof memory, "cuda:%s", given[PERFTEST_CUDA_BUS]);
    else if (gpu && !name_gpu(perftest, memory))
        return false;
    if (gpu || given[PERFTEST_HUGE_PAGES])
        set_on_both_sides(perftest->body, "memory", memory);
    if (given[PERFTEST_DMABUF] || given[PERFTEST_DATA_DIRECT])
        set_on_both_sides(perftest->body, "gpu_registration",
                          given[PERFTEST_DATA_DIRECT] ? "data_direct" : "dmabuf");
    return true;
}

/* Passes on what taskset or numactl has set for this process, since the daemon does its work. */
static void inherit_placement(json_t *body)
{
    cpu_set_t cpus;
    char text[sizeof((struct request_side *)NULL)->affinity];
    if (sched_getaffinity(0, sizeof cpus, &cpus) == 0 &&
        CPU_COUNT(&cpus) < sysconf(_SC_NPROCESSORS_ONLN)) {
        cpulist_format(&cpus, text, sizeof text);
        set(body, "local.affinity", text);
    }
    cpu_set_t nodes; /* a mask of the same form */
    if (reply_get(body, "local.numa_node") ||
        syscall(SYS_get_mempolicy, NULL, &nodes, CPU_SETSIZE, NULL, 0) != 0 ||
        CPU_COUNT(&nodes) != 1)
        return;
    cpulist_format(&nodes, text, sizeof text);
    set(body, "local.numa_node", text);
}

static bool choose_connection(struct perftest *perftest, const struct transport_traits *transport)
{
    const char *const *given = perftest->given;
    json_t *body = perftest->body;
    int64_t port = PORT;
    char why[UNITS_WHY_BYTES];
    if (given[PERFTEST_PORT] &&
        !units_parse_integer(given[PERFTEST_PORT], UNIT_COUNT, 1, UINT16_MAX, &port, why))
        return output_error("--port: %s", why);
    perftest->port = (int)port;
    perftest->source_ip = given[PERFTEST_SOURCE_IP];
    /* Or a device's second port would pass in place of a dead first one. */
    if (perftest->linked && reply_get(body, "local.device") && !reply_get(body, "local.port"))
        set(body, "local.port", "1");
    /* Datagrams have no connection to make, so for them -R only chooses the port. */
    if (given[PERFTEST_CM] && !transport->datagram)
        set(body, "connect", "cm");
    if (transport->ack_timeout) {
        set_default(body, "retry_count", RETRY_COUNT);
    } else {
        json_object_del(body, "retry_count");
        json_object_del(body, "outstanding_reads");
    }
    if (given[PERFTEST_TOS] && (given[PERFTEST_CM] || !reply_get(body, "traffic_class")))
        set(body, "traffic_class", given[PERFTEST_TOS]);
    return true;
}

/* As in perftest, only the leading number counts: 100M is 100 in the table's unit. */
static bool read_limit(const char *flag, const char *text, double *limit)
{
    char *end = NULL;
    *limit = text ? strtod(text, &end) : 0;
    return !text || (end != text && *limit >= 0) ||
           output_error("%s takes a number that is not negative", flag);
}

static bool choose_report(struct perftest *perftest)
{
    const char *const *given = perftest->given;
    const char *figure = given[PERFTEST_OUTPUT];
    if (given[PERFTEST_CYCLES]) {
        ticks_start(&perftest->ticks);
        if (!perftest->ticks.counter)
            return output_error("--report-cycles needs a cycle counter that the kernel trusts");
    }
    if (!read_limit("--limit_bw", given[PERFTEST_LIMIT_BANDWIDTH], &perftest->least_bandwidth) ||
        !read_limit("--limit_msgrate", given[PERFTEST_LIMIT_MESSAGES], &perftest->least_millions))
        return false;
    if (!figure)
        return true;
    if (perftest->tool->latency)
        return strcmp(figure, "latency") == 0 || output_error("--output takes latency");
    return strcmp(figure, "bandwidth") == 0 || strcmp(figure, "message_rate") == 0 ||
           output_error("--output takes bandwidth or message_rate");
}

bool perftest_build_request(struct perftest *perftest)
{
    json_t *body = perftest->body;
    const struct perftest_tool *tool = perftest->tool;
    json_t *defaults = json_pack("{s:s, s:s, s:s, s:s, s:i, s:i, s:b, s:{s:s}}", "kind",
                                 tool->latency ? "latency" : "bandwidth", "transport", "rc",
                                 "completion", "poll", "if_in_use", "run", "qps", 1, "threads", 1,
                                 "lower_to_fit", true, "labels", "perftest", tool->name);
    json_object_update_missing_new(body, defaults);
    const char *connection = reply_text(body, "transport", "");
    const struct transport_traits *transport = find_transport(connection);
    if (!transport)
        return output_error("--connection=%s is not supported, only RC, UC, UD and SRD",
                            connection);
    if (perftest->linked)
        inherit_placement(body);
    choose_size(perftest, transport);
    choose_direction(perftest);
    choose_receive_queue(perftest);
    if (!choose_verb(perftest) || !choose_length(perftest))
        return false;
    if (!tool->latency)
        choose_send_queue(body, transport);
    return choose_connection(perftest, transport) && choose_memory(perftest) &&
           choose_rate_limit(perftest) && choose_round_trips(perftest) && choose_report(perftest);
}
