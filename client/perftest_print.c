/* A result in perftest's layout. Scripts parse it, so the headings and spacing are perftest's. */
#include <ctype.h>
#include <math.h>
#include <string.h>

#include "base/text.h"
#include "output.h"
#include "perftest.h"
#include "reply.h"

#define RULE                                                                                       \
    "---------------------------------------------------------------------------------------"

/* No peak is measured, and this is how perftest says so. */
#define NO_PEAK 0.0

static const char *on_or_off(bool on)
{
    return on ? "ON" : "OFF";
}

static void print_setting(const char *name, double value, const char *unit)
{
    if (!isnan(value))
        printf(" %-16s: %.0f%s\n", name, value, unit);
}

static void print_settings(const struct perftest *perftest, const json_t *test)
{
    const json_t *request = reply_get(test, "request");
    char transport[8];
    text_copy(transport, sizeof transport, reply_text(request, "transport", "?"));
    for (char *c = transport; *c; c++)
        *c = (char)toupper((unsigned char)*c);

    puts(RULE);
    printf("                    %s %s%s Test\n", perftest->tool->title,
           perftest->given[PERFTEST_BIDIRECTIONAL] ? "Bidirectional " : "",
           perftest->tool->latency ? "Latency" : "BW");
    printf(" Dual-port       : OFF\t\tDevice         : ");
    output_print(STYLE_PLAIN, "%s\n", reply_text(test, "local.device", "?"));
    print_setting("Number of qps", reply_number(request, "qps"), "");
    output_print(STYLE_PLAIN, " Connection type : %s", transport);
    printf("\t\tUsing SRQ      : %s\n", on_or_off(json_is_true(reply_get(request, "srq"))));
    print_setting("TX depth", reply_number(request, "depth"), "");
    if (!perftest->tool->latency)
        print_setting("CQ Moderation", reply_number(request, "signal_every"), "");
    print_setting("Mtu", reply_number(request, "mtu"), "[B]");
    print_setting("GID index", reply_number(test, "local.gid_index"), "");
    if (verb_table[perftest->tool->verb].fetches)
        print_setting("Outstand reads", reply_number(request, "outstanding_reads"), "");
    else
        print_setting("Max inline data", reply_number(request, "inline"), "[B]");
    printf(" rdma_cm QPs\t : %s\n", on_or_off(reply_is(request, "connect", "cm")));
    puts(RULE);
}

/* Plain UC writes have only what the sender offered, which is all that perftest ever reports. */
static double rate_of(const json_t *figures)
{
    if (!figures)
        return 0;
    return reply_number(figures,
                        reply_get(figures, "bits_per_s") ? "bits_per_s" : "offered_bits_per_s");
}

/* `other` is the second direction, whose rate is added, or NULL. */
static void print_bandwidth_row(const struct perftest *perftest, const json_t *test, double size,
                                const json_t *figures, const json_t *other)
{
    double bits_per_s = rate_of(figures) + rate_of(other);
    double bandwidth = bits_per_s / (perftest->given[PERFTEST_GBITS] ? 1e9 : 8 * 0x1p20);
    double millions = bits_per_s / 8 / size / 1e6;
    double iterations =
        reply_number(test, "request.iterations") * reply_number(test, "request.qps");
    if (isnan(iterations))
        iterations =
            reply_number(figures, reply_get(figures, "messages") ? "messages" : "completed");

    const char *only = perftest->given[PERFTEST_OUTPUT];
    if (only)
        printf("%f\n", strcmp(only, "bandwidth") == 0 ? bandwidth : millions);
    else if (perftest->given[PERFTEST_GBITS] && bandwidth < 0.1)
        printf(" %-7.0f    %.0f           %-7.6f            %-7.6f            %-7.6f\n", size,
               iterations, NO_PEAK, bandwidth, millions);
    else
        printf(" %-7.0f    %-10.0f       %-7.2f            %-7.2f\t\t   %-7.6f\n", size, iterations,
               NO_PEAK, bandwidth, millions);
}

static void print_bandwidth_heading(const struct perftest *perftest)
{
    const char *unit = perftest->given[PERFTEST_GBITS] ? "Gb/sec" : "MB/sec";
    printf(" #bytes     #iterations    BW peak[%s]    BW average[%s]   MsgRate[Mpps]\n", unit,
           unit);
}

static void print_bandwidth(const struct perftest *perftest, const json_t *test,
                            const json_t *result)
{
    bool forward = strcmp(perftest_own_direction(perftest), "forward") == 0;
    const json_t *own = reply_get(result, forward ? "forward" : "reverse");
    const json_t *other = reply_get(result, forward ? "reverse" : "forward");
    double size = reply_number(result, "size_bytes");
    print_bandwidth_row(perftest, test, size, own ? own : other, own ? other : NULL);
    if (!own || !other || !perftest->given[PERFTEST_REPORT_BOTH] ||
        perftest->given[PERFTEST_OUTPUT])
        return;
    for (int remote = 0; remote <= 1; remote++) {
        printf(RULE "\n\n %s results: \n" RULE "\n", remote ? "Remote" : "Local");
        print_bandwidth_heading(perftest);
        print_bandwidth_row(perftest, test, size, remote ? other : own, NULL);
    }
}

static double microseconds(const json_t *figures, const char *name)
{
    return reply_number(reply_get(figures, "latency"), name) / 1000;
}

static void print_latency(const struct perftest *perftest, const json_t *result)
{
    const json_t *figures = reply_get(result, reply_get(result, "forward") ? "forward" : "reverse");
    double size = reply_number(result, "size_bytes");
    double samples = reply_number(figures, "latency.samples");
    if (perftest->given[PERFTEST_OUTPUT])
        printf("%f\n", microseconds(figures, "mean_ns"));
    else if (perftest->given[PERFTEST_DURATION])
        printf(" %-7.0f       %.0f            %-7.2f        %-7.2f\n", size, samples,
               microseconds(figures, "mean_ns"), samples / reply_number(figures, "window_s"));
    else
        printf(
            " %-7.0f %.0f          %-7.2f        %-7.2f      %-7.2f  \t       %-7.2f     \t%-7.2f"
            "\t\t%-7.2f \t\t%-7.2f\n",
            size, samples, microseconds(figures, "min_ns"), microseconds(figures, "max_ns"),
            microseconds(figures, "p50_ns"), microseconds(figures, "mean_ns"),
            microseconds(figures, "stdev_ns"), microseconds(figures, "p99_ns"),
            microseconds(figures, "p999_ns"));
}

static void print_heading(const struct perftest *perftest)
{
    if (!perftest->tool->latency)
        print_bandwidth_heading(perftest);
    else if (perftest->given[PERFTEST_DURATION])
        puts(" #bytes        #iterations       t_avg[usec]    tps average");
    else
        puts(" #bytes #iterations    t_min[usec]    t_max[usec]  t_typical[usec]    t_avg[usec]    "
             "t_stdev[usec]   99% percentile[usec]   99.9% percentile[usec] ");
}

void perftest_print_result(const struct perftest *perftest, const json_t *test)
{
    const json_t *results = reply_get(test, "results");
    bool framed = !perftest->given[PERFTEST_OUTPUT];
    if (framed) {
        print_settings(perftest, test);
        print_heading(perftest);
    }
    for (size_t i = 0; i < json_array_size(results); i++) {
        if (perftest->tool->latency)
            print_latency(perftest, json_array_get(results, i));
        else
            print_bandwidth(perftest, test, json_array_get(results, i));
    }
    if (framed)
        puts(RULE);
}
