/* The page's suspects, each with what a vendor needs to find the part. */
#include "accept/report_internal.h"

/* The rest get a row each. */
#define MOST_IN_FULL 12
#define MOST_PORTS 8

static void put_stage_names(struct markup *out, const json_t *suspect)
{
    const json_t *name;
    FOR_EACH_ITEM (name, suspect, "stages")
        MARKUP(out, "%s%s", name_at ? ", " : "", report_stage_title(json_string_value(name)));
}

static void put_blamed_ports(struct markup *out, const json_t *acceptance, const json_t *suspect)
{
    const json_t *host;
    const json_t *port;
    size_t count = 0;
    FOR_EACH_ITEM (host, acceptance, "hosts")
        FOR_EACH_ITEM (port, host, "ports") {
            if (!text_or(port, "guid", NULL) || !report_blames(suspect, host, port) ||
                count++ >= MOST_PORTS)
                continue;
            MARKUP(out, "<p class=part>%s %s · GUID <b>%s</b> · PCI <b>%s</b> · firmware <b>%s</b>",
                   text_of(host, "host"), report_port_name(port).text, text_of(port, "guid"),
                   text_of(port, "pci"), text_of(port, "firmware"));
            if (text_or(port, "switch", NULL))
                MARKUP(out, " · switch <b>%s</b>", text_of(port, "switch"));
        }
    if (count > MOST_PORTS)
        MARKUP(out, "<p class=part>and %s",
               report_plural((double)(count - MOST_PORTS), "more port").text);
}

static void put_findings(struct markup *out, const json_t *suspect)
{
    const json_t *other;
    MARKUP(out, "%s", text_of(json_object_get(suspect, "evidence"), "detail"));
    FOR_EACH_ITEM (other, suspect, "also")
        MARKUP(out, "<br><b>Also %s:</b> %s", report_words(text_of(other, "reason")).text,
               text_of(other, "detail"));
}

static void put_in_full(struct markup *out, const json_t *acceptance, const json_t *suspect,
                        size_t number)
{
    const json_t *error = json_object_get(json_object_get(suspect, "evidence"), "error");
    MARKUP(out, "<article><h3>%zu. ", number);
    report_put_suspect(out, suspect);
    MARKUP(out, "</h3><p>");
    put_findings(out, suspect);
    if (*text_or(error, "hint", ""))
        MARKUP(out, "<p><b>What to do:</b> %s", text_of(error, "hint"));
    if (!text_is(suspect, "scope", "rail"))
        put_blamed_ports(out, acceptance, suspect);
    MARKUP(out, "<p class=part>Found in: ");
    put_stage_names(out, suspect);
    MARKUP(out, "</article>\n");
}

static void put_in_a_row(struct markup *out, const json_t *suspect, size_t number)
{
    MARKUP(out, "<tr><td class=n>%zu<td class=prose><b>", number);
    report_put_suspect(out, suspect);
    MARKUP(out, ".</b> ");
    put_findings(out, suspect);
    MARKUP(out, "<td class=brief>");
    put_stage_names(out, suspect);
    MARKUP(out, "\n");
}

void report_put_suspects(struct markup *out, const json_t *acceptance)
{
    const json_t *suspect;
    size_t count = length_of(acceptance, "suspects");
    double unlisted = number_of(json_object_get(acceptance, "summary"), "suspects") - (double)count;
    MARKUP(out, "<section id=suspects><h2>Suspects%s</h2>\n",
           report_has_ended(acceptance) ? "" : " so far");
    if (count == 0)
        MARKUP(out, "<p>%s",
               strcmp(report_outcome(acceptance), "pass") == 0
                   ? "None."
                   : "No part has been named. That does not clear any: see the stages.");
    FOR_EACH_ITEM (suspect, acceptance, "suspects") {
        if (suspect_at == MOST_IN_FULL)
            MARKUP(out,
                   "<table class=small><thead><tr><th><th>Further suspects<th>Found in<tbody>");
        if (suspect_at < MOST_IN_FULL)
            put_in_full(out, acceptance, suspect, suspect_at + 1);
        else
            put_in_a_row(out, suspect, suspect_at + 1);
    }
    if (count > MOST_IN_FULL)
        MARKUP(out, "</table>");
    if (unlisted > 0)
        MARKUP(out, "<p>The list leaves out %s.", report_plural(unlisted, "more suspect").text);
    MARKUP(out, "</section>\n");
}
