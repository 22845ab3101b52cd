/* JUnit XML: a test case for the verdict, one for each stage, and one for each judged port. What
 * is neither passed nor failed is an <error>, since CI servers count <skipped> as green. Nothing
 * goes in <system-out>, where they would obey a label such as [[ATTACHMENT|file]]. */
#include "accept/report.h"
#include "accept/report_internal.h"
#include "base/text.h"

/* For one test case; the verdict's has them all. */
#define MOST_SUSPECTS 16

struct tally {
    size_t tests, failures, errors, skipped;
};

static const char *element_for(const char *outcome)
{
    if (strcmp(outcome, "pass") == 0)
        return NULL;
    if (strcmp(outcome, "skipped") == 0)
        return "skipped";
    return strcmp(outcome, "fail") == 0 ? "failure" : "error";
}

static void count(struct tally *tally, const char *outcome)
{
    const char *element = element_for(outcome);
    tally->tests++;
    tally->failures += element && strcmp(element, "failure") == 0;
    tally->errors += element && strcmp(element, "error") == 0;
    tally->skipped += element && strcmp(element, "skipped") == 0;
}

/* NULL for one that is not judged. */
static const char *port_outcome(const json_t *port)
{
    return text_is(port, "state", "unused") ? NULL : text_or(port, "verdict", "not judged");
}

static double duration_of(const json_t *object)
{
    int64_t start_ms;
    int64_t end_ms;
    if (!units_parse_time(text_of(object, "started_at"), &start_ms) ||
        !units_parse_time(text_of(object, "ended_at"), &end_ms))
        return 0;
    return fmax(0, (double)(end_ms - start_ms) / 1000);
}

/* Ends the start tag of a test case. If it returns true, the case is open for its evidence. */
static bool begin_result(struct markup *out, const char *outcome, const char *detail)
{
    const char *element = element_for(outcome);
    if (!element)
        MARKUP(out, "/>\n");
    else if (strcmp(element, "skipped") == 0)
        MARKUP(out, "><skipped message=\"%s\"/></testcase>\n", detail);
    else
        /* GitLab shows the text, and Jenkins the message. */
        MARKUP(out, "><%s type=\"%s\" message=\"%s: %s\">%s\n", element, outcome, outcome, detail,
               detail);
    return element && strcmp(element, "skipped") != 0;
}

static void end_result(struct markup *out, const char *outcome)
{
    MARKUP(out, "</%s></testcase>\n", element_for(outcome));
}

static void put_evidence(struct markup *out, const json_t *suspect)
{
    const json_t *other;
    report_put_suspect(out, suspect);
    MARKUP(out, ". %s\n", text_or(json_object_get(suspect, "evidence"), "detail", ""));
    FOR_EACH_ITEM (other, suspect, "also")
        MARKUP(out, "  Also: %s\n", text_of(other, "detail"));
}

static void put_error(struct markup *out, const json_t *owner)
{
    const json_t *error = json_object_get(owner, "error");
    if (json_is_object(error))
        MARKUP(out, "%s %s\n", text_of(error, "detail"), text_or(error, "hint", ""));
}

static void put_verdict(struct markup *out, const json_t *acceptance)
{
    const char *outcome = report_outcome(acceptance);
    const json_t *suspect;
    MARKUP(out, "<testcase classname=\"rdmabench.acceptance\" name=\"verdict\" time=\"0\"");
    if (!begin_result(out, outcome, text_of(json_object_get(acceptance, "summary"), "detail")))
        return;
    put_error(out, acceptance);
    FOR_EACH_ITEM (suspect, acceptance, "suspects")
        put_evidence(out, suspect);
    end_result(out, outcome);
}

static void put_stage(struct markup *out, const json_t *acceptance, const json_t *stage)
{
    const char *outcome = report_stage_outcome(acceptance, stage);
    const json_t *suspect;
    const json_t *name;
    MARKUP(out, "<testcase classname=\"rdmabench.acceptance\" name=\"%s\" time=\"%.3f\"",
           text_of(stage, "name"), duration_of(stage));
    if (!begin_result(out, outcome, text_of(stage, "detail")))
        return;
    FOR_EACH_ITEM (suspect, acceptance, "suspects")
        FOR_EACH_ITEM (name, suspect, "stages")
            if (json_equal(name, json_object_get(stage, "name")))
                put_evidence(out, suspect);
    end_result(out, outcome);
}

static void put_port(struct markup *out, const json_t *acceptance, const json_t *host,
                     const json_t *port)
{
    const char *outcome = port_outcome(port);
    bool failed = text_is(port, "verdict", "fail");
    const json_t *suspect;
    MARKUP(out, "<testcase classname=\"rdmabench.ports\" name=\"%s %s\" time=\"0\"",
           text_of(host, "host"), report_port_name(port).text);
    if (!begin_result(out, outcome,
                      failed ? "The port did not pass." : "The port was not tested in full."))
        return;
    put_error(out, host);
    size_t named = 0;
    FOR_EACH_ITEM (suspect, failed ? acceptance : NULL, "suspects")
        if (named < MOST_SUSPECTS && report_blames(suspect, host, port)) {
            put_evidence(out, suspect);
            named++;
        }
    MARKUP(out, "GUID %s, PCI %s, firmware %s\n", text_of(port, "guid"), text_of(port, "pci"),
           text_of(port, "firmware"));
    end_result(out, outcome);
}

static void put_properties(struct markup *out, const json_t *acceptance)
{
    static const char *const members[] = {"id", "state", "verdict", "coordinator", "version"};
    json_t *labels = json_object_get(acceptance, "labels");
    const char *name;
    json_t *value;
    MARKUP(out, "<properties>\n");
    for (size_t i = 0; i < ARRAY_LENGTH(members); i++)
        MARKUP(out, "<property name=\"%s\" value=\"%s\"/>\n", members[i],
               text_or(acceptance, members[i], ""));
    json_object_foreach (labels, name, value)
        MARKUP(out, "<property name=\"label.%s\" value=\"%s\"/>\n", name, text_of(labels, name));
    MARKUP(out, "</properties>\n");
}

static void begin_suite(struct markup *out, const json_t *acceptance)
{
    struct tally tally = {0};
    const json_t *stage;
    const json_t *host;
    const json_t *port;
    count(&tally, report_outcome(acceptance));
    FOR_EACH_ITEM (stage, acceptance, "stages")
        count(&tally, report_stage_outcome(acceptance, stage));
    FOR_EACH_ITEM (host, acceptance, "hosts")
        FOR_EACH_ITEM (port, host, "ports")
            if (port_outcome(port))
                count(&tally, port_outcome(port));
    /* JUnit's time stamp has neither a fraction nor a zone. */
    char created[sizeof "2000-01-01T00:00:00"];
    text_copy(created, sizeof created, text_of(acceptance, "created_at"));
    MARKUP(out,
           "<testsuite name=\"rdmabench\" tests=\"%zu\" failures=\"%zu\" errors=\"%zu\" "
           "skipped=\"%zu\" time=\"%.3f\" timestamp=\"%s\" hostname=\"%s\">\n",
           tally.tests, tally.failures, tally.errors, tally.skipped, duration_of(acceptance),
           created, text_of(acceptance, "coordinator"));
}

char *report_junit(const json_t *acceptance, size_t *size)
{
    struct markup out;
    const json_t *stage;
    const json_t *host;
    const json_t *port;
    if (!markup_open(&out))
        return NULL;
    MARKUP(&out, "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n");
    begin_suite(&out, acceptance);
    put_properties(&out, acceptance);
    put_verdict(&out, acceptance);
    FOR_EACH_ITEM (stage, acceptance, "stages")
        put_stage(&out, acceptance, stage);
    FOR_EACH_ITEM (host, acceptance, "hosts")
        FOR_EACH_ITEM (port, host, "ports")
            if (port_outcome(port))
                put_port(&out, acceptance, host, port);
    MARKUP(&out, "</testsuite>\n</testsuites>\n");
    return markup_close(&out, size);
}
