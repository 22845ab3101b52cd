/* The four step functions, each specialised for a plan, and their counterparts for TCP. */
#pragma once

#include "engine/lane.h"

const struct lane_ops *source_ops(const struct plan *plan);
const struct lane_ops *sink_ops(const struct plan *plan);
const struct lane_ops *ping_ops(const struct plan *plan);
const struct lane_ops *echo_ops(const struct plan *plan);
const struct lane_ops *tcp_step_ops(const struct plan *plan, enum end end);
