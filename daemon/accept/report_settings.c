/* The page's limits, and what ran when and with which versions. */
#include <stdlib.h>

#include "accept/report_internal.h"
#include "base/text.h"

#define MOST_VERSIONS 6

/* Each reads: before, the value, after. */
static const struct limit_words {
    const char *name;
    enum unit unit;
    const char *before, *after;
} limit_words[] = {
    {"min_link_ratio", UNIT_RATIO, "each direction at least", " of the link's payload rate"},
    {"min_bits_per_s", UNIT_BITS_PER_S, "each direction at least", ""},
    {"min_ratio_to_median", UNIT_RATIO, "each link at least", " as fast as its rail's median"},
    {"max_loss_ratio", UNIT_RATIO, "at most", " of packets lost"},
    {"max_p99_ns", UNIT_NS, "99th percentile at most", ""},
    {"max_damage_per_hour", UNIT_COUNT, "at most", " symbol and CRC errors an hour on a port"},
    {"max_drop_ratio", UNIT_RATIO, "at most", " worse than the baseline"},
    {"link_bits_per_s", UNIT_BITS_PER_S, "link rate at least", ""},
    {"active_ports", UNIT_COUNT, "at least", " active ports on each host"},
    {"mtu", UNIT_BYTES, "MTU at least", ""},
    {"pcie_width", UNIT_COUNT, "at least", " PCIe lanes"},
    {"firmware", UNIT_COUNT, "firmware", ""},
};

static void put_limit(struct markup *out, const json_t *limits, const char *name)
{
    struct limit_words words = {name, UNIT_COUNT, name, ""};
    for (size_t i = 0; i < ARRAY_LENGTH(limit_words); i++)
        if (strcmp(name, limit_words[i].name) == 0)
            words = limit_words[i];
    struct phrase number = report_quantity(number_of(limits, name), words.unit);
    MARKUP(out, "%s <b>%s</b>%s", words.before, text_or(limits, name, number.text), words.after);
}

static void put_stage_limits(struct markup *out, const json_t *stage, bool has_floor)
{
    json_t *limits = json_object_get(stage, "limits");
    const char *name;
    json_t *value;
    size_t count = 0;
    json_object_foreach (limits, name, value) {
        /* A lower limit of 0 is no check. */
        if (strncmp(name, "min_", strlen("min_")) == 0 && number_of(limits, name) == 0)
            continue;
        if (!has_floor && strcmp(name, "min_link_ratio") == 0)
            continue;
        if (count++ == 0)
            MARKUP(out, "<tr><th>%s<td class=prose>", report_stage_title(text_of(stage, "name")));
        else
            MARKUP(out, "; ");
        put_limit(out, limits, name);
    }
}

static void put_rails(struct markup *out, const json_t *acceptance)
{
    const json_t *rail;
    if (length_of(acceptance, "rails") == 0)
        return;
    MARKUP(out, "<table id=rails><thead><tr><th>Rail<th class=n>Ports<th class=n>Link rate"
                "<th class=n>MTU<th>Firmware<th class=n>Each direction must carry<tbody>\n");
    FOR_EACH_ITEM (rail, acceptance, "rails") {
        double floor = number_of(rail, "floor_bits_per_s");
        MARKUP(out, "<tr><td>%s<td class=n>%s<td class=n>%s<td class=n>%s<td>%s<td class=n>%s\n",
               text_of(rail, "rail"), report_count(number_of(rail, "ports")).text,
               report_quantity(number_of(rail, "link_bits_per_s"), UNIT_BITS_PER_S).text,
               report_quantity(number_of(rail, "mtu"), UNIT_BYTES).text, text_of(rail, "firmware"),
               floor > 0 ? report_quantity(floor, UNIT_BITS_PER_S).text : "no limit was applied");
    }
    MARKUP(out, "</table><p class=note>Link rate, MTU and firmware are those of most of the rail's "
                "ports. Where no limit is given, ports are held against the majority.");
}

void report_put_limits(struct markup *out, const json_t *acceptance)
{
    const json_t *stage;
    const json_t *rail;
    bool has_floor = false; /* a software device's link rate sets none */
    FOR_EACH_ITEM (rail, acceptance, "rails")
        has_floor |= number_of(rail, "floor_bits_per_s") > 0;
    MARKUP(out, "<section id=limits><h2>Limits</h2><table class=facts>\n");
    FOR_EACH_ITEM (stage, acceptance, "stages")
        if (!text_is(stage, "state", "skipped"))
            put_stage_limits(out, stage, has_floor);
    MARKUP(out, "</table>\n");
    put_rails(out, acceptance);
    MARKUP(out, "</section>\n");
}

/* The values that the hosts have for `key`, with how many have each. */
static void put_versions(struct markup *out, const json_t *acceptance, const char *title,
                         const char *key)
{
    struct {
        const char *text;
        size_t hosts;
    } versions[MOST_VERSIONS + 1] = {[MOST_VERSIONS] = {"others", 0}};
    const json_t *host;
    FOR_EACH_ITEM (host, acceptance, "hosts") {
        const char *text = text_or(host, key, "unknown");
        size_t i = 0;
        while (i < MOST_VERSIONS && versions[i].text && strcmp(versions[i].text, text) != 0)
            i++;
        if (versions[i].hosts++ == 0 && i < MOST_VERSIONS)
            versions[i].text = text;
    }
    MARKUP(out, "<tr><th>%s<td class=prose>%s", title, versions[0].hosts ? "" : REPORT_NONE);
    for (size_t i = 0; i < ARRAY_LENGTH(versions) && versions[i].hosts; i++)
        MARKUP(out, "%s%s on %s", i ? "; " : "", versions[i].text,
               report_plural((double)versions[i].hosts, "host").text);
}

static void put_request(struct markup *out, const json_t *request)
{
    double burn_in_s = number_of(request, "burn_in_s");
    MARKUP(out, "<tr><th>Asked for<td class=prose>bandwidth tests of %s, and %s%s",
           report_quantity(number_of(request, "duration_s"), UNIT_SECONDS).text,
           burn_in_s > 0 ? "a burn-in of " : "no burn-in",
           burn_in_s > 0 ? report_duration(burn_in_s).text : "");
    const json_t *test = json_object_get(request, "test");
    char *settings = json_object_size(test) ? json_dumps(test, JSON_REAL_PRECISION(12)) : NULL;
    if (settings)
        MARKUP(out, "<tr><th>Test settings<td class=prose>%s", settings);
    free(settings);
}

void report_put_run(struct markup *out, const json_t *acceptance)
{
    const json_t *baseline = json_object_get(acceptance, "baseline");
    MARKUP(out,
           "<section id=run><h2>Date and versions</h2><table class=facts>\n"
           "<tr><th>Started<td>%s<tr><th>Ended<td>%s"
           "<tr><th>Run by<td class=prose>%s, with rdmabenchd %s, as acceptance %s",
           report_time(acceptance, "started_at").text, report_time(acceptance, "ended_at").text,
           text_of(acceptance, "coordinator"), text_of(acceptance, "version"),
           text_of(acceptance, "id"));
    put_request(out, json_object_get(acceptance, "request"));
    if (json_is_object(baseline))
        MARKUP(out, "<tr><th>Baseline<td class=prose>acceptance %s, of %s", text_of(baseline, "id"),
               report_time(baseline, "created_at").text);
    put_versions(out, acceptance, "rdmabenchd", "version");
    put_versions(out, acceptance, "Kernel", "kernel");
    MARKUP(out, "</table></section>\n");
}
