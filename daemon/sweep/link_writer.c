#include "sweep/link_writer.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "store/sweeps.h"

#define MAX_WAITING_ROWS 65536
#define MAX_EVENT_ROWS 4096

struct kept_row {
    struct link_row row;
    struct ledger_note note;
};

struct ledger {
    struct store *store;
    const char *sweep_id;
    const struct survey *survey;
    void (*written)(void *arg);
    void *arg;
    json_t *endpoints;
    const struct link_row *taken; /* during ledger_take_over */

    struct link_batch batch;
    size_t row_capacity;
    size_t revision_capacity;
    bool writing;
    char trouble[256];

    struct kept_row *kept; /* by rising index */
    size_t kept_count;
    size_t kept_capacity;
    size_t event_rows;
    uint64_t untested[REASON_COUNT];
    json_t *first_errors[REASON_COUNT];
    struct ledger_warning warnings[WARNING_COUNT];
};

static json_t *describe_endpoints(const struct roster *roster, const struct hostlist *names)
{
    json_t *endpoints = json_array();
    for (uint32_t port = 0; port < roster_size(roster); port++) {
        const struct port_facts *facts = roster->slots[port].facts;
        json_array_append_new(endpoints,
                              json_pack("{ss ss? so ss}", "host",
                                        names->names[roster_host_of(roster, port)], "device",
                                        facts ? facts->device : NULL, "port",
                                        facts ? json_integer(facts->number) : json_null(), "rail",
                                        roster->rails[roster_rail_of(roster, port)].name));
    }
    return endpoints;
}

struct ledger *ledger_new(struct store *store, const char *sweep_id, const struct roster *roster,
                          const struct hostlist *names, void (*written)(void *arg), void *arg)
{
    struct ledger *ledger = malloc(sizeof *ledger);
    json_t *endpoints = describe_endpoints(roster, names);
    if (!ledger || json_array_size(endpoints) != roster_size(roster)) {
        free(ledger);
        json_decref(endpoints);
        return NULL;
    }
    *ledger = (struct ledger){
        .store = store,
        .sweep_id = sweep_id,
        .written = written,
        .arg = arg,
        .endpoints = endpoints,
        .batch = {.endpoints = json_incref(endpoints), .rail_count = roster->rail_count},
    };
    return ledger;
}

void ledger_free(struct ledger *ledger)
{
    if (!ledger)
        return;
    for (size_t i = 0; i < ledger->kept_count; i++) {
        json_decref(ledger->kept[i].note.error);
        free(ledger->kept[i].note.detail);
    }
    for (size_t i = 0; i < REASON_COUNT; i++)
        json_decref(ledger->first_errors[i]);
    json_decref(ledger->endpoints);
    json_decref(ledger->batch.endpoints);
    free(ledger->batch.rows);
    free(ledger->batch.revisions);
    free(ledger->kept);
    free(ledger);
}

static void note_trouble(struct ledger *ledger, const char *detail)
{
    if (!ledger->trouble[0])
        text_copy(ledger->trouble, sizeof ledger->trouble, detail);
}

static struct link_row row_of(const struct ledger *ledger, uint32_t index, const struct link *link,
                              const struct report *report)
{
    struct summary_flow figures = {
        .bits_per_s = NAN, .p50_ns = NAN, .p99_ns = NAN, .loss_ratio = NAN};
    if (report && report->outcome.fault == FAULT_NONE)
        figures = report->summary.flows[link->reverse];
    struct link_row row = {
        .round = ledger->survey->round_number,
        .retest = link->retest,
        .late = report &&
                (report->late || (ledger->survey->phase == PHASE_STRAGGLERS && !link->retest)),
        .bits_per_s = figures.bits_per_s,
        .p50_ns = figures.p50_ns,
        .p99_ns = figures.p99_ns,
        .loss_ratio = figures.loss_ratio,
    };
    text_copy(row.test_id, sizeof row.test_id, report ? report->test_id : NULL);
    if (ledger->taken)
        row = *ledger->taken;
    row.index = index;
    memcpy(row.ends, link->ends, sizeof row.ends);
    row.reverse = link->reverse;
    row.flags = link_flags(link);
    row.verdict = verdict_name(link->verdict);
    row.reason = link_reason_name(link->reason);
    return row;
}

static struct ledger_note note_of(const struct link *link, const struct report *report)
{
    int end = 0;
    const struct summary_rise *errors = outcome_errors(&report->outcome, &end);
    bool missed = report->outcome.readings[link->reverse].check.verdict == VERDICT_FAIL;
    return (struct ledger_note){
        .error = json_deep_copy(report->error),
        .detail = missed ? strdup(report->summary.detail) : NULL,
        .errors = errors ? *errors : (struct summary_rise){.count = 0},
        .errors_port = link->ends[end ^ link->reverse],
    };
}

/* What no retest forgives may be a suspect's only evidence. */
static bool is_event(const struct link *link)
{
    return link->reason == FAULT_DATA_CORRUPT || link->reason == FAULT_PORT_DOWN ||
           link->reason == FAULT_DEVICE_LOST;
}

/* `report` is NULL when only the row is wanted. */
static void keep(struct ledger *ledger, const struct link_row *row, const struct link *link,
                 const struct report *report)
{
    struct kept_row *kept =
        link_grow(ledger->kept, ledger->kept_count, &ledger->kept_capacity, sizeof *kept);
    if (!kept) {
        note_trouble(ledger, "The daemon was out of memory.");
        return;
    }
    ledger->kept = kept;
    kept[ledger->kept_count++] =
        (struct kept_row){*row, report ? note_of(link, report) : (struct ledger_note){0}};
}

/* No link is revised once it is inconclusive. */
static void count_untested(struct ledger *ledger, const struct link *link)
{
    if (link->verdict == VERDICT_INCONCLUSIVE && !link->retest)
        ledger->untested[link->reason]++;
}

static void on_added(uint32_t index, const struct link *link, const void *detail, void *arg)
{
    struct ledger *ledger = arg;
    const struct report *report = detail;
    struct link_batch *batch = &ledger->batch;
    struct link_row row = row_of(ledger, index, link, report);
    bool evidence = report && link->verdict == VERDICT_FAIL &&
                    (link->retest || (is_event(link) && ledger->event_rows++ < MAX_EVENT_ROWS));
    if (index < STORE_DEFAULT_LINKS || evidence)
        keep(ledger, &row, link, evidence ? report : NULL);
    count_untested(ledger, link);
    struct link_row *rows =
        link_grow(batch->rows, batch->row_count, &ledger->row_capacity, sizeof row);
    if (!rows) {
        note_trouble(ledger, "The daemon was out of memory.");
        return;
    }
    batch->rows = rows;
    rows[batch->row_count++] = row;
}

static int compare_index(const void *index, const void *kept)
{
    uint32_t wanted = *(const uint32_t *)index;
    uint32_t found = ((const struct kept_row *)kept)->row.index;
    return (wanted > found) - (wanted < found);
}

static struct kept_row *find_kept(const struct ledger *ledger, uint32_t index)
{
    return ledger->kept ? bsearch(&index, ledger->kept, ledger->kept_count, sizeof *ledger->kept,
                                  compare_index)
                        : NULL;
}

static void on_revised(uint32_t index, const struct link *link, void *arg)
{
    struct ledger *ledger = arg;
    struct link_batch *batch = &ledger->batch;
    struct link_revision revision = {index, verdict_name(link->verdict),
                                     link_reason_name(link->reason)};
    struct kept_row *kept = find_kept(ledger, index);
    count_untested(ledger, link);
    if (kept) {
        kept->row.verdict = revision.verdict;
        kept->row.reason = revision.reason;
    }
    struct link_revision *revisions = link_grow(batch->revisions, batch->revision_count,
                                                &ledger->revision_capacity, sizeof revision);
    if (!revisions) {
        note_trouble(ledger, "The daemon was out of memory.");
        return;
    }
    batch->revisions = revisions;
    revisions[batch->revision_count++] = revision;
}

struct survey_listener ledger_listener(struct ledger *ledger)
{
    return (struct survey_listener){on_added, on_revised, ledger};
}

void ledger_follow(struct ledger *ledger, const struct survey *survey)
{
    ledger->survey = survey;
}

void ledger_take_over(struct ledger *ledger, struct survey *survey, const struct link *link,
                      const struct link_row *row)
{
    ledger->taken = row;
    survey_take_over(survey, link, row->round);
    ledger->taken = NULL;
}

void ledger_renew_endpoints(struct ledger *ledger, const struct hostlist *names)
{
    json_t *endpoints = describe_endpoints(ledger->survey->roster, names);
    if (json_array_size(endpoints) == json_array_size(ledger->endpoints)) {
        json_decref(ledger->endpoints);
        json_decref(ledger->batch.endpoints);
        ledger->endpoints = json_incref(endpoints);
        ledger->batch.endpoints = json_incref(endpoints);
        ledger->batch.rail_count = ledger->survey->roster->rail_count;
    }
    json_decref(endpoints);
}

void ledger_note_report(struct ledger *ledger, struct pair ports, const struct report *report)
{
    for (int code = 0; code < WARNING_COUNT; code++)
        if ((report->summary.warnings >> code & 1) && ledger->warnings[code].tests++ == 0)
            ledger->warnings[code].first = ports;
    if (report->error && !ledger->first_errors[report->outcome.fault])
        ledger->first_errors[report->outcome.fault] = json_deep_copy(report->error);
}

static void on_written(const struct problem *failure, void *arg)
{
    struct ledger *ledger = arg;
    ledger->writing = false;
    if (failure)
        note_trouble(ledger, failure->detail);
    ledger_flush(ledger);
    ledger->written(ledger->arg);
}

void ledger_flush(struct ledger *ledger)
{
    struct link_batch batch = ledger->batch;
    if (ledger->writing || ledger_is_idle(ledger))
        return;
    ledger->batch = (struct link_batch){0};
    ledger->row_capacity = ledger->revision_capacity = 0;
    ledger->writing = true;
    store_put_links(ledger->store, ledger->sweep_id, batch, on_written, ledger);
}

bool ledger_is_idle(const struct ledger *ledger)
{
    const struct link_batch *batch = &ledger->batch;
    return !ledger->writing && !batch->endpoints && !batch->row_count && !batch->revision_count;
}

bool ledger_is_behind(const struct ledger *ledger)
{
    return ledger->writing && ledger->batch.row_count > MAX_WAITING_ROWS;
}

const char *ledger_trouble(const struct ledger *ledger)
{
    return ledger->trouble[0] ? ledger->trouble : NULL;
}

json_t *ledger_endpoint(const struct ledger *ledger, uint32_t port)
{
    return json_array_get(ledger->endpoints, port);
}

static json_t *row_to_json(const struct ledger *ledger, const struct link_row *row)
{
    return store_link_to_json(row, ledger_endpoint(ledger, row->ends[0]),
                              ledger_endpoint(ledger, row->ends[1]));
}

json_t *ledger_first_page(const struct ledger *ledger)
{
    json_t *links = json_array();
    for (size_t i = 0; i < ledger->kept_count && ledger->kept[i].row.index < STORE_DEFAULT_LINKS;
         i++)
        json_array_append_new(links, row_to_json(ledger, &ledger->kept[i].row));
    return links;
}

json_t *ledger_retest(const struct ledger *ledger, uint32_t index)
{
    const struct kept_row *kept = find_kept(ledger, index);
    return kept ? row_to_json(ledger, &kept->row) : NULL;
}

const struct ledger_note *ledger_note_of(const struct ledger *ledger, uint32_t index)
{
    static const struct ledger_note nothing;
    const struct kept_row *kept = find_kept(ledger, index);
    return kept ? &kept->note : &nothing;
}

const struct ledger_warning *ledger_warning(const struct ledger *ledger, enum warning_code code)
{
    return &ledger->warnings[code];
}

uint64_t ledger_untested(const struct ledger *ledger, unsigned reason, json_t **error)
{
    *error = ledger->first_errors[reason];
    return ledger->untested[reason];
}
