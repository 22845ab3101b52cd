/* The hosts of `rdmabench run`, as its client tells them to its daemons. */
#pragma once

#include <jansson.h>

#include "base/members.h"

/* From [{"name": ..., "address": ...}, ...], where a host that did not start has a "failure" in
 * place of its address. NULL when that is empty or malformed, or memory ran out. */
const struct members *members_from_json(const json_t *hosts);
