#include "health/checkup.h"

#include <event2/event.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "control/wire.h"

/* Shares of the check's time: a frozen peer may cost one trial, and two more still fit. */
#define TRIAL_RATIO (1.0 / 3)
#define MEASURING_RATIO (1.0 / 12)
#define WARM_UP_RATIO (1.0 / 48)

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

static json_t *floor_or_null(double value)
{
    return value > 0 ? json_real(value) : json_null();
}

static json_t *stage_body(const struct checkup_port *port)
{
    const struct checkup_options *options = &port->checkup->options;
    if (port->stage == CHECKUP_PING)
        return json_pack("{s:s}", "kind", "ping");
    return json_pack("{s:s, s:f, s:f, s:s, s:{s:o, s:o}}", "kind", "bandwidth", "duration_s",
                     options->timeout_s * MEASURING_RATIO, "warmup_s",
                     options->timeout_s * WARM_UP_RATIO, "if_in_use", "refuse", "expect",
                     "min_bits_per_s", floor_or_null(options->min_bits_per_s), "min_link_ratio",
                     floor_or_null(options->min_link_ratio));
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

    /* With much less than its share, a sound but distant peer would look blocked. */
    double share_s = checkup->options.timeout_s * TRIAL_RATIO;
    double span_s = fmin(share_s, clock_seconds(checkup->deadline_ns - clock_now_ns()));
    if (valid && span_s >= share_s / 2 && trial_fit(&request, span_s))
        contact->trial =
            trial_start(checkup->services, witness ? contact->peer : NULL, &request, done, contact);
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

/* A peer that lacks the rail offers another port, which may be on another fabric. Subnets say
 * nothing here, since on a routed fabric they differ along one rail. */
static bool crossed_rails(const struct test_summary *summary)
{
    const char *own = summary->ends[ROLE_LOCAL].rail;
    const char *theirs = summary->ends[ROLE_REMOTE].rail;
    return *own && *theirs && !strchr(own, '/') && !strchr(theirs, '/') && strcmp(own, theirs) != 0;
}

static enum contact_state state_after(const struct contact *contact,
                                      const struct test_summary *summary)
{
    if (summary->loopback)
        return CONTACT_SELF;
    if (summary->verdict != VERDICT_FAIL)
        return summary->verdict == VERDICT_PASS ? CONTACT_PASSED : CONTACT_UNTESTED;
    if (summary->side == FAULT_SIDE_REMOTE)
        return CONTACT_PEER_FAULT;
    if (summary->side == FAULT_SIDE_PATH && crossed_rails(summary))
        return CONTACT_UNTESTED;
    /* A bandwidth test is too long to repeat; the next peer is its second try. */
    bool repeats = contact->port->stage == CHECKUP_PING && contact->state != CONTACT_FAILED_ONCE;
    return repeats ? CONTACT_FAILED_ONCE : CONTACT_FAILED;
}

static void on_tried(const struct test_summary *summary, void *arg)
{
    struct contact *contact = arg;
    contact->trial = NULL;
    contact->state = state_after(contact, summary);
    contact->summary = *summary;
    advance(contact->port);
}

static void on_witnessed(const struct test_summary *summary, void *arg)
{
    struct contact *contact = arg;
    struct contact *witness = contact->witness;
    contact->trial = NULL;
    contact->witness = NULL;
    /* Two names for one host are not two peers. */
    if (summary->verdict == VERDICT_PASS && !summary->loopback)
        contact->healthy = witness->healthy = true;
    else if (summary->verdict == VERDICT_FAIL && witness->state == CONTACT_PASSED &&
             !contact->healthy)
        contact->state = CONTACT_PEER_FAULT;
    advance(contact->port);
}

/* What to try next. */

struct census {
    int64_t running;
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

static void advance_pings(struct checkup_port *port)
{
    for (struct contact *contact = first(port); contact < end_of(port); contact++) {
        if (contact->trial)
            continue;
        if (contact->state == CONTACT_FAILED_ONCE)
            start_trial(contact, on_tried);
        else if (contact->state == CONTACT_FAILED && !contact->healthy)
            ask_witness(contact);
    }
    struct census census = take_census(port);
    for (struct contact *contact = first(port); contact < end_of(port); contact++)
        if (!census.passed && census.in_play < port->checkup->options.peers &&
            contact->state == CONTACT_UNUSED)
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
    if (checkup_port_is_critical(port)) {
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
    *port = (struct checkup_port){
        checkup, description, .active = strcmp(wire_text(description, "state"), "active") == 0,
        .use = entry ? entry->use : PORT_NEVER_UP, .contacts = {contacts, contacts + count}};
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
                              const struct port_reading *reading, int self, int64_t deadline_ns,
                              void (*done)(void *arg), void *arg)
{
    struct checkup *checkup = reading->host ? malloc(sizeof *checkup) : NULL;
    if (!checkup)
        return NULL;
    *checkup = (struct checkup){
        services, config, *options, reading, .deadline_ns = deadline_ns, .done = done, .arg = arg};
    choose_peers(checkup, self);
    checkup->timer = evtimer_new(services->base, on_timer, checkup);
    if (!checkup->timer || !add_ports(checkup) || !poll_peers(checkup)) {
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
    port_poll_free(checkup->poll);
    free(checkup->ports);
    free(checkup);
}
