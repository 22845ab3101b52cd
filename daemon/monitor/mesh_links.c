/* A port's links: their start, their end, and the time for which ended ones are kept. */
#include <stdlib.h>
#include <string.h>

#include "monitor/mesh_internal.h"

#define MOST_ENDED 24

struct peer_link *mesh_find_link(const struct mesh_port *port, const struct mesh_contact *contact)
{
    FOR_EACH_LIVE_LINK (link, port)
        if (link->contact == contact)
            return link;
    return NULL;
}

struct peer_link *mesh_start_link(struct mesh *mesh, struct mesh_port *port,
                                  struct mesh_contact *contact, const struct port_note *far)
{
    uint64_t key = port->note->address.key;
    /* A host may be listed under two names. */
    FOR_EACH_LIVE_LINK (other, port)
        if (other->keys[ROLE_REMOTE] == far->address.key)
            return NULL;
    struct peer_link *link = port->kept ? calloc(1, sizeof *link) : NULL;
    if (!link || !(link->samples = calloc(1, sizeof *link->samples)) ||
        (link->number = mesh_probes_add(port->kept->probes, key, &far->address)) < 0) {
        free(link ? link->samples : NULL);
        free(link);
        return NULL;
    }
    link->judged.next = port->evidence.links;
    port->evidence.links = &link->judged;
    link->judged.live = true;
    /* A blocked port can prove no new link, and must stay named when its old ones have gone. */
    link->judged.guessed = !mesh_port_is_blocked(&port->evidence, WAY_SEND) &&
                           mesh_pair_is_guessed(&mesh->own, port->note, &contact->told, far);
    link->judged.reports = key < far->address.key;
    link->judged.begun_ns = clock_now_ns();
    link->contact = contact;
    contact->links++;
    link->keys[ROLE_LOCAL] = key;
    link->keys[ROLE_REMOTE] = far->address.key;
    link->judged.sent.to = far->address.key;
    link_flows_set_place(&link->judged.sent, far->place);
    memcpy(link->far_gid.raw, far->address.gid, sizeof link->far_gid);
    link->far.port = far->port;
    text_copy(link->far.host, sizeof link->far.host, mesh->members->names.names[contact->host]);
    memcpy(link->far.device, far->device, sizeof far->device);
    memcpy(link->far.rail, far->rail, sizeof far->rail);
    return link;
}

void mesh_end_link(struct mesh *mesh, struct mesh_port *port, struct peer_link *link)
{
    mesh_probes_remove(port->kept->probes, link->keys[ROLE_LOCAL], link->number);
    mesh_close_suspect(mesh, &link->suspect, ENDED_UNKNOWN);
    link->contact->is_due |= link->wanted;
    link->contact->links--;
    link->contact = NULL;
    link->judged.live = false;
    free(link->samples);
    link->samples = NULL;
    link_flows_clear(&link->judged.sent);
    mesh_link_take_told(&link->judged, NULL, 0, 0);
}

void mesh_forget_links(struct mesh_port *port, bool all)
{
    unsigned ended = 0;
    for (struct mesh_link **at = &port->evidence.links, *link; (link = *at);) {
        bool counts = link->loss[WAY_SEND].totals[SPAN_LONG].probes ||
                      link->loss[WAY_RECEIVE].totals[SPAN_LONG].probes;
        if (link->live || (!all && counts && ended++ < MOST_ENDED)) {
            at = &link->next;
        } else {
            *at = link->next;
            free(peer_link_of(link));
        }
    }
}

struct link_account mesh_read_link(const struct mesh_port *port, struct peer_link *link)
{
    struct probe_report *report = &link->report;
    struct link_account account = {.heard_ago_ns = {-1, -1}};
    if (!mesh_probes_read(port->kept->probes, link->keys[ROLE_LOCAL], link->number, report))
        return account;
    int64_t now_ns = clock_now_ns();
    account.listened_ns = report->listened_ns;
    link->judged.under_test = report->under_test;
    for (enum probe_size size = 0; size < 2; size++) {
        for (enum way way = 0; way < 2; way++)
            link->judged.heard_ns[way][size] =
                number_max(link->judged.heard_ns[way][size], report->heard_ns[way][size]);
        if (report->heard_ns[WAY_RECEIVE][size])
            account.heard_ago_ns[size] = now_ns - report->heard_ns[WAY_RECEIVE][size];
        account.sent_ns[size] = report->sent_ns[size];
    }
    link->judged.guessed &= account.heard_ago_ns[PROBE_SMALL] < 0;
    return account;
}
