/* Typed query parameters. Each leaves `value` alone when the parameter is absent, and returns false
 * and a 400 when it is bad. */
#pragma once

#include "base/units.h"
#include "http/exchange.h"

bool parameter_number(const struct exchange *exchange, const char *name, enum unit unit, double min,
                      double max, double *value, struct problem *problem);
bool parameter_count(const struct exchange *exchange, const char *name, int64_t min, int64_t max,
                     int64_t *value, struct problem *problem);
bool parameter_bool(const struct exchange *exchange, const char *name, bool *value,
                    struct problem *problem);

/* `why` is a clause. Returns false. */
bool parameter_refuse(struct problem *problem, const char *name, const char *why, ...)
    __attribute__((format(printf, 3, 4)));
