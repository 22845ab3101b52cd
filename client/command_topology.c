/* rdmabench topology: the switches that a host knows of, and where its own ports are plugged in. */
#include "fabric_drawing.h"
#include "http.h"
#include "names.h"
#include "reply.h"
#include "table.h"

#define MAX_MISSING_HOSTS 20

static void add_port(struct table *table, const json_t *port)
{
    const char *planned_port = reply_text(port, "planned.port", NULL);
    table_row(table);
    table_cell(table, STYLE_PLAIN, "%s/%.0f", reply_text(port, "device", "?"),
               reply_number(port, "port"));
    table_cell(table, STYLE_PLAIN, "%s", reply_text(port, "rail", "-"));
    table_cell(table, reply_get(port, "leaf") ? STYLE_PLAIN : STYLE_WARNING, "%s",
               reply_text(port, "leaf", "unknown"));
    table_cell(table, STYLE_PLAIN, "%s", reply_text(port, "leaf_port", "-"));
    table_cell(table, STYLE_PLAIN, "%s", reply_text(port, "source", "-"));
    table_cell(table, STYLE_PLAIN, "%s", reply_text(port, "gateway", "-"));
    table_cell(table, STYLE_PLAIN, "%s%s%s", reply_text(port, "planned.switch", "-"),
               planned_port ? " port " : "", planned_port ? planned_port : "");
}

static void print_ports(const json_t *ports)
{
    struct table table = {0};
    if (json_array_size(ports) == 0) {
        output_print(STYLE_WARNING, "The host has no RDMA port.\n");
        return;
    }
    table_headings(&table, "port|rail|leaf|leaf's port|known from|gateway|planned");
    for (size_t i = 0; i < json_array_size(ports); i++)
        add_port(&table, json_array_get(ports, i));
    table_print(&table);
}

static void print_files(const json_t *file)
{
    const json_t *missing = reply_get(file, "hosts_missing");
    output_print(STYLE_PLAIN, "\n");
    output_print(STYLE_BOLD, "Files");
    output_print(STYLE_PLAIN, ": %s, read as %s, with %.0f switches\n",
                 names_brief(reply_get(file, "paths")).text,
                 names_brief(reply_get(file, "kinds")).text, reply_number(file, "switches"));
    if (json_array_size(missing) == 0)
        return;
    output_print(STYLE_WARNING, "Hosts that they lack: ");
    names_print(missing, MAX_MISSING_HOSTS);
    output_print(STYLE_PLAIN, "\n");
}

static void print_topology(const json_t *topology)
{
    print_ports(reply_get(topology, "ports"));
    if (reply_is(topology, "lldpd", "denied"))
        output_print(STYLE_WARNING, "lldpd runs, but the daemon may not use its socket.\n");
    else if (reply_is(topology, "lldpd", "silent"))
        output_print(STYLE_WARNING, "lldpd does not answer.\n");
    if (reply_get(topology, "file"))
        print_files(reply_get(topology, "file"));
    fabric_drawing_print(topology, NULL);
    if (json_array_size(reply_get(topology, "switches")) == 0)
        output_print(
            STYLE_DIM,
            "No switch is known. lldpd or a file under [topology] in the config would tell.\n");
}

static int run_topology(struct invocation *invocation)
{
    return command_show_resource(invocation, "/v1/topology", print_topology);
}

const struct command command_topology = {
    "topology",
    "[HOST]",
    0,
    1,
    "Show the switches that a host knows of, and where its ports are",
    .run = run_topology,
};
