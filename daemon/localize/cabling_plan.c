/* Ports that LLDP or ibnetdiscover finds elsewhere than the plan has them. People name switches and
 * their ports otherwise than the switches do, so a difference alone proves nothing. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "localize/cabling_internal.h"

/* So few ports that none of them need agree with the plan to show that it spells them alike. */
#define FEW_PORTS 2

/* A port that was both planned and seen. */
struct planned {
    uint32_t port;
    uint32_t leaf;
    const struct place *place;
    uint32_t home; /* the leaf that the plan means, or FABRIC_NONE */
    bool home_by_name;
    char spelling[2 * TOPOLOGY_PORT_BYTES]; /* of both its ports, with each number as "0" */
};

static int compare_planned(const void *left, const void *right)
{
    const struct planned *a = left;
    const struct planned *b = right;
    int order = strcmp(a->place->planned_name, b->place->planned_name);
    return order ? order : (a->leaf > b->leaf) - (a->leaf < b->leaf);
}

/* The leaf of that name. Several may have it, as "leaf1.a" and "leaf1.b" do; then none is taken. */
static uint32_t leaf_named(const struct fabric_map *map, const char *name)
{
    uint32_t found = FABRIC_NONE;
    for (uint32_t i = 0; i < map->switch_count; i++) {
        const struct fabric_switch *leaf = &map->switches[i];
        if (!leaf->port_count || leaf->source < TOPOLOGY_LLDP || !place_same_name(leaf->name, name))
            continue;
        if (found != FABRIC_NONE)
            return FABRIC_NONE;
        found = i;
    }
    return found;
}

/* For the ports of one planned switch: the leaf of its name, or else that of two thirds of them. */
static void find_home(const struct fabric_map *map, struct planned *group, size_t count)
{
    uint32_t home = leaf_named(map, group->place->planned_name);
    bool by_name = home != FABRIC_NONE;
    for (size_t i = 0, run = 0; !by_name && i < count; i++) {
        run = i > 0 && group[i].leaf == group[i - 1].leaf ? run + 1 : 1;
        if (run > 1 && 3 * run >= 2 * count)
            home = group[i].leaf;
    }
    for (size_t i = 0; i < count; i++) {
        group[i].home = home;
        group[i].home_by_name = by_name;
    }
}

/* `is_home` gets a mark for each leaf that the plan knows. */
static void find_homes(const struct fabric_map *map, struct planned *all, size_t count,
                       bool *is_home)
{
    qsort(all, count, sizeof *all, compare_planned);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count &&
               strcmp(all[end].place->planned_name, all[first].place->planned_name) == 0)
            end++;
        find_home(map, all + first, end - first);
        if (all[first].home != FABRIC_NONE)
            is_home[all[first].home] = true;
    }
}

static bool is_on_planned_leaf(const struct planned *each)
{
    return each->leaf == each->home ||
           place_same_name(each->place->name, each->place->planned_name);
}

static bool add(struct inspection *inspection, const struct planned *each, bool stands_alone)
{
    struct misplacement *added = cabling_add(inspection, each->port, REASON_AGAINST_PLAN);
    if (!added)
        return false;
    added->stands_alone = stands_alone;
    added->expected_leaf = is_on_planned_leaf(each) ? each->leaf : each->home;
    text_copy(added->item.expected.leaf, TOPOLOGY_NAME_BYTES, each->place->planned_name);
    text_copy(added->item.expected.port, TOPOLOGY_PORT_BYTES, each->place->planned_port);
    return true;
}

/* The port on the right leaf. */

static void append_spelling(char *out, const char *port)
{
    out += strlen(out);
    for (; *port; port++)
        if (!isdigit((unsigned char)*port))
            *out++ = (char)tolower((unsigned char)*port);
        else if (!isdigit((unsigned char)port[1]))
            *out++ = '0';
}

static int compare_spellings(const void *left, const void *right)
{
    return strcmp(((const struct planned *)left)->spelling,
                  ((const struct planned *)right)->spelling);
}

/* Such as "swp0|swp0". Bare numbers may be anything, such as a cage or an SNMP index. */
static bool is_one_spelling(const char *spelling)
{
    size_t half = strlen(spelling) / 2;
    return isalpha((unsigned char)spelling[0]) && strncmp(spelling, spelling + half + 1, half) == 0;
}

static bool is_on_planned_port(const struct planned *each)
{
    return cabling_same_port(each->place->port, each->place->planned_port);
}

/* Among ports that are spelled in the same two ways, most must agree with the plan. Otherwise the
 * two count differently, as "Ethernet4" and "etp2" do. */
static bool check_ports(struct inspection *inspection, struct planned *all, size_t count)
{
    qsort(all, count, sizeof *all, compare_spellings);
    for (size_t first = 0, end = 0; first < count; first = end) {
        size_t agree = 0;
        for (; end < count && compare_spellings(&all[end], &all[first]) == 0; end++)
            agree += is_on_planned_port(&all[end]);
        bool comparable = 2 * agree > end - first ||
                          (end - first <= FEW_PORTS && is_one_spelling(all[first].spelling));
        for (size_t i = first; i < end; i++)
            if (!is_on_planned_port(&all[i]) && !add(inspection, &all[i], comparable))
                return false;
    }
    return true;
}

static bool has_number(const char *port)
{
    return strpbrk(port, "0123456789") != NULL;
}

static bool check(struct inspection *inspection, struct planned *all, size_t count, bool *is_home)
{
    find_homes(inspection->map, all, count, is_home);
    size_t numbered = 0;
    for (size_t i = 0; i < count; i++) {
        struct planned each = all[i];
        if (!is_on_planned_leaf(&each)) {
            if ((each.home_by_name || is_home[each.leaf]) && !add(inspection, &each, true))
                return false;
        } else if (has_number(each.place->port) && has_number(each.place->planned_port)) {
            append_spelling(each.spelling, each.place->port);
            append_spelling(each.spelling, "|");
            append_spelling(each.spelling, each.place->planned_port);
            all[numbered++] = each;
        }
    }
    return check_ports(inspection, all, numbered);
}

bool cabling_check_plan(struct inspection *inspection)
{
    const struct fabric_map *map = inspection->map;
    struct planned *all = calloc(map->port_count + 1, sizeof *all);
    bool *is_home = calloc(map->switch_count + 1, sizeof *is_home);
    size_t count = 0;
    for (uint32_t port = 0; all && port < map->port_count; port++) {
        if (inspection->ports[port].rail == FABRIC_NONE || !map->places[port].planned_name[0] ||
            !cabling_is_seen(map, port))
            continue;
        inspection->settled[port] = true;
        all[count++] = (struct planned){port, map->ports[port].leaf, .place = &map->places[port]};
    }
    bool ok = all && is_home && check(inspection, all, count, is_home);
    cabling_pair_swaps(inspection, 0);
    free(all);
    free(is_home);
    return ok;
}
