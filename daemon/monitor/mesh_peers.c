/* Whom each port probes, and the calls by which two hosts agree on their links and compare them.
 *
 * A port chooses half of its peers, and is chosen by about as many. */
#include <stdlib.h>
#include <string.h>

#include "monitor/mesh_internal.h"
#include "monitor/partners.h"
#include "peer/peers.h"

#define ROTATION_S 120
/* How far a port looks for peers that are up and have its rail, beyond those that it needs. */
#define SPARE_CANDIDATES 28
/* A suspect path outlasts its turn, but in a split fabric such links must not crowd out the rest.
 */
#define MOST_KEPT_SUSPECTS 2
/* With two, a fault that they share is told from one of theirs. They take one of its places. */
#define LEAF_MATES 2
/* Hosts that are close in the list often share a leaf, so the search goes outwards. */
#define ALWAYS_ASKED 4
#define MOST_ASKED 128
#define SEARCH_PAUSE_S 30
#define MOST_CONTACTS 512
#define CALL_NS (2 * NS_PER_S)
#define RENEWAL_NS (15 * NS_PER_S)
#define LEASE_NS (60 * NS_PER_S)
#define UNLINKED_RENEWAL_NS (120 * NS_PER_S)
#define MOST_DOUBLINGS 5 /* of the second between two calls that fail */

/* Contacts. */

/* NULL when there is no room. */
static struct mesh_contact *get_contact(struct mesh *mesh, size_t host)
{
    struct mesh_contact *contact;
    LIST_FOREACH (contact, &mesh->contacts, link)
        if (contact->host == host)
            return contact;
    if (mesh->contact_count == MOST_CONTACTS || !(contact = calloc(1, sizeof *contact)))
        return NULL;
    contact->mesh = mesh;
    contact->host = host;
    LIST_INSERT_HEAD(&mesh->contacts, contact, link);
    mesh->contact_count++;
    return contact;
}

static void free_contact(struct mesh_contact *contact)
{
    struct mesh *mesh = contact->mesh;
    for (size_t i = 0; contact->links && i < mesh->own.port_count; i++) {
        struct peer_link *link = mesh_find_link(mesh->ports[i], contact);
        if (link)
            mesh_end_link(mesh, mesh->ports[i], link);
    }
    if (contact->call)
        peer_call_cancel(contact->call);
    LIST_REMOVE(contact, link);
    mesh->contact_count--;
    codec_clear(mesh_message_members, &contact->told);
    free(contact);
}

void mesh_drop_contacts(struct mesh *mesh)
{
    for (struct mesh_contact *next = LIST_FIRST(&mesh->contacts), *contact; (contact = next);) {
        next = LIST_NEXT(contact, link);
        free_contact(contact);
    }
}

void mesh_renumber_contacts(struct mesh *mesh, const struct members *next)
{
    const struct members *old = mesh->members;
    for (struct mesh_contact *after = LIST_FIRST(&mesh->contacts), *contact; (contact = after);) {
        after = LIST_NEXT(contact, link);
        int host = hostlist_find(&next->names, old->names.names[contact->host]);
        if (host >= 0 &&
            strcmp(members_address(old, contact->host), members_address(next, (size_t)host)) == 0)
            contact->host = (size_t)host;
        else
            free_contact(contact);
    }
}

/* Choosing. */

static bool has_room(const struct mesh *mesh, const struct mesh_port *port)
{
    return mesh->self >= 0 && mesh_count_links(port) < 2 * mesh->config->mesh.peers;
}

/* The contact's port with which this one could have a link, by what it last told; or NULL. */
static const struct port_note *find_partner(const struct mesh *mesh, const struct mesh_port *port,
                                            const struct mesh_contact *contact)
{
    const struct port_note *far = mesh_find_counterpart(&mesh->own, port->note, &contact->told);
    return far && ping_share_network(&port->note->address, &far->address) &&
                   (far->has_room || far->partner == port->note->address.key)
               ? far
               : NULL;
}

/* A daemon that does not answer keeps a link only while its probes still come. */
static bool can_go_on(const struct mesh *mesh, const struct mesh_port *port,
                      const struct peer_link *link, int64_t now_ns)
{
    const struct port_note *far = find_partner(mesh, port, link->contact);
    return far && far->address.key == link->keys[ROLE_REMOTE] &&
           port->note->address.key == link->keys[ROLE_LOCAL] &&
           now_ns - link->contact->told_ns < LEASE_NS &&
           (!link->contact->failures ||
            mesh_link_silence_ns(&link->judged, now_ns) < MESH_BLOCKED_NS);
}

/* The port's link with the contact, which it starts if it can. */
static struct peer_link *get_link(struct mesh *mesh, struct mesh_port *port,
                                  struct mesh_contact *contact, int64_t now_ns)
{
    struct peer_link *link = mesh_find_link(port, contact);
    const struct port_note *far = link ? NULL : find_partner(mesh, port, contact);
    if (far && !contact->failures && now_ns - contact->told_ns < LEASE_NS && has_room(mesh, port))
        link = mesh_start_link(mesh, port, contact, far);
    return link;
}

/* Returns whether the candidate takes one of the port's places, or is about to. */
static bool try_candidate(struct mesh *mesh, struct mesh_port *port, size_t host, int64_t now_ns)
{
    struct mesh_contact *contact = get_contact(mesh, host);
    if (!contact)
        return false;
    contact->needed_ns = now_ns;
    struct peer_link *link = get_link(mesh, port, contact, now_ns);
    if (link)
        return link->chosen = true;
    if (contact->failures || contact->is_self)
        return false;
    bool is_stale = now_ns - contact->told_ns >= LEASE_NS && find_partner(mesh, port, contact);
    contact->is_due |= !contact->told_ns || is_stale;
    return !contact->told_ns || is_stale || !port->note->address.key || mesh->self < 0;
}

static size_t distance_to(const struct mesh *mesh, const struct mesh_contact *contact)
{
    size_t hosts = mesh->members->names.count;
    size_t ahead = (contact->host + hosts - (size_t)mesh->self) % hosts;
    return ahead <= hosts / 2 ? 2 * ahead - 1 : 2 * (hosts - ahead);
}

/* The nearest ports on its own leaf, so that they mostly choose it in return. Returns whether there
 * is one. */
static bool choose_mates(struct mesh *mesh, struct mesh_port *port, int64_t now_ns)
{
    size_t found = 0;
    for (size_t passed = 0; found < LEAF_MATES;) {
        struct mesh_contact *nearest = NULL;
        struct mesh_contact *contact;
        LIST_FOREACH (contact, &mesh->contacts, link) {
            size_t distance = distance_to(mesh, contact);
            const struct port_note *far =
                distance > passed && (!nearest || distance < distance_to(mesh, nearest))
                    ? find_partner(mesh, port, contact)
                    : NULL;
            if (far && mesh_compare_leaves(&port->evidence.place, far->place) > 0)
                nearest = contact;
        }
        if (!nearest)
            break;
        passed = distance_to(mesh, nearest);
        found += try_candidate(mesh, port, nearest->host, now_ns);
    }
    mesh->mate_search.is_needed |= found < LEAF_MATES || mesh->mate_search.asked < ALWAYS_ASKED;
    return found > 0;
}

/* Asks one more host where its ports are. Rounds that leave a port without mates come ever later.
 */
static void search_for_mates(struct mesh *mesh, int64_t now_ns)
{
    struct mate_search *search = &mesh->mate_search;
    size_t hosts = mesh->members->names.count;
    if (!search->is_needed || mesh->now_s < search->due_s || hosts < 2)
        return;
    size_t step = search->asked / 2 + 1;
    size_t ahead = search->asked++ % 2 ? hosts - step : step;
    struct mesh_contact *contact = get_contact(mesh, ((size_t)mesh->self + ahead) % hosts);
    if (contact && !contact->links) {
        contact->needed_ns = now_ns;
        contact->is_due = true;
    }
    if (search->asked < MOST_ASKED && search->asked + 1 < hosts)
        return;
    search->asked = 0;
    search->due_s = mesh->now_s + (SEARCH_PAUSE_S << search->rounds);
    search->rounds += search->rounds < MOST_DOUBLINGS;
}

static void choose_links(struct mesh *mesh, struct mesh_port *port, int64_t now_ns)
{
    size_t hosts = mesh->members->names.count;
    size_t wanted = (size_t)(mesh->config->mesh.peers + 1) / 2;
    size_t turn = (size_t)(clock_wall_ms() / 1000 / ROTATION_S);
    size_t from =
        mesh->self >= 0 ? (size_t)mesh->self : (size_t)mesh->phase_ns % (hosts ? hosts : 1);
    size_t found = 0;
    size_t kept = 0;
    FOR_EACH_LIVE_LINK (link, port) {
        link->chosen = (link->suspect || mesh_fabric_needs(&port->evidence, &link->judged)) &&
                       kept++ < MOST_KEPT_SUSPECTS;
        if (!can_go_on(mesh, port, link, now_ns))
            mesh_end_link(mesh, port, link);
    }
    if (port->evidence.place.id[0] && port->note->address.key && wanted > 1 && mesh->self >= 0)
        wanted -= choose_mates(mesh, port, now_ns);
    for (size_t nth = 0; nth + 1 < hosts && nth < wanted + SPARE_CANDIDATES && found < wanted;
         nth++)
        found += try_candidate(mesh, port, partners_pick_rotating(hosts, from, turn, nth), now_ns);
    /* On a rail that few hosts have, a peer that was found once stays until another is. */
    FOR_EACH_LIVE_LINK (link, port)
        if (link->wanted && !link->chosen && found < wanted)
            found += link->chosen = true;
}

static bool is_asked_for(const struct mesh *mesh, const struct mesh_port *port,
                         const struct mesh_contact *contact)
{
    const struct port_note *far = find_partner(mesh, port, contact);
    return far && far->wants && far->partner == port->note->address.key;
}

static void settle_links(struct mesh *mesh, struct mesh_port *port, int64_t now_ns)
{
    struct mesh_contact *contact;
    choose_links(mesh, port, now_ns);
    FOR_EACH_LIVE_LINK (link, port) {
        link->contact->is_due |= link->wanted != link->chosen;
        link->wanted = link->chosen;
        if (!link->wanted && !is_asked_for(mesh, port, link->contact))
            mesh_end_link(mesh, port, link);
    }
    LIST_FOREACH (contact, &mesh->contacts, link)
        if (is_asked_for(mesh, port, contact))
            get_link(mesh, port, contact, now_ns);
}

/* Calls. */

/* The list is the caller's to free, and what it holds is lent. */
static void list_flows(const struct mesh_port *port, const struct peer_link *own,
                       struct port_note *note)
{
    note->flows = calloc(mesh_count_links(port) + 1, sizeof *note->flows);
    FOR_EACH_LIVE_LINK (link, port)
        if (note->flows && (link == own || (note->place && link->judged.sent.place)))
            note->flows[note->flow_count++] = link->judged.sent;
}

/* `contact` is NULL for a caller that is not in the list. A new reference. */
static json_t *write_message(struct mesh *mesh, const struct mesh_contact *contact)
{
    struct port_note notes[MESH_MAX_PORTS];
    struct mesh_message message = mesh->own;
    message.ports = notes;
    message.made_ns = clock_now_ns();
    if (mesh->self >= 0)
        text_copy(message.from, sizeof message.from, mesh_own_name(mesh));
    if (contact)
        text_copy(message.to, sizeof message.to, mesh->members->names.names[contact->host]);
    for (size_t i = 0; i < message.port_count; i++) {
        struct mesh_port *port = mesh->ports[i];
        struct peer_link *own = mesh_find_link(port, contact);
        notes[i] = *port->note;
        notes[i].has_room = contact && has_room(mesh, port);
        if (port->evidence.place.id[0]) {
            notes[i].place = &port->evidence.place;
            notes[i].place_count = 1;
        }
        if (!own)
            continue;
        const struct port_note *far = find_partner(mesh, port, contact);
        notes[i].is_troubled = port->evidence.is_troubled;
        if (notes[i].is_troubled || (far && far->is_troubled))
            list_flows(port, own, &notes[i]);
        FOR_EACH_LIVE_LINK (link, port)
            mesh_read_link(port, link);
        notes[i].partner = own->keys[ROLE_REMOTE];
        notes[i].wants = own->wanted;
        notes[i].account = mesh_read_link(port, own);
        notes[i].summary = mesh_summarize(&port->evidence, &own->judged, clock_now_ns());
    }
    json_t *json = codec_write(mesh_message_members, &message);
    for (size_t i = 0; i < message.port_count; i++)
        free(notes[i].flows);
    return json;
}

/* Only a reply shows what is blocked, since only its age is known. `asked_ns` is 0 for a call. */
static void take_notes(struct mesh *mesh, struct mesh_port *port, struct mesh_contact *contact,
                       int64_t asked_ns)
{
    const struct port_note *far = find_partner(mesh, port, contact);
    struct peer_link *link = mesh_find_link(port, contact);
    if (!link || !far || far->address.key != link->keys[ROLE_REMOTE] ||
        far->partner != link->keys[ROLE_LOCAL])
        return;
    link->judged.peer = far->summary;
    link->judged.summary_ns = contact->told_ns;
    link_flows_set_place(&link->judged.sent, far->place);
    struct port_note *giver = &contact->told.ports[far - contact->told.ports];
    mesh_link_take_told(&link->judged, giver->flows, giver->flow_count, contact->told_ns);
    giver->flows = NULL;
    giver->flow_count = 0;
    if (!asked_ns)
        return;
    FOR_EACH_LIVE_LINK (each, port)
        mesh_read_link(port, each);
    struct link_account own = mesh_read_link(port, link);
    int64_t now_ns = clock_now_ns();
    mesh_link_compare(&link->judged, &own, &far->account, asked_ns, now_ns);
    mesh_judge_blocked(&port->evidence, now_ns);
    mesh_name_suspects(mesh, port);
}

/* Takes what `message` holds. */
static void take_message(struct mesh_contact *contact, struct mesh_message *message,
                         int64_t asked_ns)
{
    struct mesh *mesh = contact->mesh;
    struct mesh_message older = contact->told;
    contact->failures = 0;
    if (strcmp(older.instance, message->instance) == 0 && older.made_ns > message->made_ns)
        return;
    contact->told = *message;
    *message = older;
    contact->told_ns = clock_now_ns();
    for (size_t i = 0; i < mesh->own.port_count; i++)
        take_notes(mesh, mesh->ports[i], contact, asked_ns);
}

static void on_reply(json_t *json, const struct fault *fault, void *arg)
{
    struct mesh_contact *contact = arg;
    struct mesh *mesh = contact->mesh;
    struct mesh_message message = {0};
    contact->call = NULL;
    if (fault || !mesh_message_read(json, &message)) {
        contact->failures++;
        contact->fault = fault ? *fault : (struct fault){0};
        fault_set(&contact->fault, FAULT_PEER_INCOMPATIBLE, "its reply cannot be read.");
    } else if (strcmp(message.instance, mesh->own.instance) == 0) {
        contact->is_self = true;
    } else {
        take_message(contact, &message, contact->asked_ns);
    }
    codec_clear(mesh_message_members, &message);
    mesh_tend_peers(mesh, false);
}

static void serve(struct peer_request *request, json_t *body, void *arg)
{
    struct mesh *mesh = arg;
    const struct hostlist *hosts = &mesh->members->names;
    struct mesh_message message = {0};
    struct mesh_contact *contact = NULL;
    if (mesh_message_read(body, &message) && config_has_mesh(mesh->config)) {
        /* Behind an address translation, only its callers know this host's name in the list. */
        mesh->self = mesh->self < 0 ? hostlist_find(hosts, message.to) : mesh->self;
        int host = hostlist_find(hosts, message.from);
        if (host >= 0 && host != mesh->self && strcmp(message.instance, mesh->own.instance) != 0)
            contact = get_contact(mesh, (size_t)host);
    }
    if (contact) {
        take_message(contact, &message, 0);
        mesh_tend_peers(mesh, false);
    }
    codec_clear(mesh_message_members, &message);
    peer_request_reply(request, write_message(mesh, contact));
}

void mesh_serve_peers(struct mesh *mesh)
{
    peers_serve(mesh->services.peers, MESH_METHOD, serve, mesh);
}

static bool should_call(const struct mesh_contact *contact, bool is_tick, int64_t now_ns)
{
    int64_t doublings = number_min(contact->failures, MOST_DOUBLINGS);
    int64_t renewal_ns = contact->links ? RENEWAL_NS : UNLINKED_RENEWAL_NS;
    bool is_needed = contact->links || now_ns - contact->needed_ns < RENEWAL_NS;
    if (contact->call || contact->is_self)
        return false;
    if (contact->failures)
        return is_needed && now_ns - contact->asked_ns >= NS_PER_S << doublings;
    /* Two hosts that disagree must not call each other as fast as they can. */
    if (!is_tick && now_ns - contact->asked_ns < NS_PER_S && contact->hurried)
        return false;
    return contact->is_due || (is_needed && now_ns - contact->told_ns >= renewal_ns);
}

static void call(struct mesh_contact *contact, bool is_tick)
{
    struct mesh *mesh = contact->mesh;
    contact->asked_ns = clock_now_ns();
    contact->hurried = !is_tick;
    contact->is_due = false;
    json_t *body = write_message(mesh, contact);
    if (body)
        contact->call = peers_call(mesh->services.peers, mesh->members->names.names[contact->host],
                                   MESH_METHOD, body, CALL_NS, on_reply, contact);
    json_decref(body);
}

void mesh_tend_peers(struct mesh *mesh, bool is_tick)
{
    int64_t now_ns = clock_now_ns();
    mesh->mate_search.is_needed = false;
    for (size_t i = 0; mesh->has_read && i < mesh->own.port_count; i++) {
        struct mesh_port *port = mesh->ports[i];
        settle_links(mesh, port, now_ns);
        FOR_EACH_LIVE_LINK (link, port)
            link->contact->is_due |=
                is_tick && mesh_wants_summary(&port->evidence, &link->judged, now_ns);
    }
    if (is_tick)
        search_for_mates(mesh, now_ns);
    for (struct mesh_contact *next = LIST_FIRST(&mesh->contacts), *contact; (contact = next);) {
        next = LIST_NEXT(contact, link);
        if (is_tick && !contact->links &&
            now_ns - number_max(contact->needed_ns, contact->told_ns) > LEASE_NS)
            free_contact(contact);
        else if (should_call(contact, is_tick, now_ns))
            call(contact, is_tick);
    }
}
