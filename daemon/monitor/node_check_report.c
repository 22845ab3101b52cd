/* A node check's outcome in words: a status for each port, and one line for the host. */
#include <limits.h>
#include <math.h>
#include <string.h>

#include "base/text.h"
#include "base/units.h"
#include "base/wire_values.h"
#include "host/member.h"
#include "monitor/node_check.h"

#define NAMED_REASONS 2

static const char *const state_names[] = {
    [CONTACT_UNTESTED] = "untested",     [CONTACT_PASSED] = "passed",
    [CONTACT_FAILED_ONCE] = "failed",    [CONTACT_FAILED] = "failed",
    [CONTACT_PEER_FAULT] = "peer_fault",
};

/* The worst level so far, and the first reasons for it. */
struct judgement {
    enum mesh_status level;
    int reasons;
    char text[1024];
};

static void judge(struct judgement *judgement, enum mesh_status level, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

static void judge(struct judgement *judgement, enum mesh_status level, const char *format, ...)
{
    if (level > judgement->level)
        *judgement = (struct judgement){.level = level};
    if (level < judgement->level || judgement->reasons++ >= NAMED_REASONS)
        return;
    char reason[sizeof judgement->text];
    va_list args;
    va_start(args, format);
    text_vformat(reason, sizeof reason, format, args);
    va_end(args);
    text_append(judgement->text, sizeof judgement->text, "%s%s", judgement->text[0] ? "; " : "",
                reason);
}

static bool is_local_fault(const struct contact *contact)
{
    return contact->state == CONTACT_FAILED && contact->link.culprits == 1U << WAY_SEND;
}

/* What one stage of a port came to. */
struct port_tally {
    const struct contact *passed; /* by preference on every flow label */
    const struct contact *failed; /* by preference a local fault */
    const struct contact *other;  /* by preference one that this host kept from running */
    char failed_peers[512];
};

static struct port_tally tally_stage(const struct node_check_port *port,
                                     enum node_check_stage stage, bool healthy_only)
{
    struct port_tally tally = {0};
    for (size_t i = 0; i < port->check->peer_count; i++) {
        const struct contact *contact = &port->contacts[stage][i];
        const struct test_summary *summary = &contact->summary;
        if (contact->state == CONTACT_PASSED) {
            if (!tally.passed || summary->fault == FAULT_NONE)
                tally.passed = contact;
        } else if (contact->state == CONTACT_FAILED || contact->state == CONTACT_FAILED_ONCE) {
            if (healthy_only && !contact->healthy && !is_local_fault(contact))
                continue;
            if (!tally.failed || is_local_fault(contact))
                tally.failed = contact;
            text_append(tally.failed_peers, sizeof tally.failed_peers, "%s%s",
                        tally.failed_peers[0] ? ", " : "", contact->peer);
        } else if (summary_code(summary)[0] &&
                   (!tally.other || summary->side == FAULT_SIDE_LOCAL)) {
            tally.other = contact;
        }
    }
    return tally;
}

static double slower_direction(const struct test_summary *summary)
{
    return fmin(summary->flows[DIRECTION_FORWARD].bits_per_s,
                summary->flows[DIRECTION_REVERSE].bits_per_s);
}

static const char *cause_of(const struct test_summary *summary, char *out, size_t size)
{
    char rate[UNITS_TEXT_BYTES];
    const struct summary_flow *forward = &summary->flows[DIRECTION_FORWARD];
    /* No other timeout counts as a failure. */
    if (forward->check.name == CHECK_LOSS || summary->fault == FAULT_TIMEOUT) {
        text_format(out, size, "%s by packet loss", summary_code(summary));
        return out;
    }
    if (isnan(slower_direction(summary)))
        return summary_code(summary);
    text_format(out, size, "%s at %s", summary_code(summary),
                units_format(slower_direction(summary), UNIT_BITS_PER_S, rate));
    return out;
}

static void judge_stage(struct judgement *verdict, const struct node_check_port *port,
                        enum node_check_stage stage)
{
    bool critical = stage == port->stage && node_check_port_is_critical(port);
    struct port_tally tally = tally_stage(port, stage, critical);
    const char *what = stage == NODE_CHECK_PING ? "not tested" : "bandwidth not measured";
    char cause[96];
    if (tally.failed && is_local_fault(tally.failed))
        judge(verdict, MESH_CRITICAL, "%s: %s", summary_code(&tally.failed->summary),
              tally.failed->summary.detail);
    else if (tally.failed && (critical || stage == NODE_CHECK_PING || !tally.passed))
        judge(verdict, critical ? MESH_CRITICAL : MESH_WARNING, "%s with %s%s",
              cause_of(&tally.failed->summary, cause, sizeof cause), tally.failed_peers,
              critical ? ", which work with others" : ", but not with two healthy peers");
    else if (!tally.passed && tally.other)
        judge(verdict, MESH_UNKNOWN, "%s: %s with %s", what, summary_code(&tally.other->summary),
              tally.other->peer);
    else if (!tally.passed)
        judge(verdict, MESH_UNKNOWN, "%s: no peer gave a result in time", what);
    else if (tally.passed->summary.fault == FAULT_FLOW_LABEL_BLOCKED && port->own->bond_members)
        judge(verdict, MESH_WARNING,
              "%s with every peer that answers: a member of its bond, or an uplink, passes nothing",
              summary_code(&tally.passed->summary));
}

static json_t *peers_to_json(const struct node_check_port *port)
{
    json_t *peers = json_array();
    for (size_t i = 0; port->mesh.settles && i < port->mesh.peer_count; i++)
        json_array_append_new(peers, json_pack("{s:s, s:s, s:s, s:b, s:n, s:n}", "peer",
                                               port->mesh.peers[i], "kind", "ping", "outcome",
                                               "passed", "healthy", true, "code", "detail"));
    for (int stage = 0; stage < NODE_CHECK_STAGES; stage++)
        for (size_t i = 0; i < port->check->peer_count; i++) {
            const struct contact *contact = &port->contacts[stage][i];
            if (contact->state != CONTACT_UNUSED && contact->state != CONTACT_SELF)
                json_array_append_new(
                    peers,
                    json_pack("{s:s, s:s, s:s, s:b, s:o, s:o}", "peer", contact->peer, "kind",
                              stage == NODE_CHECK_PING ? "ping" : "bandwidth", "outcome",
                              state_names[contact->state], "healthy", contact->healthy, "code",
                              member_text(summary_code(&contact->summary)), "detail",
                              member_text(contact->summary.detail)));
        }
    return peers;
}

/* The best that the port did with any peer. */
static json_t *figures_to_json(const struct node_check_port *port)
{
    double p50_ns = port->mesh.settles ? port->mesh.round_trip_ns / 2 : NAN;
    double bits_per_s = NAN;
    for (size_t i = 0; i < port->check->peer_count; i++) {
        const struct contact *ping = &port->contacts[NODE_CHECK_PING][i];
        if (ping->state != CONTACT_SELF)
            p50_ns = fmin(p50_ns, ping->summary.flows[DIRECTION_FORWARD].p50_ns);
        bits_per_s =
            fmax(bits_per_s, slower_direction(&port->contacts[NODE_CHECK_BANDWIDTH][i].summary));
    }
    return json_pack("{s:o, s:o}", "p50_ns", wire_real(p50_ns), "bits_per_s",
                     wire_real(bits_per_s));
}

static int count_active_ports(const struct node_check *check)
{
    int active = 0;
    for (size_t i = 0; i < check->port_count; i++)
        active += check->ports[i].active && !node_check_port_is_no_rail(&check->ports[i]);
    return active;
}

/* The peer's port on the same rail, or NULL. */
static const struct polled_port *find_counterpart(const struct polled_host *peer,
                                                  const struct polled_port *own)
{
    const struct polled_port *found = NULL;
    for (const struct polled_port *port = peer->ports; port < peer->ports + peer->port_count;
         port++) {
        if (!own->by_index && strcmp(port->rail, own->rail) == 0)
            return port;
        if (port->rail_index == own->rail_index)
            found = port;
    }
    return found;
}

/* Of the peers that answered the poll, how many there are and how many use the port's rail. */
static void count_users(const struct node_check_port *port, int *answers, int *users)
{
    const struct node_check *check = port->check;
    struct polled_port own = port_poll_describe(port->own);
    for (size_t i = 0; i < check->peer_count; i++) {
        const struct polled_host *peer = &port_poll_hosts(check->poll)[i];
        const struct polled_port *theirs = find_counterpart(peer, &own);
        if (peer->answered && !peer->has_lost_ports) {
            *answers += 1;
            *users += theirs && theirs->in_use;
        }
    }
}

/* Leaves a spare's verdict at OK. */
static void judge_down_port(struct judgement *verdict, const struct node_check_port *port)
{
    const struct node_check *check = port->check;
    const char *state = port_state_name(port->own->state);
    int active = count_active_ports(check);
    int64_t expected = check->options.active_ports;
    if (inventory_awaits(check->reading->inventory, NULL, NULL)) /* it may have the rest */
        active = INT_MAX;
    enum mesh_status worst = expected > 0 && active >= expected ? MESH_WARNING : MESH_CRITICAL;
    if (active && port->own->use == PORT_ACCEPTED_DOWN)
        return;
    if (!active || port->own->use == PORT_HAS_BEEN_UP ||
        (!check->peer_count && !config_discovers_fleet(check->config))) {
        judge(verdict, worst, "port_down: its state is %s", state);
        return;
    }
    int answers = 0;
    int users = 0;
    count_users(port, &answers, &users);
    if (!answers)
        judge(verdict, MESH_UNKNOWN,
              "port_down: its state is %s, and no peer tells whether it is a spare", state);
    else if (users)
        judge(verdict, 2 * users >= answers ? worst : MESH_WARNING,
              "port_down: its state is %s, and %d of %d peers use that rail", state, users,
              answers);
}

static json_t *report_port(const struct node_check_port *port, struct judgement *host)
{
    struct judgement verdict = {0};
    const char *source = port->mesh.settles ? "mesh" : "tests";
    if (port->mesh.status != MESH_OK)
        judge(&verdict, port->mesh.status, "%s", port->mesh.reason);
    if (!port->active)
        judge_down_port(&verdict, port);
    else if (!port->check->peer_count)
        judge(&verdict, MESH_UNKNOWN, "not tested: %s",
              config_discovers_fleet(port->check->config)
                  ? "no other host of the fleet is known yet"
                  : "hosts under [fleet] names no peer");
    else if (!port->mesh.settles && !node_check_port_is_no_rail(port))
        for (enum node_check_stage stage = NODE_CHECK_PING; stage <= port->stage; stage++)
            judge_stage(&verdict, port, stage);
    if (verdict.level > MESH_OK)
        judge(host, verdict.level, "%s:%d %s", port->own->device, port->own->number, verdict.text);

    json_t *report = json_pack(
        "{s:s, s:i, s:s, s:s, s:b, s:b, s:o, s:s?, s:o}", "device", port->own->device, "port",
        port->own->number, "rail", port->own->rail, "status", mesh_status_name(verdict.level),
        "spare", !port->active && verdict.level == MESH_OK, "no_rail",
        node_check_port_is_no_rail(port), "reason", member_text(verdict.text), "source",
        port->active && port->check->peer_count ? source : NULL, "peers", peers_to_json(port));
    json_object_update_new(report, figures_to_json(port));
    return report;
}

/* Whether the device has an active port, and none that is a rail. */
static bool is_no_rail(const struct node_check *check, const char *device)
{
    bool any = false;
    for (const struct node_check_port *port = check->ports; port < check->ports + check->port_count;
         port++) {
        if (!port->active || strcmp(port->own->device, device) != 0)
            continue;
        if (!node_check_port_is_no_rail(port))
            return false;
        any = true;
    }
    return any;
}

/* For what is missing because of a device; the arguments are those of inventory_awaits. */
static enum mesh_status level_of_absence(const struct node_check *check, const char *name,
                                         const char *pci)
{
    return inventory_awaits(check->reading->inventory, name, pci) ? MESH_UNKNOWN : MESH_CRITICAL;
}

/* Findings about the daemon alone, such as its memlock limit, are no fault of the node. */
static void judge_findings(struct judgement *host, const struct node_check *check)
{
    for (size_t i = 0; i < check->reading->findings.count; i++) {
        const struct finding *finding = &check->reading->findings.items[i];
        if (finding->level == FINDING_ERROR)
            judge(host, level_of_absence(check, finding->device, NULL), "%s: %s", finding->code,
                  finding->detail);
        else if (finding->level == FINDING_WARNING && *finding->device &&
                 !is_no_rail(check, finding->device))
            judge(host, MESH_WARNING, "%s: %s", finding->code, finding->detail);
    }
}

static json_t *report_lost_ports(const struct node_check *check, struct judgement *host)
{
    const struct port_record *record = &check->reading->record;
    json_t *lost = json_array();
    for (const struct port_entry *entry = record->entries; entry < record->entries + record->count;
         entry++) {
        /* One with a PCI address goes by that alone, since its name may now be another's. */
        if (!entry->lost || inventory_awaits(check->reading->inventory,
                                             entry->pci[0] ? NULL : entry->device, entry->pci))
            continue;
        judge(host, MESH_CRITICAL, "port_lost: the port that was %s:%d%s%s is gone", entry->device,
              entry->port, entry->pci[0] ? " at " : "", entry->pci);
        lost = member_append(lost, json_pack("{s:s, s:i, s:o, s:o}", "device", entry->device,
                                             "port", entry->port, "pci", member_text(entry->pci),
                                             "guid", member_text(entry->guid)));
    }
    return lost;
}

static void judge_port_count(struct judgement *host, const struct node_check *check)
{
    int active = count_active_ports(check);
    if (active < check->options.active_ports)
        judge(host, level_of_absence(check, NULL, NULL), "%d of %d expected ports are active",
              active, (int)check->options.active_ports);
    if (!check->port_count)
        judge(host, MESH_UNKNOWN, "there is no port to test");
}

static void describe_health(struct judgement *host, const struct node_check *check)
{
    const char *lead = "; passed over:";
    int active = count_active_ports(check);
    int spares = 0;
    for (size_t i = 0; i < check->port_count; i++)
        spares += !check->ports[i].active;
    int no_rails = (int)check->port_count - active - spares;
    text_format(host->text, sizeof host->text, "%d port%s", active,
                active == 1 ? " works" : "s work");
    if (spares)
        text_append(host->text, sizeof host->text, ", and %d %s", spares,
                    spares == 1 ? "is a spare" : "are spares");
    if (no_rails)
        text_append(host->text, sizeof host->text, ", and %d reach%s no other host", no_rails,
                    no_rails == 1 ? "es" : "");
    for (size_t peer = 0; peer < check->peer_count; peer++)
        for (size_t i = 0; i < check->port_count; i++) {
            const struct contact *contact = &check->ports[i].contacts[NODE_CHECK_PING][peer];
            if (summary_code(&contact->summary)[0] && contact->state != CONTACT_SELF &&
                !node_check_port_is_no_rail(&check->ports[i])) {
                text_append(host->text, sizeof host->text, "%s %s (%s)", lead, contact->peer,
                            summary_code(&contact->summary));
                lead = ",";
                break;
            }
        }
}

json_t *node_check_report(const struct node_check *check)
{
    struct judgement host = {0};
    json_t *ports = json_array();
    const struct host_reading *reading = check->reading;
    judge_findings(&host, check);
    json_t *lost = report_lost_ports(check, &host);
    for (size_t i = 0; i < check->port_count; i++)
        ports = member_append(ports, report_port(&check->ports[i], &host));
    judge_port_count(&host, check);
    if (reading->record_error[0])
        judge(&host, MESH_WARNING, "a lost NIC could go unnoticed: %s", reading->record_error);
    if (host.level == MESH_OK)
        describe_health(&host, check);
    else if (host.reasons > NAMED_REASONS)
        text_append(host.text, sizeof host.text, "; and %d more", host.reasons - NAMED_REASONS);
    return json_pack("{s:s, s:s, s:s, s:o, s:o, s:o}", "host", check->config->host_name, "status",
                     mesh_status_name(host.level), "summary", host.text, "ports", ports,
                     "lost_ports", lost, "record_since_s",
                     member_number(reading->record.since_s, 1));
}
