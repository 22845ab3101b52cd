/* What one side's engine measured in a run, as the peer protocol carries it:
 * {"ends": [active, passive]}, each null or {lanes, labels, latency}. */
#pragma once

#include <jansson.h>

#include "engine/engine.h"

/* After engine_settle or engine_halt. A new reference. */
json_t *report_run(struct engine *engine);
