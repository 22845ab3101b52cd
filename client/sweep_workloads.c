/* What a sweep adds for traffic shaped like a job: collectives, loaded latency and congestion. */
#include <math.h>

#include "names.h"
#include "reply.h"
#include "sweep.h"
#include "table.h"

#define BYTES_PER_GB 1e9

struct port_text {
    char text[400];
};

static struct port_text name_port(const json_t *end)
{
    struct port_text name;
    text_format(name.text, sizeof name.text, "%s %s/%.0f", reply_text(end, "host", "?"),
                reply_text(end, "device", "?"), reply_number(end, "port"));
    return name;
}

/* The rail with the lowest bus bandwidth at the least size above `above`; NULL after the last. */
static const json_t *next_size(const json_t *rows, double above)
{
    const json_t *found = NULL;
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        double size = reply_number(row, "size_bytes");
        double least = found ? reply_number(found, "size_bytes") : INFINITY;
        bool slower = reply_number(row, "bus_bytes_per_s") < reply_number(found, "bus_bytes_per_s");
        if (size > above && (size < least || (size == least && slower)))
            found = row;
    }
    return found;
}

/* nccl-tests' two, or more in the same width, so that a slow link does not read 0.00. */
static int decimals_for(double figure)
{
    return figure < 1 ? 4 : 2;
}

/* Bytes are moved between two buffers and none is added up or checked: hence the constants. */
static void print_size(const json_t *row, bool whole_buffer)
{
    double size = reply_number(row, "size_bytes");
    double time_us = reply_number(row, "time_s") * 1e6;
    double algorithm = reply_number(row, "algorithm_bytes_per_s") / BYTES_PER_GB;
    double bus = reply_number(row, "bus_bytes_per_s") / BYTES_PER_GB;
    output_print(STYLE_PLAIN,
                 "%12.0f  %12.0f      int8    none      -1  %7.*f  %6.*f  %6.*f    N/A      N/A"
                 "     N/A     N/A    N/A\n",
                 size, whole_buffer ? size : floor(size / reply_number(row, "ranks")),
                 (time_us < 100) + (time_us < 10000), time_us, decimals_for(algorithm), algorithm,
                 decimals_for(bus), bus);
}

static void print_nccl_table(const json_t *rows, bool whole_buffer)
{
    double size = 0;
    double bus_sum = 0;
    int sizes = 0;
    output_print(STYLE_PLAIN, "%61sout-of-place%23sin-place\n", "", "");
    output_print(STYLE_PLAIN, "      size         count      type   redop    root     time   algbw"
                              "   busbw #wrong     time   algbw   busbw #wrong\n");
    output_print(STYLE_PLAIN, "       (B)    (elements)                               (us)  (GB/s)"
                              "  (GB/s)            (us)  (GB/s)  (GB/s)\n");
    output_set_commented(false);
    for (const json_t *row; (row = next_size(rows, size)); sizes++) {
        print_size(row, whole_buffer);
        size = reply_number(row, "size_bytes");
        bus_sum += reply_number(row, "bus_bytes_per_s") / BYTES_PER_GB;
    }
    output_set_commented(true);
    output_print(STYLE_PLAIN, "Out of bounds values : N/A\n");
    output_print(STYLE_PLAIN, "Avg bus bandwidth    : %g\n", bus_sum / sizes);
}

static void add_pace(struct table *table, const json_t *row)
{
    table_row(table);
    table_cell(table, STYLE_PLAIN, "%s", reply_text(row, "rail", "?"));
    table_count(table, reply_number(row, "ranks"));
    table_quantity(table, reply_number(row, "size_bytes"), UNIT_BYTES);
    table_quantity(table, 8 * reply_number(row, "bus_bytes_per_s"), UNIT_BITS_PER_S);
    if (!reply_get(row, "slowest"))
        return;
    table_cell(table, STYLE_PLAIN, "%s -> %s", name_port(reply_get(row, "slowest.from")).text,
               name_port(reply_get(row, "slowest.to")).text);
    table_quantity(table, reply_number(row, "slowest.bits_per_s"), UNIT_BITS_PER_S);
}

static void print_collectives(const json_t *sweep)
{
    const json_t *rows = reply_get(sweep, "summary.collectives");
    size_t count = json_array_size(rows);
    if (!next_size(rows, 0))
        return;
    bool one_rail = reply_is(json_array_get(rows, count - 1), "rail",
                             reply_text(json_array_get(rows, 0), "rail", ""));
    output_print(STYLE_PLAIN, "\n");
    output_print(STYLE_BOLD, "%s", reply_text(sweep, "request.pattern", "?"));
    output_print(STYLE_PLAIN, ", with no arithmetic%s\n",
                 one_rail ? "" : ". The rails ran together, and each row is the slowest one's");
    print_nccl_table(rows, reply_is(sweep, "request.pattern", "all_reduce"));

    struct table table = {0};
    table_headings(&table, "rail|>ranks|>size|>bus bandwidth|the link that set the pace|>its rate");
    for (size_t i = 0; i < count; i++) {
        const json_t *row = json_array_get(rows, i);
        if (!reply_is(json_array_get(rows, i + 1), "rail", reply_text(row, "rail", "?")))
            add_pace(&table, row);
    }
    output_print(STYLE_PLAIN, "\n");
    table_print(&table);
}

static void print_loaded_latency(const json_t *rows)
{
    static const char *const latencies[] = {"idle_p50_ns", "p50_ns", "idle_p99_ns", "p99_ns",
                                            "worst_p99_ns"};
    struct table table = {0};
    if (json_array_size(rows) == 0)
        return;
    table_headings(&table,
                   "rail|>load|>idle p50|>loaded p50|>idle p99|>loaded p99|>worst loaded p99");
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        bool crosses = !reply_is(row, "to_rail", reply_text(row, "rail", ""));
        table_row(&table);
        table_cell(&table, STYLE_PLAIN, "%s%s%s", reply_text(row, "rail", "?"),
                   crosses ? " to " : "", crosses ? reply_text(row, "to_rail", "?") : "");
        table_quantity(&table, reply_number(row, "load_bits_per_s"), UNIT_BITS_PER_S);
        for (size_t column = 0; column < ARRAY_LENGTH(latencies); column++)
            table_quantity(&table, reply_number(row, latencies[column]), UNIT_NS);
    }
    output_print(STYLE_PLAIN, "\n");
    output_print(STYLE_BOLD, "Latency under load");
    output_print(STYLE_PLAIN, ": the medians of each rail's links. The matrices are loaded p50.\n");
    table_print(&table);
}

static void print_congestion(const json_t *row)
{
    const json_t *findings = reply_get(row, "findings");
    enum style style = reply_is(row, "status", "healthy") ? STYLE_GOOD : STYLE_WARNING;
    output_print(STYLE_PLAIN, "\n");
    output_print(STYLE_BOLD, "ECN and PFC at %s: ", name_port(reply_get(row, "target")).text);
    output_print(style, "%s", reply_text(row, "status", "?"));
    for (size_t i = 1; i < json_array_size(findings); i++)
        output_print(style, ", %s", names_at(findings, i));
    output_print(STYLE_PLAIN, "\n");
    output_print(STYLE_PLAIN, "  %s\n", reply_text(row, "detail", ""));
}

void sweep_print_workloads(const json_t *sweep)
{
    size_t index = 0;
    json_t *row = NULL;
    print_collectives(sweep);
    print_loaded_latency(reply_get(sweep, "summary.loaded_latency"));
    json_array_foreach (reply_get(sweep, "summary.congestion"), index, row)
        print_congestion(row);
}
