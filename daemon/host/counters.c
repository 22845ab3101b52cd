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

/* Under common names. */

static double bytes_by(const struct counters *counters, const struct byte_counters *which, int way)
{
    double sum = 0;
    for (int part = 0; part < 2 && which->names[way][part]; part++) {
        const char *name = which->names[way][part];
        double value = counter_figure(counters_find(counters, name));
        sum += value == UINT32_MAX && counter_is_saturated(name, UINT32_MAX) ? NAN : value;
    }
    return sum * which->unit;
}

static void read_bytes(const struct counters *counters, double bytes[2])
{
    const struct byte_counters *which;
    for (size_t i = 0; (which = counter_table_bytes(i)); i++) {
        for (int way = 0; way < 2; way++)
            bytes[way] = bytes_by(counters, which, way);
        if (!isnan(bytes[0] + bytes[1]))
            return;
    }
    bytes[0] = bytes[1] = NAN;
}

struct common_counters common_counters_of(const struct counters *counters)
{
    struct common_counters common;
    bool stuck[COUNTER_KIND_COUNT] = {0};
    read_bytes(counters, common.bytes);
    for (int kind = 0; kind < COUNTER_KIND_COUNT; kind++)
        common.counts[kind] = NAN;
    for (size_t i = 0; i < counters->count; i++) {
        enum counter_kind kind = counter_kind_of(counters->items[i].name);
        double so_far = fmax(common.counts[kind], 0);
        double count = (double)counters->items[i].value;
        stuck[kind] |= isnan(counter_figure(&counters->items[i]));
        /* Every counter of flaps counts every flap. */
        common.counts[kind] = kind == COUNTER_FLAP ? fmax(so_far, count) : so_far + count;
    }
    for (int kind = 0; kind < COUNTER_KIND_COUNT; kind++)
        if (kind == COUNTER_OTHER || (stuck[kind] && common.counts[kind] == 0))
            common.counts[kind] = NAN;
    return common;
}

const char *common_counters_at(const struct common_counters *common, size_t index, double *count)
{
    enum {
        BYTES = 2,
        KINDS = COUNTER_KIND_COUNT - 1
    };
    static const char *const byte_names[BYTES] = {"bytes_sent", "bytes_received"};
    if (index < BYTES) {
        *count = common->bytes[index];
        return byte_names[index];
    }
    if (index < BYTES + KINDS) {
        *count = common->counts[index - BYTES + 1];
        return counter_kind_name(index - BYTES + 1);
    }
    *count = common->counts[COUNTER_PAUSE_SENT] + common->counts[COUNTER_PAUSE_RECEIVED];
    return index == BYTES + KINDS ? "pause" : NULL;
}

json_t *common_counters_to_json(const struct common_counters *common)
{
    json_t *json = json_object();
    const char *name;
    double count;
    for (size_t i = 0; (name = common_counters_at(common, i, &count)); i++) {
        bool fits = count >= 0 && count < (double)INT64_MAX;
        json_object_set_new(json, name, fits ? json_integer((json_int_t)count) : json_null());
    }
    return json;
}
