#include "base/units.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "base/text.h"

#define DIGITS "0123456789"
#define LONGEST_TEXT 64

/* A number and the word after it. */
struct quantity {
    const char *text; /* the whole, for messages */
    double number;
    const char *suffix;
    char *why;
};

static bool is_one_of(const char *word, const char *const *words)
{
    for (; *words; words++)
        if (strcasecmp(word, *words) == 0)
            return true;
    return false;
}

#define IS_ONE_OF(word, ...) is_one_of(word, (const char *const[]){__VA_ARGS__, NULL})

/* Copies `text` without the space around it. Pasted text often has no-break spaces. */
static bool trim(const char *text, char out[LONGEST_TEXT])
{
    size_t length = 0;
    size_t kept = 0;
    for (; *text; text++) {
        bool no_break = strncmp(text, "\xc2\xa0", 2) == 0;
        bool space = no_break || isspace((unsigned char)*text);
        text += no_break;
        if (space && (length == 0 || length > kept))
            continue;
        if (length == LONGEST_TEXT - 1)
            return false;
        out[length++] = (char)(space ? ' ' : *text);
        kept = space ? kept : length;
    }
    out[kept] = '\0';
    return true;
}

/* strtod alone would also take "nan", "inf" and hexadecimal fractions. */
static const char *read_number(const char *text, double *number)
{
    const char *digits = text + (*text == '-' || *text == '+');
    if (!isdigit((unsigned char)digits[*digits == '.']))
        return NULL;
    char *end = NULL;
    *number = strtod(text, &end) + 0.0; /* which turns -0 into 0 */
    if (strncasecmp(digits, "0x", 2) == 0 && (*end || strpbrk(digits, ".pP")))
        return NULL;
    return end + (*end == ' ');
}

/* 1 for k, 2 for M and so on; 0 for any other letter. */
static int prefix_power(char letter)
{
    static const char prefixes[] = "kmgt";
    const char *found = letter ? strchr(prefixes, tolower((unsigned char)letter)) : NULL;
    return found ? (int)(found - prefixes) + 1 : 0;
}

static bool unknown_unit(const struct quantity *quantity, const char *expected)
{
    return text_refuse(quantity->why, UNITS_WHY_BYTES, "\"%s\" is not %s", quantity->text,
                       expected);
}

static bool two_readings(const struct quantity *quantity, double one, double other,
                         const char *advice)
{
    return text_refuse(quantity->why, UNITS_WHY_BYTES, "\"%s\" could mean %.15g or %.15g%s",
                       quantity->text, quantity->number * one, quantity->number * other, advice);
}

static bool scale_count(struct quantity *quantity)
{
    int power = prefix_power(quantity->suffix[0]);
    if (power && !quantity->suffix[1])
        return two_readings(quantity, pow(1000, power), pow(1024, power), "; write the number");
    return unknown_unit(quantity, "a plain number");
}

static bool scale_ratio(struct quantity *quantity)
{
    if (strcmp(quantity->suffix, "%") != 0)
        return unknown_unit(quantity, "a ratio such as 0.9 or 90%");
    quantity->number /= 100;
    return true;
}

static bool scale_bytes(struct quantity *quantity)
{
    int power = prefix_power(quantity->suffix[0]);
    const char *rest = quantity->suffix + (power > 0);
    bool bytes = IS_ONE_OF(rest, "b", "byte", "bytes");
    if (power && bytes)
        return two_readings(quantity, pow(1000, power), pow(1024, power),
                            " bytes; write the number, or use KiB, MiB or GiB");
    if (power ? !IS_ONE_OF(rest, "", "i", "ib") : !bytes)
        return unknown_unit(quantity, "a size such as 4096, 64k or 1 MiB");
    quantity->number *= pow(1024, power);
    return true;
}

static bool scale_rate(struct quantity *quantity)
{
    int power = prefix_power(quantity->suffix[0]);
    const char *rest = quantity->suffix + (power > 0);
    bool binary = power && tolower((unsigned char)*rest) == 'i';
    double scale = pow(binary ? 1024 : 1000, power);
    rest += binary;

    /* Only its letter case tells B from b, so in text that is all capitals it tells nothing. */
    if (strcmp(rest, "B/s") == 0 || strcmp(rest, "Bps") == 0 || strcmp(rest, "B/sec") == 0 ||
        IS_ONE_OF(rest, "byte/s", "bytes/s"))
        scale *= 8;
    else if (*rest == 'B' && IS_ONE_OF(rest, "b", "b/s", "bps", "b/sec"))
        return two_readings(quantity, scale, scale * 8, " bit/s; end it with bit/s or B/s");
    else if (!IS_ONE_OF(rest, "", "b", "b/s", "bps", "b/sec", "bit", "bits", "bit/s", "bits/s",
                        "bit/sec", "bits/sec"))
        return unknown_unit(quantity, "a rate such as 100G, 100 Gb/s or 12.5 GB/s");
    quantity->number *= scale;
    return true;
}

static double nanoseconds_in(const char *word)
{
    if (IS_ONE_OF(word, "ns", "nsec"))
        return 1;
    if (IS_ONE_OF(word, "us", "usec", "\xc2\xb5s", "\xce\xbcs"))
        return 1e3;
    if (IS_ONE_OF(word, "ms", "msec"))
        return 1e6;
    if (IS_ONE_OF(word, "s", "sec", "secs", "second", "seconds"))
        return 1e9;
    if (IS_ONE_OF(word, "m", "min", "mins", "minute", "minutes"))
        return 60e9;
    if (IS_ONE_OF(word, "h", "hr", "hour", "hours"))
        return 3600e9;
    if (IS_ONE_OF(word, "d", "day", "days"))
        return 86400e9;
    return IS_ONE_OF(word, "w", "week", "weeks") ? 7 * 86400e9 : 0;
}

bool units_refuse_months(const char *text, char why[UNITS_WHY_BYTES])
{
    return text_refuse(
        why, UNITS_WHY_BYTES,
        "\"%.64s\" could mean minutes or months; end it with min, or give days as in 180d", text);
}

static bool scale_time(struct quantity *quantity, enum unit unit)
{
    double scale = nanoseconds_in(quantity->suffix);
    if (scale == 0)
        return unknown_unit(quantity, "a time such as 500ms, 2s or 5min");
    if (unit == UNIT_NS && IS_ONE_OF(quantity->suffix, "m"))
        return two_readings(quantity, 1e6, scale, " ns; end it with ms or min");
    if (strcmp(quantity->suffix, "M") == 0)
        return units_refuse_months(quantity->text, quantity->why);
    quantity->number = quantity->number * scale / (unit == UNIT_NS ? 1 : 1e9);
    return true;
}

static bool scale(struct quantity *quantity, enum unit unit)
{
    switch (unit) {
    case UNIT_COUNT:
        return scale_count(quantity);
    case UNIT_RATIO:
        return scale_ratio(quantity);
    case UNIT_BYTES:
        return scale_bytes(quantity);
    case UNIT_BITS_PER_S:
        return scale_rate(quantity);
    default:
        return scale_time(quantity, unit);
    }
}

bool units_parse(const char *text, enum unit unit, double *value, char why[UNITS_WHY_BYTES])
{
    char trimmed[LONGEST_TEXT];
    struct quantity quantity = {.text = trimmed, .why = why};
    if (!trim(text, trimmed))
        return text_refuse(why, UNITS_WHY_BYTES, "\"%.32s...\" is too long for a number", text);
    quantity.suffix = read_number(trimmed, &quantity.number);
    if (!quantity.suffix)
        return unknown_unit(&quantity, "a number");
    if (*quantity.suffix == ',')
        return unknown_unit(&quantity, "a number: use a decimal point, and no other separator");
    if (*quantity.suffix && !scale(&quantity, unit))
        return false;
    if (!isfinite(quantity.number))
        return unknown_unit(&quantity, "a finite number");
    *value = quantity.number;
    return true;
}

bool units_parse_integer(const char *text, enum unit unit, int64_t min, int64_t max, int64_t *value,
                         char why[UNITS_WHY_BYTES])
{
    double number = 0;
    if (!units_parse(text, unit, &number, why))
        return false;
    if (number != floor(number))
        return text_refuse(why, UNITS_WHY_BYTES, "%.15g is not a whole number", number);
    if (fabs(number) >= 0x1p63 || (int64_t)number < min || (int64_t)number > max)
        return text_refuse(why, UNITS_WHY_BYTES, "%.15g is not from %" PRId64 " to %" PRId64,
                           number, min, max);
    *value = (int64_t)number;
    return true;
}

bool units_parse_bool(const char *text, bool *value)
{
    char word[LONGEST_TEXT];
    if (!trim(text, word))
        return false;
    bool yes = IS_ONE_OF(word, "true", "yes", "on", "1");
    if (!yes && !IS_ONE_OF(word, "false", "no", "off", "0"))
        return false;
    *value = yes;
    return true;
}

/* Reads the fraction and the zone. A "+" that came through a URL unescaped is a space by now. */
static bool read_time_tail(const char *tail, int64_t *ms)
{
    if (*tail == '.') {
        int weight = 100;
        for (tail++; isdigit((unsigned char)*tail); tail++, weight /= 10)
            *ms += (int64_t)(*tail - '0') * weight;
    }
    if (IS_ONE_OF(tail, "z"))
        return true;
    struct tm zone = {0};
    const char *end = *tail && strchr("+- ", *tail) ? strptime(tail + 1, "%H:%M", &zone) : NULL;
    *ms += (int64_t)(zone.tm_hour * 60 + zone.tm_min) * (*tail == '-' ? 60000 : -60000);
    return end && !*end;
}

bool units_parse_time(const char *text, int64_t *wall_ms)
{
    char trimmed[LONGEST_TEXT];
    struct tm time = {0};
    if (!trim(text, trimmed) || strspn(trimmed, DIGITS) != 4)
        return false;
    const char *rest = strptime(trimmed, "%Y-%m-%d", &time);
    if (!rest)
        return false;
    int day = time.tm_mday;
    int64_t ms = (int64_t)timegm(&time) * 1000;
    if (time.tm_mday != day)
        return false;
    if (*rest) {
        rest = strchr("Tt ", *rest) ? strptime(rest + 1, "%H:%M:%S", &time) : NULL;
        ms += (int64_t)((time.tm_hour * 60 + time.tm_min) * 60 + time.tm_sec) * 1000;
        if (!rest || !read_time_tail(rest, &ms))
            return false;
    }
    *wall_ms = ms;
    return true;
}

struct step {
    double size;
    const char *name;
};

static const char *format_steps(double value, const struct step *steps, char *out)
{
    while (steps[1].name && fabs(value) >= steps[1].size * 0.99995)
        steps++;
    value /= steps->size;
    text_format(out, UNITS_TEXT_BYTES, fabs(value) < 9999 ? "%.4g%s" : "%.0f%s", value,
                steps->name);
    return out;
}

const char *units_format(double value, enum unit unit, char out[UNITS_TEXT_BYTES])
{
    static const struct step counts[] = {{1, ""}, {1e3, " k"}, {1e6, " M"}, {1e9, " G"}, {0, NULL}};
    static const struct step ratios[] = {{0.01, "%"}, {0, NULL}};
    static const struct step sizes[] = {{1, " B"},        {0x1p10, " KiB"}, {0x1p20, " MiB"},
                                        {0x1p30, " GiB"}, {0x1p40, " TiB"}, {0, NULL}};
    static const struct step rates[] = {{1, " bit/s"},    {1e3, " kbit/s"},  {1e6, " Mbit/s"},
                                        {1e9, " Gbit/s"}, {1e12, " Tbit/s"}, {0, NULL}};
    static const struct step times[] = {{1, " ns"},      {1e3, " us"},   {1e6, " ms"},
                                        {1e9, " s"},     {60e9, " min"}, {3600e9, " h"},
                                        {86400e9, " d"}, {0, NULL}};
    static const struct step *const steps[] = {
        [UNIT_COUNT] = counts,     [UNIT_RATIO] = ratios,  [UNIT_BYTES] = sizes,
        [UNIT_BITS_PER_S] = rates, [UNIT_SECONDS] = times, [UNIT_NS] = times,
    };
    if (unit == UNIT_SECONDS && value == 0)
        return format_steps(0, &times[3], out);
    return format_steps(unit == UNIT_SECONDS ? value * 1e9 : value, steps[unit], out);
}
