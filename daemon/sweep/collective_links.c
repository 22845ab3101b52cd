#include "sweep/collective_links.h"

#include <math.h>

#include "result/warnings.h"

/* A link that was sending for this share of the time was what the others waited for. */
#define PACING_RATIO 0.9

struct recording {
    const struct collective_members *members;
    struct collective_ending ending;
    struct planner *planner;
    struct link_writer *writer;
};

/* Why the port could not be listed. */
static unsigned absence_of(const struct planner *planner, uint32_t port)
{
    enum slot_state state = planner->matrix->slots[port].state;
    enum fault_code lost = host_health_fault(schedule_health(planner->schedule),
                                             port_matrix_host_of(planner->matrix, port));
    if (state == SLOT_DOWN)
        return FAULT_PORT_DOWN;
    return state == SLOT_MISSING ? REASON_PORT_MISSING : lost;
}

static unsigned why_untested(const struct recording *recording, struct pair ports)
{
    const struct collective_member *members = recording->members->ports;
    for (int end = 0; end < 2; end++)
        if (!members[ports.ends[end]].listed && absence_of(recording->planner, ports.ends[end]))
            return absence_of(recording->planner, ports.ends[end]);
    return members[ports.ends[0]].joined && members[ports.ends[1]].joined ? recording->ending.reason
                                                                          : REASON_SAT_OUT;
}

/* The fault that either end met alone or with the other, as the sender sees it. */
static bool find_fault(const struct recording *recording, struct pair ports, struct fault *fault)
{
    for (int end = 0; end < 2; end++) {
        const struct collective_member *member = &recording->members->ports[ports.ends[end]];
        bool is_own = member->failed_with == PORT_MATRIX_NO_PORT;
        bool timed_out =
            member->fault.code == FAULT_STALLED || member->fault.code == FAULT_COMPLETION_ERROR;
        if (member->fault.code == FAULT_NONE || (timed_out && recording->ending.paused) ||
            (is_own && member->fault.secondary) ||
            (!is_own && member->failed_with != ports.ends[!end]))
            continue;
        *fault = member->fault;
        if (end && fault->side != FAULT_SIDE_PATH)
            fault->side = fault->side == FAULT_SIDE_LOCAL ? FAULT_SIDE_REMOTE : FAULT_SIDE_LOCAL;
        return true;
    }
    return false;
}

/* A floor in a site's [defaults] is meant for a link that has the fabric to itself. */
double collective_links_floor(const struct sweep_request *request, double link_bits_per_s)
{
    const struct request_floor *floor = &request->collective.expect.directions[DIRECTION_FORWARD];
    return field_is_given(request->fields.test, "expect")
               ? fmax(fmax(floor->min_bits_per_s, floor->min_link_ratio * link_bits_per_s), 0)
               : 0;
}

/* A port's counters are read once for the whole run, so only its first link has them. */
static void describe_link(const struct recording *recording, struct pair ports, uint32_t peer,
                          struct report *report)
{
    const struct collective_member *sender = &recording->members->ports[ports.ends[0]];
    const struct slot *slots = recording->planner->matrix->slots;
    struct test_summary *summary = &report->summary;
    summary_init(summary);
    summary->kind = KIND_BANDWIDTH;
    summary->link_bits_per_s =
        fmin(slots[ports.ends[0]].facts->bits_per_s, slots[ports.ends[1]].facts->bits_per_s);
    summary->flows[DIRECTION_FORWARD].bits_per_s = sender->figures[peer];
    bool missed = sender->figures[peer] <
                  collective_links_floor(recording->members->request, summary->link_bits_per_s);
    summary->flows[DIRECTION_FORWARD].check = (struct summary_check){
        missed ? CHECK_BITS : CHECK_NONE, .verdict = missed ? VERDICT_FAIL : VERDICT_PASS};
    if (peer == 0) {
        summary->ends[ROLE_LOCAL] = sender->end;
        summary->warnings = (uint32_t)sender->end.busy << WARNING_FOREIGN_TRAFFIC;
    }
    outcome_read_summary(&report->outcome, summary);
}

static struct collective_link describe_run(const struct recording *recording, struct pair ports)
{
    const struct collective_members *members = recording->members;
    const struct collective_member *sender = &members->ports[ports.ends[0]];
    const struct collective_member *receiver = &members->ports[ports.ends[1]];
    struct collective_group group = collective_members_group(members, ports.ends[0]);
    bool is_ring = group.ranks > 1 && (group.kind != COLLECTIVE_ALL_TO_ALL || group.ranks == 2);
    return (struct collective_link){
        .ports = ports,
        .qps = members->qps[port_matrix_rail_of(recording->planner->matrix, ports.ends[0])],
        .heard_from = is_ring ? collective_members_at(members, ports.ends[0],
                                                      (group.rank + group.ranks - 1) % group.ranks)
                              : PORT_MATRIX_NO_PORT,
        .sets_pace = is_ring && sender->sending_ratio - receiver->waited_ratio >= PACING_RATIO &&
                     !sender->end.busy && !receiver->end.busy && !recording->ending.paused,
    };
}

static void record_link(const struct recording *recording, struct pair ports)
{
    const struct collective_members *members = recording->members;
    const struct collective_member *sender = &members->ports[ports.ends[0]];
    const struct collective_member *receiver = &members->ports[ports.ends[1]];
    struct report report = {0};
    struct fault fault;
    if (find_fault(recording, ports, &fault)) {
        protocol_fail_report(&report, &fault);
    } else if (sender->figures && receiver->joined) {
        struct collective_group group = collective_members_group(members, ports.ends[0]);
        describe_link(recording, ports, collective_peer_index(group, receiver->rank), &report);
    } else {
        planner_skip_collective(recording->planner, ports, why_untested(recording, ports));
        return;
    }
    link_writer_note_report(recording->writer, ports, &report);
    planner_record_collective(recording->planner, describe_run(recording, ports), &report.outcome,
                              &report);
}

/* The ring closes over a port that is out. That port's own link leads to where it failed, or else
 * to any other port. */
static uint32_t next_in_ring(const struct collective_members *members, uint32_t port, uint32_t any)
{
    const struct collective_member *member = &members->ports[port];
    struct collective_group group = collective_members_group(members, port);
    if (group.ranks > 1)
        return collective_members_at(members, port, collective_peer_rank(group, 0));
    return member->failed_with != PORT_MATRIX_NO_PORT ? member->failed_with : any;
}

void collective_links_record(const struct collective_members *members, uint32_t port,
                             struct collective_ending ending, struct planner *planner,
                             struct link_writer *writer)
{
    const struct recording recording = {members, ending, planner, writer};
    const struct port_matrix *matrix = planner->matrix;
    for (uint32_t i = 1; matrix->slots[port].state != SLOT_EMPTY && i < matrix->host_count; i++) {
        uint32_t other = (port + i * matrix->rail_count) % port_matrix_size(matrix);
        if (matrix->slots[other].state == SLOT_EMPTY)
            continue;
        if (members->kind != COLLECTIVE_ALL_TO_ALL) {
            record_link(&recording, (struct pair){{port, next_in_ring(members, port, other)}});
            return;
        }
        record_link(&recording, (struct pair){{port, other}});
    }
}
