/* A resume takes over the links that an earlier sweep measured, with their own tests' verdicts. It
 * runs the rest, and then compares them all with each other. */
#include <math.h>
#include <string.h>

#include "base/wire_values.h"
#include "store/sweeps.h"
#include "sweep/internal.h"

static void on_resumed(json_t *document, const struct problem *failure, void *arg)
{
    struct sweep *sweep = arg;
    const struct stored_sweep *resumed = &sweep->resumed;
    struct problem problem;
    if (!sweep_take_stored(sweep, document, failure, &sweep->resumed)) {
        sweep_end_wait(sweep);
        return;
    }
    const char *its_own = wire_text(resumed->request, "resume");
    if (sweeps_find(sweep->sweeps, resumed->id)) {
        sweep_fail(sweep, "invalid_field", "resume: that sweep is still running.",
                   "Wait for it to end, or cancel it.");
    } else if (!resumed->started && *its_own) {
        /* It was itself a resume, and ended before it had taken over every link. */
        store_get_sweep(sweep->sweeps->services.store, its_own, on_resumed, sweep);
        return;
    } else if (!sweep_request_inherit(&sweep->request, resumed, sweep->config, &problem)) {
        sweep_fail_with(sweep, &problem);
    }
    /* It keeps to the earlier hosts, so those that had joined stay untested. */
    sweep->is_of_fleet = resumed->warnings.fleet_grew;
    sweep_end_wait(sweep);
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
    const struct stored_sweep *resumed = &sweep->resumed;
    size_t rails = resumed->rail_count;
    bool known = earlier_port < rails * resumed->host_count;
    char detail[SENTENCE_BYTES];
    text_format(detail, sizeof detail,
                "resume: that sweep measured %s on rail %s. Now the host does not answer, or that "
                "port is down or gone.",
                known ? resumed->hosts[earlier_port / rails].host : "?",
                known ? resumed->rails[earlier_port % rails] : "?");
    sweep_fail(sweep, "no_device", detail,
               "Resume again once it is back; nothing is lost. Or start a new sweep.");
}

static void take_row(struct sweep *sweep, struct link_row row)
{
    const struct planner_spec *spec = &sweep->planner->spec;
    bool failed = strcmp(row.verdict, verdict_name(VERDICT_FAIL)) == 0;
    /* A sender that had a shared port to itself cannot be compared with the others, so it runs
     * again. */
    if (!failed && (strcmp(row.verdict, verdict_name(VERDICT_PASS)) != 0 ||
                    (spec->judging.shared && row.late)))
        return;
    if (row.bits_per_s == row.p50_ns)
        *(spec->judging.round_trip ? &row.bits_per_s : &row.p50_ns) = NAN;
    struct link link = {
        .ends = {stored_port_by_index(&sweep->resumed, row.ends[0], &sweep->matrix),
                 stored_port_by_index(&sweep->resumed, row.ends[1], &sweep->matrix)},
        .figure = (float)fmax(spec->judging.round_trip ? row.p50_ns : row.bits_per_s, 0),
        .verdict = failed ? VERDICT_FAIL : VERDICT_PASS,
        .reason = failed ? link_reason_from_name(row.reason) : REASON_NONE,
        .reverse = row.reverse || !spec->directions[DIRECTION_FORWARD],
    };
    link_restore(&link, row.flags);
    /* A completed sweep's failures are final. New retests would clear a fault that has gone since.
     */
    sweep->planner->failures_are_final = sweep->resumed.completed;
    if (failed && sweep->resumed.completed) {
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

/* Takes over flaps, lost devices and damage, which no later test would show again. */
static void take_events(struct sweep *sweep, const struct stored_suspect *suspect)
{
    unsigned reason = suspect->reason;
    size_t count = suspect->endpoint_count;
    for (size_t i = 0; suspect->scope == STORED_PORTS && i < count; i++) {
        uint32_t port =
            stored_port_by_name(&suspect->endpoints[i], &sweep->request.hosts, &sweep->matrix);
        if (port == PORT_MATRIX_NO_PORT)
            continue;
        struct port_events *events = &sweep->planner->events.ports[port];
        events->flaps = (uint32_t)fmin(ceil(suspect->evidence.flaps / (double)count), UINT32_MAX);
        events->flap_link = LINK_NO_INDEX;
        events->device_was_lost |= reason == FAULT_DEVICE_LOST;
        if (reason != REASON_DAMAGE_COUNTERS)
            continue;
        events->damage = suspect->evidence.counter;
        evidence_mark_faulty_by_event(&sweep->planner->evidence, port, reason, LINK_NO_INDEX);
    }
}

/* Only a port's counter shows a flap between its tests, so the comparison is taken over too. */
static void take_flap_counters(struct sweep *sweep)
{
    const struct stored_sweep *resumed = &sweep->resumed;
    for (size_t host = 0; host < resumed->host_count; host++) {
        for (size_t rail = 0; rail < resumed->hosts[host].port_count; rail++) {
            uint32_t port = stored_port_by_index(
                resumed, (uint32_t)(host * resumed->rail_count + rail), &sweep->matrix);
            if (port == PORT_MATRIX_NO_PORT)
                continue;
            struct port_events *events = &sweep->planner->events.ports[port];
            events->inherited = true;
            events->inherited_flap_counter = resumed->hosts[host].ports[rail].flap_counter;
        }
    }
    document_renew_hosts(sweep);
}

static void on_rows(const struct link_row *rows, size_t count, int64_t next,
                    const struct problem *failure, void *arg)
{
    struct sweep *sweep = arg;
    if (failure)
        sweep_fail_with(sweep, failure);
    for (size_t i = 0; !sweep->error && i < count; i++)
        take_row(sweep, rows[i]);
    sweep->resume_cursor = next;
    if (!failure && next == 0) {
        for (size_t i = 0; i < sweep->resumed.suspect_count; i++)
            take_events(sweep, &sweep->resumed.suspects[i]);
        take_flap_counters(sweep);
        sweep->stage++;
    }
    sweep_end_wait(sweep);
}

void resume_take_links(struct sweep *sweep)
{
    if (!sweep->resumed.id[0]) {
        sweep->stage++;
        sweep_schedule_step(sweep);
        return;
    }
    link_writer_flush(sweep->writer);
    sweep->waiting = !link_writer_is_behind(sweep->writer);
    if (sweep->waiting)
        store_read_rows(sweep->sweeps->services.store, sweep->resumed.id, sweep->resume_cursor,
                        on_rows, sweep);
}
