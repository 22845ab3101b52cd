/* The request that does what a perftest command line would, with perftest's defaults. */
#include <math.h>
#include <string.h>

#include "base/text.h"
#include "base/units.h"
#include "output.h"
#include "perftest.h"
#include "reply.h"

#define BANDWIDTH_BYTES 65536
#define LATENCY_BYTES 2
#define TX_DEPTH 128
#define RX_DEPTH 512
#define CQ_MODERATION 100
#define CQ_MODERATION_MAX_BYTES 8192
#define QP_TIMEOUT 14

static void set(json_t *body, const char *key, const char *text)
{
    json_object_set_new(body, key, json_string(text));
}

static void set_default(json_t *body, const char *key, double number)
{
    if (!json_object_get(body, key))
        json_object_set_new(body, key, json_real(number));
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

/* A bandwidth test's direction follows the payload, which a read fetches. */
const char *perftest_own_direction(const struct perftest *perftest)
{
    return !perftest->tool->latency && perftest->tool->verb == VERB_READ ? "reverse" : "forward";
}

static void choose_direction(const struct perftest *perftest)
{
    bool forward = strcmp(perftest_own_direction(perftest), "forward") == 0;
    forward ^= perftest->given[PERFTEST_REVERSED] != NULL;
    set(perftest->body, "direction", forward ? "forward" : "reverse");
    if (perftest->given[PERFTEST_BIDIRECTIONAL])
        set(perftest->body, "direction", "both");
}

static bool choose_length(const struct perftest *perftest)
{
    json_t *body = perftest->body;
    if (!perftest->given[PERFTEST_DURATION]) {
        set_default(body, "iterations", perftest->tool->iterations);
        if (!perftest->given[PERFTEST_WARM_UP])
            set_default(body, "warmup_s", 0);
        return !perftest->given[PERFTEST_MARGIN] || output_error("--margin needs --duration");
    }
    double duration_s = 0;
    if (!read_number("--duration", perftest->given[PERFTEST_DURATION], UNIT_SECONDS, &duration_s))
        return false;
    double margin_s = floor(duration_s / 4);
    if (!read_number("--margin", perftest->given[PERFTEST_MARGIN], UNIT_SECONDS, &margin_s))
        return false;
    if (duration_s <= 2 * margin_s)
        return output_error("--duration must be more than its two margins");
    json_object_del(body, "iterations");
    set_default(body, "duration_s", duration_s - 2 * margin_s);
    if (margin_s != 0 || !perftest->given[PERFTEST_WARM_UP])
        set_default(body, "warmup_s", margin_s);
    return true;
}

static void choose_queues(json_t *body)
{
    double batch = number_in(body, "batch", UNIT_COUNT);
    bool large = number_in(body, "size_bytes", UNIT_BYTES) > CQ_MODERATION_MAX_BYTES;
    set_default(body, "depth", TX_DEPTH);
    if (batch > 1)
        set_default(body, "signal_every", batch);
    set_default(body, "signal_every", large ? 1 : CQ_MODERATION);
    set_default(body, "batch", 1);
    set_default(body, "inline", 0);
}

static bool choose_rate_limit(const struct perftest *perftest)
{
    const char *type = perftest->given[PERFTEST_RATE_TYPE];
    const char *units = perftest->given[PERFTEST_RATE_UNITS];
    double rate = NAN;
    if (type && strcasecmp(type, "SW") != 0)
        return output_error("--rate_limit_type=%s is not supported, only SW", type);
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
    set_default(perftest->body, "rate_limit_bits_per_s", rate);
    return true;
}

static bool check_output(const struct perftest *perftest)
{
    const char *figure = perftest->given[PERFTEST_OUTPUT];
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
    const char *transport = reply_text(body, "transport", "RC");
    bool datagrams = strcasecmp(transport, "UD") == 0;
    if (!datagrams && strcasecmp(transport, "RC") != 0 && strcasecmp(transport, "UC") != 0)
        return output_error("--connection=%s is not supported, only RC, UC and UD", transport);

    json_t *defaults =
        json_pack("{s:s, s:s, s:s, s:s, s:i, s:i, s:i, s:{s:s}}", "kind",
                  tool->latency ? "latency" : "bandwidth", "transport", "rc", "completion", "poll",
                  "if_in_use", "run", "qps", 1, "threads", 1, "ack_timeout_exponent", QP_TIMEOUT,
                  "labels", "perftest", tool->name);
    json_object_update_missing_new(body, defaults);
    set(body, "peer", perftest->server);
    if (perftest->given[PERFTEST_CUDA])
        json_object_set_new(body, "memory",
                            json_sprintf("cuda:%s", perftest->given[PERFTEST_CUDA]));
    /* The daemon's own sizes are right for atomics, and for datagrams as large as the MTU. */
    if (tool->verb != VERB_FETCH_ADD && (tool->latency || !datagrams))
        set_default(body, "size_bytes", tool->latency ? LATENCY_BYTES : BANDWIDTH_BYTES);
    if (tool->verb == VERB_SEND || perftest->given[PERFTEST_IMMEDIATE])
        set_default(body, "rx_depth", RX_DEPTH);
    if (!tool->latency)
        choose_queues(body);
    choose_direction(perftest);
    return choose_verb(perftest) && choose_length(perftest) && choose_rate_limit(perftest) &&
           check_output(perftest);
}
