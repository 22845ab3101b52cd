/* The page's heat maps, in SVG. A cell is darker the slower it is, and a verdict other than a pass
 * is a mark on it, so nothing is lost in black and white. */
#include "accept/report_internal.h"
#include "base/text.h"

#define MOST_CELLS 32
/* A large map with no more rows than this has its figures in its cells. */
#define MOST_WRITTEN 8
/* With more rails, only those that did not pass get a large map. */
#define MOST_LARGE 2
#define SHADES 5

/* Where each shade ends, as a share of the median's speed. */
static const struct scale {
    double least[SHADES - 1];
    const char *names[SHADES];
    const char *of;
    enum unit unit;
} rate_scale = {{0.97, 0.9, 0.75, 0.5},
                {"≥ 97%", "≥ 90%", "≥ 75%", "≥ 50%", "less"},
                "Share of the rail's median:",
                UNIT_BITS_PER_S},
  time_scale = {{1 / 1.25, 1 / 1.5, 1 / 2.0, 1 / 4.0},
                {"≤ 1.25", "≤ 1.5", "≤ 2", "≤ 4", "more"},
                "Times the rail's median:",
                UNIT_NS};

/* Lengths are in tenths of a millimetre. */
struct map {
    const struct scale *scale;
    const json_t *figures;
    const char *verdicts;
    size_t size; /* 0 without a map */
    double median;
    struct common_unit unit; /* of the figures in its cells */
    double cell;
};

#define MARGIN 42.0

static struct map map_of(const json_t *stage, const json_t *rail)
{
    const json_t *json = json_object_get(rail, "map");
    struct map map = {
        .scale = text_is(stage, "metric", "p50_ns") ? &time_scale : &rate_scale,
        .figures = json_object_get(json, "figures"),
        .verdicts = text_or(json, "verdicts", ""),
        .median = number_of(rail, "median"),
    };
    map.unit = report_common_unit(map.median, map.scale->unit);
    double size = number_of(json, "size");
    if (size >= 1 && size <= MOST_CELLS && size * size == (double)strlen(map.verdicts))
        map.size = (size_t)size;
    return map;
}

static double figure_at(const struct map *map, size_t at)
{
    const json_t *figure = json_array_get(map->figures, at);
    return json_is_number(figure) ? json_number_value(figure) : NAN;
}

/* SHADES for a cell that has none. */
static size_t shade_at(const struct map *map, size_t at)
{
    double figure = figure_at(map, at);
    if (isnan(figure))
        return map->verdicts[at] == 'p' ? 0 : map->verdicts[at] == 'f' ? SHADES - 1 : SHADES;
    double share = map->scale == &time_scale ? map->median / figure : figure / map->median;
    size_t shade = 0;
    while (shade < SHADES - 1 && share < map->scale->least[shade])
        shade++;
    return shade;
}

/* Each run of cells of one shade is a stroke, one cell thick. */
static void put_shade(struct markup *out, const struct map *map, size_t shade)
{
    MARKUP(out, "<path class=s%zu d=\"", shade);
    for (size_t row = 0; row < map->size; row++)
        for (size_t column = 0; column < map->size; column++) {
            size_t start = column;
            while (column < map->size && shade_at(map, row * map->size + column) == shade)
                column++;
            if (column > start)
                MARKUP(out, "M%zu %zu.5h%zu", start, row, column - start);
        }
    MARKUP(out, "\"/>");
}

static void put_marks(struct markup *out, const struct map *map, bool on_dark, bool in_corner)
{
    double side = in_corner ? 0.2 : 0.6;
    double inset = in_corner ? 0.1 : 0.2;
    MARKUP(out, "<path class=\"mark%s\" stroke-width=%.2f d=\"", on_dark ? " dark" : "", side / 4);
    for (size_t at = 0; at < map->size * map->size; at++) {
        size_t shade = shade_at(map, at);
        size_t row = at / map->size;
        if (!strchr("fi", map->verdicts[at]) || on_dark != (shade >= 3 && shade < SHADES))
            continue;
        MARKUP(out, "M%.1f %.1f", (double)(at % map->size) + inset, (double)row + inset);
        if (map->verdicts[at] == 'f')
            MARKUP(out, "l%.1f %.1fm0-%.1fl-%.1f %.1f", side, side, side, side, side);
        else
            MARKUP(out, "h%.1fv%.1fh-%.1fz", side, side, side);
    }
    MARKUP(out, "\"/>");
}

static void put_figures(struct markup *out, const struct map *map)
{
    for (size_t at = 0; at < map->size * map->size; at++) {
        double figure = figure_at(map, at) / map->unit.size;
        size_t row = at / map->size;
        if (!isnan(figure))
            MARKUP(out, "<text class=\"%s\" x=%.0f y=%.0f>%s</text>",
                   shade_at(map, at) >= 3 ? "dark" : "",
                   MARGIN + ((double)(at % map->size) + 0.5) * map->cell,
                   MARGIN + ((double)row + 0.68) * map->cell, report_plain(figure).text);
    }
}

static void put_axes(struct markup *out, const struct map *map)
{
    size_t step = (size_t)ceil(28 / map->cell);
    step += step == 3;
    for (size_t i = step - 1; i < map->size; i += step) {
        double middle = MARGIN + ((double)i + 0.5) * map->cell;
        MARKUP(out,
               "<text class=axis x=%.0f y=32>%zu</text><text class=axis x=22 y=%.0f>%zu</text>",
               middle, i + 1, middle + 7, i + 1);
    }
}

static void put_drawing(struct markup *out, struct map *map, bool large)
{
    bool written = large && map->size <= MOST_WRITTEN;
    map->cell = fmin(large ? 100 : 60, (large ? 832.0 : 384.0) / (double)map->size);
    double side = MARGIN + map->cell * (double)map->size + 4;
    MARKUP(out,
           "<svg class=map width=%.1fmm height=%.1fmm viewBox=\"0 0 %.0f %.0f\" role=img "
           "aria-label=\"Heat map\"><g transform=\"translate(%.0f %.0f) scale(%.3f)\">",
           side / 10, side / 10, side, side, MARGIN, MARGIN, map->cell);
    for (size_t shade = 0; shade < SHADES; shade++)
        put_shade(out, map, shade);
    MARKUP(out, "<path class=grid stroke-width=%.3f d=\"", 1.5 / map->cell);
    for (size_t i = 1; i < map->size; i++)
        MARKUP(out, "M0 %zuh%zuM%zu 0v%zu", i, map->size, i, map->size);
    MARKUP(out, "\"/><rect class=frame stroke-width=%.3f width=%zu height=%zu />", 1.5 / map->cell,
           map->size, map->size);
    put_marks(out, map, false, written);
    put_marks(out, map, true, written);
    MARKUP(out, "</g>");
    put_axes(out, map);
    if (written)
        put_figures(out, map);
    MARKUP(out, "</svg>");
}

static void put_rail(struct markup *out, const json_t *stage, const json_t *rail, bool large)
{
    struct map map = map_of(stage, rail);
    enum unit unit = map.scale->unit;
    MARKUP(out, "<figure class=%s>", large ? "large" : "little");
    if (map.size)
        put_drawing(out, &map, large);
    MARKUP(out, "<figcaption><b>Rail %s</b>: median %s<br>%s to %s", text_of(rail, "rail"),
           report_quantity(map.median, unit).text,
           report_quantity(number_of(rail, "min"), unit).text,
           report_quantity(number_of(rail, "max"), unit).text);
    if (!isnan(number_of(rail, "baseline")))
        MARKUP(out, "<br>baseline %s", report_quantity(number_of(rail, "baseline"), unit).text);
    double bus = number_of(rail, "bus_bytes_per_s");
    if (!isnan(bus))
        MARKUP(out, "<br>bus bandwidth %s %s", report_plain(bus / (bus < 1e9 ? 1e6 : 1e9)).text,
               bus < 1e9 ? "MB/s" : "GB/s");
    if (large && map.size && map.size <= MOST_WRITTEN)
        MARKUP(out, "<br>cells in %s", map.unit.name);
    MARKUP(out, "</figcaption></figure>");
}

static bool has_marks(const json_t *stage, const json_t *rail)
{
    return strpbrk(map_of(stage, rail).verdicts, "fi") != NULL;
}

static void put_legend(struct markup *out, const struct scale *scale)
{
    MARKUP(out, "<p class=legend>%s", scale->of);
    for (size_t i = 0; i < SHADES; i++)
        MARKUP(out,
               " <span><svg viewBox=\"0 0 1 1\"><path class=s%zu d=\"M0 .5h1\"/></svg>%s</span>", i,
               scale->names[i]);
    MARKUP(out,
           " <span>✕ failed</span> <span>□ inconclusive</span> <span>blank: not tested</span>");
}

/* Pings and verified payloads are not run for their speed, so only their failures are drawn. */
static bool is_drawn(const json_t *stage, const json_t *rail)
{
    bool for_speed = !text_is(stage, "name", "ping") && !text_is(stage, "name", "verify");
    return has_marks(stage, rail) || (for_speed && !isnan(number_of(rail, "median")));
}

static size_t count_drawn(const json_t *stage)
{
    const json_t *rail;
    size_t count = 0;
    FOR_EACH_ITEM (rail, stage, "rails")
        count += is_drawn(stage, rail);
    return count;
}

static void put_stage(struct markup *out, const json_t *stage)
{
    const json_t *rail;
    bool few = length_of(stage, "rails") <= MOST_LARGE;
    MARKUP(out, "<div class=stage><h3>%s</h3>", report_stage_title(text_of(stage, "name")));
    if (text_is(stage, "name", "all_to_all") || text_is(stage, "name", "burn_in"))
        MARKUP(out, "<p class=note>The cells are links under this load. Medians and ranges are of "
                    "the tests between pairs that follow it.");
    else if (text_is(stage, "name", "latency"))
        MARKUP(out, "<p class=note>A cell is half of its link's median round trip.");
    put_legend(out, map_of(stage, NULL).scale);
    for (int large = 1; large >= 0; large--) {
        MARKUP(out, "<div>");
        FOR_EACH_ITEM (rail, stage, "rails")
            if (is_drawn(stage, rail) && large == (few || has_marks(stage, rail)))
                put_rail(out, stage, rail, large);
        MARKUP(out, "</div>");
    }
    MARKUP(out, "</div>\n");
}

/* All maps have the same rows. */
static void put_key(struct markup *out, const json_t *acceptance, const json_t *stage)
{
    const json_t *hosts = json_object_get(acceptance, "hosts");
    const json_t *rail;
    size_t each = 1;
    FOR_EACH_ITEM (rail, stage, "rails")
        each =
            (size_t)fmax((double)each, number_of(json_object_get(rail, "map"), "hosts_per_cell"));
    MARKUP(out, "<section id=maps><h2>Heat maps</h2><p class=note>Rows send and columns receive. ");
    if (each > 1)
        MARKUP(out, "Each stands for %zu hosts, and a cell shows the worst link between them. ",
               each);
    MARKUP(out, "They are numbered as follows.<ol class=\"key%s\">", each > 1 ? " ranges" : "");
    for (size_t first = 0, count = json_array_size(hosts); first < count; first += each) {
        size_t last = (first + each < count ? first + each : count) - 1;
        MARKUP(out, "<li>%s", text_of(json_array_get(hosts, first), "host"));
        if (last > first)
            MARKUP(out, " to %s", text_of(json_array_get(hosts, last), "host"));
    }
    MARKUP(out, "</ol>\n");
}

void report_put_maps(struct markup *out, const json_t *acceptance)
{
    const json_t *stage;
    bool begun = false;
    FOR_EACH_ITEM (stage, acceptance, "stages") {
        if (count_drawn(stage) == 0)
            continue;
        if (!begun)
            put_key(out, acceptance, stage);
        begun = true;
        put_stage(out, stage);
    }
    if (begun)
        MARKUP(out, "</section>\n");
}
