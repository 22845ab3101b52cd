/* Quantities as people type and read them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define UNITS_WHY_BYTES 224
#define UNITS_TEXT_BYTES 32

/* A plain number is always in the unit named here. */
enum unit {
    UNIT_COUNT,      /* "12", "1e6", "0x8001" */
    UNIT_RATIO,      /* "0.9", "90%" */
    UNIT_BYTES,      /* "64KiB", "64k" (binary); "64kB" could be either, and is refused */
    UNIT_BITS_PER_S, /* "100 Gb/s", "100Gbit", "100G" (decimal), "12.5 GB/s" */
    UNIT_SECONDS,    /* "500ms", "2 min", "1h", "30d" */
    UNIT_NS,         /* the same words */
};

/* Spaces around the text and before its unit are ignored. The value is finite, but may be negative.
 * On failure `why` is a clause that quotes the text, such as `"64kB" could mean ...`. */
bool units_parse(const char *text, enum unit unit, double *value, char why[UNITS_WHY_BYTES]);

/* The same for a whole number from `min` to `max`. */
bool units_parse_integer(const char *text, enum unit unit, int64_t min, int64_t max, int64_t *value,
                         char why[UNITS_WHY_BYTES]);

/* Says that the time `text` could be in minutes or in months. Returns false. */
bool units_refuse_months(const char *text, char why[UNITS_WHY_BYTES]);

/* true, yes, on or 1, and their opposites, in any letter case. */
bool units_parse_bool(const char *text, bool *value);

/* An RFC 3339 time, or a date alone (UTC), as milliseconds since 1970. */
bool units_parse_time(const char *text, int64_t *wall_ms);

/* For people, to about four digits: "64 KiB", "15.78 Mbit/s", "1.25 us". Returns `out`. */
const char *units_format(double value, enum unit unit, char out[UNITS_TEXT_BYTES]);
