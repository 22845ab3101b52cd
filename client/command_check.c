/* rdmabench check: this host's health as a Nagios plugin tells it, or as NHC or
 * node-problem-detector expects it. */
#include <math.h>
#include <string.h>

#include "base/text.h"
#include "http.h"
#include "output.h"
#include "reply.h"

#define DEFAULT_TIMEOUT "4"
#define SHORTEST_S 0.5
#define LONGEST_S 600

/* Shares of --timeout. The rest is for the reply, and for this program to start and end. */
#define DAEMON_RATIO 0.875
#define CALL_RATIO 0.95

/* node-problem-detector cuts a plugin's output here. */
#define NPD_LINE_BYTES 80
#define ELLIPSIS "..."

static const char *const status_names[] = {"OK", "WARNING", "CRITICAL", "UNKNOWN"};

/* Who reads the result. */
enum reader {
    READER_NAGIOS,
    READER_NHC,
    READER_NPD
};

/* By enum plugin_status. For node-problem-detector 1 is a problem, and above 1 is unknown. */
static const int exit_statuses[][ARRAY_LENGTH(status_names)] = {
    [READER_NAGIOS] = {0, 1, 2, 3},
    [READER_NHC] = {0, 0, 2, 0},
    [READER_NPD] = {0, 0, 1, 2},
};

static const struct flag check_flags[] = {
    {"timeout", "TIME", "End within this, retries included; by default 4 s"},
    {"peers", "N", "How many peers each port pings; by default 3"},
    {"active-ports", "N", "Critical when fewer ports are active"},
    {"accept", NULL, "First take the ports as they are: forget lost ones, make down ones spares"},
    {"bandwidth", NULL, "Measure each port's bandwidth too"},
    {"min-bits-per-s", "RATE", "The lowest bandwidth that passes; implies --bandwidth"},
    {"min-link-ratio", "RATIO", "The same as a share of the link's rate; by default 0.5"},
    {"no-mesh", NULL, "Send pings even when the mesh has a fresh answer"},
    {"nhc", NULL, "Exit with 0 unless the status is critical"},
    {"npd", NULL, "For node-problem-detector: 80 bytes; exit 1 when critical, 2 when unknown"},
    {0},
};

static const struct {
    const char *flag;
    const char *parameter;
} passed_on[] = {
    {"peers", "peers"},
    {"active-ports", "active_ports"},
    {"bandwidth", "bandwidth"},
    {"min-bits-per-s", "min_bits_per_s"},
    {"min-link-ratio", "min_link_ratio"},
};

/* Replaces what has a meaning in a plugin's line. Returns `text`. */
static char *defuse(char *text, const char *meaningful)
{
    for (char *c = text; (c = strpbrk(c, meaningful));)
        *c = '_';
    return text;
}

/* Cuts between words, since the start of node12 would name another host. */
static void shorten_for_npd(char *line)
{
    if (strlen(line) <= NPD_LINE_BYTES)
        return;
    char *space = memrchr(line, ' ', NPD_LINE_BYTES - strlen(ELLIPSIS));
    if (space)
        memcpy(space + 1, ELLIPSIS, sizeof ELLIPSIS);
}

static void print_status(enum reader reader, enum plugin_status status, const char *summary)
{
    char line[1536];
    text_format(line, sizeof line, "RDMA %s - %s", status_names[status], summary);
    if (reader == READER_NPD)
        shorten_for_npd(line);
    output_print(STYLE_PLAIN, "%s", defuse(line, "|"));
}

static void print_figure(const json_t *port, const char *name, double value, int decimals,
                         const char *unit)
{
    char device[128];
    text_copy(device, sizeof device, reply_text(port, "device", "?"));
    if (!isnan(value))
        output_print(STYLE_PLAIN, " %s_%.0f_%s=%.*f%s;;;0", defuse(device, " '=|"),
                     reply_number(port, "port"), name, decimals, value, unit);
}

static void print_perfdata(const json_t *report)
{
    const json_t *ports = reply_get(report, "ports");
    size_t count = json_array_size(ports);
    size_t good = 0;
    size_t needed = json_array_size(reply_get(report, "lost_ports"));
    for (size_t i = 0; i < count; i++) {
        const json_t *port = json_array_get(ports, i);
        bool spare =
            json_is_true(reply_get(port, "spare")) || json_is_true(reply_get(port, "no_rail"));
        needed += !spare;
        good += !spare && reply_is(port, "status", "ok");
    }
    output_print(STYLE_PLAIN, " | ports_ok=%zu;;;0;%zu", good, needed);
    double since_s = reply_number(report, "record_since_s");
    if (!isnan(since_s))
        output_print(STYLE_PLAIN, " record_since=%.0f;;;0", since_s);
    for (size_t i = 0; i < count; i++) {
        const json_t *port = json_array_get(ports, i);
        print_figure(port, "latency", reply_number(port, "p50_ns") / 1e3, 3, "us");
        print_figure(port, "bits_per_s", reply_number(port, "bits_per_s"), 0, "");
    }
}

static bool read_timeout(const struct invocation *invocation, double *timeout_s, struct http *http)
{
    const char *text = invocation_flag(invocation, "timeout");
    char why[UNITS_WHY_BYTES] = "it takes from 0.5 s to 10 min";
    if (units_parse(text ? text : DEFAULT_TIMEOUT, UNIT_SECONDS, timeout_s, why) &&
        *timeout_s >= SHORTEST_S && *timeout_s <= LONGEST_S)
        return true;
    text_format(http->error, sizeof http->error, "--timeout: %s", why);
    http->status = STATUS_USAGE;
    return false;
}

/* NULL and the reason in `http`. */
static json_t *ask(const struct invocation *invocation, struct http *http)
{
    double timeout_s;
    const char *host = invocation->arguments[0] ? invocation->arguments[0] : http_own_host();
    if (!http_open_for(http, host, invocation) || !read_timeout(invocation, &timeout_s, http))
        return NULL;
    char path[HTTP_PATH_BYTES];
    text_format(path, sizeof path, "/v1/check?timeout_s=%.3f", timeout_s * DAEMON_RATIO);
    for (size_t i = 0; i < ARRAY_LENGTH(passed_on); i++)
        http_path_query(path, passed_on[i].parameter,
                        invocation_flag(invocation, passed_on[i].flag));
    http_path_query(path, "mesh", invocation_flag(invocation, "no-mesh") ? "false" : NULL);
    http->timeout_ms = lround(timeout_s * CALL_RATIO * 1000);
    if (invocation_flag(invocation, "accept")) {
        json_t *accepted = http_post(http, "/v1/check/accept", NULL);
        if (!accepted)
            return NULL;
        json_decref(accepted);
    }
    return http_get(http, path);
}

static int refuse(enum reader reader, const char *why)
{
    print_status(reader, PLUGIN_UNKNOWN, why);
    output_print(STYLE_PLAIN, "\n");
    return exit_statuses[reader][PLUGIN_UNKNOWN];
}

static int run_check(struct invocation *invocation)
{
    enum reader reader = invocation_flag(invocation, "nhc") ? READER_NHC : READER_NAGIOS;
    if (invocation_flag(invocation, "npd")) {
        if (reader == READER_NHC)
            return refuse(READER_NPD, "--nhc does not go with --npd");
        reader = READER_NPD;
    }
    struct http http;
    json_t *report = ask(invocation, &http);
    if (!report) {
        char summary[sizeof http.error + sizeof http.hint];
        text_format(summary, sizeof summary, "%s%s%s", http.error, http.hint[0] ? " - " : "",
                    http.hint);
        report = json_pack("{s:n, s:s, s:s, s:[]}", "host", "status", "unknown", "summary", summary,
                           "ports");
    }
    enum plugin_status status = plugin_status_of(report);
    if (invocation_flag(invocation, "json")) {
        output_json(report);
    } else {
        print_status(reader, status, reply_text(report, "summary", "the reply is not a check's"));
        if (reader != READER_NPD && reply_get(report, "host"))
            print_perfdata(report);
        output_print(STYLE_PLAIN, "\n");
    }
    json_decref(report);
    return exit_statuses[reader][status];
}

/* A slip in a monitor's config must not drain the whole fleet. */
static int refuse_usage(int argc, char **argv)
{
    enum reader reader = READER_NAGIOS;
    for (int i = 0; i < argc; i++) {
        if (strcmp(argv[i], "--nhc") == 0)
            reader = READER_NHC;
        else if (strcmp(argv[i], "--npd") == 0)
            reader = READER_NPD;
    }
    return refuse(reader, "the command line is wrong; see rdmabench check --help");
}

const struct command command_check = {
    "check",
    "[HOST]",
    0,
    1,
    "Check a host's ports, for Slurm, NHC, Nagios and Kubernetes",
    check_flags,
    .refuse_usage = refuse_usage,
    .run = run_check,
};
