/* Gathers what one side's engine measured in a run. */
#pragma once

#include "result/readings.h"

/* After engine_settle or engine_halt, into a zeroed `report`. False when out of memory. */
bool report_run(struct engine *engine, struct run_report *report);
