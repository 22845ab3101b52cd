/* How much of this host's memory a plan will take, worked out before any is allocated. */
#pragma once

#include "engine/plan.h"
#include "memory/reservation.h"

/* For all of this host's ends. Drivers differ, so it errs on the high side. Blocks. */
struct memory_need footprint_of(const struct plan *plan);

/* Its parts: workers that use memory of this kind, and one registered buffer. */
struct memory_need footprint_of_threads(unsigned threads, enum memory_kind kind);
void footprint_add_buffer(struct memory_need *need, enum memory_kind kind, size_t bytes);
