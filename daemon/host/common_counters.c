#include "host/common_counters.h"

#include <math.h>

#include "base/wire_values.h"

static double bytes_by(const json_t *counters, const struct byte_counters *which, int way)
{
    double sum = 0;
    for (int part = 0; part < 2 && which->names[way][part]; part++) {
        const char *name = which->names[way][part];
        double value = wire_number_or_nan(counters, name);
        sum += value == UINT32_MAX && counter_is_saturated(name, UINT32_MAX) ? NAN : value;
    }
    return sum * which->unit;
}

static void read_bytes(const json_t *counters, double bytes[2])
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

struct common_counters common_counters_from_json(const json_t *counters)
{
    struct common_counters common;
    bool stuck[COUNTER_KIND_COUNT] = {0};
    read_bytes(counters, common.bytes);
    for (int kind = 0; kind < COUNTER_KIND_COUNT; kind++)
        common.counts[kind] = NAN;
    const char *name;
    const json_t *value;
    json_object_foreach ((json_t *)counters, name, value) {
        enum counter_kind kind = counter_kind_of(name);
        double so_far = fmax(common.counts[kind], 0);
        double count = fmax(json_number_value(value), 0);
        stuck[kind] |= !json_is_number(value);
        /* Every counter of flaps counts every flap. */
        common.counts[kind] = kind == COUNTER_FLAP ? fmax(so_far, count) : so_far + count;
    }
    for (int kind = 0; kind < COUNTER_KIND_COUNT; kind++)
        if (kind == COUNTER_OTHER || (stuck[kind] && common.counts[kind] == 0))
            common.counts[kind] = NAN;
    return common;
}

static void put(json_t *json, const char *name, double count)
{
    bool fits = count >= 0 && count < (double)INT64_MAX;
    json_object_set_new(json, name, fits ? json_integer((json_int_t)count) : json_null());
}

json_t *common_counters_to_json(const struct common_counters *common)
{
    json_t *json = json_object();
    put(json, "bytes_sent", common->bytes[0]);
    put(json, "bytes_received", common->bytes[1]);
    for (int kind = COUNTER_OTHER + 1; kind < COUNTER_KIND_COUNT; kind++)
        put(json, counter_kind_name(kind), common->counts[kind]);
    put(json, "pause", common->counts[COUNTER_PAUSE_SENT] + common->counts[COUNTER_PAUSE_RECEIVED]);
    return json;
}
