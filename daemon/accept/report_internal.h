/* What the report's files share. Every json_t is lent, and may be NULL or lack any member. */
#pragma once

#include <jansson.h>
#include <math.h>

#include "accept/report_markup.h"
#include "base/units.h"

#define REPORT_NONE "–"

#define FOR_EACH_ITEM(item, object, key)                                                           \
    for (size_t item##_at = 0;                                                                     \
         ((item) = json_array_get(json_object_get(object, key), item##_at)) != NULL; item##_at++)

static inline const char *text_or(const json_t *object, const char *key, const char *otherwise)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : otherwise;
}

static inline const char *text_of(const json_t *object, const char *key)
{
    return text_or(object, key, REPORT_NONE);
}

static inline bool text_is(const json_t *object, const char *key, const char *text)
{
    return strcmp(text_or(object, key, ""), text) == 0;
}

/* NAN for what was not measured. */
static inline double number_of(const json_t *object, const char *key)
{
    const json_t *number = json_object_get(object, key);
    return json_is_number(number) ? json_number_value(number) : NAN;
}

static inline size_t length_of(const json_t *object, const char *key)
{
    return json_array_size(json_object_get(object, key));
}

/* report_terms.c: the words that both forms use. They are plain text. */

struct phrase {
    char text[96];
};

/* These four give a dash for NAN. */
struct phrase report_quantity(double value, enum unit unit);
struct phrase report_duration(double seconds); /* "8 h 7 min" */
struct phrase report_count(double value);      /* "8,192" */
struct phrase report_plain(double value);      /* about four digits, with no exponent */

/* The unit of a column or a map, whose figures are about `typical`. */
struct common_unit {
    const char *name;
    double size;
};
struct common_unit report_common_unit(double typical, enum unit unit);

struct phrase report_plural(double count, const char *noun);
struct phrase report_time(const json_t *object, const char *key);
struct phrase report_words(const char *code); /* "narrow_pcie" is "narrow PCIe" */
const char *report_stage_title(const char *name);

bool report_has_ended(const json_t *acceptance);

/* What the whole run comes to: "pass" only if it completed and passed, else "fail", "inconclusive",
 * "cancelled", "not finished" or "plan only". */
const char *report_outcome(const json_t *acceptance);

/* Its verdict, or else "skipped", "running", "cancelled", "not run" or the like. */
const char *report_stage_outcome(const json_t *acceptance, const json_t *stage);

/* A port's or an endpoint's name, less its host: "mlx5_0:1", or "rail 3" for a missing one. */
struct phrase report_port_name(const json_t *port);

/* Such as "Port node3 mlx5_0:1, sending: below median". */
void report_put_suspect(struct markup *out, const json_t *suspect);

/* Whether the suspect is this port of `host`, or holds it. The ports that only met a fault in the
 * fabric are not blamed. */
bool report_blames(const json_t *suspect, const json_t *host, const json_t *port);

/* The page's parts, in the files of their names. */

void report_put_verdict(struct markup *out, const char *verdict);
void report_put_suspects(struct markup *out, const json_t *acceptance);
void report_put_limits(struct markup *out, const json_t *acceptance);
void report_put_run(struct markup *out, const json_t *acceptance);
void report_put_maps(struct markup *out, const json_t *acceptance);
void report_put_timeline(struct markup *out, const json_t *acceptance);
void report_put_counters(struct markup *out, const json_t *acceptance);
void report_put_ports(struct markup *out, const json_t *acceptance);
