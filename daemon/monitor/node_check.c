#include "monitor/node_check.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/mailbox.h"
#include "base/wire_values.h"
#include "localize/judge.h"
#include "sweep/port_facts.h"

/* Shares of the check's time: a frozen peer may cost one test, and two more still fit. */
#define TEST_RATIO (1.0 / 3)
/* Short, since several tests may need one port in turn when all hosts check at once. */
#define MEASURING_RATIO (1.0 / 24)
#define WARM_UP_RATIO (1.0 / 96)

/* This host's port in the evidence. */
#define OWN_PORT 0

/* How often a failed pair must fail again. A sweep asks for two, for which a check has no time. A
 * bandwidth test is too long to repeat at all; the next peer is its second try. */
static const unsigned repeats[NODE_CHECK_STAGES] = {[NODE_CHECK_PING] = 1};

static void advance(struct node_check_port *port);

/* The contacts of the port's present stage. */

static struct contact *first(const struct node_check_port *port)
{
    return port->contacts[port->stage];
}

static struct contact *end_of(const struct node_check_port *port)
{
    return first(port) + port->check->peer_count;
}

/* Requests. */

static json_t *end_to_json(const char *device, int port)
{
    return json_pack("{s:s, s:i}", "device", device, "port", port);
}

static json_t *own_end(const struct node_check_port *port)
{
    return end_to_json(port->own->device, port->own->number);
}

/* The port by which a peer was tried, or if none was found its port on the same rail. */
static json_t *peer_end(const struct contact *contact)
{
    const struct summary_end *end = &contact->summary.ends[ROLE_REMOTE];
    return end->device[0] ? end_to_json(end->device, end->port)
                          : json_pack("{s:s}", "rail", contact->port->own->rail);
}

static json_t *floors_to_json(const struct node_check_options *options)
{
    return json_pack("{s:o, s:o}", "min_bits_per_s",
                     wire_real(options->min_bits_per_s > 0 ? options->min_bits_per_s : NAN),
                     "min_link_ratio",
                     wire_real(options->min_link_ratio >= 0 ? options->min_link_ratio : NAN));
}

static json_t *stage_body(const struct node_check_port *port)
{
    const struct node_check_options *options = &port->check->options;
    if (port->stage == NODE_CHECK_PING)
        return json_pack("{s:s}", "kind", "ping");
    return json_pack("{s:s, s:f, s:f, s:s, s:o}", "kind", "bandwidth", "duration_s",
                     options->timeout_s * MEASURING_RATIO, "warmup_s",
                     options->timeout_s * WARM_UP_RATIO, "if_in_use", "refuse", "expect",
                     floors_to_json(options));
}

/* Starts the contact's test, from this host or with a reference peer from its peer. False when
 * there is no time for it. */
static bool start_test(struct contact *contact, run_test_done_fn *done)
{
    const struct node_check *check = contact->port->check;
    const struct contact *reference = contact->reference;
    json_t *body = stage_body(contact->port);
    json_object_update_new(body, json_pack("{s:s, s:o, s:o*, s:{s:s}}", "peer",
                                           (reference ? reference : contact)->peer, "local",
                                           reference ? peer_end(contact) : own_end(contact->port),
                                           "remote", reference ? peer_end(reference) : NULL,
                                           "labels", "check", check->config->host_name));
    struct request request;
    struct problem problem;
    bool valid = request_parse(body, check->config, &request, &problem);
    json_decref(body);

    /* With much less than its share, a sound but distant peer would look blocked. A bandwidth test
     * has its share for the queue alone, so that none is cut short once it has the ports. */
    bool queues = contact->port->stage == NODE_CHECK_BANDWIDTH;
    double share_s = check->options.timeout_s * TEST_RATIO;
    double left_s = clock_seconds(check->deadline_ns - clock_now_ns());
    if (valid && left_s >= share_s / 2 &&
        run_test_fit(&request, queues ? left_s : fmin(share_s, left_s)))
        contact->run = run_test_start(check->services, reference ? contact->peer : NULL, &request,
                                      done, contact);
    if (contact->run && queues)
        run_test_limit_wait(contact->run, share_s);
    return contact->run != NULL;
}

/* What runs show. */

bool node_check_port_is_critical(const struct node_check_port *port)
{
    return evidence_proves_faulty(&port->evidence[port->stage], OWN_PORT, repeats[port->stage]);
}

bool node_check_port_is_no_rail(const struct node_check_port *port)
{
    return doubtful_is_no_rail(&port->reach, 0);
}

static enum contact_state state_of(const struct contact *contact, const struct evidence *evidence)
{
    uint32_t peer = contact->link.ends[1];
    const struct failed_pair *failed_pair = evidence_failed_pair(evidence, OWN_PORT, peer);
    if (contact->summary.loopback)
        return CONTACT_SELF;
    if (contact->link.verdict != VERDICT_FAIL)
        return contact->link.verdict == VERDICT_PASS ? CONTACT_PASSED : CONTACT_UNTESTED;
    if (evidence_points_to(evidence, peer))
        return CONTACT_PEER_FAULT;
    return failed_pair && failed_pair->failures >= repeats[contact->stage] ? CONTACT_FAILED
                                                                           : CONTACT_FAILED_ONCE;
}

/* Of a test that `tester` ran. It may change what is known of every peer. */
static void add_evidence(const struct contact *tester, struct link link)
{
    struct node_check_port *port = tester->port;
    struct evidence *evidence = &port->evidence[tester->stage];
    if (tester->stage == NODE_CHECK_PING)
        doubtful_add_ping(&port->reach, &link);
    /* This host may have had to guess the peers' ports, so an error of one end proves no more than
     * any other failure between them. */
    if (link.ends[0] != OWN_PORT)
        link.culprits = 3;
    evidence_add_test(evidence, &link);
    for (size_t i = 0; i < port->check->peer_count; i++) {
        struct contact *contact = &port->contacts[tester->stage][i];
        contact->healthy = evidence_is_reference_port(evidence, contact->link.ends[1], WAY_SEND);
        if (contact->state != CONTACT_UNUSED)
            contact->state = state_of(contact, evidence);
    }
}

/* Blocked flow labels beside others that pass prove both ports. The fault is a switch's, and leaves
 * bandwidth unmeasured. Labels that each pass only one way prove nothing, since a port that loses
 * nearly every packet looks the same. */
static struct link judge_ports(const struct test_summary *summary, struct pair ports,
                               bool peer_chose)
{
    struct link link = judge_alone(summary, ports, peer_chose);
    if (link.verdict == VERDICT_FAIL && summary->fault == FAULT_FLOW_LABEL_BLOCKED)
        link.verdict = summary->kind == KIND_PING && summary->some_label_passed
                           ? VERDICT_PASS
                           : VERDICT_INCONCLUSIVE;
    return link;
}

static void add_result(struct contact *contact, const struct test_summary *summary)
{
    struct link link = judge_ports(summary, (struct pair){{OWN_PORT, contact->link.ends[1]}}, true);
    /* A repeat that overran leaves the failure standing, to be repeated again. */
    if (contact->link.verdict == VERDICT_FAIL && link.verdict == VERDICT_INCONCLUSIVE &&
        summary->fault == FAULT_TIMEOUT)
        return;
    contact->summary = *summary;
    contact->link = link;
    add_evidence(contact, link);
}

static void on_tried(const struct test_summary *summary, void *arg)
{
    struct contact *contact = arg;
    const struct node_check *check = contact->port->check;
    contact->run = NULL;
    add_result(contact, summary);
    if (check->self && isfinite(summary->flows[DIRECTION_FORWARD].bits_per_s) &&
        contact->link.verdict != VERDICT_INCONCLUSIVE)
        run_test_share(check->services, contact->peer, check->self, floors_to_json(&check->options),
                       summary);
    advance(contact->port);
}

static void adopt(struct contact *contact, const struct test_summary *theirs)
{
    struct node_check_port *port = contact->port;
    if (port->settled || (contact->state != CONTACT_UNUSED && contact->state != CONTACT_UNTESTED))
        return;
    run_test_cancel(contact->run);
    contact->run = NULL;
    contact->state = CONTACT_UNTESTED;
    struct test_summary summary = *theirs;
    for (int i = 0; i < 2; i++) {
        summary.ends[i] = theirs->ends[!i];
        summary.flows[i] = theirs->flows[!i];
    }
    add_result(contact, &summary);
    advance(port);
}

/* A bandwidth test runs both ways, so one that a peer's check has just made need not be repeated.
 */
static void on_shared(struct run_test_listener *listener, const char *peer, const json_t *terms,
                      const struct test_summary *summary)
{
    struct node_check *check = CONTAINER_OF(listener, struct node_check, listener);
    const struct summary_end *end = &summary->ends[ROLE_REMOTE];
    json_t *floors = floors_to_json(&check->options);
    bool usable = check->options.bandwidth && json_equal(floors, terms) &&
                  summary->verdict != VERDICT_INCONCLUSIVE;
    json_decref(floors);
    for (size_t p = 0; usable && p < check->port_count; p++) {
        struct node_check_port *port = &check->ports[p];
        if (strcmp(port->own->device, end->device) != 0 || port->own->number != end->port)
            continue;
        for (size_t i = 0; i < check->peer_count; i++)
            if (strcmp(check->peers[i], peer) == 0)
                adopt(&port->contacts[NODE_CHECK_BANDWIDTH][i], summary);
    }
}

static void on_reference_tested(const struct test_summary *summary, void *arg)
{
    struct contact *contact = arg;
    struct pair peers = {{contact->link.ends[1], contact->reference->link.ends[1]}};
    contact->run = NULL;
    contact->reference = NULL;
    add_evidence(contact, judge_ports(summary, peers, false));
    advance(contact->port);
}

/* What to try next. */

struct census {
    int64_t running;
    int64_t unheard; /* first pings that are under way */
    int64_t passed;
    int64_t in_play; /* contacts that bear on the port, or may yet */
};

static bool has_failed(const struct contact *contact)
{
    return contact->state == CONTACT_FAILED_ONCE || contact->state == CONTACT_FAILED;
}

static struct census take_census(const struct node_check_port *port)
{
    struct census census = {0};
    for (struct contact *contact = first(port); contact < end_of(port); contact++) {
        census.running += contact->run != NULL;
        census.unheard += contact->run && contact->state == CONTACT_UNTESTED;
        census.passed += contact->state == CONTACT_PASSED;
        census.in_play += contact->run || has_failed(contact);
    }
    return census;
}

/* A peer that works with this port makes the best reference peer, since it can also convict. */
static bool ask_reference(struct contact *contact)
{
    const struct node_check_port *port = contact->port;
    for (struct contact *other = first(port); other < end_of(port); other++) {
        bool asked = contact->references_asked >> (other - first(port)) & 1;
        if (other != contact && !asked &&
            (other->state == CONTACT_PASSED || (has_failed(other) && !contact->reference)))
            contact->reference = other;
    }
    if (!contact->reference)
        return false;
    contact->references_asked |= UINT32_C(1) << (contact->reference - first(port));
    /* A bandwidth test runs both ways, so asking the other end would only repeat it. */
    if (port->stage == NODE_CHECK_BANDWIDTH)
        contact->reference->references_asked |= UINT32_C(1) << (contact - first(port));
    if (start_test(contact, on_reference_tested))
        return true;
    contact->reference = NULL;
    return false;
}

static bool try_peer(struct contact *contact)
{
    if (!start_test(contact, on_tried))
        return false;
    contact->state = CONTACT_UNTESTED;
    return true;
}

/* The reference peer comes before the repeat: it is quick when the peer is healthy, and when the
 * peer is not there is nothing to repeat. */
static void advance_pings(struct node_check_port *port)
{
    for (struct contact *contact = first(port); contact < end_of(port); contact++) {
        if (contact->run || !has_failed(contact))
            continue;
        bool again = contact->state == CONTACT_FAILED_ONCE;
        bool asks = !contact->healthy && !(again && contact->references_asked);
        if (!(asks && ask_reference(contact)) && again)
            start_test(contact, on_tried);
    }
    struct census census = take_census(port);
    int64_t wanted = census.passed ? 0 : port->check->options.peers;
    for (struct contact *contact = first(port); contact < end_of(port); contact++)
        if (census.in_play < wanted && contact->state == CONTACT_UNUSED)
            census.in_play += try_peer(contact);
    for (struct contact *contact = first(port); contact < end_of(port); contact++)
        if (census.in_play < wanted && contact->state == CONTACT_UNTESTED && !contact->run &&
            contact->summary.fault == FAULT_TIMEOUT)
            census.in_play += try_peer(contact);
}

/* One test at a time, since each holds its ports, and only with peers that answered the ping. */
static void advance_bandwidth(struct node_check_port *port)
{
    struct census census = take_census(port);
    if (census.running || census.passed)
        return;
    for (struct contact *contact = first(port); contact < end_of(port); contact++)
        if (contact->state == CONTACT_FAILED && !contact->healthy && ask_reference(contact))
            return;
    const struct contact *ping = port->contacts[NODE_CHECK_PING];
    for (struct contact *contact = first(port); contact < end_of(port); contact++)
        if (ping++->state == CONTACT_PASSED && contact->state == CONTACT_UNUSED &&
            try_peer(contact))
            return;
    for (struct contact *contact = first(port); contact < end_of(port); contact++)
        if (contact->summary.fault == FAULT_QUEUE_TIMEOUT && try_peer(contact))
            return;
}

static void cancel_runs(struct node_check_port *port)
{
    for (struct contact *contact = first(port); contact && contact < end_of(port); contact++) {
        run_test_cancel(contact->run);
        contact->run = NULL;
    }
}

static void end_if_settled(struct node_check *check)
{
    for (size_t i = 0; i < check->port_count; i++)
        if (!check->ports[i].settled)
            return;
    if (!check->polling)
        timer_trigger(&check->timer);
}

static void settle(struct node_check_port *port)
{
    cancel_runs(port);
    port->settled = true;
    end_if_settled(port->check);
}

static void advance(struct node_check_port *port)
{
    if (node_check_port_is_critical(port) ||
        (node_check_port_is_no_rail(port) && !take_census(port).unheard)) {
        settle(port);
        return;
    }
    if (port->stage == NODE_CHECK_PING) {
        advance_pings(port);
        struct census census = take_census(port);
        if (!census.running && census.passed && port->check->options.bandwidth)
            port->stage = NODE_CHECK_BANDWIDTH;
    }
    if (port->stage == NODE_CHECK_BANDWIDTH)
        advance_bandwidth(port);
    if (!take_census(port).running)
        settle(port);
}

/* Starting and ending. */

static void add_peer(struct node_check *check, const char *name)
{
    for (size_t i = 0; i < check->peer_count; i++)
        if (check->peers[i] == name)
            return;
    check->peers[check->peer_count++] = name;
}

static void choose_peers(struct node_check *check, int self)
{
    const struct hostlist *hosts = &check->members->names;
    struct partners plan =
        partners_plan(hosts->count + (self < 0), (size_t)check->options.peers, NODE_CHECK_TURNS);
    /* A host that is not listed looks from behind the list's end, shifted by its name so that such
     * hosts do not all choose the same peers. */
    size_t shift = 0;
    for (const char *c = check->config->host_name; self < 0 && *c; c++)
        shift = (shift * 31 + (unsigned char)*c) % HOSTLIST_MAX_HOSTS;
    size_t from = self < 0 ? hosts->count : (size_t)self;
    for (size_t nth = 0; check->options.bandwidth && self >= 0 && nth < PARTNERS_MUTUAL; nth++)
        if (partners_pick_mutual(from, nth) < hosts->count)
            add_peer(check, hosts->names[partners_pick_mutual(from, nth)]);
    for (size_t turn = 0; hosts->count && turn < plan.rounds; turn++)
        for (size_t nth = 0; nth < plan.each; nth++)
            add_peer(check,
                     hosts->names[(partners_pick(&plan, from, turn, nth) + shift) % hosts->count]);
}

static bool add_stage(struct node_check_port *port, enum node_check_stage stage)
{
    uint32_t count = (uint32_t)port->check->peer_count;
    struct contact *contacts = port->contacts[stage] = calloc(count + 1, sizeof *contacts);
    if (!contacts || !evidence_init(&port->evidence[stage], count + 1, true, 1))
        return false;
    /* It is the port in question, so it is no reference for its peers. */
    evidence_record(&port->evidence[stage], OWN_PORT, WAY_SEND)->suspected = true;
    for (uint32_t i = 0; i < count; i++) {
        contacts[i] =
            (struct contact){port, stage, port->check->peers[i],
                             .link = {{OWN_PORT, i + 1}, .verdict = VERDICT_INCONCLUSIVE}};
        summary_init(&contacts[i].summary);
    }
    return true;
}

static bool add_ports(struct node_check *check)
{
    size_t count = check->reading->port_count;
    struct port_facts facts[PORT_MATRIX_MAX_RAILS];
    struct port_matrix_host host = {.ports = facts};
    check->ports = calloc(count + 1, sizeof *check->ports);
    check->port_count = 0;
    if (!check->ports)
        return false;
    for (size_t i = 0; i < count; i++) {
        const struct port *own = check->reading->ports[i];
        struct node_check_port *port = &check->ports[check->port_count++];
        *port = (struct node_check_port){check, own, .active = own->state == IBV_PORT_ACTIVE};
        if (!add_stage(port, NODE_CHECK_PING) || !add_stage(port, NODE_CHECK_BANDWIDTH))
            return false;
        if (port->active && check->options.mesh)
            mesh_give_opinion(check->options.mesh, own->device, own->number, &port->mesh);
        /* Only a ping finds the peers with which to measure bandwidth. */
        port->mesh.settles &= !check->options.bandwidth || port->mesh.status == MESH_CRITICAL;
        if (i < PORT_MATRIX_MAX_RAILS)
            facts[host.port_count++] = port_facts_of(own);
    }
    for (size_t i = 0; i < host.port_count; i++)
        check->ports[i].reach.doubt = doubtful_port(&host, &facts[i]);
    return true;
}

static void on_polled(void *arg)
{
    struct node_check *check = arg;
    check->polling = false;
    end_if_settled(check);
}

/* Only the peers can tell whether a port that has never been up is a spare. */
static bool poll_peers(struct node_check *check)
{
    for (size_t i = 0; i < check->port_count; i++)
        check->polling |= !check->ports[i].active && check->ports[i].own->use == PORT_NEVER_UP;
    if (check->polling)
        check->poll =
            port_poll_start(check->services, check->peers, check->peer_count,
                            clock_ns(check->options.timeout_s * TEST_RATIO), on_polled, check);
    return check->poll || !check->polling;
}

struct node_check *node_check_start(struct run_test_services *services, const struct config *config,
                                    const struct members *members,
                                    const struct node_check_options *options,
                                    const struct host_reading *reading, int self,
                                    int64_t deadline_ns, void (*done)(void *arg), void *arg)
{
    struct node_check *check = reading->inventory ? malloc(sizeof *check) : NULL;
    if (!check)
        return NULL;
    *check = (struct node_check){services, config,  members,
                                 *options, reading, .deadline_ns = deadline_ns};
    check->self = self < 0 ? NULL : members->names.names[self];
    check->listener.notify = on_shared;
    LIST_INSERT_HEAD(&services->listeners, &check->listener, link);
    choose_peers(check, self);
    timer_init(&check->timer, services->base, done, arg);
    if (!add_ports(check) || !poll_peers(check)) {
        node_check_free(check);
        return NULL;
    }
    timer_start(&check->timer, check->port_count ? deadline_ns - clock_now_ns() : 0);
    for (size_t i = 0; i < check->port_count; i++) {
        struct node_check_port *port = &check->ports[i];
        (port->active && !port->mesh.settles ? advance : settle)(port);
    }
    return check;
}

void node_check_free(struct node_check *check)
{
    if (!check)
        return;
    for (size_t i = 0; i < check->port_count; i++) {
        cancel_runs(&check->ports[i]);
        for (int stage = 0; stage < NODE_CHECK_STAGES; stage++) {
            free(check->ports[i].contacts[stage]);
            evidence_free(&check->ports[i].evidence[stage]);
        }
    }
    timer_stop(&check->timer);
    LIST_REMOVE(&check->listener, link);
    port_poll_free(check->poll);
    free(check->ports);
    free(check);
}
