#include "monitor/node_check.h"

#include <event2/event.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/mailbox.h"
#include "sweep/port_facts.h"
#include "test/protocol.h"

/* Shares of the check's time: a frozen peer may cost one trial, and two more still fit. */
#define TRIAL_RATIO (1.0 / 3)
/* Short, since several tests may need one port in turn when all hosts check at once. */
#define MEASURING_RATIO (1.0 / 24)
#define WARM_UP_RATIO (1.0 / 96)

static void advance(struct checkup_port *port);

/* The contacts of the port's present stage. */

static struct contact *first(const struct checkup_port *port)
{
    return port->contacts[port->stage];
}

static struct contact *end_of(const struct checkup_port *port)
{
    return first(port) + port->checkup->peer_count;
}

/* Requests. */

static json_t *end_to_json(const char *device, int port)
{
    return json_pack("{s:s, s:i}", "device", device, "port", port);
}

static json_t *own_end(const struct checkup_port *port)
{
    return end_to_json(wire_text(port->description, "device"),
                       (int)wire_integer(port->description, "port"));
}

/* The port by which a peer was tried, or if none was found its port on the same rail. */
static json_t *peer_end(const struct contact *contact)
{
    const struct summary_end *end = &contact->summary.ends[ROLE_REMOTE];
    return end->device[0]
               ? end_to_json(end->device, end->port)
               : json_pack("{s:s}", "rail", wire_text(contact->port->description, "rail"));
}

static json_t *floors_to_json(const struct checkup_options *options)
{
    return json_pack("{s:o, s:o}", "min_bits_per_s",
                     wire_real(options->min_bits_per_s > 0 ? options->min_bits_per_s : NAN),
                     "min_link_ratio",
                     wire_real(options->min_link_ratio >= 0 ? options->min_link_ratio : NAN));
}

static json_t *stage_body(const struct checkup_port *port)
{
    const struct checkup_options *options = &port->checkup->options;
    if (port->stage == CHECKUP_PING)
        return json_pack("{s:s}", "kind", "ping");
    return json_pack("{s:s, s:f, s:f, s:s, s:o}", "kind", "bandwidth", "duration_s",
                     options->timeout_s * MEASURING_RATIO, "warmup_s",
                     options->timeout_s * WARM_UP_RATIO, "if_in_use", "refuse", "expect",
                     floors_to_json(options));
}

/* Starts the contact's trial, from this host or with a witness from its peer. False when there is
 * no time for it. */
static bool start_trial(struct contact *contact, trial_done_fn *done)
{
    const struct checkup *checkup = contact->port->checkup;
    const struct contact *witness = contact->witness;
    json_t *body = stage_body(contact->port);
    json_object_update_new(body, json_pack("{s:s, s:o, s:o*, s:{s:s}}", "peer",
                                           (witness ? witness : contact)->peer, "local",
                                           witness ? peer_end(contact) : own_end(contact->port),
                                           "remote", witness ? peer_end(witness) : NULL, "labels",
                                           "check", checkup->config->host_name));
    struct request request;
    struct problem problem;
    bool valid = request_parse(body, checkup->config, &request, &problem);
    json_decref(body);

    /* With much less than its share, a sound but distant peer would look blocked. A bandwidth test
     * has its share for the queue alone, so that none is cut short once it has the ports. */
    bool queues = contact->port->stage == CHECKUP_BANDWIDTH;
    double share_s = checkup->options.timeout_s * TRIAL_RATIO;
    double left_s = clock_seconds(checkup->deadline_ns - clock_now_ns());
    if (valid && left_s >= share_s / 2 &&
        trial_fit(&request, queues ? left_s : fmin(share_s, left_s)))
        contact->trial =
            trial_start(checkup->services, witness ? contact->peer : NULL, &request, done, contact);
    if (contact->trial && queues)
        trial_limit_wait(contact->trial, share_s);
    return contact->trial != NULL;
}

/* What trials show. */

bool checkup_is_local_fault(const struct contact *contact)
{
    return contact->state == CONTACT_FAILED && contact->summary.side == FAULT_SIDE_LOCAL;
}

bool checkup_port_is_critical(const struct checkup_port *port)
{
    int against = 0;
    for (struct contact *contact = first(port); contact < end_of(port); contact++) {
        if (checkup_is_local_fault(contact))
            return true;
        against += contact->state == CONTACT_FAILED && contact->healthy;
    }
    return against >= CHECKUP_CRITICAL_PEERS;
}

static void on_tried(const struct test_summary *result, void *arg)
{
    struct contact *contact = arg;
    const struct test_summary counted = checkup_count_overrun(contact, *result);
    const struct test_summary *summary = &counted;
    const struct checkup *checkup = contact->port->checkup;
    contact->trial = NULL;
    enum contact_state state = checkup_state_after(contact, summary);
    /* A repeat that overran leaves the failure standing, to be repeated again. */
    if (contact->state != CONTACT_FAILED_ONCE || state != CONTACT_UNTESTED ||
        !checkup_summary_has(summary, FAULT_TIMEOUT)) {
        contact->state = state;
        contact->summary = *summary;
    }
    if (checkup->self && isfinite(summary->flows[DIRECTION_FORWARD].bits_per_s) &&
        (contact->state == CONTACT_PASSED || contact->state == CONTACT_FAILED) &&
        summary->side == FAULT_SIDE_PATH)
        trial_share(checkup->services, contact->peer, checkup->self,
                    floors_to_json(&checkup->options), summary);
    advance(contact->port);
}

static void adopt(struct contact *contact, const struct test_summary *theirs)
{
    struct checkup_port *port = contact->port;
    if (port->settled || (contact->state != CONTACT_UNUSED && contact->state != CONTACT_UNTESTED))
        return;
    trial_cancel(contact->trial);
    contact->trial = NULL;
    contact->state = theirs->verdict == VERDICT_PASS ? CONTACT_PASSED : CONTACT_FAILED;
    contact->summary = *theirs;
    for (int i = 0; i < 2; i++) {
        contact->summary.ends[i] = theirs->ends[!i];
        contact->summary.flows[i] = theirs->flows[!i];
    }
    advance(port);
}

/* A bandwidth test runs both ways, so one that a peer's check has just made need not be repeated.
 */
static void on_shared(struct trial_listener *listener, const char *peer, const json_t *terms,
                      const struct test_summary *summary)
{
    struct checkup *checkup = CONTAINER_OF(listener, struct checkup, listener);
    const struct summary_end *end = &summary->ends[ROLE_REMOTE];
    json_t *floors = floors_to_json(&checkup->options);
    bool usable = checkup->options.bandwidth && json_equal(floors, terms) &&
                  summary->verdict != VERDICT_INCONCLUSIVE;
    json_decref(floors);
    for (size_t p = 0; usable && p < checkup->port_count; p++) {
        struct checkup_port *port = &checkup->ports[p];
        if (strcmp(wire_text(port->description, "device"), end->device) != 0 ||
            wire_integer(port->description, "port") != end->port)
            continue;
        for (size_t i = 0; i < checkup->peer_count; i++)
            if (strcmp(checkup->peers[i], peer) == 0)
                adopt(&port->contacts[CHECKUP_BANDWIDTH][i], summary);
    }
}

static void on_witnessed(const struct test_summary *summary, void *arg)
{
    struct contact *contact = arg;
    struct contact *witness = contact->witness;
    contact->trial = NULL;
    contact->witness = NULL;
    contact->unreached |= fault_means_unreached(fault_code_from_name(summary->code));
    /* Two names for one host are not two peers. */
    if (summary->verdict == VERDICT_PASS && !summary->loopback)
        contact->healthy = witness->healthy = true;
    else if (checkup_count_overrun(contact, *summary).verdict == VERDICT_FAIL &&
             witness->state == CONTACT_PASSED && !contact->healthy)
        contact->state = CONTACT_PEER_FAULT;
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

static struct census take_census(const struct checkup_port *port)
{
    struct census census = {0};
    for (struct contact *contact = first(port); contact < end_of(port); contact++) {
        census.running += contact->trial != NULL;
        census.unheard += contact->trial && contact->state == CONTACT_UNTESTED;
        census.passed += contact->state == CONTACT_PASSED;
        census.in_play += contact->trial || has_failed(contact);
    }
    return census;
}

/* A peer that works with this port makes the best witness, since it can also convict. */
static bool ask_witness(struct contact *contact)
{
    const struct checkup_port *port = contact->port;
    for (struct contact *other = first(port); other < end_of(port); other++) {
        bool asked = contact->witnesses_asked >> (other - first(port)) & 1;
        if (other != contact && !asked &&
            (other->state == CONTACT_PASSED || (has_failed(other) && !contact->witness)))
            contact->witness = other;
    }
    if (!contact->witness)
        return false;
    contact->witnesses_asked |= UINT32_C(1) << (contact->witness - first(port));
    /* A bandwidth test runs both ways, so asking the other end would only repeat it. */
    if (port->stage == CHECKUP_BANDWIDTH)
        contact->witness->witnesses_asked |= UINT32_C(1) << (contact - first(port));
    if (start_trial(contact, on_witnessed))
        return true;
    contact->witness = NULL;
    return false;
}

static bool try_peer(struct contact *contact)
{
    if (!start_trial(contact, on_tried))
        return false;
    contact->state = CONTACT_UNTESTED;
    return true;
}

/* The witness comes before the repeat: it is quick when the peer is healthy, and when the peer is
 * not there is nothing to repeat. */
static void advance_pings(struct checkup_port *port)
{
    for (struct contact *contact = first(port); contact < end_of(port); contact++) {
        if (contact->trial || !has_failed(contact))
            continue;
        bool repeats = contact->state == CONTACT_FAILED_ONCE;
        bool asks = !contact->healthy && !(repeats && contact->witnesses_asked);
        if (!(asks && ask_witness(contact)) && repeats)
            start_trial(contact, on_tried);
    }
    struct census census = take_census(port);
    int64_t wanted = census.passed ? 0 : port->checkup->options.peers;
    for (struct contact *contact = first(port); contact < end_of(port); contact++)
        if (census.in_play < wanted && contact->state == CONTACT_UNUSED)
            census.in_play += try_peer(contact);
    for (struct contact *contact = first(port); contact < end_of(port); contact++)
        if (census.in_play < wanted && contact->state == CONTACT_UNTESTED && !contact->trial &&
            checkup_summary_has(&contact->summary, FAULT_TIMEOUT))
            census.in_play += try_peer(contact);
}

/* One test at a time, since each holds its ports, and only with peers that answered the ping. */
static void advance_bandwidth(struct checkup_port *port)
{
    struct census census = take_census(port);
    if (census.running || census.passed)
        return;
    for (struct contact *contact = first(port); contact < end_of(port); contact++)
        if (contact->state == CONTACT_FAILED && !contact->healthy && ask_witness(contact))
            return;
    const struct contact *ping = port->contacts[CHECKUP_PING];
    for (struct contact *contact = first(port); contact < end_of(port); contact++)
        if (ping++->state == CONTACT_PASSED && contact->state == CONTACT_UNUSED &&
            try_peer(contact))
            return;
    for (struct contact *contact = first(port); contact < end_of(port); contact++)
        if (checkup_summary_has(&contact->summary, FAULT_QUEUE_TIMEOUT) && try_peer(contact))
            return;
}

static void cancel_trials(struct checkup_port *port)
{
    for (struct contact *contact = first(port); contact < end_of(port); contact++) {
        trial_cancel(contact->trial);
        contact->trial = NULL;
    }
}

static void end_if_settled(struct checkup *checkup)
{
    for (size_t i = 0; i < checkup->port_count; i++)
        if (!checkup->ports[i].settled)
            return;
    if (!checkup->polling)
        event_active(checkup->timer, EV_TIMEOUT, 0);
}

static void settle(struct checkup_port *port)
{
    cancel_trials(port);
    port->settled = true;
    end_if_settled(port->checkup);
}

static void advance(struct checkup_port *port)
{
    if (checkup_port_is_critical(port) ||
        (checkup_port_is_no_rail(port) && !take_census(port).unheard)) {
        settle(port);
        return;
    }
    if (port->stage == CHECKUP_PING) {
        advance_pings(port);
        struct census census = take_census(port);
        if (!census.running && census.passed && port->checkup->options.bandwidth)
            port->stage = CHECKUP_BANDWIDTH;
    }
    if (port->stage == CHECKUP_BANDWIDTH)
        advance_bandwidth(port);
    if (!take_census(port).running)
        settle(port);
}

/* Starting and ending. */

static void add_peer(struct checkup *checkup, const char *name)
{
    for (size_t i = 0; i < checkup->peer_count; i++)
        if (checkup->peers[i] == name)
            return;
    checkup->peers[checkup->peer_count++] = name;
}

static void choose_peers(struct checkup *checkup, int self)
{
    const struct hostlist *hosts = &checkup->config->hosts;
    struct partners plan =
        partners_plan(hosts->count + (self < 0), (size_t)checkup->options.peers, CHECKUP_TURNS);
    /* A host that is not listed looks from behind the list's end, shifted by its name so that such
     * hosts do not all choose the same peers. */
    size_t shift = 0;
    for (const char *c = checkup->config->host_name; self < 0 && *c; c++)
        shift = (shift * 31 + (unsigned char)*c) % HOSTLIST_MAX_HOSTS;
    size_t from = self < 0 ? hosts->count : (size_t)self;
    for (size_t nth = 0; checkup->options.bandwidth && self >= 0 && nth < PARTNERS_MUTUAL; nth++)
        if (partners_pick_mutual(from, nth) < hosts->count)
            add_peer(checkup, hosts->names[partners_pick_mutual(from, nth)]);
    for (size_t turn = 0; hosts->count && turn < plan.rounds; turn++)
        for (size_t nth = 0; nth < plan.each; nth++)
            add_peer(checkup,
                     hosts->names[(partners_pick(&plan, from, turn, nth) + shift) % hosts->count]);
}

static bool add_port(struct checkup *checkup, const json_t *description)
{
    struct checkup_port *port = &checkup->ports[checkup->port_count];
    size_t count = checkup->peer_count;
    struct contact *contacts = calloc(CHECKUP_STAGES * count + 1, sizeof *contacts);
    if (!contacts)
        return false;
    for (size_t i = 0; i < CHECKUP_STAGES * count; i++) {
        contacts[i] = (struct contact){.port = port, .peer = checkup->peers[i % count]};
        summary_from_test(&contacts[i].summary, NULL);
    }
    const struct port_entry *entry =
        port_record_find(&checkup->reading->record, wire_text(description, "device"),
                         (int)wire_integer(description, "port"));
    *port = (struct checkup_port){checkup,
                                  description,
                                  .active = strcmp(wire_text(description, "state"), "active") == 0,
                                  .use = entry ? entry->use : PORT_NEVER_UP,
                                  .reached = entry && entry->reached,
                                  .contacts = {contacts, contacts + count}};
    checkup->port_count++;
    return true;
}

static bool add_ports(struct checkup *checkup)
{
    const json_t *devices = json_object_get(checkup->reading->host, "devices");
    size_t d;
    size_t p;
    size_t count = 0;
    const json_t *device;
    const json_t *port;
    json_array_foreach (devices, d, device)
        count += json_array_size(json_object_get(device, "ports"));
    checkup->ports = calloc(count + 1, sizeof *checkup->ports);
    checkup->port_count = 0;
    if (!checkup->ports)
        return false;
    json_array_foreach (devices, d, device)
        json_array_foreach (json_object_get(device, "ports"), p, port)
            if (!wire_flag(port, "excluded") && !add_port(checkup, port))
                return false;
    return true;
}

static bool find_doubts(struct checkup *checkup)
{
    json_t *descriptions = json_array();
    for (size_t i = 0; i < checkup->port_count; i++)
        json_array_append(descriptions, (json_t *)checkup->ports[i].description);
    struct roster_host host = {0};
    bool read = json_array_size(descriptions) == checkup->port_count &&
                port_facts_read(descriptions, &host);
    for (size_t i = 0; i < host.port_count; i++) {
        host.ports[i].reached = checkup->ports[i].reached;
        checkup->ports[i].doubt = doubtful_port(&host, &host.ports[i]);
    }
    free(host.ports);
    json_decref(descriptions);
    return read;
}

static void on_timer(evutil_socket_t fd, short what, void *arg)
{
    (void)fd, (void)what;
    struct checkup *checkup = arg;
    checkup->done(checkup->arg);
}

static void on_polled(void *arg)
{
    struct checkup *checkup = arg;
    checkup->polling = false;
    end_if_settled(checkup);
}

/* Only the peers can tell whether a port that has never been up is a spare. */
static bool poll_peers(struct checkup *checkup)
{
    for (size_t i = 0; i < checkup->port_count; i++)
        checkup->polling |= !checkup->ports[i].active && checkup->ports[i].use == PORT_NEVER_UP;
    if (checkup->polling)
        checkup->poll =
            port_poll_start(checkup->services, checkup->peers, checkup->peer_count,
                            clock_ns(checkup->options.timeout_s * TRIAL_RATIO), on_polled, checkup);
    return checkup->poll || !checkup->polling;
}

struct checkup *checkup_start(struct trial_services *services, const struct config *config,
                              const struct checkup_options *options,
                              const struct host_ports *reading, int self, int64_t deadline_ns,
                              void (*done)(void *arg), void *arg)
{
    struct checkup *checkup = reading->host ? malloc(sizeof *checkup) : NULL;
    if (!checkup)
        return NULL;
    *checkup = (struct checkup){
        services, config, *options, reading, .deadline_ns = deadline_ns, .done = done, .arg = arg};
    checkup->self = self < 0 ? NULL : config->hosts.names[self];
    checkup->listener.notify = on_shared;
    LIST_INSERT_HEAD(&services->listeners, &checkup->listener, link);
    choose_peers(checkup, self);
    checkup->timer = evtimer_new(services->base, on_timer, checkup);
    if (!checkup->timer || !add_ports(checkup) || !find_doubts(checkup) || !poll_peers(checkup)) {
        checkup_free(checkup);
        return NULL;
    }
    struct timeval left = clock_timeval(checkup->port_count ? deadline_ns - clock_now_ns() : 0);
    evtimer_add(checkup->timer, &left);
    for (size_t i = 0; i < checkup->port_count; i++) {
        struct checkup_port *port = &checkup->ports[i];
        (port->active ? advance : settle)(port);
    }
    return checkup;
}

void checkup_free(struct checkup *checkup)
{
    if (!checkup)
        return;
    for (size_t i = 0; i < checkup->port_count; i++) {
        cancel_trials(&checkup->ports[i]);
        free(checkup->ports[i].contacts[0]);
    }
    if (checkup->timer)
        event_free(checkup->timer);
    LIST_REMOVE(&checkup->listener, link);
    port_poll_free(checkup->poll);
    free(checkup->ports);
    free(checkup);
}
