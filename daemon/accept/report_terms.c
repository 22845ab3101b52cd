/* How the page and the JUnit file speak of figures, stages, ports and suspects. */
#include "accept/report_internal.h"
#include "base/text.h"

#define MOST_NAMES 4

struct phrase report_quantity(double value, enum unit unit)
{
    struct phrase phrase = {REPORT_NONE};
    if (!isnan(value))
        units_format(value, unit, phrase.text);
    char *micro = strstr(phrase.text, " us");
    if (micro)
        text_copy(micro, sizeof " µs", " µs");
    return phrase;
}

struct phrase report_duration(double seconds)
{
    if (!(seconds >= 60))
        return report_quantity(seconds < 10 ? round(seconds * 10) / 10 : round(seconds),
                               UNIT_SECONDS);
    bool hours = round(seconds) >= 3600;
    double small = round(hours ? seconds / 60 : seconds);
    struct phrase phrase;
    text_format(phrase.text, sizeof phrase.text, "%.0f %s", floor(small / 60), hours ? "h" : "min");
    if (fmod(small, 60) > 0)
        text_append(phrase.text, sizeof phrase.text, " %.0f %s", fmod(small, 60),
                    hours ? "min" : "s");
    return phrase;
}

struct phrase report_count(double value)
{
    if (isnan(value))
        return (struct phrase){REPORT_NONE};
    struct phrase phrase = {""};
    char digits[UNITS_TEXT_BYTES];
    text_format(digits, sizeof digits, "%.0f", value);
    for (size_t i = 0, length = strlen(digits); i < length; i++)
        text_append(phrase.text, sizeof phrase.text, "%s%c", i && (length - i) % 3 == 0 ? "," : "",
                    digits[i]);
    return phrase;
}

struct phrase report_plain(double value)
{
    if (!(value < 1000))
        return report_count(value);
    struct phrase phrase;
    text_format(phrase.text, sizeof phrase.text, value > 0 && value < 1e-3 ? "%.6f" : "%.4g",
                value);
    return phrase;
}

struct common_unit report_common_unit(double typical, enum unit unit)
{
    if (unit == UNIT_NS)
        return (struct common_unit){"µs", 1e3};
    return typical < 1e9 ? (struct common_unit){"Mbit/s", 1e6}
                         : (struct common_unit){"Gbit/s", 1e9};
}

struct phrase report_plural(double count, const char *noun)
{
    struct phrase phrase = report_count(count);
    text_append(phrase.text, sizeof phrase.text, " %s%s", noun, count == 1 ? "" : "s");
    return phrase;
}

struct phrase report_time(const json_t *object, const char *key)
{
    struct phrase phrase = {REPORT_NONE};
    const char *time = text_or(object, key, "");
    if (strlen(time) > strlen("2000-01-01T00:00:00"))
        text_format(phrase.text, sizeof phrase.text, "%.10s %.8s UTC", time, time + 11);
    return phrase;
}

struct phrase report_words(const char *code)
{
    static const char *const acronyms[] = {"PCIe", "MTU", "RDMA", "CPU"};
    struct phrase phrase;
    text_copy(phrase.text, sizeof phrase.text, code);
    for (char *at = phrase.text; (at = strchr(at, '_'));)
        *at = ' ';
    for (size_t i = 0; i < ARRAY_LENGTH(acronyms); i++) {
        char *at = strcasestr(phrase.text, acronyms[i]);
        for (const char *letter = acronyms[i]; at && *letter;)
            *at++ = *letter++;
    }
    return phrase;
}

const char *report_stage_title(const char *name)
{
    static const char *const titles[][2] = {
        {"inventory", "Inventory"},      {"ping", "Pings"},
        {"bandwidth", "Bandwidth"},      {"latency", "Latency"},
        {"verify", "Verified payloads"}, {"all_to_all", "All-to-all"},
        {"burn_in", "Burn-in"},
    };
    for (size_t i = 0; name && i < ARRAY_LENGTH(titles); i++)
        if (strcmp(name, titles[i][0]) == 0)
            return titles[i][1];
    return name ? name : REPORT_NONE;
}

bool report_has_ended(const json_t *acceptance)
{
    return !text_is(acceptance, "state", "connecting") && !text_is(acceptance, "state", "running");
}

const char *report_outcome(const json_t *acceptance)
{
    if (!report_has_ended(acceptance))
        return "not finished";
    if (json_is_true(json_object_get(json_object_get(acceptance, "request"), "dry_run")))
        return "plan only";
    if (text_is(acceptance, "verdict", "fail"))
        return "fail";
    if (text_is(acceptance, "state", "cancelled"))
        return "cancelled";
    return text_is(acceptance, "state", "completed") && text_is(acceptance, "verdict", "pass")
               ? "pass"
               : "inconclusive";
}

const char *report_stage_outcome(const json_t *acceptance, const json_t *stage)
{
    if (text_is(stage, "state", "pending"))
        return report_has_ended(acceptance) ? "not run" : "not yet run";
    if (text_is(stage, "state", "completed") || text_is(stage, "verdict", "fail"))
        return text_or(stage, "verdict", "inconclusive");
    bool broke_off = text_is(stage, "state", "failed") ||
                     (text_is(stage, "state", "running") && report_has_ended(acceptance));
    return broke_off ? "inconclusive" : text_of(stage, "state");
}

struct phrase report_port_name(const json_t *port)
{
    struct phrase phrase = {""};
    if (text_or(port, "device", NULL))
        text_format(phrase.text, sizeof phrase.text, "%s:%s", text_of(port, "device"),
                    report_count(number_of(port, "port")).text);
    else if (text_or(port, "rail", NULL))
        text_format(phrase.text, sizeof phrase.text, "rail %s", text_of(port, "rail"));
    return phrase;
}

static void put_name(struct markup *out, const json_t *name)
{
    MARKUP(out, "%s", json_is_string(name) ? json_string_value(name) : REPORT_NONE);
}

static void put_endpoint(struct markup *out, const json_t *end)
{
    struct phrase port = report_port_name(end);
    MARKUP(out, "%s%s%s", text_of(end, "host"), *port.text ? " " : "", port.text);
}

static void put_uplink(struct markup *out, const json_t *uplink)
{
    static const char *const ends[][3] = {{"", "from", "from_port"}, {" to ", "to", "to_port"}};
    for (size_t i = 0; i < ARRAY_LENGTH(ends); i++) {
        const char *port = text_or(uplink, ends[i][2], NULL);
        MARKUP(out, "%s%s", ends[i][0], text_or(uplink, ends[i][1], "an unknown switch"));
        if (port && !text_is(uplink, ends[i][1], port))
            MARKUP(out, " port %s", port);
    }
}

static void put_some(struct markup *out, const json_t *object, const char *key, const char *between,
                     void (*put)(struct markup *out, const json_t *item))
{
    size_t count = length_of(object, key);
    for (size_t i = 0; i < count && i < MOST_NAMES; i++) {
        MARKUP(out, "%s", i ? between : " ");
        put(out, json_array_get(json_object_get(object, key), i));
    }
    if (count > MOST_NAMES)
        MARKUP(out, "%s%zu more", between, count - MOST_NAMES);
}

static void put_part(struct markup *out, const json_t *suspect)
{
    const json_t *first = json_array_get(json_object_get(suspect, "endpoints"), 0);
    bool has_uplinks = length_of(suspect, "uplinks") > 0;
    if (text_is(suspect, "scope", "host")) {
        MARKUP(out, "Host %s", text_of(first, "host"));
    } else if (text_is(suspect, "scope", "rail")) {
        MARKUP(out, "Rail %s", text_of(first, "rail"));
    } else if (text_is(suspect, "scope", "switch") && length_of(suspect, "switches")) {
        MARKUP(out, "Switch");
        put_some(out, suspect, "switches", " or ", put_name);
    } else if (text_is(suspect, "scope", "switch")) {
        MARKUP(out, "Switch, with the uplinks");
        put_some(out, suspect, "uplinks", ", ", put_uplink);
    } else if (text_is(suspect, "scope", "uplink")) {
        MARKUP(out, "%s", has_uplinks ? "Uplink" : "Uplinks of");
        put_some(out, suspect, has_uplinks ? "uplinks" : "switches", " or ",
                 has_uplinks ? put_uplink : put_name);
    } else if (text_is(suspect, "scope", "group")) {
        MARKUP(out, "Links from");
        put_some(out, json_object_get(suspect, "group"), "from", ", ", put_name);
        MARKUP(out, " to");
        put_some(out, json_object_get(suspect, "group"), "to", ", ", put_name);
    } else if (text_is(suspect, "scope", "path")) {
        MARKUP(out, "Path between");
        put_some(out, suspect, "endpoints", " and ", put_endpoint);
    } else if (text_is(suspect, "scope", "undecided")) {
        MARKUP(out, "Undecided between");
        put_some(out, suspect, "endpoints", ", ", put_endpoint);
    } else {
        MARKUP(out, "%s", text_is(suspect, "scope", "cabling") ? "Cabling of" : "Port");
        put_some(out, suspect, "endpoints", " and ", put_endpoint);
    }
}

static bool is_in_fabric(const json_t *suspect)
{
    return text_is(suspect, "scope", "switch") || text_is(suspect, "scope", "uplink") ||
           text_is(suspect, "scope", "group");
}

void report_put_suspect(struct markup *out, const json_t *suspect)
{
    bool both = text_is(suspect, "direction", "both");
    put_part(out, suspect);
    if (both && length_of(suspect, "uplinks"))
        MARKUP(out, " and back");
    else if (!both && !length_of(suspect, "uplinks") && !text_is(suspect, "scope", "group"))
        MARKUP(out, ", %s%s", length_of(suspect, "endpoints") == 2 ? "the first " : "",
               text_is(suspect, "direction", "send") ? "sending" : "receiving");
    MARKUP(out, ": %s", report_words(text_of(suspect, "reason")).text);
}

static bool share(const json_t *one, const json_t *other, const char *key)
{
    return json_equal(json_object_get(one, key), json_object_get(other, key));
}

bool report_blames(const json_t *suspect, const json_t *host, const json_t *port)
{
    const json_t *end;
    FOR_EACH_ITEM (end, suspect, "endpoints") {
        if (text_is(suspect, "scope", "rail"))
            return share(end, port, "rail");
        if (!share(end, host, "host"))
            continue;
        bool same = text_or(end, "device", NULL)
                        ? share(end, port, "device") && share(end, port, "port")
                        : share(end, port, "rail");
        if (same || text_is(suspect, "scope", "host"))
            return !is_in_fabric(suspect);
    }
    return false;
}

void report_put_verdict(struct markup *out, const char *verdict)
{
    /* The sign tells them apart without colour. */
    static const char *const signs[][2] = {{"pass", "✓"}, {"fail", "✕"}, {"inconclusive", "?"}};
    for (size_t i = 0; i < ARRAY_LENGTH(signs); i++)
        if (strcmp(verdict, signs[i][0]) == 0) {
            MARKUP(out, "<b class=%s>%s %s</b>", signs[i][0], signs[i][1], verdict);
            return;
        }
    MARKUP(out, "<i>%s</i>", verdict);
}
