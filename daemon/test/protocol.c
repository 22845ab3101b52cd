#include "test/protocol.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

json_t *wire_pick(const json_t *object, const char *key)
{
    return json_pack("{s:O?}", key, json_object_get(object, key));
}

json_t *wire_bits_to_json(uint64_t bits)
{
    return json_sprintf("%" PRIx64, bits);
}

uint64_t wire_bits(const json_t *object, const char *key)
{
    return strtoull(wire_text(object, key), NULL, 16);
}

json_t *wire_probe_to_json(const struct path_probe_address *address)
{
    return json_pack("{s:I, s:I, s:o}", "qpn", (json_int_t)address->qpn, "rkey",
                     (json_int_t)address->rkey, "base", wire_bits_to_json(address->base));
}

struct path_probe_address wire_probe(const json_t *json)
{
    return (struct path_probe_address){(uint32_t)wire_integer(json, "qpn"),
                                       (uint32_t)wire_integer(json, "rkey"),
                                       wire_bits(json, "base")};
}

static json_t *numbers_to_json(const uint32_t *numbers, size_t count)
{
    json_t *array = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(array, json_integer(numbers[i]));
    return array;
}

static json_t *end_to_json(const struct flow_address *end)
{
    return json_pack("{s:o, s:o, s:o}", "base", wire_bits_to_json(end->base), "rkeys",
                     numbers_to_json(end->rkeys, end->rkey_count), "qpns",
                     numbers_to_json(end->qpns, end->qpn_count));
}

json_t *wire_address_to_json(const struct engine_address *address)
{
    return json_pack("{s:[o, o], s:i}", "ends", end_to_json(&address->ends[END_ACTIVE]),
                     end_to_json(&address->ends[END_PASSIVE]), "port", address->port);
}

static uint32_t *read_numbers(const json_t *array, size_t *count)
{
    *count = json_array_size(array);
    uint32_t *numbers = calloc(*count + 1, sizeof *numbers);
    for (size_t i = 0; numbers && i < *count; i++)
        numbers[i] = (uint32_t)json_integer_value(json_array_get(array, i));
    return numbers;
}

bool wire_address(const json_t *json, struct engine_address *address)
{
    bool complete = true;
    address->port = (int)wire_integer(json, "port");
    for (int i = END_ACTIVE; i <= END_PASSIVE; i++) {
        const json_t *item = json_array_get(json_object_get(json, "ends"), i);
        struct flow_address *end = &address->ends[i];
        end->base = wire_bits(item, "base");
        end->rkeys = read_numbers(json_object_get(item, "rkeys"), &end->rkey_count);
        end->qpns = read_numbers(json_object_get(item, "qpns"), &end->qpn_count);
        complete = complete && end->rkeys && end->qpns;
    }
    return complete;
}

void wire_address_free(struct engine_address *address)
{
    for (int i = END_ACTIVE; i <= END_PASSIVE; i++) {
        free(address->ends[i].rkeys);
        free(address->ends[i].qpns);
    }
}
