/* rdmabench host: a host's ports, and what is wrong with them. */
#include <math.h>
#include <string.h>

#include "http.h"
#include "reply.h"
#include "table.h"

static void add_address(struct table *table, const json_t *port)
{
    const json_t *gids = reply_get(port, "gids");
    const char *best = "-";
    for (size_t i = 0; i < json_array_size(gids) && !strchr(best, '.'); i++)
        best = reply_text(json_array_get(gids, i), "ip", best);
    table_cell(table, STYLE_PLAIN, "%s", best);
}

static void add_port(struct table *table, const json_t *device, const json_t *port)
{
    bool excluded = json_is_true(reply_get(port, "excluded"));
    const char *why =
        reply_is(port, "excluded_by", "config") ? "excluded" : reply_text(port, "excluded_by", "?");
    table_row(table);
    table_cell(table, STYLE_PLAIN, "%s/%.0f", reply_text(device, "name", "?"),
               reply_number(port, "port"));
    table_cell(table, reply_is(port, "state", "active") ? STYLE_GOOD : STYLE_BAD, "%s",
               reply_text(port, "state", "?"));
    table_cell(table, STYLE_PLAIN, "%s", reply_text(port, "link_layer", "-"));
    table_quantity(table, reply_number(port, "link_bits_per_s"), UNIT_BITS_PER_S);
    table_count(table, reply_number(port, "mtu"));
    table_cell(table, STYLE_PLAIN, excluded ? "(%s)" : "%s",
               excluded ? why : reply_text(port, "rail", "-"));
    table_count(table, reply_number(port, "lid"));
    add_address(table, port);
    table_cell(table, STYLE_PLAIN, "%s", reply_text(port, "netdev", "-"));
    table_count(table, reply_number(device, "numa_node"));
    if (reply_get(device, "pcie.gt_per_s") && reply_get(device, "pcie.width"))
        table_cell(table, STYLE_PLAIN, "%g GT/s x%.0f", reply_number(device, "pcie.gt_per_s"),
                   reply_number(device, "pcie.width"));
}

static void print_ports(const json_t *devices)
{
    struct table table = {0};
    for (size_t d = 0; d < json_array_size(devices); d++) {
        const json_t *device = json_array_get(devices, d);
        const json_t *ports = reply_get(device, "ports");
        for (size_t p = 0; p < json_array_size(ports); p++) {
            if (!table.rows) {
                output_print(STYLE_PLAIN, "\n");
                table_headings(&table,
                               "port|state|fabric|>link|>mtu|rail|>lid|address|netdev|>numa|pcie");
            }
            add_port(&table, device, json_array_get(ports, p));
        }
    }
    table_print(&table);
}

static void print_host(const json_t *host)
{
    char text[UNITS_TEXT_BYTES];
    double memlock = reply_number(host, "memlock.allowed_bytes");
    output_print(STYLE_BOLD, "%s", reply_text(host, "host", "?"));
    output_print(STYLE_PLAIN, "  rdmabenchd %s  locked memory %s\n",
                 reply_text(host, "version", "?"),
                 isnan(memlock) ? "unlimited" : units_format(memlock, UNIT_BYTES, text));
    print_ports(reply_get(host, "devices"));

    const json_t *findings = reply_get(host, "findings");
    for (size_t i = 0; i < json_array_size(findings); i++) {
        const json_t *finding = json_array_get(findings, i);
        output_print(STYLE_PLAIN, "\n");
        output_print(reply_is(finding, "severity", "error") ? STYLE_BAD : STYLE_WARNING, "%s: %s\n",
                     reply_text(finding, "severity", "?"), reply_text(finding, "code", "?"));
        output_print(STYLE_PLAIN, "  %s\n", reply_text(finding, "detail", ""));
        output_print(STYLE_PLAIN, "  hint: %s\n", reply_text(finding, "hint", ""));
    }
}

int command_show_resource(const struct invocation *invocation, const char *path,
                          void (*print)(const json_t *reply))
{
    struct http http;
    const char *name = invocation->arguments[0] ? invocation->arguments[0] : http_own_host();
    json_t *reply = http_open_for(&http, name, invocation) ? http_get(&http, path) : NULL;
    if (!reply)
        return http_report(&http);
    (invocation_flag(invocation, "json") ? output_json : print)(reply);
    json_decref(reply);
    return STATUS_OK;
}

static int run_host(struct invocation *invocation)
{
    return command_show_resource(invocation, "/v1/host", print_host);
}

const struct command command_host = {
    "host", "[HOST]", 0, 1, "Show a host's ports, and what is wrong with them", .run = run_host,
};
