#include "http/parameter.h"

#include "base/text.h"

bool parameter_refuse(struct problem *problem, const char *name, const char *why, ...)
{
    char clause[sizeof problem->detail - 64];
    va_list args;
    va_start(args, why);
    text_vformat(clause, sizeof clause, why, args);
    va_end(args);
    return problem_set(problem, 400, "invalid_parameter", "%s: %s.", name, clause);
}

bool parameter_number(const struct exchange *exchange, const char *name, enum unit unit, double min,
                      double max, double *value, struct problem *problem)
{
    const char *text = exchange_parameter(exchange, name);
    char why[UNITS_WHY_BYTES];
    char bounds[2][UNITS_TEXT_BYTES];
    if (!text)
        return true;
    if (!units_parse(text, unit, value, why))
        return parameter_refuse(problem, name, "%s", why);
    return (*value >= min && *value <= max) ||
           parameter_refuse(problem, name, "\"%.100s\" is not from %s to %s", text,
                            units_format(min, unit, bounds[0]), units_format(max, unit, bounds[1]));
}

bool parameter_count(const struct exchange *exchange, const char *name, int64_t min, int64_t max,
                     int64_t *value, struct problem *problem)
{
    const char *text = exchange_parameter(exchange, name);
    char why[UNITS_WHY_BYTES];
    return !text || units_parse_integer(text, UNIT_COUNT, min, max, value, why) ||
           parameter_refuse(problem, name, "%s", why);
}

bool parameter_bool(const struct exchange *exchange, const char *name, bool *value,
                    struct problem *problem)
{
    const char *text = exchange_parameter(exchange, name);
    return !text || units_parse_bool(text, value) ||
           parameter_refuse(problem, name, "\"%.100s\" is neither true nor false", text);
}
