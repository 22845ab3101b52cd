/* The page's timeline of the burn-in: rates as steps, errors as marks, and a row for each period in
 * which something happened. */
#include "accept/report_internal.h"
#include "base/text.h"

/* In tenths of a millimetre. */
#define LEFT 260.0
#define WIDTH 1520.0
#define CHART 200.0
#define CHART_GAP 90.0
#define STRIP 36.0
#define MOST_TICKS 10

struct timeline {
    const json_t *acceptance;
    int64_t start_ms;
    double span_s; /* no less than was asked for, so one that was cut short looks it */
};

static double start_of(const struct timeline *timeline, const json_t *period)
{
    int64_t at_ms = timeline->start_ms;
    units_parse_time(text_of(period, "at"), &at_ms);
    return (double)(at_ms - timeline->start_ms) / 1000;
}

static double x_of(const struct timeline *timeline, double seconds)
{
    return LEFT + WIDTH * seconds / timeline->span_s;
}

static double width_of(const struct timeline *timeline, const json_t *period)
{
    return fmax(3, WIDTH * number_of(period, "duration_s") / timeline->span_s);
}

static void put_chart(struct markup *out, const struct timeline *timeline, double top,
                      const char *title, const char *key)
{
    const json_t *period;
    double most = 0;
    FOR_EACH_ITEM (period, timeline->acceptance, "timeline")
        most = fmax(most, number_of(period, key));
    /* The axis ends at a round figure above it. */
    double step = pow(10, floor(log10(most)) - 1) * 4;
    most = step * ceil(most * 1.02 / step);
    MARKUP(out, "<text class=title x=%.0f y=%.0f>%s%s</text>", LEFT, top - 18, title,
           most > 0 ? "" : ": not measured");
    for (int half = 0; half <= 2; half++) {
        double y = top + CHART * (1 - half / 2.0);
        MARKUP(
            out, "<path class=rule d=\"M%.0f %.0fh%.0f\"/><text class=left x=%.0f y=%.0f>%s</text>",
            LEFT, y, WIDTH, LEFT - 15, y + 8,
            half ? report_quantity(most > 0 ? most * half / 2 : NAN, UNIT_BITS_PER_S).text : "0");
    }
    bool joined = false;
    MARKUP(out, "<path class=rate d=\"");
    FOR_EACH_ITEM (period, timeline->acceptance, "timeline") {
        double height = CHART * number_of(period, key) / most;
        if (height >= 0)
            MARKUP(out, "%s%.1f %.1fh%.1f", joined ? "L" : "M",
                   x_of(timeline, start_of(timeline, period)), top + CHART - height,
                   width_of(timeline, period));
        joined = height >= 0;
    }
    MARKUP(out, "\"/>\n");
}

/* Marks the periods in which the counters under `key` rose, or without one, that did not pass. */
static void put_strip(struct markup *out, const struct timeline *timeline, double top,
                      const char *title, const char *key)
{
    const json_t *period;
    MARKUP(out,
           "<text class=left x=%.0f y=%.0f>%s</text><path class=rule d=\"M%.0f %.0fh%.0f\"/>"
           "<path class=event d=\"",
           LEFT - 15, top + 20, title, LEFT, top + 12, WIDTH);
    FOR_EACH_ITEM (period, timeline->acceptance, "timeline")
        if (key ? number_of(period, key) > 0 : !text_is(period, "verdict", "pass"))
            MARKUP(out, "M%.1f %.0fv24h%.1fv-24z", x_of(timeline, start_of(timeline, period)), top,
                   width_of(timeline, period));
    MARKUP(out, "\"/>\n");
}

static void put_ticks(struct markup *out, const struct timeline *timeline, double top)
{
    static const double steps_s[] = {1,   2,    5,    10,   30,    60,    120,   300,
                                     600, 1800, 3600, 7200, 21600, 43200, 86400, 432000};
    size_t step = 0;
    while (step + 1 < ARRAY_LENGTH(steps_s) && timeline->span_s / steps_s[step] > MOST_TICKS)
        step++;
    for (int i = 0; i <= MOST_TICKS && i * steps_s[step] <= timeline->span_s; i++) {
        double x = x_of(timeline, i * steps_s[step]);
        MARKUP(out, "<path class=rule d=\"M%.0f %.0fv14\"/><text x=%.0f y=%.0f>%s</text>", x, top,
               x, top + 42, report_duration(i * steps_s[step]).text);
    }
}

static void put_drawing(struct markup *out, const struct timeline *timeline)
{
    static const char *const strips[][2] = {
        {"Did not pass", NULL}, {"Link flaps", "flaps"}, {"Damage", "damage"}, {"Loss", "loss"}};
    double top = 50;
    MARKUP(out, "<svg class=timeline viewBox=\"0 0 1840 780\" role=img aria-label=Timeline>");
    put_chart(out, timeline, top, "All ports together", "total_bits_per_s");
    top += CHART + CHART_GAP;
    put_chart(out, timeline, top, "The slowest link", "min_bits_per_s");
    top += CHART + STRIP;
    for (size_t i = 0; i < ARRAY_LENGTH(strips); i++)
        put_strip(out, timeline, top + STRIP * (double)i, strips[i][0], strips[i][1]);
    put_ticks(out, timeline, top + STRIP * 4);
    MARKUP(out, "</svg></div>\n");
}

static void put_period(struct markup *out, const json_t *period)
{
    const json_t *event;
    MARKUP(out, "<tr><td>%s<td>", report_time(period, "at").text);
    report_put_verdict(out, text_or(period, "verdict", "not judged"));
    MARKUP(out, "<td class=n>%s<td class=n>%s<td class=n>%s<td class=n>%s<td class=prose>",
           report_count(number_of(period, "ports")).text,
           report_count(number_of(period, "flaps")).text,
           report_count(number_of(period, "damage")).text,
           report_count(number_of(period, "loss")).text);
    FOR_EACH_ITEM (event, period, "events")
        MARKUP(out, "%s%s %s: %s", event_at ? "; " : "", text_of(event, "host"),
               report_port_name(event).text, report_words(text_of(event, "reason")).text);
    MARKUP(out, "\n");
}

/* A lasting fault gets one row, not one for each period. */
static bool is_news(const json_t *period, const json_t *before)
{
    if (number_of(period, "flaps") > 0)
        return true;
    return !text_is(period, "verdict", text_or(before, "verdict", "pass")) ||
           (before
                ? !json_equal(json_object_get(period, "events"), json_object_get(before, "events"))
                : length_of(period, "events") > 0);
}

static void put_periods(struct markup *out, const json_t *acceptance)
{
    const json_t *period;
    const json_t *before = NULL;
    size_t rows = 0;
    FOR_EACH_ITEM (period, acceptance, "timeline") {
        if (is_news(period, before)) {
            if (rows++ == 0)
                MARKUP(out,
                       "<table class=small><thead><tr><th>From<th>Result<th class=n>Ports loaded"
                       "<th class=n>Flaps<th class=n>Damage<th class=n>Loss<th>Suspects<tbody>");
            put_period(out, period);
        }
        before = period;
    }
    if (rows)
        MARKUP(out, "</table><p class=note>A period has a row if a link flapped in it, or if its "
                    "result or its suspects differ from those of the period before.");
}

void report_put_timeline(struct markup *out, const json_t *acceptance)
{
    const json_t *first = json_array_get(json_object_get(acceptance, "timeline"), 0);
    double asked_s = number_of(json_object_get(acceptance, "request"), "burn_in_s");
    struct timeline timeline = {.acceptance = acceptance, .span_s = fmax(1, asked_s)};
    if (!units_parse_time(text_of(first, "at"), &timeline.start_ms))
        return;
    const json_t *period;
    double ran_s = 0;
    double fewest = NAN;
    FOR_EACH_ITEM (period, acceptance, "timeline") {
        double duration_s = number_of(period, "duration_s");
        timeline.span_s = fmax(timeline.span_s, start_of(&timeline, period) + duration_s);
        ran_s += duration_s;
        fewest = fmin(fewest, number_of(period, "ports"));
    }
    MARKUP(out,
           "<section id=timeline><div class=stage><h2>Burn-in timeline</h2><p>It began at %s and "
           "took %s; %s was asked for. The fewest ports under load in any period were %s.",
           report_time(first, "at").text, report_duration(ran_s).text,
           report_duration(asked_s).text, report_count(fewest).text);
    put_drawing(out, &timeline);
    put_periods(out, acceptance);
    MARKUP(out, "</section>\n");
}
