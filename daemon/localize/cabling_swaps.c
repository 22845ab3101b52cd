/* The list of misplaced ports, and the pairs among them that have each other's places. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "localize/cabling_internal.h"

#define MOST_NUMBERS 4

void cabling_name_place(const struct fabric_map *map, uint32_t port, struct cable_place *place)
{
    if (map->ports[port].leaf == FABRIC_NONE)
        return;
    text_copy(place->leaf, sizeof place->leaf, map->switches[map->ports[port].leaf].name);
    text_copy(place->port, sizeof place->port, map->places[port].port);
}

struct misplacement *cabling_add(struct inspection *inspection, uint32_t port, unsigned reason)
{
    struct misplacement *all =
        link_grow(inspection->misplaced, inspection->count, &inspection->capacity, sizeof *all);
    if (!all)
        return NULL;
    inspection->misplaced = all;
    struct misplacement *added = &all[inspection->count++];
    *added = (struct misplacement){
        .item = {port, reason, .found.rail = FABRIC_NONE, .expected.rail = FABRIC_NONE,
                 .swapped_with = FABRIC_NONE},
        .found_leaf = inspection->map->ports[port].leaf,
        .expected_leaf = FABRIC_NONE,
    };
    cabling_name_place(inspection->map, port, &added->item.found);
    return added;
}

/* Up to the next '+'. Returns their count. */
static size_t read_numbers(const char *text, unsigned long numbers[MOST_NUMBERS])
{
    size_t count = 0;
    while (*text && *text != '+' && count < MOST_NUMBERS) {
        char *end = NULL;
        if (isdigit((unsigned char)*text))
            numbers[count++] = strtoul(text, &end, 10);
        text = end ? end : text + 1;
    }
    return count;
}

/* The longer may also give a unit, slot or lane, if that is the first. */
static bool holds_numbers(const unsigned long *longer, size_t count, const unsigned long *shorter,
                          size_t shorter_count)
{
    for (size_t start = 0; start + shorter_count <= count; start++) {
        bool same = true;
        for (size_t i = 0; i < count; i++)
            same &= i >= start && i < start + shorter_count ? longer[i] == shorter[i - start]
                                                            : longer[i] <= 1;
        if (same)
            return true;
    }
    return false;
}

bool cabling_same_port(const char *one, const char *other)
{
    for (; one; one = strchr(one, '+'))
        for (const char *each = other; each; each = strchr(each, '+')) {
            unsigned long a[MOST_NUMBERS];
            unsigned long b[MOST_NUMBERS];
            size_t a_count = read_numbers(one += *one == '+', a);
            size_t b_count = read_numbers(each += *each == '+', b);
            if (a_count && b_count &&
                (holds_numbers(a, a_count, b, b_count) || holds_numbers(b, b_count, a, a_count)))
                return true;
        }
    return false;
}

/* How surely two have each other's places; 0 when they do not. */
static int likeness(const struct inspection *inspection, const struct misplacement *a,
                    const struct misplacement *b)
{
    if (a->expected_leaf != b->found_leaf || b->expected_leaf != a->found_leaf ||
        b->item.swapped_with != FABRIC_NONE)
        return 0;
    bool by_ports = cabling_same_port(a->item.found.port, b->item.expected.port) &&
                    cabling_same_port(b->item.found.port, a->item.expected.port);
    if (!by_ports && a->expected_leaf == b->expected_leaf)
        return 0;
    return 1 + 2 * by_ports +
           (inspection->ports[a->item.port].host == inspection->ports[b->item.port].host);
}

static void take_place_of(struct miscabled_port *item, const struct miscabled_port *other)
{
    item->swapped_with = other->port;
    if (item->reason != REASON_WRONG_RAIL)
        return;
    item->found.rail = other->expected.rail;
    memcpy(item->expected.port, other->found.port, sizeof other->found.port);
}

/* Equal for the two halves of a swap. */
static uint64_t leaves_of(const struct misplacement *each)
{
    return (uint64_t)number_min(each->found_leaf, each->expected_leaf) << 32 |
           (uint64_t)number_max(each->found_leaf, each->expected_leaf);
}

static int compare_leaves(const void *left, const void *right)
{
    const struct misplacement *a = left;
    const struct misplacement *b = right;
    if (leaves_of(a) != leaves_of(b))
        return leaves_of(a) < leaves_of(b) ? -1 : 1;
    return (a->item.port > b->item.port) - (a->item.port < b->item.port);
}

/* A plan that counts ports in another way makes every port an entry, so only those of the same two
 * leaves are compared. */
void cabling_pair_swaps(struct inspection *inspection, size_t first)
{
    struct misplacement *all = inspection->misplaced;
    if (inspection->count > first)
        qsort(all + first, inspection->count - first, sizeof *all, compare_leaves);
    for (int surest = 3; surest > 0; surest--)
        for (size_t a = first; a < inspection->count; a++)
            for (size_t b = a + 1;
                 b < inspection->count && leaves_of(&all[b]) == leaves_of(&all[a]) &&
                 all[a].item.swapped_with == FABRIC_NONE;
                 b++)
                if (likeness(inspection, &all[a], &all[b]) >= surest) {
                    take_place_of(&all[a].item, &all[b].item);
                    take_place_of(&all[b].item, &all[a].item);
                }
    size_t kept = first;
    for (size_t i = first; i < inspection->count; i++)
        if (all[i].stands_alone || all[i].item.swapped_with != FABRIC_NONE) {
            inspection->settled[all[i].item.port] = true;
            all[kept++] = all[i];
        }
    inspection->count = kept;
}
