#include "host/counters.h"

#include <stdlib.h>
#include <string.h>

struct counter *counters_find(const struct counters *counters, const char *name)
{
    for (size_t i = 0; i < counters->count; i++)
        if (strcmp(counters->items[i].name, name) == 0)
            return &counters->items[i];
    return NULL;
}

void counters_add(struct counters *counters, const struct counter *counter)
{
    if (counters_find(counters, counter->name))
        return;
    struct counter *grown = reallocarray(counters->items, counters->count + 1, sizeof *grown);
    if (!grown)
        return;
    counters->items = grown;
    grown[counters->count++] = *counter;
}

void counters_free(struct counters *counters)
{
    free(counters->items);
    *counters = (struct counters){0};
}

static uint64_t rise(uint64_t before, uint64_t after)
{
    if (after >= before)
        return after - before;
    /* From the top half of 32 bits it wrapped. From anywhere else somebody cleared it. */
    bool wrapped = before > INT32_MAX && before <= UINT32_MAX && after <= INT32_MAX;
    return wrapped ? (uint32_t)(after - before) : after;
}

struct counters counters_delta(const struct counters *before, const struct counters *after)
{
    struct counters delta = {0};
    for (size_t i = 0; i < after->count; i++) {
        struct counter change = after->items[i];
        const struct counter *then = counters_find(before, change.name);
        if (!then)
            continue;
        change.value = rise(then->value, change.value);
        counters_add(&delta, &change);
    }
    return delta;
}

bool counters_sum_bytes(const struct counters *counters, const struct byte_counters *which,
                        uint64_t bytes[2])
{
    uint64_t sums[2] = {0};
    for (int way = 0; way < 2; way++) {
        for (int part = 0; part < 2 && which->names[way][part]; part++) {
            const struct counter *counter = counters_find(counters, which->names[way][part]);
            if (!counter || counter->saturated)
                return false;
            sums[way] += counter->value * which->unit;
        }
    }
    memcpy(bytes, sums, sizeof sums);
    return true;
}

const struct byte_counters *counters_find_bytes(const struct counters *counters, uint64_t bytes[2])
{
    const struct byte_counters *which;
    for (size_t i = 0; (which = counter_table_bytes(i)); i++)
        if (counters_sum_bytes(counters, which, bytes))
            break;
    return which;
}
