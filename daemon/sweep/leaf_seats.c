#include "sweep/leaf_seats.h"

#include <stdlib.h>

#include "localize/fabric_map.h"

#define SWAPS_PER_PAIR 8

static bool share_leaf(const struct leaf_seats *seats, uint32_t one, uint32_t other)
{
    return seats->leaves[one] == seats->leaves[other] && seats->leaves[one] != FABRIC_NONE;
}

static uint32_t end_of_leaf(const struct leaf_seats *seats, uint32_t first)
{
    uint32_t end = first + 1;
    while (end < seats->count && share_leaf(seats, first, end))
        end++;
    return end;
}

struct seated {
    uint32_t leaf;
    uint32_t seat;
    uint32_t host;
};

static int compare_seated(const void *left, const void *right)
{
    const struct seated *a = left;
    const struct seated *b = right;
    return a->leaf != b->leaf ? (a->leaf > b->leaf) - (a->leaf < b->leaf)
                              : (a->seat > b->seat) - (a->seat < b->seat);
}

bool leaf_seats_arrange(struct leaf_seats *seats, uint32_t *order, uint32_t count,
                        const uint32_t *leaf_of_host)
{
    *seats = (struct leaf_seats){count, .leaves = calloc(count, sizeof *seats->leaves)};
    struct seated *sorted = seats->leaves ? calloc(count, sizeof *sorted) : NULL;
    if (!sorted)
        return false;
    for (uint32_t seat = 0; seat < count; seat++)
        sorted[seat] = (struct seated){leaf_of_host ? leaf_of_host[order[seat]] : FABRIC_NONE, seat,
                                       order[seat]};
    qsort(sorted, count, sizeof *sorted, compare_seated);
    for (uint32_t seat = 0; seat < count; seat++) {
        order[seat] = sorted[seat].host;
        seats->leaves[seat] = sorted[seat].leaf;
    }
    free(sorted);
    for (uint32_t first = 0, size = 0; first < count; first += size) {
        size = end_of_leaf(seats, first) - first;
        seats->largest = (uint32_t)number_max(seats->largest, size);
        if (size > 1)
            seats->within_rounds = (uint32_t)number_max(seats->within_rounds, 1 + size % 2);
    }
    return true;
}

/* The second round is for the odd one out of each leaf. */
size_t leaf_seats_within(const struct leaf_seats *seats, uint32_t round, struct pair *pairs)
{
    size_t count = 0;
    for (uint32_t first = 0, end = 0; first < seats->count; first = end) {
        end = end_of_leaf(seats, first);
        for (uint32_t seat = first; round == 0 && seat + 1 < end; seat += 2)
            pairs[count++] = (struct pair){{seat, seat + 1}};
        if (round == 1 && end - first > 1 && (end - first) % 2)
            pairs[count++] = (struct pair){{end - 1, first}};
    }
    return count;
}

/* Seats that are a leaf's length apart are on different leaves. But then a leaf would meet only one
 * or two others, and carry no more than they do; so partners are swapped at random. */
size_t leaf_seats_across(const struct leaf_seats *seats, uint32_t round, struct pair *pairs)
{
    uint32_t apart = (uint32_t)number_max(seats->largest, (seats->count + 1) / 2);
    uint32_t count = seats->count - apart;
    /* The odd one out changes too, where the turn keeps leaves apart. */
    uint32_t turn = 2 * seats->largest < seats->count ? round : 0;
    for (uint32_t i = 0; i < count; i++)
        pairs[i] = (struct pair){{(i + turn) % seats->count, (i + turn + apart) % seats->count}};
    uint64_t random = round;
    for (uint32_t i = 0; i < SWAPS_PER_PAIR * count; i++) {
        uint32_t *one = pairs[i % count].ends;
        uint32_t *other = pairs[number_random(&random) % count].ends;
        uint32_t end = number_random(&random) % 2;
        if (one == other || share_leaf(seats, one[0], other[end]) ||
            share_leaf(seats, one[1], other[!end]))
            continue;
        uint32_t swapped = one[1];
        one[1] = other[end];
        other[end] = swapped;
    }
    return count;
}
