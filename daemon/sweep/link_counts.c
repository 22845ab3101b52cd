#include "sweep/link_counts.h"

#include <stdlib.h>

/* A cell is 0, or holds the two ports and the count, each in this many bits. */
#define BITS 21
#define COUNT_MASK ((UINT64_C(1) << BITS) - 1)

bool link_counts_init(struct link_counts *counts, size_t capacity)
{
    size_t size = capacity + capacity / 2 + 1;
    uint64_t *cells = calloc(size, sizeof *cells);
    if (cells)
        *counts = (struct link_counts){cells, size, capacity};
    return cells != NULL;
}

void link_counts_free(struct link_counts *counts)
{
    free(counts->cells);
    *counts = (struct link_counts){0};
}

static uint64_t key_of(const uint32_t ends[2])
{
    return ((uint64_t)(ends[0] + 1) << BITS | ends[1]) << BITS;
}

/* The link's cell, or the empty one where it belongs. */
static uint64_t *cell_of(const struct link_counts *counts, uint64_t key)
{
    uint64_t state = key;
    size_t at = number_random(&state) % counts->size;
    while (counts->cells[at] && (counts->cells[at] & ~COUNT_MASK) != key)
        at = (at + 1) % counts->size;
    return &counts->cells[at];
}

bool link_counts_add(struct link_counts *counts, const uint32_t ends[2], uint32_t most)
{
    uint64_t *cell = counts->size ? cell_of(counts, key_of(ends)) : NULL;
    if (!cell || (!*cell && counts->room == 0) || (*cell & COUNT_MASK) >= most)
        return false;
    counts->room -= !*cell;
    *cell = (*cell | key_of(ends)) + 1;
    return true;
}

bool link_counts_take(struct link_counts *counts, const uint32_t ends[2])
{
    uint64_t *cell = counts->size ? cell_of(counts, key_of(ends)) : NULL;
    if (!cell || !(*cell & COUNT_MASK))
        return false;
    (*cell)--;
    return true;
}
