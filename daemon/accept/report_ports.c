/* The page's list of every port. */
#include "accept/report_internal.h"
#include "base/text.h"

static const struct column {
    const char *key, *title;
    enum unit unit;
} columns[] = {
    {"send_bits_per_s", "Send", UNIT_BITS_PER_S},
    {"receive_bits_per_s", "Receive", UNIT_BITS_PER_S},
    {"p50_ns", "p50", UNIT_NS},
    {"p99_ns", "p99", UNIT_NS},
    {"burn_in_bits_per_s", "Burn-in", UNIT_BITS_PER_S},
};

#define FIXED_COLUMNS 9
#define ROWS_ON_A_SHEET 64
/* A longer list is folded, and so is printed only by those who open it. */
#define MOST_OPEN_ROWS 640

static void put_pcie(struct markup *out, const json_t *pcie)
{
    double speed = number_of(pcie, "gt_per_s");
    double width = number_of(pcie, "width");
    MARKUP(out, "<td>%s", report_plain(speed).text);
    if (!isnan(width))
        MARKUP(out, " ×%.0f", width);
    if (speed < number_of(pcie, "max_gt_per_s") || width < number_of(pcie, "max_width"))
        MARKUP(out, "<br>of %s ×%s", report_plain(number_of(pcie, "max_gt_per_s")).text,
               report_plain(number_of(pcie, "max_width")).text);
}

static void put_port(struct markup *out, const json_t *port, double fastest)
{
    if (text_is(port, "verdict", "fail"))
        MARKUP(out, "<tr class=failed>");
    else
        MARKUP(out, "<tr>");
    MARKUP(out, "<td>%s<td>%s<td>",
           text_or(port, "device", NULL) ? report_port_name(port).text : REPORT_NONE,
           text_of(port, "rail"));
    bool unused = text_is(port, "state", "unused");
    report_put_verdict(out, unused ? "unused" : text_or(port, "verdict", "not judged"));
    if (!unused && !text_is(port, "state", "active"))
        MARKUP(out, "<br>%s", text_of(port, "state"));
    MARKUP(out, "<td>%s<td>%s<td>%s<td>%s<td>%s", text_of(port, "guid"), text_of(port, "pci"),
           text_of(port, "firmware"), report_plain(number_of(port, "link_bits_per_s") / 1e9).text,
           report_count(number_of(port, "mtu")).text);
    put_pcie(out, json_object_get(port, "pcie"));
    for (size_t i = 0; i < ARRAY_LENGTH(columns); i++) {
        double figure = number_of(json_object_get(port, "figures"), columns[i].key);
        MARKUP(out, "<td>%s",
               report_plain(figure / report_common_unit(fastest, columns[i].unit).size).text);
    }
    MARKUP(out, "\n");
}

static void put_host(struct markup *out, const json_t *host, double fastest)
{
    const json_t *error = json_object_get(host, "error");
    const json_t *port;
    MARKUP(out, "<tbody><tr><th colspan=%zu><b>%s</b>", FIXED_COLUMNS + ARRAY_LENGTH(columns),
           text_of(host, "host"));
    if (text_or(host, "name", NULL) && !text_is(host, "name", text_of(host, "host")))
        MARKUP(out, " (%s)", text_of(host, "name"));
    if (text_or(host, "version", NULL))
        MARKUP(out, " · rdmabenchd %s · kernel %s", text_of(host, "version"),
               text_of(host, "kernel"));
    if (json_is_object(error))
        MARKUP(out, " · <b>%s</b>", text_of(error, "detail"));
    FOR_EACH_ITEM (port, host, "ports")
        put_port(out, port, fastest);
}

static void begin_table(struct markup *out, double fastest)
{
    MARKUP(out, "<table class=small><thead><tr><th>Port<th>Rail<th>Result<th>GUID<th>PCI address"
                "<th>Firmware<th>Link<br>Gbit/s<th>MTU<th>PCIe<br>GT/s");
    for (size_t i = 0; i < ARRAY_LENGTH(columns); i++)
        MARKUP(out, "<th>%s<br>%s", columns[i].title,
               report_common_unit(fastest, columns[i].unit).name);
}

static bool has_failed(const json_t *host)
{
    const json_t *port;
    FOR_EACH_ITEM (port, host, "ports")
        if (text_is(port, "verdict", "fail"))
            return true;
    return false;
}

static void put_failed_hosts(struct markup *out, const json_t *acceptance, double fastest)
{
    const json_t *host;
    size_t count = 0;
    size_t rows = 0;
    FOR_EACH_ITEM (host, acceptance, "hosts") {
        if (!has_failed(host))
            continue;
        if (count++ == 0) {
            MARKUP(out, "<h3>Hosts with a port that failed</h3>");
            begin_table(out, fastest);
        }
        rows += 1 + length_of(host, "ports");
        if (rows <= MOST_OPEN_ROWS)
            put_host(out, host, fastest);
    }
    if (count)
        MARKUP(out, "</table><p>%s",
               rows > MOST_OPEN_ROWS ? "There are more in the whole list." : "");
}

void report_put_ports(struct markup *out, const json_t *acceptance)
{
    const json_t *host;
    const json_t *port;
    size_t rows = 0;
    double fastest = NAN;
    FOR_EACH_ITEM (host, acceptance, "hosts") {
        rows += 1 + length_of(host, "ports");
        FOR_EACH_ITEM (port, host, "ports")
            fastest = fmax(fastest, number_of(json_object_get(port, "figures"), "send_bits_per_s"));
    }
    if (rows == 0)
        return;
    MARKUP(out,
           "<section id=ports><h2>Every port</h2><p class=note>Send, receive and the "
           "percentiles of latency are those of the port's best link, since a bad partner "
           "spoils the others. Burn-in is the mean rate that it sent. A dash was not measured.");
    if (rows > MOST_OPEN_ROWS) {
        put_failed_hosts(out, acceptance, fastest);
        MARKUP(out,
               "<details><summary>The whole list of %s is in this HTML file. Open it here to read "
               "it, or to print it on about %zu more sheets.</summary>",
               report_plural((double)length_of(acceptance, "hosts"), "host").text,
               rows / ROWS_ON_A_SHEET);
    }
    begin_table(out, fastest);
    FOR_EACH_ITEM (host, acceptance, "hosts")
        put_host(out, host, fastest);
    MARKUP(out, "</table>");
    if (rows > MOST_OPEN_ROWS)
        MARKUP(out, "</details>");
    MARKUP(out, "</section>\n");
}
