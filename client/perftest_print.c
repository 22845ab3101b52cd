/* perftest's table, and its JSON file. Scripts parse both, so the headings, spacing and keys are
 * perftest's. */
#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "output.h"
#include "perftest.h"
#include "reply.h"

#define JSON_FILE "perftest_out.json"
#define FEW_GBITS 0.1 /* below it, figures have six decimals */

/* What one printing has to go by, and what it gathers. */
struct table {
    struct perftest *perftest;
    const json_t *test;
    double cpu_percent;
    json_t *last_row;
    double most_bandwidth;
    double most_millions;
};

/* In the table's units. */
struct bandwidth_row {
    double size;
    double iterations;
    double peak;
    double average;
    double millions;
};

static void put_figure(json_t *row, const char *key, double figure, int decimals)
{
    double scale = pow(10, decimals);
    json_object_set_new(row, key,
                        decimals ? json_real(round(figure * scale) / scale)
                                 : json_integer(llround(figure)));
}

static json_t *begin_row(struct table *table)
{
    json_decref(table->last_row);
    return table->last_row = json_object();
}

static void print_lone_figure(struct table *table, const char *key, double figure)
{
    printf("%f\n", figure);
    put_figure(begin_row(table), key, figure, 6);
}

static json_t *begin_full_row(struct table *table, double size, double iterations)
{
    json_t *row = begin_row(table);
    put_figure(row, "MsgSize", size, 0);
    put_figure(row, "n_iterations", iterations, 0);
    return row;
}

static void end_full_row(const struct table *table)
{
    if (!isnan(table->cpu_percent)) {
        printf("\t    %-3.2f", table->cpu_percent);
        put_figure(table->last_row, "CPU_util", table->cpu_percent, 2);
    }
    putchar('\n');
}

static bool is_timed(const struct table *table)
{
    return reply_get(table->test, "request.duration_s") != NULL;
}

static void print_heading(const struct table *table)
{
    const char *unit = table->perftest->given[PERFTEST_GBITS] ? "Gb/sec" : "MB/sec";
    if (!table->perftest->tool->latency)
        printf(" #bytes     #iterations    BW peak[%s]    BW average[%s]   MsgRate[Mpps]", unit,
               unit);
    else if (is_timed(table))
        printf(" #bytes        #iterations       t_avg[usec]    tps average");
    else
        printf(" #bytes #iterations    t_min[usec]    t_max[usec]  t_typical[usec]    t_avg[usec]  "
               "  t_stdev[usec]   99%% percentile[usec]   99.9%% percentile[usec] ");
    puts(isnan(table->cpu_percent) ? "" : "    CPU_Util[%]");
}

/* Bandwidth. */

/* Adds one direction's figures, which may be NULL. Plain UC writes have only what the sender
 * offered, which is all that perftest ever reports. */
static void add_direction(const struct table *table, struct bandwidth_row *row,
                          const json_t *figures)
{
    const char *const *given = table->perftest->given;
    if (!figures)
        return;
    double unit = given[PERFTEST_GBITS] ? 1e9 : 8 * 0x1p20;
    double bits_per_s = reply_number(
        figures, reply_get(figures, "bits_per_s") ? "bits_per_s" : "offered_bits_per_s");
    row->average += bits_per_s / unit;
    row->millions += bits_per_s / 8 / row->size / 1e6;
    if (!given[PERFTEST_NO_PEAK] && !given[PERFTEST_INFINITE])
        row->peak += fmax(reply_number(figures, "peak_bits_per_s"), bits_per_s) / unit;
}

/* `other` is the second direction, whose rates are added, or NULL. */
static void print_bandwidth_row(struct table *table, double size, const json_t *figures,
                                const json_t *other)
{
    const char *const *given = table->perftest->given;
    struct bandwidth_row row = {.size = size,
                                .iterations = reply_number(table->test, "request.iterations") *
                                              reply_number(table->test, "request.qps")};
    if (isnan(row.iterations) || reply_get(figures, "start_s"))
        row.iterations =
            reply_number(figures, reply_get(figures, "messages") ? "messages" : "completed");
    add_direction(table, &row, figures);
    add_direction(table, &row, other);
    table->most_bandwidth = fmax(table->most_bandwidth, row.average);
    table->most_millions = fmax(table->most_millions, row.millions);
    if (given[PERFTEST_OUTPUT]) {
        bool bandwidth = strcmp(given[PERFTEST_OUTPUT], "bandwidth") == 0;
        print_lone_figure(table, bandwidth ? "bw_avg" : "msgRate_avg",
                          bandwidth ? row.average : row.millions);
        return;
    }
    bool precise = given[PERFTEST_GBITS] && row.average < FEW_GBITS;
    printf(precise ? " %-7.0f    %.0f           %-7.6f            %-7.6f            %-7.6f"
                   : " %-7.0f    %-10.0f       %-7.2f            %-7.2f\t\t   %-7.6f",
           size, row.iterations, row.peak, row.average, row.millions);
    json_t *json = begin_full_row(table, size, row.iterations);
    put_figure(json, "BW_peak", row.peak, precise ? 6 : 2);
    put_figure(json, "BW_average", row.average, precise ? 6 : 2);
    put_figure(json, "MsgRate", row.millions, 6);
    end_full_row(table);
}

/* Either direction may be NULL. */
static void print_bandwidth(struct table *table, double size, const json_t *forward,
                            const json_t *reverse)
{
    const char *const *given = table->perftest->given;
    bool posts_forward = strcmp(perftest_own_direction(table->perftest), "forward") == 0;
    const json_t *own = posts_forward ? forward : reverse;
    const json_t *other = posts_forward ? reverse : forward;
    print_bandwidth_row(table, size, own ? own : other, own ? other : NULL);
    if (!own || !other || !given[PERFTEST_REPORT_BOTH] || given[PERFTEST_OUTPUT] ||
        given[PERFTEST_ALL_SIZES] || given[PERFTEST_INFINITE])
        return;
    /* The file keeps the sum. */
    struct table half = *table;
    half.last_row = NULL;
    for (int remote = 0; remote <= 1; remote++) {
        printf(PERFTEST_RULE "\n\n %s results: \n" PERFTEST_RULE "\n", remote ? "Remote" : "Local");
        print_heading(&half);
        print_bandwidth_row(&half, size, remote ? other : own, NULL);
    }
    json_decref(half.last_row);
}

/* Latency. */

static bool counts_cycles(const struct table *table)
{
    return table->perftest->given[PERFTEST_CYCLES] && !is_timed(table);
}

static int compare_samples(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void print_samples(const struct table *table, const json_t *samples_ns, double unit_ns)
{
    const char *const *given = table->perftest->given;
    size_t count = json_array_size(samples_ns);
    double *samples = count ? calloc(count, sizeof *samples) : NULL;
    if (!samples)
        return;
    for (size_t i = 0; i < count; i++)
        samples[i] = json_number_value(json_array_get(samples_ns, i)) / unit_ns;
    for (int sorted = 0; sorted <= 1; sorted++) {
        if (!given[sorted ? PERFTEST_SORTED : PERFTEST_UNSORTED])
            continue;
        if (sorted)
            qsort(samples, count, sizeof *samples, compare_samples);
        printf("#, %s\n", counts_cycles(table) ? "cycles" : "usec");
        for (size_t i = 0; i < count; i++)
            printf("%zu, %g\n", i + 1, samples[i]);
    }
    free(samples);
    if (!given[PERFTEST_OUTPUT]) {
        puts(PERFTEST_RULE);
        print_heading(table);
    }
}

static void print_latency(struct table *table, double size, const json_t *figures)
{
    static const struct {
        const char *gap; /* before it */
        const char *key;
        const char *figure;
    } columns[] = {
        {"          ", "t_min", "min_ns"},       {"        ", "t_max", "max_ns"},
        {"      ", "t_typical", "p50_ns"},       {"  \t       ", "t_avg", "mean_ns"},
        {"     \t", "t_stdev", "stdev_ns"},      {"\t\t", "percentile_99", "p99_ns"},
        {" \t\t", "percentile_99.9", "p999_ns"},
    };
    const json_t *latency = reply_get(figures, "latency");
    double unit_ns = counts_cycles(table) ? ticks_ns_per_tick(&table->perftest->ticks) : 1000;
    double samples = reply_number(latency, "samples");
    double mean = reply_number(latency, "mean_ns") / unit_ns;
    print_samples(table, reply_get(latency, "samples_ns"), unit_ns);
    if (table->perftest->given[PERFTEST_OUTPUT]) {
        print_lone_figure(table, is_timed(table) ? "t_avg" : "avg_lat", mean);
        return;
    }
    json_t *row = begin_full_row(table, size, samples);
    if (is_timed(table)) {
        double per_s = samples / reply_number(figures, "window_s");
        printf(" %-7.0f       %.0f            %-7.2f        %-7.2f", size, samples, mean, per_s);
        put_figure(row, "t_avg", mean, 2);
        put_figure(row, "tps_average", per_s, 2);
    } else {
        printf(" %-7.0f %.0f", size, samples);
        for (size_t i = 0; i < ARRAY_LENGTH(columns); i++) {
            double figure = reply_number(latency, columns[i].figure) / unit_ns;
            printf("%s%-7.2f", columns[i].gap, figure);
            put_figure(row, columns[i].key, figure, 2);
        }
    }
    end_full_row(table);
}

/* The whole. */

/* The server of one-sided work sees none of it, so perftest's has little to print. */
static bool only_serves(const struct table *table)
{
    const struct perftest *perftest = table->perftest;
    const struct verb *verb = &verb_table[perftest->tool->verb];
    bool takes_part = verb->needs_receive || perftest->given[PERFTEST_IMMEDIATE] ||
                      (perftest->tool->latency && !verb->fetches);
    return !perftest->server && !takes_part && !perftest->given[PERFTEST_BIDIRECTIONAL] &&
           !perftest->given[PERFTEST_REVERSED];
}

static void begin_table(const struct table *table)
{
    struct perftest *perftest = table->perftest;
    if (perftest->header_printed || perftest->given[PERFTEST_OUTPUT])
        return;
    perftest->header_printed = true;
    perftest_print_header(perftest, table->test);
    if (!(perftest->tool->latency && only_serves(table)))
        print_heading(table);
}

/* Releases the last row. */
static bool write_json_file(struct table *table)
{
    const char *const *given = table->perftest->given;
    const char *name = given[PERFTEST_JSON_FILE] ? given[PERFTEST_JSON_FILE] : JSON_FILE;
    fflush(stdout);
    if (!given[PERFTEST_JSON] || !table->last_row) {
        json_decref(table->last_row);
        return true;
    }
    json_t *report =
        json_pack("{s:o, s:o}", "test_info", perftest_settings(table->perftest, table->test),
                  "results", table->last_row);
    int file = open(name, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    bool written = file >= 0 &&
                   json_dumpfd(report, file, JSON_INDENT(2) | JSON_REAL_PRECISION(15)) == 0 &&
                   write(file, "\n", 1) == 1;
    written = (file < 0 || close(file) == 0) && written;
    if (!written)
        output_error("cannot write %s: %s", name, strerror(errno));
    json_decref(report);
    return written;
}

/* A name is a file under the port in sysfs. */
static bool print_counters(const struct table *table)
{
    const char *list = table->perftest->given[PERFTEST_COUNTERS];
    const json_t *side = reply_get(table->test, perftest_own_side(table->perftest));
    if (!list)
        return true;
    for (size_t length = 0; *list; list += length + (list[length] == ',')) {
        char name[128];
        length = strcspn(list, ",");
        text_format(name, sizeof name, "%.*s", (int)length, list);
        const json_t *rise = json_object_get(reply_get(side, "counters"), basename(name));
        if (!json_is_integer(rise))
            return output_error("--report-counters: %s has no reading of %s",
                                reply_text(side, "device", "?"), name);
        putchar('\t');
        output_print(STYLE_PLAIN, "%s=%" JSON_INTEGER_FORMAT "\n", name, json_integer_value(rise));
    }
    putchar('\n');
    return true;
}

/* As in perftest, one size that reaches a limit is enough. */
static bool check_limits(const struct table *table)
{
    const struct perftest *perftest = table->perftest;
    if (only_serves(table))
        return true;
    if (table->most_bandwidth < perftest->least_bandwidth)
        return output_error("the bandwidth is below --limit_bw");
    return table->most_millions >= perftest->least_millions ||
           output_error("the message rate is below --limit_msgrate");
}

bool perftest_print_interval(struct perftest *perftest, const json_t *test,
                             json_t *const intervals[2], double cpu_percent)
{
    struct table table = {.perftest = perftest, .test = test, .cpu_percent = cpu_percent};
    const json_t *any = intervals[0] ? intervals[0] : intervals[1];
    begin_table(&table);
    if (any && !only_serves(&table))
        print_bandwidth(&table, reply_number(any, "size_bytes"), intervals[0], intervals[1]);
    return write_json_file(&table);
}

bool perftest_print_result(struct perftest *perftest, const json_t *test, double cpu_percent)
{
    struct table table = {.perftest = perftest, .test = test, .cpu_percent = cpu_percent};
    const json_t *results = reply_get(test, "results");
    size_t count = json_array_size(results);
    size_t shown = !only_serves(&table) ? count : perftest->tool->latency ? 0 : count > 0;
    begin_table(&table);
    for (size_t i = count - shown; i < count; i++) {
        const json_t *result = json_array_get(results, i);
        const json_t *forward = reply_get(result, "forward");
        const json_t *reverse = reply_get(result, "reverse");
        double size = reply_number(result, "size_bytes");
        if (perftest->tool->latency)
            print_latency(&table, size, forward ? forward : reverse);
        else
            print_bandwidth(&table, size, forward, reverse);
    }
    bool counted = print_counters(&table);
    if (shown > 0 && !perftest->given[PERFTEST_OUTPUT])
        puts(PERFTEST_RULE);
    return write_json_file(&table) && counted && check_limits(&table);
}
