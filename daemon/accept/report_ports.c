/* The page's list of every port. */
#include "accept/report_internal.h"
#include "base/text.h"

static const struct column {
    const char *key, *title, *unit;
    double divisor;
} columns[] = {
    {"send_bits_per_s", "Send", "Gbit/s", 1e9},
    {"receive_bits_per_s", "Receive", "Gbit/s", 1e9},
    {"p50_ns", "p50", "µs", 1e3},
    {"p99_ns", "p99", "µs", 1e3},
    {"burn_in_bits_per_s", "Burn-in", "Gbit/s", 1e9},
};

#define FIXED_COLUMNS 9

static void put_pcie(struct markup *out, const json_t *pcie)
{
    double speed = member_number(pcie, "gt_per_s");
    double width = member_number(pcie, "width");
    MARKUP(out, "<td>%s", report_plain(speed).text);
    if (!isnan(width))
        MARKUP(out, " ×%.0f", width);
    if (speed < member_number(pcie, "max_gt_per_s") || width < member_number(pcie, "max_width"))
        MARKUP(out, "<br>of %s ×%s", report_plain(member_number(pcie, "max_gt_per_s")).text,
               report_plain(member_number(pcie, "max_width")).text);
}

static void put_port(struct markup *out, const json_t *port)
{
    if (member_is(port, "verdict", "fail"))
        MARKUP(out, "<tr class=failed>");
    else
        MARKUP(out, "<tr>");
    MARKUP(out, "<td>%s<td>%s<td>",
           member_or(port, "device", NULL) ? report_port_name(port).text : REPORT_NONE,
           member_text(port, "rail"));
    bool unused = member_is(port, "state", "unused");
    report_put_verdict(out, unused ? "unused" : member_or(port, "verdict", "not judged"));
    if (!unused && !member_is(port, "state", "active"))
        MARKUP(out, "<br>%s", member_text(port, "state"));
    MARKUP(out, "<td>%s<td>%s<td>%s<td>%s<td>%s", member_text(port, "guid"),
           member_text(port, "pci"), member_text(port, "firmware"),
           report_plain(member_number(port, "link_bits_per_s") / 1e9).text,
           report_count(member_number(port, "mtu")).text);
    put_pcie(out, json_object_get(port, "pcie"));
    for (size_t i = 0; i < ARRAY_LENGTH(columns); i++) {
        double figure = member_number(json_object_get(port, "figures"), columns[i].key);
        MARKUP(out, "<td>%s", report_plain(figure / columns[i].divisor).text);
    }
    MARKUP(out, "\n");
}

static void put_host(struct markup *out, const json_t *host)
{
    const json_t *error = json_object_get(host, "error");
    const json_t *port;
    MARKUP(out, "<tbody><tr><th colspan=%zu><b>%s</b>", FIXED_COLUMNS + ARRAY_LENGTH(columns),
           member_text(host, "host"));
    if (member_or(host, "name", NULL) && !member_is(host, "name", member_text(host, "host")))
        MARKUP(out, " (%s)", member_text(host, "name"));
    if (member_or(host, "version", NULL))
        MARKUP(out, " · rdmabenchd %s · kernel %s", member_text(host, "version"),
               member_text(host, "kernel"));
    if (json_is_object(error))
        MARKUP(out, " · <b>%s</b>", member_text(error, "detail"));
    FOR_EACH_ITEM (port, host, "ports")
        put_port(out, port);
}

void report_put_ports(struct markup *out, const json_t *acceptance)
{
    const json_t *host;
    if (member_count(acceptance, "hosts") == 0)
        return;
    MARKUP(out, "<section id=ports><h2>Every port</h2><p class=note>Send, receive and the "
                "percentiles of latency are those of the port's best link, since a bad partner "
                "spoils the others. Burn-in is the mean rate that it sent. A dash was not measured."
                "<table class=small><thead><tr><th>Port<th>Rail<th>Result<th>GUID<th>PCI address"
                "<th>Firmware<th>Link<br>Gbit/s<th>MTU<th>PCIe<br>GT/s");
    for (size_t i = 0; i < ARRAY_LENGTH(columns); i++)
        MARKUP(out, "<th>%s<br>%s", columns[i].title, columns[i].unit);
    FOR_EACH_ITEM (host, acceptance, "hosts")
        put_host(out, host);
    MARKUP(out, "</table></section>\n");
}
