/* The mesh's verdicts as suspects and statuses, with their evidence in words. */
#include <string.h>

#include "monitor/mesh_internal.h"

#define WORKING_NS (5 * NS_PER_S)

#define SAY(suspect, ...) text_append((suspect)->detail, sizeof(suspect)->detail, __VA_ARGS__)

/* Ports that are down. */

/* Of the peers that have told of their ports, how many there are and how many use this rail. */
static void count_users(const struct mesh *mesh, const struct mesh_port *port, uint32_t *answers,
                        uint32_t *users)
{
    const struct mesh_contact *contact;
    LIST_FOREACH (contact, &mesh->contacts, link) {
        const struct port_note *far = mesh_find_counterpart(&mesh->own, port->note, &contact->told);
        *answers += contact->told.port_count > 0;
        *users += far && far->in_use;
    }
}

static bool has_active_port(const struct mesh *mesh)
{
    for (size_t i = 0; i < mesh->own.port_count; i++)
        if (mesh->ports[i]->state == IBV_PORT_ACTIVE)
            return true;
    return false;
}

/* By the node check's rule. MESH_OK is a spare. */
static enum mesh_status judge_down_port(const struct mesh *mesh, const struct mesh_port *port)
{
    uint32_t answers = 0;
    uint32_t users = 0;
    if (port->awaited && !port->suspect)
        return MESH_UNKNOWN;
    if (port->lost || port->use == PORT_HAS_BEEN_UP || !has_active_port(mesh))
        return MESH_CRITICAL;
    if (port->use == PORT_ACCEPTED_DOWN)
        return MESH_OK;
    count_users(mesh, port, &answers, &users);
    if (!users)
        return answers ? MESH_OK : MESH_UNKNOWN;
    return 2 * users >= answers ? MESH_CRITICAL : MESH_WARNING;
}

/* Suspects. */

static void add_witness(struct mesh_suspect *suspect, const char *host)
{
    for (int i = 0; i < MESH_WITNESSES && strcmp(suspect->witnesses[i], host) != 0; i++)
        if (!suspect->witnesses[i][0]) {
            text_copy(suspect->witnesses[i], sizeof suspect->witnesses[i], host);
            return;
        }
}

static void add_witnesses(struct mesh_suspect *suspect, const struct mesh_port *port)
{
    for (int faulty = 0; faulty < 2; faulty++)
        FOR_EACH_LIVE_LINK (link, port)
            if (faulty == (mesh_link_is_explained(&link->judged, WAY_SEND) ||
                           mesh_link_is_explained(&link->judged, WAY_RECEIVE)))
                add_witness(suspect, link->far.host);
}

static void begin(struct mesh_suspect *suspect, const struct mesh_port *port,
                  const struct mesh_verdict *verdict)
{
    const struct mesh_fault *fault = &verdict->fault;
    *suspect = (struct mesh_suspect){
        .scope = fault->scope,
        .ways = verdict->ways,
        .reason = fault->reason,
        .critical = fault->critical,
        .since_ms = clock_wall_ms() - (clock_now_ns() - fault->since_ns) / NS_PER_MS,
        .ends = {port->end},
        .links = fault->links,
        .links_failed = fault->links_failed,
        .loss_ratio = fault->reason == REASON_LOSS ? fault->loss_ratio : NAN,
        .congested = fault->congested};
    mesh_suspect_add_switch(suspect, port->evidence.place.name);
}

static void say_symptom(struct mesh_suspect *suspect)
{
    if (suspect->reason == REASON_LOSS)
        SAY(suspect, " loses %.2g%% of the probes", fmin(100 * suspect->loss_ratio, 99));
    else
        SAY(suspect, " loses all %sprobes", suspect->reason == FAULT_PATH_MTU ? "full-sized " : "");
}

static void say_probes(struct mesh_suspect *suspect, enum fabric_doubt doubt)
{
    static const char *const ways[] = {"", " that it sends", " that are sent to it",
                                       " in both directions"};
    say_symptom(suspect);
    SAY(suspect, "%s, with %u of %u peers", ways[suspect->ways], suspect->links_failed,
        suspect->links);
    if (suspect->scope == SCOPE_RAIL)
        SAY(suspect, ". Those lose probes with others too, so look at the rail's switches.");
    else if (doubt == FABRIC_DOUBT_LEAF)
        SAY(suspect,
            ". The fault is not this port's alone, so look at its switch and that one's uplinks.");
    else if (doubt)
        SAY(suspect, ". Some of its flows are spared, so the cause may be an uplink.");
    else if (suspect->scope == SCOPE_UNDECIDED)
        SAY(suspect, ". They go missing in whole bursts, so the cause may be one of its switch's "
                     "uplinks.");
    else
        SAY(suspect, ", which work with others.");
    if (suspect->reason == FAULT_PATH_MTU)
        SAY(suspect, " Small ones arrive, so compare its MTU with the switches'.");
}

static void say_pause(struct mesh_suspect *suspect, const struct mesh_verdict *verdict)
{
    if (verdict->fault.paused)
        SAY(suspect, " That has stopped for now, but it has come back before.");
}

/* They are told whatever the port was named for, since they point to the cause. */
static void add_counters(struct mesh_suspect *suspect, const struct mesh_port *port)
{
    const struct loss_window *windows = port->evidence.counters;
    int kind = windows[PORT_DAMAGE].totals[SPAN_LONG].lost ? PORT_DAMAGE : PORT_LOSS;
    suspect->counter_rise = windows[kind].totals[SPAN_LONG].lost;
    suspect->flaps = windows[PORT_FLAPS].totals[SPAN_LONG].lost;
    memcpy(suspect->counter, port->rises.names[kind], sizeof suspect->counter);
    if (suspect->flaps)
        SAY(suspect, " Its link went down %u time%s in the last 10 minutes.", suspect->flaps,
            suspect->flaps == 1 ? "" : "s");
    if (suspect->counter_rise)
        SAY(suspect, " Its counters of %s, such as %s, rose by %u in the last 10 minutes.",
            counter_kind_name((enum counter_kind)kind), suspect->counter, suspect->counter_rise);
    if (suspect->congested)
        SAY(suspect, " The port also sees congestion, which may be the cause.");
}

bool mesh_explain_port(const struct mesh *mesh, const struct mesh_port *port,
                       struct mesh_suspect *suspect)
{
    struct mesh_verdict verdict = mesh_port_verdict(&port->evidence);
    if (port->state != IBV_PORT_ACTIVE) {
        enum mesh_status status = judge_down_port(mesh, port);
        unsigned reason = port->lost ? FAULT_DEVICE_LOST : FAULT_PORT_DOWN;
        verdict = (struct mesh_verdict){{status >= MESH_WARNING ? reason : REASON_NONE, SCOPE_PORT,
                                         status == MESH_CRITICAL, .since_ns = clock_now_ns()},
                                        WAYS_BOTH};
    }
    if (!verdict.fault.reason)
        return false;
    begin(suspect, port, &verdict);
    add_witnesses(suspect, port);
    mesh_suspect_say_port(suspect, &port->end);
    if (suspect->reason == FAULT_DEVICE_LOST)
        SAY(suspect, " is gone. If it was removed on purpose, run `rdmabench check --accept`.");
    else if (suspect->reason == FAULT_PORT_DOWN)
        SAY(suspect, " is not active: its state is %s.", port_state_name(port->state));
    else if (suspect->reason == REASON_LINK_FLAP)
        SAY(suspect, " flaps.");
    else if (suspect->reason == REASON_DAMAGE_COUNTERS)
        SAY(suspect, " keeps receiving damaged data%s.",
            mesh_count_links(port) ? ", far more than its peers" : "");
    else
        say_probes(suspect, verdict.fault.doubt);
    say_pause(suspect, &verdict);
    add_counters(suspect, port);
    return true;
}

bool mesh_explain_link(const struct mesh_port *port, const struct peer_link *link,
                       struct mesh_suspect *suspect)
{
    struct mesh_verdict verdict = mesh_link_verdict(&link->judged);
    if (!verdict.fault.reason)
        return false;
    begin(suspect, port, &verdict);
    suspect->ends[1] = link->far;
    /* As in a sweep, a path that fails one way has its sender first. */
    if (suspect->ways == WAYS_RECEIVE) {
        suspect->ends[0] = link->far;
        suspect->ends[1] = port->end;
        suspect->ways = WAYS_SEND;
    }
    mesh_suspect_add_switch(suspect, link->judged.sent.place ? link->judged.sent.place->name : "");
    add_witness(suspect, suspect->ends[1].host);
    FOR_EACH_LIVE_LINK (other, port)
        if (other != link)
            add_witness(suspect, other->far.host);
    SAY(suspect, "The path %s ", suspect->ways == WAYS_BOTH ? "between" : "from");
    mesh_suspect_say_port(suspect, &suspect->ends[0]);
    SAY(suspect, " %s ", suspect->ways == WAYS_BOTH ? "and" : "to");
    mesh_suspect_say_port(suspect, &suspect->ends[1]);
    say_symptom(suspect);
    SAY(suspect, suspect->scope == SCOPE_PATH ? ". Both ports work with other peers."
                                              : ". No other peer can show which part is at fault.");
    say_pause(suspect, &verdict);
    return true;
}

static void say_finding(struct mesh_suspect *suspect, const struct mesh_finding *finding)
{
    SAY(suspect, "%s", finding->subject);
    say_symptom(suspect);
    SAY(suspect, " on %u of %u flows that cross it, such as one from ", finding->failed,
        finding->flows);
    mesh_suspect_say_port(suspect, &suspect->ends[0]);
    SAY(suspect, " to ");
    mesh_suspect_say_port(suspect, &suspect->ends[1]);
    SAY(suspect, ". Those ports are not at fault.");
    if (suspect->reason == FAULT_PATH_MTU)
        SAY(suspect, " Small probes arrive, so look at its MTU.");
    if (suspect->congested)
        SAY(suspect, " They also see congestion, which may be the cause.");
}

bool mesh_explain_fabric(const struct mesh_port *port, const struct fabric_fault *fault,
                         struct mesh_suspect *suspect)
{
    const struct mesh_finding *finding = &fault->finding;
    const struct peer_link *shows = NULL;
    FOR_EACH_LIVE_LINK (link, port)
        shows = link->keys[ROLE_REMOTE] == finding->peer ? link : shows;
    if (!shows)
        return false;
    begin(suspect, port,
          &(struct mesh_verdict){
              {finding->reason, finding->scope,
               .congested = finding->reason == REASON_LOSS &&
                            port->evidence.counters[PORT_CONGESTION].totals[SPAN_SHORT].lost,
               .since_ns = fault->since_ns, .links = finding->flows,
               .links_failed = finding->failed, .loss_ratio = finding->loss_ratio},
              finding->ways});
    suspect->ends[finding->way] = port->end;
    suspect->ends[!finding->way] = shows->far;
    suspect->names = finding->names;
    suspect->marks = finding->marks;
    add_witness(suspect, suspect->ends[1].host);
    FOR_EACH_LIVE_LINK (link, port)
        if (link != shows)
            add_witness(suspect, link->far.host);
    say_finding(suspect, finding);
    return true;
}

const struct mesh_suspect *mesh_fabric_suspect(const struct mesh_port *port)
{
    for (int i = 0; i < MESH_FABRIC_FAULTS; i++)
        if (port->fabric_suspects[i])
            return &port->fabric_suspects[i]->suspect;
    return NULL;
}

/* Statuses. */

static void tell_why_alone(const struct mesh *mesh, char *detail)
{
    const struct mesh_contact *contact;
    const struct mesh_contact *failed = NULL;
    bool answered = false;
    LIST_FOREACH (contact, &mesh->contacts, link) {
        failed = contact->failures ? contact : failed;
        answered |= !contact->failures && contact->told_ns;
    }
    if (!mesh->members->known)
        text_copy(detail, MESH_DETAIL_BYTES, "The fleet's hosts are not known yet.");
    else if (mesh->self < 0)
        text_format(detail, MESH_DETAIL_BYTES, "This host cannot find itself in %s.",
                    config_discovers_fleet(mesh->config) ? "the fleet" : "[fleet] hosts");
    else if (failed && !answered)
        text_format(detail, MESH_DETAIL_BYTES, "No other daemon answers. %s gives %s: %s",
                    mesh->members->names.names[failed->host], fault_code_name(failed->fault.code),
                    failed->fault.detail);
    else
        text_copy(detail, MESH_DETAIL_BYTES, "No peer with a port on its rail has been found.");
}

static const char *tell_why_unmeasured(const struct mesh_port *port, enum mesh_status *status)
{
    int64_t now_ns = clock_now_ns();
    bool under_test = false;
    bool silent = true;
    FOR_EACH_LIVE_LINK (link, port) {
        bool works = true;
        for (enum way way = 0; way < 2; way++)
            works &= link->judged.loss[way].totals[SPAN_SHORT].probes &&
                     mesh_link_passes(&link->judged, way, PROBE_SMALL, WORKING_NS, now_ns);
        if (works) {
            *status = MESH_OK;
            return "";
        }
        under_test |= link->judged.under_test;
        silent &= mesh_link_silence_ns(&link->judged, now_ns) >= WORKING_NS;
    }
    if (silent && port->evidence.doubtful) {
        *status = MESH_OK;
        return "It reaches no other host, and is taken to be no rail.";
    }
    if (under_test && !silent)
        return "Tests hold it or its peers, so its loss is not counted.";
    return silent ? "It hears none of its peers, and nothing shows yet where the fault is."
                  : "Its probes have only just begun.";
}

enum mesh_status mesh_port_status(const struct mesh *mesh, const struct mesh_port *port,
                                  char detail[MESH_DETAIL_BYTES])
{
    const struct open_suspect *open = port->suspect;
    enum mesh_status status = MESH_UNKNOWN;
    const char *why = NULL;
    FOR_EACH_LIVE_LINK (link, port)
        open = open ? open : link->suspect;
    open = open ? open : port->miscabled;
    if (open) {
        status = mesh_status_of(&open->suspect);
        why = open->suspect.detail;
    } else if (port->awaited) {
        why = "Its device is slow to answer.";
    } else if (port->state != IBV_PORT_ACTIVE) {
        status = judge_down_port(mesh, port) == MESH_OK ? MESH_OK : MESH_UNKNOWN;
        why = status == MESH_OK ? "It is down, and is a spare."
                                : "It is down, and no peer tells whether it is a spare.";
    } else if (port->note->fabric == FABRIC_IWARP || port->note->fabric == FABRIC_EFA) {
        why = "The mesh cannot probe iWARP or EFA ports, and only reads their state and counters.";
    } else if (!port->note->address.key) {
        bool knows = port->kept && port->kept->trouble[0];
        text_format(detail, MESH_DETAIL_BYTES, "It has no endpoint for probes%s%s.",
                    knows ? ": " : " yet", knows ? port->kept->trouble : "");
    } else if (!mesh_count_links(port)) {
        tell_why_alone(mesh, detail);
    } else {
        why = tell_why_unmeasured(port, &status);
        why = mesh_fabric_suspect(port) ? mesh_fabric_suspect(port)->detail : why;
    }
    if (status == MESH_OK && port->state == IBV_PORT_ACTIVE &&
        mesh_awaits_proof(mesh, port, port->end.device, port->end.port)) {
        status = MESH_UNKNOWN;
        why = MESH_AWAITING_PROOF;
    }
    if (why)
        text_copy(detail, MESH_DETAIL_BYTES, why);
    return status;
}
