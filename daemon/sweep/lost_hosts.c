/* Which of a sweep's hosts take part: the schedule finds that one is lost, and the roll call asks
 * it until it is back. */
#include "sweep/internal.h"

static struct rollcall *new_rollcall(struct sweep *sweep, rollcall_answer_fn *answered)
{
    struct rollcall *rollcall =
        rollcall_new(&sweep->sweeps->services, &sweep->request.hosts,
                     clock_ns(sweep->request.fields.lost_host_timeout_s), answered, sweep);
    if (!rollcall)
        sweep_fail_for_memory(sweep);
    return rollcall;
}

/* It answers here, but not its partners. Waiting does not mend a token or an allow-list. */
static void try_again_later(struct sweep *sweep, uint32_t host)
{
    const struct schedule *schedule = sweep->survey->schedule;
    enum fault_code fault = schedule_host_fault(schedule, host);
    if (fault != FAULT_NONE && fault != FAULT_PEER_UNAUTHORIZED &&
        !schedule_host_in_doubt(schedule, host) &&
        rollcall_fault(sweep->rollcall, host) == FAULT_NONE)
        rollcall_ask_later(sweep->rollcall, host);
}

static void on_answer(uint32_t host, enum fault_code fault, void *arg)
{
    struct sweep *sweep = arg;
    const struct roster *roster = &sweep->roster;
    for (uint32_t rail = 0; fault == FAULT_NONE && rail < roster->rail_count; rail++)
        sweep->late_hosts |= roster->slots[roster_port(roster, host, rail)].state == SLOT_UNKNOWN;
    if (sweep->survey) {
        uint32_t partner = schedule_settle_host(sweep->survey->schedule, host, fault);
        try_again_later(sweep, host);
        try_again_later(sweep, partner);
    }
    sweep_nudge(sweep);
}

void attendance_call_roll(struct sweep *sweep)
{
    sweep->rollcall = new_rollcall(sweep, on_answer);
    for (uint32_t host = 0; sweep->rollcall && host < sweep->request.hosts.count; host++)
        rollcall_ask(sweep->rollcall, host);
}

/* Each loss is waited out anew, unless the host keeps failing: so every sweep ends. */
void attendance_note_trial(struct sweep *sweep, struct pair ports)
{
    const struct schedule *schedule = sweep->survey->schedule;
    for (int end = 0; end < 2; end++) {
        uint32_t host = roster_host_of(&sweep->roster, ports.ends[end]);
        if (!schedule_host_keeps_failing(schedule, host))
            rollcall_reset(sweep->rollcall, host);
        if (schedule_host_in_doubt(schedule, host))
            rollcall_ask(sweep->rollcall, host);
    }
}

void attendance_update(struct sweep *sweep)
{
    struct survey *survey = sweep->survey;
    survey->awaited = rollcall_pending(sweep->rollcall);
    if (!sweep->late_hosts)
        return;
    sweep->late_hosts = false;
    survey->out_of_memory |= !roster_admit_late_hosts(&sweep->roster);
    suspects_inspect(&sweep->roster, &survey->spec.inventory, &survey->evidence);
    ledger_renew_endpoints(sweep->ledger, &sweep->request.hosts);
    json_decref(sweep->hosts);
    sweep->hosts = document_hosts(sweep);
}

static void on_closing_answer(uint32_t host, enum fault_code fault, void *sweep)
{
    (void)host, (void)fault;
    sweep_nudge(sweep);
}

void attendance_call_again(struct sweep *sweep)
{
    const struct roster *roster = &sweep->roster;
    rollcall_cancel(sweep->rollcall);
    sweep->closing_call = new_rollcall(sweep, on_closing_answer);
    for (uint32_t host = 0; sweep->closing_call && host < roster->host_count; host++)
        if (roster->hosts[host].answered &&
            schedule_host_fault(sweep->survey->schedule, host) == FAULT_NONE)
            rollcall_ask(sweep->closing_call, host);
}
