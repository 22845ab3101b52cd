#include "sweep/link_writer.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "base/wire_values.h"
#include "store/sweeps.h"
#include "sweep/loaded_latency.h"

#define MAX_WAITING_ROWS 65536
#define MAX_EVENT_ROWS 4096

struct kept_row {
    struct link_row row;
    struct link_writer_note note;
};

struct link_writer {
    struct store *store;
    const char *sweep_id;
    const struct sweep_request *request;
    json_t *own_labels; /* of its test */
    const struct planner *planner;
    void (*written)(void *arg);
    void *arg;
    json_t *endpoints;
    const struct link_row *taken; /* during link_writer_take_over */

    struct link_batch batch;
    size_t row_capacity;
    size_t revision_capacity;
    bool writing;
    char trouble[256];

    struct kept_row *kept; /* by rising index */
    size_t kept_count;
    size_t kept_capacity;
    size_t event_rows;
    bool *measured; /* by port */
    uint32_t measured_ports;
    struct loaded_latency loaded;
    uint64_t untested[REASON_COUNT];
    struct fault first_errors[FAULT_CODE_COUNT];
    struct link_writer_warning warnings[WARNING_COUNT];
};

static json_t *describe_endpoints(const struct port_matrix *matrix,
                                  const struct sweep_request *request)
{
    const struct fabric_map *map = request->spec.map;
    json_t *endpoints = json_array();
    for (uint32_t port = 0; port < port_matrix_size(matrix); port++) {
        const struct port_facts *facts = matrix->slots[port].facts;
        uint32_t leaf = map ? map->ports[port].leaf : FABRIC_NONE;
        json_array_append_new(
            endpoints, json_pack("{ss ss? so ss ss*}", "host",
                                 request->hosts.names[port_matrix_host_of(matrix, port)], "device",
                                 facts ? facts->device : NULL, "port",
                                 facts ? json_integer(facts->number) : json_null(), "rail",
                                 matrix->rails[port_matrix_rail_of(matrix, port)].name, "switch",
                                 leaf == FABRIC_NONE ? NULL : map->switches[leaf].name));
    }
    return endpoints;
}

struct link_writer *link_writer_new(struct store *store, const char *sweep_id,
                                    const struct port_matrix *matrix,
                                    const struct sweep_request *request, void (*written)(void *arg),
                                    void *arg)
{
    struct link_writer *writer = malloc(sizeof *writer);
    json_t *endpoints = describe_endpoints(matrix, request);
    bool *measured = calloc(port_matrix_size(matrix) + 1, sizeof *measured);
    if (!writer || !measured || json_array_size(endpoints) != port_matrix_size(matrix)) {
        free(measured);
        free(writer);
        json_decref(endpoints);
        return NULL;
    }
    json_t *test = request_to_json(&request->test);
    *writer = (struct link_writer){
        .request = request,
        .measured = measured,
        .own_labels = json_incref(json_object_get(test, "flow_label")),
        .store = store,
        .sweep_id = sweep_id,
        .written = written,
        .arg = arg,
        .endpoints = endpoints,
        .batch = {.endpoints = json_incref(endpoints), .rail_count = matrix->rail_count},
    };
    json_decref(test);
    return writer;
}

void link_writer_free(struct link_writer *writer)
{
    if (!writer)
        return;
    for (size_t i = 0; i < writer->kept_count; i++) {
        json_decref(writer->kept[i].note.error);
        free(writer->kept[i].note.detail);
    }
    json_decref(writer->endpoints);
    json_decref(writer->batch.endpoints);
    json_decref(writer->own_labels);
    loaded_latency_clear(&writer->loaded);
    free(writer->batch.rows);
    free(writer->batch.revisions);
    free(writer->measured);
    free(writer->kept);
    free(writer);
}

static void note_trouble(struct link_writer *writer, const char *detail)
{
    if (!writer->trouble[0])
        text_copy(writer->trouble, sizeof writer->trouble, detail);
}

static void add_labels(struct link_row *row, const struct planner *planner, uint64_t failed)
{
    struct flow_labels labels =
        flow_labels_of_trial(&planner->spec.labels, planner->matrix, planner->trial);
    row->first_label = labels.first;
    row->label_count = labels.count;
    row->failed_labels = failed;
}

/* A peer's figure may be any double. */
static int64_t whole(double figure)
{
    return (int64_t)fmin(fmax(figure, 0), 0x1p53);
}

/* The slower port's, or 0 when either is unknown. */
static int64_t link_rate_of(const struct port_matrix *matrix, const struct link *link)
{
    const struct port_facts *from = matrix->slots[link->ends[0]].facts;
    const struct port_facts *to = matrix->slots[link->ends[1]].facts;
    return from && to ? whole(fmin(from->bits_per_s, to->bits_per_s)) : 0;
}

static struct link_rises rises_of(const struct summary_end *end)
{
    return (struct link_rises){end->counted, whole(end->rises[COUNTER_LOSS].count),
                               whole(end->rises[COUNTER_DAMAGE].count),
                               whole(end->rises[COUNTER_FLAP].count)};
}

static struct link_row row_of(const struct link_writer *writer, uint32_t index,
                              const struct link *link, const struct report *report)
{
    struct summary_flow figures = {
        .bits_per_s = NAN, .p50_ns = NAN, .p99_ns = NAN, .loss_ratio = NAN};
    if (report && report->outcome.fault == FAULT_NONE)
        figures = report->summary.flows[link->reverse];
    struct link_row row = {
        .round = writer->planner->round_number,
        .retest = link->retest,
        .has_labels = true,
        .late = report &&
                (report->late || (writer->planner->phase == PHASE_STRAGGLERS && !link->retest)),
        .bits_per_s = figures.bits_per_s,
        .p50_ns = figures.p50_ns,
        .p99_ns = figures.p99_ns,
        .loss_ratio = figures.loss_ratio,
        .idle_p50_ns = fmax(figures.idle_p50_ns, 0),
        .idle_p99_ns = fmax(figures.idle_p99_ns, 0),
        .load_bits_per_s = fmax(figures.load_bits_per_s, 0),
        .measured_ms = report ? clock_wall_ms() : 0,
        .link_bits_per_s = link_rate_of(writer->planner->matrix, link),
    };
    for (int end = 0; report && end < 2; end++)
        row.rises[end] = rises_of(&report->summary.ends[end ^ link->reverse]);
    text_copy(row.test_id, sizeof row.test_id, report ? report->test_id : NULL);
    if (report)
        add_labels(&row, writer->planner, report->outcome.readings[link->reverse].failed_labels);
    if (writer->taken)
        row = *writer->taken;
    row.index = index;
    memcpy(row.ends, link->ends, sizeof row.ends);
    row.reverse = link->reverse;
    row.flags = link_flags(link);
    row.verdict = verdict_name(link->verdict);
    row.reason = link_reason_name(link->reason);
    return row;
}

static struct link_writer_note note_of(const struct link *link, const struct report *report)
{
    int end = 0;
    const struct summary_rise *errors = outcome_errors(&report->outcome, &end);
    bool missed = report->outcome.readings[link->reverse].check.verdict == VERDICT_FAIL;
    return (struct link_writer_note){
        .error = wire_fault_to_json(&report->error),
        .detail = missed ? strdup(report->summary.detail) : NULL,
        .errors = errors ? *errors : (struct summary_rise){.count = 0},
        .errors_port = link->ends[end ^ link->reverse],
    };
}

/* These fail a port without a retest, so the link may be a suspect's only evidence. */
static bool is_event(const struct link *link)
{
    return link->reason == FAULT_DATA_CORRUPT || link->reason == FAULT_PORT_DOWN ||
           link->reason == FAULT_DEVICE_LOST;
}

/* `report` is NULL when only the row is wanted. */
static void keep(struct link_writer *writer, const struct link_row *row, const struct link *link,
                 const struct report *report)
{
    struct kept_row *kept =
        link_grow(writer->kept, writer->kept_count, &writer->kept_capacity, sizeof *kept);
    if (!kept) {
        note_trouble(writer, "The daemon was out of memory.");
        return;
    }
    writer->kept = kept;
    kept[writer->kept_count++] =
        (struct kept_row){*row, report ? note_of(link, report) : (struct link_writer_note){0}};
}

/* No link is revised once it is inconclusive. */
static void count_untested(struct link_writer *writer, const struct link *link)
{
    if (link->verdict == VERDICT_INCONCLUSIVE && !link->retest)
        writer->untested[link->reason]++;
}

static void on_added(uint32_t index, const struct link *link, const void *detail, void *arg)
{
    struct link_writer *writer = arg;
    const struct report *report = detail;
    struct link_batch *batch = &writer->batch;
    struct link_row row = row_of(writer, index, link, report);
    bool evidence = report && link->verdict == VERDICT_FAIL &&
                    (link->retest || (is_event(link) && writer->event_rows++ < MAX_EVENT_ROWS));
    if (index < STORE_DEFAULT_LINKS || evidence)
        keep(writer, &row, link, evidence ? report : NULL);
    count_untested(writer, link);
    if (link->verdict != VERDICT_INCONCLUSIVE &&
        !loaded_latency_add(&writer->loaded, writer->planner->matrix, &row))
        note_trouble(writer, "The daemon was out of memory.");
    for (int end = 0; end < 2 && link->verdict != VERDICT_INCONCLUSIVE; end++) {
        writer->measured_ports += !writer->measured[link->ends[end]];
        writer->measured[link->ends[end]] = true;
    }
    struct link_row *rows =
        link_grow(batch->rows, batch->row_count, &writer->row_capacity, sizeof row);
    if (!rows) {
        note_trouble(writer, "The daemon was out of memory.");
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

static struct kept_row *find_kept(const struct link_writer *writer, uint32_t index)
{
    return writer->kept ? bsearch(&index, writer->kept, writer->kept_count, sizeof *writer->kept,
                                  compare_index)
                        : NULL;
}

static void on_revised(uint32_t index, const struct link *link, void *arg)
{
    struct link_writer *writer = arg;
    struct link_batch *batch = &writer->batch;
    struct link_revision revision = {index, verdict_name(link->verdict),
                                     link_reason_name(link->reason)};
    struct kept_row *kept = find_kept(writer, index);
    count_untested(writer, link);
    if (kept) {
        kept->row.verdict = revision.verdict;
        kept->row.reason = revision.reason;
    }
    struct link_revision *revisions = link_grow(batch->revisions, batch->revision_count,
                                                &writer->revision_capacity, sizeof revision);
    if (!revisions) {
        note_trouble(writer, "The daemon was out of memory.");
        return;
    }
    batch->revisions = revisions;
    revisions[batch->revision_count++] = revision;
}

struct planner_listener link_writer_listener(struct link_writer *writer)
{
    return (struct planner_listener){on_added, on_revised, writer};
}

void link_writer_follow(struct link_writer *writer, const struct planner *planner)
{
    writer->planner = planner;
}

void link_writer_take_over(struct link_writer *writer, struct planner *planner,
                           const struct link *link, const struct link_row *row)
{
    writer->taken = row;
    planner_take_over(planner, link, row->round);
    writer->taken = NULL;
}

void link_writer_renew_endpoints(struct link_writer *writer)
{
    json_t *endpoints = describe_endpoints(writer->planner->matrix, writer->request);
    if (json_array_size(endpoints) == json_array_size(writer->endpoints)) {
        json_decref(writer->endpoints);
        json_decref(writer->batch.endpoints);
        writer->endpoints = json_incref(endpoints);
        writer->batch.endpoints = json_incref(endpoints);
        writer->batch.rail_count = writer->planner->matrix->rail_count;
    }
    json_decref(endpoints);
}

void link_writer_note_report(struct link_writer *writer, struct pair ports,
                             const struct report *report)
{
    for (int code = 0; code < WARNING_COUNT; code++)
        if ((report->summary.warnings >> code & 1) && writer->warnings[code].tests++ == 0)
            writer->warnings[code].first = ports;
    struct fault *first = &writer->first_errors[report->error.code];
    if (report->error.code != FAULT_NONE && first->code == FAULT_NONE)
        *first = report->error;
}

static void on_written(const struct problem *failure, void *arg)
{
    struct link_writer *writer = arg;
    writer->writing = false;
    if (failure)
        note_trouble(writer, failure->detail);
    link_writer_flush(writer);
    writer->written(writer->arg);
}

void link_writer_flush(struct link_writer *writer)
{
    struct link_batch batch = writer->batch;
    if (writer->writing || link_writer_is_idle(writer))
        return;
    writer->batch = (struct link_batch){0};
    writer->row_capacity = writer->revision_capacity = 0;
    writer->writing = true;
    store_put_links(writer->store, writer->sweep_id, batch, on_written, writer);
}

bool link_writer_is_idle(const struct link_writer *writer)
{
    const struct link_batch *batch = &writer->batch;
    return !writer->writing && !batch->endpoints && !batch->row_count && !batch->revision_count;
}

bool link_writer_is_behind(const struct link_writer *writer)
{
    return writer->writing && writer->batch.row_count > MAX_WAITING_ROWS;
}

const char *link_writer_trouble(const struct link_writer *writer)
{
    return writer->trouble[0] ? writer->trouble : NULL;
}

json_t *link_writer_endpoint(const struct link_writer *writer, uint32_t port)
{
    return json_array_get(writer->endpoints, port);
}

static json_t *row_to_json(const struct link_writer *writer, const struct link_row *row)
{
    return store_link_to_json(row, link_writer_endpoint(writer, row->ends[0]),
                              link_writer_endpoint(writer, row->ends[1]), writer->own_labels);
}

json_t *link_writer_first_page(const struct link_writer *writer)
{
    json_t *links = json_array();
    for (size_t i = 0; i < writer->kept_count && writer->kept[i].row.index < STORE_DEFAULT_LINKS;
         i++)
        json_array_append_new(links, row_to_json(writer, &writer->kept[i].row));
    return links;
}

json_t *link_writer_retest(const struct link_writer *writer, uint32_t index)
{
    const struct kept_row *kept = find_kept(writer, index);
    return kept ? row_to_json(writer, &kept->row) : NULL;
}

const struct link_writer_note *link_writer_note_of(const struct link_writer *writer, uint32_t index)
{
    static const struct link_writer_note nothing;
    const struct kept_row *kept = find_kept(writer, index);
    return kept ? &kept->note : &nothing;
}

const struct link_writer_warning *link_writer_warning(const struct link_writer *writer,
                                                      enum warning_code code)
{
    return &writer->warnings[code];
}

uint32_t link_writer_measured_ports(const struct link_writer *writer)
{
    return writer->measured_ports;
}

json_t *link_writer_loaded_latency(const struct link_writer *writer)
{
    return loaded_latency_to_json(&writer->loaded, writer->planner->matrix);
}

uint64_t link_writer_untested(const struct link_writer *writer, unsigned reason)
{
    return writer->untested[reason];
}

const struct fault *link_writer_first_error(const struct link_writer *writer, enum fault_code code)
{
    return &writer->first_errors[code];
}
