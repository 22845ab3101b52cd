/* The page: its verdict, its stages, and the order of the rest. End tags that HTML does not need
 * are left out, which makes a large fleet's page a quarter smaller. */
#include "accept/report.h"
#include "accept/report_internal.h"

#define MOST_TITLE_BYTES 64

extern const struct embedded_file embedded_report[];

static void put_title(struct markup *out, const json_t *acceptance)
{
    const json_t *hosts = json_object_get(json_object_get(acceptance, "request"), "hosts");
    double count = number_of(json_object_get(acceptance, "summary"), "hosts");
    bool brief = json_is_string(hosts) && json_string_length(hosts) <= MOST_TITLE_BYTES;
    MARKUP(out, "RDMA acceptance of %s",
           brief ? json_string_value(hosts) : report_plural(count, "host").text);
}

static void put_heading(struct markup *out, const json_t *acceptance)
{
    json_t *labels = json_object_get(acceptance, "labels");
    const char *name;
    json_t *value;
    MARKUP(out, "<header><h1>");
    put_title(out, acceptance);
    MARKUP(out, "</h1><p>%s", report_time(acceptance, "created_at").text);
    json_object_foreach (labels, name, value)
        MARKUP(out, " <span class=label><bdi>%s</bdi>: <b><bdi>%s</bdi></b></span>", name,
               text_of(labels, name));
    MARKUP(out, "</header>\n");
}

/* Why there is less here than was asked for. */
static void put_shortfall(struct markup *out, const json_t *acceptance)
{
    const json_t *error = json_object_get(acceptance, "error");
    const json_t *progress = json_object_get(acceptance, "progress");
    if (!report_has_ended(acceptance))
        MARKUP(out,
               "<p><b>This is not a verdict.</b> The run was %.0f%% done, after %s, when this page "
               "was made.",
               floor(100 * number_of(progress, "ratio")),
               report_duration(number_of(progress, "elapsed_s")).text);
    else if (text_is(acceptance, "state", "cancelled"))
        MARKUP(out, "<p><b>The run was stopped before its end</b>, so it accepts nothing.");
    else if (!text_is(acceptance, "state", "completed"))
        MARKUP(out, "<p><b>The run broke off before its end.</b> %s", text_or(error, "hint", ""));

    const json_t *stage;
    size_t left_out = 0;
    FOR_EACH_ITEM (stage, acceptance, "stages")
        if (text_is(stage, "state", "pending") || text_is(stage, "state", "skipped")) {
            if (left_out++ == 0)
                MARKUP(out, "<p>Stages that did not run:");
            MARKUP(out, "%s %s", left_out > 1 ? "," : "",
                   report_stage_title(text_of(stage, "name")));
        }
    MARKUP(out, "%s", left_out ? "." : "");
}

static void put_tile(struct markup *out, const char *name, struct phrase figure)
{
    MARKUP(out, "<div><b>%s</b>%s</div>", figure.text, name);
}

static void put_outcome(struct markup *out, const json_t *acceptance)
{
    const json_t *summary = json_object_get(acceptance, "summary");
    double passed = number_of(summary, "ports_passed");
    double failed = number_of(summary, "ports_failed");
    MARKUP(out, "<section id=verdict class=\"%s\"><h2>", report_outcome(acceptance));
    report_put_verdict(out, report_outcome(acceptance));
    double suspects = number_of(summary, "suspects");
    /* The summary would only repeat the first of them. */
    if (suspects > 0 && text_is(acceptance, "state", "completed") &&
        text_is(acceptance, "verdict", "fail"))
        MARKUP(out, "</h2><p class=lead>Not accepted. The tests name %s.",
               report_plural(suspects, "suspect").text);
    else
        MARKUP(out, "</h2><p class=lead>%s", text_of(summary, "detail"));
    put_shortfall(out, acceptance);
    MARKUP(out, "</section>\n<div class=tiles>");
    put_tile(out, "Hosts", report_count(number_of(summary, "hosts")));
    put_tile(out, "Ports passed", report_count(passed));
    put_tile(out, "Ports failed", report_count(failed));
    put_tile(out, "Ports not judged", report_count(number_of(summary, "ports") - passed - failed));
    put_tile(out, "Suspects", report_count(suspects));
    put_tile(out, "Duration", report_duration(number_of(summary, "duration_s")));
    MARKUP(out, "</div>\n");
}

static void put_stages(struct markup *out, const json_t *acceptance)
{
    const json_t *stage;
    const json_t *warning;
    MARKUP(out, "<section id=stages><h2>Stages</h2><table><thead><tr><th>Stage<th>Result"
                "<th class=n>Links passed<th>Finding<tbody>\n");
    FOR_EACH_ITEM (stage, acceptance, "stages") {
        MARKUP(out, "<tr><th>%s<td>", report_stage_title(text_of(stage, "name")));
        report_put_verdict(out, report_stage_outcome(acceptance, stage));
        MARKUP(out, "<td class=n>");
        if (number_of(stage, "links") > 0)
            MARKUP(out, "%s of %s", report_count(number_of(stage, "passed")).text,
                   report_count(number_of(stage, "links")).text);
        MARKUP(out, "<td class=prose>%s\n", text_or(stage, "detail", ""));
    }
    MARKUP(out, "</table><p class=note>A link is one direction between two ports. A rail is the "
                "ports, one on each host, that are meant to reach each other.");
    FOR_EACH_ITEM (warning, acceptance, "warnings")
        MARKUP(out, "<p class=small><b>Warning, %s:</b> %s\n",
               report_stage_title(text_of(warning, "stage")), text_of(warning, "detail"));
    MARKUP(out, "</section>\n");
}

char *report_html(const json_t *acceptance, size_t *size)
{
    struct markup out;
    if (!markup_open(&out))
        return NULL;
    MARKUP(&out, "<!doctype html>\n<html lang=en><head><meta charset=utf-8>\n"
                 "<meta http-equiv=Content-Security-Policy content=\"" REPORT_POLICY "\">\n"
                 "<meta name=viewport content=\"width=device-width, initial-scale=1\">\n<title>");
    put_title(&out, acceptance);
    MARKUP(&out, ": %s</title>\n<style>\n", report_outcome(acceptance));
    markup_include(&out, embedded_find(embedded_report, "report.css"));
    MARKUP(&out, "</style></head><body>\n");
    put_heading(&out, acceptance);
    put_outcome(&out, acceptance);
    report_put_suspects(&out, acceptance);
    put_stages(&out, acceptance);
    report_put_limits(&out, acceptance);
    report_put_run(&out, acceptance);
    report_put_maps(&out, acceptance);
    report_put_timeline(&out, acceptance);
    report_put_counters(&out, acceptance);
    /* Last, since it is the longest. */
    report_put_ports(&out, acceptance);
    MARKUP(&out, "<footer>End of the report of acceptance %s.</footer></body></html>\n",
           text_of(acceptance, "id"));
    return markup_close(&out, size);
}
