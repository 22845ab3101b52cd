#include "fabric_drawing.h"

#include <stdint.h>
#include <string.h>
#include <sys/param.h>

#include "base/text.h"
#include "names.h"
#include "output.h"
#include "reply.h"
#include "suspect.h"

/* A longer row has marks only for its suspects. */
#define MAX_MARKS 64
/* With more rails than this, the leaves share one row. */
#define MAX_RAIL_ROWS 16
#define MAX_TIER 8
#define MAX_TREES 8

/* The later outranks the earlier. */
enum mark {
    MARK_CLEAR,
    MARK_PORT,
    MARK_UPLINK,
    MARK_SWITCH,
};

static const struct {
    const char *sign;
    enum style style;
    const char *meaning;
} looks[] = {
    [MARK_CLEAR] = {"o", STYLE_GOOD, "no suspect"},
    [MARK_PORT] = {"!", STYLE_WARNING, "a suspect port or cable on it"},
    [MARK_UPLINK] = {"^", STYLE_BAD, "an end of a suspect uplink"},
    [MARK_SWITCH] = {"X", STYLE_BAD, "a suspect switch"},
};

static enum mark mark_of(const json_t *marks, const char *name)
{
    return (enum mark)json_integer_value(json_object_get(marks, name));
}

static enum mark mark_for(const json_t *suspect)
{
    if (reply_is(suspect, "scope", "switch"))
        return MARK_SWITCH;
    if (reply_is(suspect, "scope", "uplink"))
        return MARK_UPLINK;
    return suspect_is_in_fabric(suspect) ? MARK_CLEAR : MARK_PORT;
}

/* The worst mark of each switch that has one, by its name. A new reference. */
static json_t *choose_marks(const json_t *suspects)
{
    json_t *marks = json_object();
    size_t index = 0;
    json_t *suspect = NULL;
    json_array_foreach (suspects, index, suspect) {
        const json_t *names = reply_get(suspect, "switches");
        for (size_t i = 0; i < json_array_size(names); i++)
            if (mark_for(suspect) > mark_of(marks, names_at(names, i)))
                json_object_set_new(marks, names_at(names, i), json_integer(mark_for(suspect)));
    }
    return marks;
}

static int tier_of(const json_t *node)
{
    json_int_t tier = json_integer_value(reply_get(node, "tier"));
    return (int)MAX(MIN(tier, MAX_TIER), 0);
}

/* The names of one tier's switches, under the title of each row. A new reference. */
static json_t *rows_of_tier(const json_t *switches, int tier, bool by_rail)
{
    static const char *const titles[] = {"leaves", "spines", "cores"};
    json_t *rows = json_object();
    size_t index = 0;
    json_t *node = NULL;
    json_array_foreach (switches, index, node) {
        if (tier_of(node) != tier)
            continue;
        char title[128];
        if ((size_t)tier < ARRAY_LENGTH(titles))
            text_copy(title, sizeof title, titles[tier]);
        else
            text_format(title, sizeof title, "tier %d", tier);
        if (by_rail && reply_get(node, "rail"))
            text_append(title, sizeof title, ", rail %s", reply_text(node, "rail", "?"));
        if (!json_object_get(rows, title))
            json_object_set_new(rows, title, json_array());
        json_array_append(json_object_get(rows, title), reply_get(node, "name"));
    }
    return rows;
}

/* The same for every tier, from the top. */
static json_t *choose_rows(const json_t *switches)
{
    json_t *rows = json_object();
    for (int tier = MAX_TIER; tier > 0; tier--)
        json_object_update_new(rows, rows_of_tier(switches, tier, false));
    json_t *by_rail = rows_of_tier(switches, 0, true);
    if (json_object_size(by_rail) <= MAX_RAIL_ROWS)
        json_object_update(rows, by_rail);
    else
        json_object_update_new(rows, rows_of_tier(switches, 0, false));
    json_decref(by_rail);
    return rows;
}

/* Returns the columns that it took. */
static size_t print_marks(const json_t *names, const json_t *marks)
{
    size_t count = json_array_size(names);
    size_t shown = 0;
    for (size_t i = 0; i < count && shown < MAX_MARKS; i++) {
        enum mark mark = mark_of(marks, names_at(names, i));
        if (mark == MARK_CLEAR && count > MAX_MARKS)
            continue;
        output_print(looks[mark].style, "%s", looks[mark].sign);
        shown++;
    }
    if (shown == count)
        return shown;
    char rest[64];
    text_format(rest, sizeof rest, "%s%zu %s", shown ? " and " : "", count - shown,
                shown < MAX_MARKS ? "with no suspect" : "more");
    output_print(STYLE_PLAIN, "%s", rest);
    return shown + strlen(rest);
}

static void print_rows(json_t *rows, const json_t *marks)
{
    size_t title_width = 0;
    size_t marks_width = 0;
    const char *title = NULL;
    json_t *names = NULL;
    json_object_foreach (rows, title, names) {
        title_width = MAX(title_width, output_width(title));
        if (json_array_size(names) <= MAX_MARKS)
            marks_width = MAX(marks_width, json_array_size(names));
    }
    json_object_foreach (rows, title, names) {
        output_print(STYLE_PLAIN, "  %s%*s  ", title, (int)(title_width - output_width(title)), "");
        size_t used = print_marks(names, marks);
        output_print(STYLE_DIM, "%*s  %s\n", (int)(MAX(marks_width, used) - used), "",
                     names_brief(names).text);
    }
}

static void print_key(json_t *marks)
{
    bool used[ARRAY_LENGTH(looks)] = {0};
    const char *name = NULL;
    json_t *mark = NULL;
    json_object_foreach (marks, name, mark)
        used[json_integer_value(mark)] = true;
    output_print(STYLE_DIM, "  %s %s", looks[MARK_CLEAR].sign, looks[MARK_CLEAR].meaning);
    for (size_t i = 0; i < ARRAY_LENGTH(looks); i++)
        if (used[i])
            output_print(STYLE_DIM, ", %s %s", looks[i].sign, looks[i].meaning);
    output_print(STYLE_PLAIN, "\n");
}

static bool is_end_of_uplink(const json_t *suspect, const char *name)
{
    size_t index = 0;
    json_t *uplink = NULL;
    json_array_foreach (reply_get(suspect, "uplinks"), index, uplink)
        if (reply_is(uplink, "from", name) || reply_is(uplink, "to", name))
            return true;
    return false;
}

/* The switches above or below one, less the ends of the suspect's uplinks. A new reference. */
static json_t *neighbours_of(const json_t *fabric, size_t root, bool above, const json_t *suspect)
{
    json_t *names = json_array();
    size_t index = 0;
    json_t *link = NULL;
    json_array_foreach (reply_get(fabric, "links"), index, link) {
        if ((size_t)json_integer_value(json_array_get(link, !above)) != root)
            continue;
        const json_t *other = json_array_get(
            reply_get(fabric, "switches"), (size_t)json_integer_value(json_array_get(link, above)));
        if (!is_end_of_uplink(suspect, reply_text(other, "name", "")))
            json_array_append(names, reply_get(other, "name"));
    }
    return names;
}

static void print_branch(const char *label, const json_t *names)
{
    if (json_array_size(names) > 0)
        output_print(STYLE_PLAIN, "  +------- %-5s  %s\n", label, names_brief(names).text);
}

static void print_bad_branch(const json_t *suspect, bool inward)
{
    output_print(STYLE_PLAIN, "  +");
    output_print(STYLE_BAD, "%s",
                 reply_is(suspect, "direction", "both") ? "<--X-->"
                 : inward                               ? "<--X---"
                                                        : "---X-->");
}

static void print_uplink(const json_t *suspect, const json_t *uplink, const char *root)
{
    bool inward = reply_is(uplink, "to", root);
    bool beyond = !inward && !reply_is(uplink, "from", root);
    const char *own_port = suspect_uplink_port(uplink, !inward);
    print_bad_branch(suspect, inward);
    output_print(STYLE_PLAIN, "%s", beyond ? " further on, from" : "");
    suspect_print_uplink_end(uplink, inward || beyond);
    if (beyond) {
        output_print(STYLE_PLAIN, " to");
        suspect_print_uplink_end(uplink, false);
    } else if (own_port) {
        output_print(STYLE_PLAIN, ", by port %s", own_port);
    }
    output_print(STYLE_PLAIN, "\n");
}

/* A suspect's first switch, with all that is joined to it. */
static void print_tree(const json_t *fabric, const json_t *suspect)
{
    const json_t *switches = reply_get(fabric, "switches");
    const json_t *uplinks = reply_get(suspect, "uplinks");
    const char *name = names_at(reply_get(suspect, "switches"), 0);
    size_t root = 0;
    while (root < json_array_size(switches) &&
           !reply_is(json_array_get(switches, root), "name", name))
        root++;
    json_t *above = neighbours_of(fabric, root, true, suspect);
    json_t *below = neighbours_of(fabric, root, false, suspect);
    bool is_switch = mark_for(suspect) == MARK_SWITCH;

    output_print(STYLE_PLAIN, "\n");
    output_print(is_switch ? STYLE_BAD : STYLE_BOLD, "  %s%s\n", is_switch ? "X " : "", name);
    for (size_t i = 0; i < json_array_size(uplinks); i++)
        print_uplink(suspect, json_array_get(uplinks, i), name);
    if (is_switch || json_array_size(uplinks) > 0) {
        print_branch("up", above);
    } else {
        print_bad_branch(suspect, reply_is(suspect, "direction", "receive"));
        output_print(STYLE_PLAIN, " one or more of its uplinks%s%s\n",
                     json_array_size(above) ? ", to " : "", names_brief(above).text);
    }
    print_branch("down", below);
    print_branch("hosts", reply_get(json_array_get(switches, root), "hosts"));
    json_decref(above);
    json_decref(below);
}

static void print_nameless_switch(const json_t *suspect)
{
    json_t *neighbours = suspect_neighbours(suspect);
    output_print(STYLE_PLAIN, "\n");
    output_print(STYLE_BAD, "  X a switch that answers no trace\n");
    print_branch("next to", neighbours);
    json_decref(neighbours);
}

void fabric_drawing_print(const json_t *fabric, const json_t *suspects)
{
    if (json_array_size(reply_get(fabric, "switches")) == 0)
        return;
    output_print(STYLE_PLAIN, "\n");
    output_print(STYLE_BOLD, "Fabric");
    output_print(STYLE_PLAIN, ", as known from ");
    names_print(reply_get(fabric, "sources"), SIZE_MAX);
    output_print(STYLE_PLAIN, "\n");

    json_t *marks = choose_marks(suspects);
    json_t *rows = choose_rows(reply_get(fabric, "switches"));
    print_rows(rows, marks);
    if (json_object_size(marks) > 0)
        print_key(marks);
    json_decref(rows);
    json_decref(marks);

    size_t trees = 0;
    size_t index = 0;
    json_t *suspect = NULL;
    json_array_foreach (suspects, index, suspect) {
        if (mark_for(suspect) < MARK_UPLINK || trees++ >= MAX_TREES)
            continue;
        if (json_array_size(reply_get(suspect, "switches")) > 0)
            print_tree(fabric, suspect);
        else
            print_nameless_switch(suspect);
    }
}
