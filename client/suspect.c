#include "suspect.h"

#include <stdint.h>
#include <string.h>

#include "base/text.h"
#include "names.h"
#include "output.h"
#include "reply.h"

#define MAX_GROUP_NAMES 16

bool suspect_is_in_fabric(const json_t *suspect)
{
    return reply_is(suspect, "scope", "switch") || reply_is(suspect, "scope", "uplink") ||
           reply_is(suspect, "scope", "group");
}

static void print_ports(enum style style, const json_t *suspect, const char *between)
{
    size_t index = 0;
    json_t *end = NULL;
    json_array_foreach (reply_get(suspect, "endpoints"), index, end)
        output_print(style, "%s %s %s/%.0f", index ? between : "", reply_text(end, "host", "?"),
                     reply_text(end, "device", "?"), reply_number(end, "port"));
}

const char *suspect_uplink_port(const json_t *uplink, bool is_from)
{
    const char *port = reply_text(uplink, is_from ? "from_port" : "to_port", NULL);
    return port && !reply_is(uplink, is_from ? "from" : "to", port) ? port : NULL;
}

void suspect_print_uplink_end(const json_t *uplink, bool is_from)
{
    output_print(STYLE_BOLD, " %s",
                 reply_text(uplink, is_from ? "from" : "to", "an unknown switch"));
    if (suspect_uplink_port(uplink, is_from))
        output_print(STYLE_BOLD, " port %s", suspect_uplink_port(uplink, is_from));
}

json_t *suspect_neighbours(const json_t *suspect)
{
    json_t *names = json_array();
    size_t index = 0;
    json_t *uplink = NULL;
    json_array_foreach (reply_get(suspect, "uplinks"), index, uplink)
        json_array_append(names, reply_get(uplink, reply_get(uplink, "from") ? "from" : "to"));
    return names;
}

static void print_switches(const json_t *suspect)
{
    const json_t *switches = reply_get(suspect, "switches");
    for (size_t i = 0; i < json_array_size(switches); i++)
        output_print(STYLE_BOLD, "%s %s", i ? " or" : "", names_at(switches, i));
    json_t *neighbours = suspect_neighbours(suspect);
    if (json_array_size(switches) == 0)
        output_print(STYLE_BOLD, " next to %s", names_brief(neighbours).text);
    json_decref(neighbours);
}

static void print_uplinks(const json_t *suspect)
{
    const json_t *uplinks = reply_get(suspect, "uplinks");
    if (json_array_size(uplinks) == 0)
        output_print(STYLE_BOLD, " of %s", names_brief(reply_get(suspect, "switches")).text);
    for (size_t i = 0; i < json_array_size(uplinks); i++) {
        output_print(STYLE_BOLD, "%s", i ? " or" : "");
        suspect_print_uplink_end(json_array_get(uplinks, i), true);
        output_print(STYLE_BOLD, " to");
        suspect_print_uplink_end(json_array_get(uplinks, i), false);
    }
}

void suspect_print_name(const json_t *suspect)
{
    const char *scope = reply_text(suspect, "scope", "?");
    output_print(STYLE_BOLD, "%s", scope);
    if (strcmp(scope, "host") == 0 || strcmp(scope, "rail") == 0)
        output_print(STYLE_BOLD, " %s",
                     reply_text(json_array_get(reply_get(suspect, "endpoints"), 0), scope, "?"));
    else if (strcmp(scope, "switch") == 0)
        print_switches(suspect);
    else if (strcmp(scope, "uplink") == 0)
        print_uplinks(suspect);
    else if (strcmp(scope, "group") == 0)
        output_print(STYLE_BOLD, " %s to %s", names_brief(reply_get(suspect, "group.from")).text,
                     names_brief(reply_get(suspect, "group.to")).text);
    else
        print_ports(STYLE_BOLD, suspect,
                    strcmp(scope, "path") == 0      ? " to"
                    : strcmp(scope, "cabling") == 0 ? " and"
                                                    : " or");
}

static void print_socket(const char *label, const json_t *socket, int indent)
{
    static const char *const members[] = {"switch", "port", "rail"};
    char text[512] = "";
    for (size_t i = 0; i < ARRAY_LENGTH(members); i++)
        if (reply_get(socket, members[i]))
            text_append(text, sizeof text, "%s%s %s", *text ? ", " : "", members[i],
                        reply_text(socket, members[i], "?"));
    if (*text)
        output_print(STYLE_PLAIN, "%*s%-10s  %s\n", indent, "", label, text);
}

static void print_side(const char *label, const json_t *hosts, int indent)
{
    output_print(STYLE_PLAIN, "%*s%-4s  ", indent, "", label);
    names_print(hosts, MAX_GROUP_NAMES);
    output_print(STYLE_PLAIN, "\n");
}

void suspect_print_pair(const json_t *suspect, int indent)
{
    output_print(STYLE_DIM, "%*sMet by", indent, "");
    print_ports(STYLE_DIM, suspect, " and");
    output_print(STYLE_DIM, ", which are not at fault.\n");
}

void suspect_print_places(const json_t *suspect, int indent)
{
    const json_t *switches = reply_get(suspect, "switches");
    if (reply_get(suspect, "group")) {
        print_side("from", reply_get(suspect, "group.from"), indent);
        print_side("to", reply_get(suspect, "group.to"), indent);
    }
    if (reply_get(suspect, "cabling")) {
        print_socket("is on", reply_get(suspect, "cabling.found"), indent);
        print_socket("belongs on", reply_get(suspect, "cabling.expected"), indent);
    } else if (!suspect_is_in_fabric(suspect) && json_array_size(switches) > 0) {
        output_print(STYLE_DIM, "%*sPlugged into %s.\n", indent, "", names_brief(switches).text);
    }
}

/* Only an acceptance's suspects have any. */
static void print_stages(const json_t *suspect)
{
    size_t index = 0;
    json_t *also = NULL;
    json_array_foreach (reply_get(suspect, "also"), index, also)
        output_print(STYLE_PLAIN, "    %s\n", reply_text(also, "detail", ""));
    if (!reply_get(suspect, "stages"))
        return;
    output_print(STYLE_PLAIN, "    found in ");
    names_print(reply_get(suspect, "stages"), SIZE_MAX);
    output_print(STYLE_PLAIN, "\n");
}

void suspect_print_all(const json_t *suspects)
{
    output_print(json_array_size(suspects) ? STYLE_BAD : STYLE_BOLD, "%s\n",
                 json_array_size(suspects) ? "Suspects" : "No suspects");
    for (size_t i = 0; i < json_array_size(suspects); i++) {
        const json_t *suspect = json_array_get(suspects, i);
        output_print(STYLE_BAD, "  %s (%s)", reply_text(suspect, "scope", "?"),
                     reply_text(suspect, "direction", "?"));
        output_print(STYLE_PLAIN, "  %s\n", reply_text(suspect, "evidence.detail", ""));
        suspect_print_places(suspect, 4);
        if (suspect_is_in_fabric(suspect))
            suspect_print_pair(suspect, 4);
        if (reply_get(suspect, "evidence.error")) {
            output_print(STYLE_PLAIN, "    %s\n", reply_text(suspect, "evidence.error.detail", ""));
            output_print(STYLE_DIM, "    %s\n", reply_text(suspect, "evidence.error.hint", ""));
        }
        print_stages(suspect);
    }
}
