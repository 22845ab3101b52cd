/* Resuming: a new sweep takes over the links that an earlier one measured, as their own tests
 * judged them. It runs the rest, and then holds them all against each other. */
#include <math.h>
#include <string.h>

#include "base/wire_values.h"
#include "store/sweeps.h"
#include "sweep/internal.h"

static void on_resumed(json_t *document, const struct problem *failure, void *arg)
{
    struct sweep *sweep = arg;
    json_t *request = json_object_get(document, "request");
    struct problem problem;
    if (failure) {
        prepare_fail(sweep, failure);
    } else if (sweeps_find(sweep->sweeps, wire_text(document, "id"))) {
        sweep_fail(sweep, "invalid_field", "resume: that sweep is still running.",
                   "Wait for it to end, or cancel it.");
    } else if (!*wire_text(document, "started_at") && *wire_text(request, "resume")) {
        /* It ended before it had taken over every link. */
        store_get_sweep(sweep->sweeps->services.store, wire_text(request, "resume"), on_resumed,
                        sweep);
        return;
    } else if (!sweep_request_inherit(&sweep->request, document, sweep->config, &problem)) {
        prepare_fail(sweep, &problem);
    } else {
        sweep->resumed = json_incref(document);
    }
    sweep_resume(sweep);
}

void resume_load(struct sweep *sweep)
{
    sweep->waiting = sweep->request.fields.resume[0] != '\0';
    if (sweep->waiting)
        store_get_sweep(sweep->sweeps->services.store, sweep->request.fields.resume, on_resumed,
                        sweep);
}

static bool is_in_use(const struct port_matrix *matrix, uint32_t port)
{
    return port != PORT_MATRIX_NO_PORT && matrix->slots[port].state != SLOT_EMPTY;
}

/* Going on without the port's links would hide their failures, also from a later resume. */
static void fail_for_port(struct sweep *sweep, uint32_t earlier_port)
{
    const json_t *rails = json_object_get(sweep->resumed, "rails");
    size_t count = json_array_size(rails) ? json_array_size(rails) : 1;
    const json_t *host =
        json_array_get(json_object_get(sweep->resumed, "hosts"), earlier_port / count);
    const char *rail = json_string_value(json_array_get(rails, earlier_port % count));
    char detail[SENTENCE_BYTES];
    text_format(detail, sizeof detail,
                "resume: that sweep measured %s on rail %s. Now the host does not answer, or that "
                "port is down or gone.",
                wire_text(host, "host"), rail ? rail : "?");
    sweep_fail(sweep, "no_device", detail,
               "Resume again once it is back; nothing is lost. Or start a new sweep.");
}

static void take_row(struct sweep *sweep, struct link_row row)
{
    const struct planner_spec *spec = &sweep->planner->spec;
    bool failed = strcmp(row.verdict, verdict_name(VERDICT_FAIL)) == 0;
    /* A sender that had a shared port to itself is no standard for the others. */
    if (!failed && (strcmp(row.verdict, verdict_name(VERDICT_PASS)) != 0 ||
                    (spec->judging.shared && row.late)))
        return;
    if (row.bits_per_s == row.p50_ns)
        *(spec->judging.round_trip ? &row.bits_per_s : &row.p50_ns) = NAN;
    struct link link = {
        .ends = {prepare_port_now(sweep, sweep->resumed, row.ends[0]),
                 prepare_port_now(sweep, sweep->resumed, row.ends[1])},
        .figure = (float)fmax(spec->judging.round_trip ? row.p50_ns : row.bits_per_s, 0),
        .verdict = failed ? VERDICT_FAIL : VERDICT_PASS,
        .reason = failed ? link_reason_from_name(row.reason) : REASON_NONE,
        .reverse = row.reverse || !spec->directions[DIRECTION_FORWARD],
    };
    link_restore(&link, row.flags);
    /* Its retests are over. New ones would forgive a fault that has gone since. */
    if (failed && strcmp(wire_text(sweep->resumed, "state"), "completed") == 0) {
        link.verdict = VERDICT_FAIL;
        link.reason = link_reason_from_name(row.reason);
        link.near_miss = link.tentative = link.excused = false;
    }
    /* A row without flags does not say whether its test met the floor. */
    link.under_floor |= row.flags == 0 && spec->judging.min_link_ratio > 0;
    if (!is_in_use(&sweep->matrix, link.ends[0]))
        fail_for_port(sweep, row.ends[0]);
    else if (!is_in_use(&sweep->matrix, link.ends[1]))
        fail_for_port(sweep, row.ends[1]);
    else
        link_writer_take_over(sweep->writer, sweep->planner, &link, &row);
}

/* No later test can show what happened to a port then. */
static void take_events(struct sweep *sweep, const json_t *suspect)
{
    const json_t *endpoints = json_object_get(suspect, "endpoints");
    const json_t *evidence = json_object_get(suspect, "evidence");
    const json_t *counter = json_object_get(evidence, "counter");
    unsigned reason = link_reason_from_name(wire_text(suspect, "reason"));
    size_t count = json_array_size(endpoints);
    for (size_t i = 0; i < count; i++) {
        uint32_t port = prepare_port_named(sweep, json_array_get(endpoints, i));
        if (port == PORT_MATRIX_NO_PORT)
            continue;
        struct port_events *events = &sweep->planner->events[port];
        events->flaps = (uint32_t)ceil(wire_number(evidence, "flaps") / (double)count);
        events->flap_link = LINK_NO_INDEX;
        events->device_was_lost |= reason == FAULT_DEVICE_LOST;
        if (reason != REASON_DAMAGE_COUNTERS)
            continue;
        text_copy(events->damage.counter, sizeof events->damage.counter,
                  wire_text(counter, "name"));
        events->damage.count = wire_number(counter, "delta");
        evidence_convict_by_event(&sweep->planner->evidence, port, reason, LINK_NO_INDEX);
    }
}

static void on_rows(const struct link_row *rows, size_t count, int64_t next,
                    const struct problem *failure, void *arg)
{
    struct sweep *sweep = arg;
    const json_t *suspects = json_object_get(sweep->resumed, "suspects");
    if (failure)
        prepare_fail(sweep, failure);
    for (size_t i = 0; !sweep->error && i < count; i++)
        take_row(sweep, rows[i]);
    sweep->resume_cursor = next;
    if (!failure && next == 0) {
        for (size_t i = 0; i < json_array_size(suspects); i++)
            if (prepare_names_ports(json_array_get(suspects, i)))
                take_events(sweep, json_array_get(suspects, i));
        sweep->stage++;
    }
    sweep_resume(sweep);
}

void resume_take_links(struct sweep *sweep)
{
    if (!sweep->resumed) {
        sweep->stage++;
        sweep_nudge(sweep);
        return;
    }
    link_writer_flush(sweep->writer);
    sweep->waiting = !link_writer_is_behind(sweep->writer);
    if (sweep->waiting)
        store_read_rows(sweep->sweeps->services.store, wire_text(sweep->resumed, "id"),
                        sweep->resume_cursor, on_rows, sweep);
}
