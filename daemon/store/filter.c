/* Which tests a list asks for. */
#include <ctype.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/nearest.h"
#include "base/text.h"
#include "base/units.h"
#include "store/internal.h"

/* Files hold positions in these two lists, so their order is part of the schema. */
static const char *const states[] = {"queued", "connecting", "running", "completed",
                                     "failed", "cancelled",  NULL};
static const char *const verdicts[] = {"pass", "fail", "inconclusive", NULL};

#define VERDICT_SLOTS ((int)ARRAY_LENGTH(verdicts))

_Static_assert(ARRAY_LENGTH(states) * ARRAY_LENGTH(verdicts) == OUTCOME_COUNT, "one for each pair");

/* That of the closing NULL for any other name. */
static int index_of(const char *name, const char *const *names)
{
    int index = 0;
    while (names[index] && !(name && strcasecmp(name, names[index]) == 0))
        index++;
    return index;
}

int outcome_of(const char *state, const char *verdict)
{
    return index_of(state, states) * VERDICT_SLOTS + index_of(verdict, verdicts);
}

bool outcome_matches(int outcome, const char *state, const char *verdict)
{
    return (!*state || outcome / VERDICT_SLOTS == index_of(state, states)) &&
           (!*verdict || outcome % VERDICT_SLOTS == index_of(verdict, verdicts));
}

bool filter_refuse(const char *name, const char *value, const char *allowed,
                   struct problem *problem)
{
    problem_set(problem, 400, "invalid_parameter", "%s: \"%.100s\" is not allowed; it takes %s.",
                name, value, allowed);
    text_copy(problem->given, sizeof problem->given, value);
    text_copy(problem->allowed, sizeof problem->allowed, allowed);
    return false;
}

static void join(const char *const *names, char *out, size_t size)
{
    text_copy(out, size, *names);
    for (names++; *names; names++)
        text_append(out, size, "%s%s", names[1] ? ", " : " or ", *names);
}

static bool refuse_name(const char *name, struct problem *problem)
{
    static const char *const names[] = {"peer",  "state", "verdict", "label", "since",
                                        "until", "limit", "cursor",  NULL};
    const char *meant = nearest_name(name, names);
    problem_set(problem, 400, "invalid_parameter", "%.100s: there is no such parameter%s%s.", name,
                meant ? "; the nearest is " : "", meant ? meant : "");
    text_copy(problem->given, sizeof problem->given, name);
    join(names, problem->allowed, sizeof problem->allowed);
    return false;
}

static bool read_text(const char *value, char *out, size_t size)
{
    text_copy(out, size, value);
    return strlen(value) < size;
}

static bool read_trimmed(const char *value, char *out, size_t size)
{
    bool fits = read_text(value + strspn(value, " \t"), out, size);
    for (size_t length = strlen(out); length > 0 && isspace((unsigned char)out[length - 1]);)
        out[--length] = '\0';
    return fits;
}

static bool set_choice(const char *name, const char *value, const char *const *names, char *out,
                       size_t size, struct problem *problem)
{
    char allowed[sizeof problem->allowed];
    join(names, allowed, sizeof allowed);
    return (read_trimmed(value, out, size) && names[index_of(out, names)]) ||
           filter_refuse(name, value, allowed, problem);
}

/* An age needs its unit: a plain number could as well be seconds since 1970. */
static bool read_time(const char *value, int64_t *wall_ms)
{
    char why[UNITS_WHY_BYTES];
    double age_s = 0;
    if (!units_parse_time(value, wall_ms)) {
        if (units_parse(value, UNIT_COUNT, &age_s, why) ||
            !units_parse(value, UNIT_SECONDS, &age_s, why) || age_s < 0)
            return false;
        *wall_ms = clock_wall_ms() - (int64_t)(MIN(age_s, 1e12) * 1000);
    }
    *wall_ms = MAX(*wall_ms, 1); /* 0 means that none was given */
    return true;
}

bool store_filter_set(struct store_filter *filter, const char *name, const char *value,
                      struct problem *problem)
{
    char why[UNITS_WHY_BYTES];
    value = value ? value : "";
    if (strcmp(name, "peer") == 0)
        return read_trimmed(value, filter->peer, sizeof filter->peer) ||
               filter_refuse(name, value, "a host's name or address", problem);
    if (strcmp(name, "label") == 0 && filter->label[0])
        return filter_refuse(name, value, "one label at a time", problem);
    if (strcmp(name, "label") == 0)
        return read_text(value, filter->label, sizeof filter->label) ||
               filter_refuse(name, value, "a label's name, or name=value", problem);
    if (strcmp(name, "state") == 0)
        return set_choice(name, value, states, filter->state, sizeof filter->state, problem);
    if (strcmp(name, "verdict") == 0)
        return set_choice(name, value, verdicts, filter->verdict, sizeof filter->verdict, problem);
    if (strcmp(name, "since") == 0 || strcmp(name, "until") == 0)
        return read_time(value, *name == 's' ? &filter->since_ms : &filter->until_ms) ||
               filter_refuse(name, value,
                             "a time such as 2026-01-31T12:00:00Z, or an age such as 2h", problem);
    if (strcmp(name, "limit") == 0) {
        char allowed[32];
        text_format(allowed, sizeof allowed, "1 to %d", STORE_MAX_PAGE);
        return units_parse_integer(value, UNIT_COUNT, 1, STORE_MAX_PAGE, &filter->limit, why) ||
               filter_refuse(name, value, allowed, problem);
    }
    if (strcmp(name, "cursor") == 0)
        return units_parse_integer(value, UNIT_COUNT, 1, INT64_MAX, &filter->cursor, why) ||
               filter_refuse(name, value, "the next_cursor of an earlier page", problem);
    return refuse_name(name, problem);
}
