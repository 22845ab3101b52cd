/* Which of a sweep's hosts take part. The schedule finds that one is lost, and discovery.c calls it
 * until it is back. */
#include "sweep/internal.h"

static struct discovery *new_discovery(struct sweep *sweep, discovery_answer_fn *answered)
{
    struct discovery *discovery =
        discovery_new(&sweep->sweeps->services, &sweep->request.hosts,
                      clock_ns(sweep->request.fields.lost_host_timeout_s), answered, sweep);
    if (!discovery)
        sweep_fail_for_memory(sweep);
    return discovery;
}

/* For a host that answers the coordinator but fails its partners. Waiting does not mend a token or
 * an allow-list, except where new files spread by themselves. */
static void try_again_later(struct sweep *sweep, uint32_t host)
{
    const struct host_health *health = schedule_health(sweep->planner->schedule);
    enum fault_code fault = host_health_fault(health, host);
    if (fault != FAULT_NONE && (fault != FAULT_PEER_UNAUTHORIZED || sweep->config->files_stamp) &&
        !host_health_in_doubt(health, host) &&
        discovery_fault(sweep->discovery, host)->code == FAULT_NONE)
        discovery_ask_later(sweep->discovery, host);
}

static void on_answer(uint32_t host, enum fault_code fault, void *arg)
{
    struct sweep *sweep = arg;
    const struct port_matrix *matrix = &sweep->matrix;
    for (uint32_t rail = 0; fault == FAULT_NONE && rail < matrix->rail_count; rail++)
        sweep->late_hosts |=
            matrix->slots[port_matrix_port(matrix, host, rail)].state == SLOT_UNKNOWN;
    if (sweep->planner) {
        uint32_t partner = schedule_settle_host(sweep->planner->schedule, host, fault);
        try_again_later(sweep, host);
        try_again_later(sweep, partner);
    }
    sweep_schedule_step(sweep);
}

void lost_hosts_discover(struct sweep *sweep)
{
    sweep->discovery = new_discovery(sweep, on_answer);
    for (uint32_t host = 0; sweep->discovery && host < sweep->request.hosts.count; host++)
        discovery_ask(sweep->discovery, host);
}

/* Each time that a host is lost, its timeout starts again, unless it keeps failing. So every sweep
 * ends. */
void lost_hosts_note_trial(struct sweep *sweep, struct pair ports)
{
    const struct host_health *health = schedule_health(sweep->planner->schedule);
    for (int end = 0; end < 2; end++) {
        uint32_t host = port_matrix_host_of(&sweep->matrix, ports.ends[end]);
        if (!host_health_keeps_failing(health, host))
            discovery_reset(sweep->discovery, host);
        if (host_health_in_doubt(health, host))
            discovery_ask(sweep->discovery, host);
    }
}

bool lost_hosts_update(struct sweep *sweep)
{
    struct planner *planner = sweep->planner;
    planner->awaited = discovery_pending(sweep->discovery);
    if (!sweep->late_hosts && !sweep->late_ports)
        return true;
    if (!sweep->late_ports) {
        sweep->late_hosts = false;
        planner->out_of_memory |= !port_matrix_admit_late_hosts(&sweep->matrix);
        suspects_inspect(&sweep->matrix, &planner->spec.inventory, &planner->evidence);
    }
    sweep->late_ports = map_stage_place_ports(sweep);
    link_writer_renew_endpoints(sweep->writer);
    document_renew_hosts(sweep);
    /* A host that answered during the traces must be admitted before the planner sees it. */
    sweep_schedule_step(sweep);
    return false;
}

static void on_rediscovered(uint32_t host, enum fault_code fault, void *sweep)
{
    (void)host, (void)fault;
    sweep_schedule_step(sweep);
}

void lost_hosts_rediscover(struct sweep *sweep)
{
    const struct port_matrix *matrix = &sweep->matrix;
    discovery_cancel(sweep->discovery);
    sweep->rediscovery = new_discovery(sweep, on_rediscovered);
    for (uint32_t host = 0; sweep->rediscovery && host < matrix->host_count; host++)
        if (discovery_hello(sweep->discovery, host) && !matrix->hosts[host].duplicate &&
            host_health_fault(schedule_health(sweep->planner->schedule), host) == FAULT_NONE)
            discovery_ask(sweep->rediscovery, host);
}
