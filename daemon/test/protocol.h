/* The JSON forms of what the two sides of a test tell each other. Every `_to_json` returns a new
 * reference. Readers take whatever a peer sent, and what is missing reads as 0. */
#pragma once

#include <jansson.h>

#include "base/wire_values.h"
#include "engine/engine.h"
#include "rdma/path_probe.h"

/* A new object with that one member of `object`. */
json_t *wire_pick(const json_t *object, const char *key);

/* All 64 bits, as text, since JSON has no unsigned integers. */
json_t *wire_bits_to_json(uint64_t bits);
uint64_t wire_bits(const json_t *object, const char *key);

json_t *wire_probe_to_json(const struct path_probe_address *address);
struct path_probe_address wire_probe(const json_t *json);

json_t *wire_address_to_json(const struct engine_address *address);

/* Release `address` with wire_address_free, after a failure too. */
bool wire_address(const json_t *json, struct engine_address *address);
void wire_address_free(struct engine_address *address);
