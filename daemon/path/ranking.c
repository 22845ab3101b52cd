#include "path/ranking.h"

#include <stdlib.h>

#include "base/text.h"
#include "host/port_list.h"
#include "rdma/pci.h"

static int compare_sureness(const void *left, const void *right)
{
    const struct scored_pair *a = &((const struct ranked *)left)->pair;
    const struct scored_pair *b = &((const struct ranked *)right)->pair;
    return score_is_better(b, a) - score_is_better(a, b);
}

static bool shares_port(const struct scored_pair *a, const struct scored_pair *b)
{
    return a->ports[0] == b->ports[0] || a->ports[1] == b->ports[1];
}

static bool shares_card(const struct scored_pair *a, const struct scored_pair *b)
{
    return pci_same_slot(a->ports[0]->pci, b->ports[0]->pci) &&
           pci_same_slot(a->ports[1]->pci, b->ports[1]->pci);
}

/* The surest pairs take their ports first. Returns the number of `matched`. */
static size_t match(struct ranked *items, size_t count, struct ranked *matched[PORT_LIST_MAX_PORTS])
{
    size_t matches = 0;
    qsort(items, count, sizeof *items, compare_sureness);
    for (struct ranked *item = items; item < items + count && matches < PORT_LIST_MAX_PORTS;
         item++) {
        item->counterparts = true;
        for (size_t i = 0; i < matches && item->counterparts; i++)
            item->counterparts = !shares_port(&item->pair, &matched[i]->pair);
        if (item->counterparts)
            matched[matches++] = item;
    }
    return matches;
}

/* Virtual functions add no wire, and a bridge counts as one port. */
static void compare_with_others(struct ranked *item, struct ranked *const *matched, size_t matches)
{
    const struct scored_pair *own = &item->pair;
    int on_card = 0;
    int alike = 0;
    for (size_t i = 0; i < matches; i++) {
        const struct scored_pair *other = &matched[i]->pair;
        if (other->ports[0]->fabric != own->ports[0]->fabric || other->ports[0]->virtual_function ||
            other->ports[1]->virtual_function)
            continue;
        on_card += shares_card(own, other);
        alike += other->reach == own->reach && score_bits_per_s(other) == score_bits_per_s(own);
    }
    item->crowded =
        own->ports[0]->fabric == FABRIC_INFINIBAND && on_card > NVSWITCH_PORTS_OF_OTHER_CARDS;
    item->kind_bits_per_s = (double)score_bits_per_s(own) * (item->crowded || !alike ? 1 : alike);
}

static int compare_worth(const void *left, const void *right)
{
    const struct ranked *items[] = {left, right};
    double keys[2][6];
    for (int i = 0; i < 2; i++) {
        const struct ranked *item = items[i];
        keys[i][0] = item->pair.reach > REACH_LINK_LOCAL;
        keys[i][1] = score_is_configured(&item->pair);
        keys[i][2] = item->counterparts;
        keys[i][3] = item->kind_bits_per_s;
        keys[i][4] = item->counterparts ? (double)score_bits_per_s(&item->pair) : 0;
        keys[i][5] = !item->crowded;
    }
    for (size_t k = 0; k < ARRAY_LENGTH(keys[0]); k++)
        if (keys[0][k] != keys[1][k])
            return keys[0][k] > keys[1][k] ? -1 : 1;
    return compare_sureness(left, right);
}

/* InfiniBand fabrics may be cabled in any order, and a bridge was never a real choice. */
static bool may_stand_in(const struct ranked *item, const struct ranked *best)
{
    enum fabric fabric = best->pair.ports[0]->fabric;
    return best->crowded || (item->pair.ports[0]->fabric == fabric &&
                             (fabric == FABRIC_INFINIBAND ||
                              score_bits_per_s(&item->pair) >= score_bits_per_s(&best->pair)));
}

size_t ranking_choose(struct ranked *items, size_t count, size_t wanted)
{
    if (count == 0)
        return 0;
    struct ranked *matched[PORT_LIST_MAX_PORTS];
    size_t matches = match(items, count, matched);
    for (size_t i = 0; i < matches; i++)
        compare_with_others(matched[i], matched, matches);
    qsort(items, count, sizeof *items, compare_worth);

    /* A card that may be an NVSwitch bridge must not fill the whole list. */
    size_t chosen = 0;
    for (size_t i = 0; i < count && chosen < wanted; i++) {
        int on_card = 0;
        for (size_t j = 0; j < chosen; j++)
            on_card += items[j].crowded && shares_card(&items[j].pair, &items[i].pair);
        if (on_card < NVSWITCH_PORTS_OF_OTHER_CARDS && may_stand_in(&items[i], &items[0]))
            items[chosen++] = items[i];
    }
    return chosen;
}
