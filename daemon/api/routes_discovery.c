/* /v1/discovery: the fleet's scrape targets, for Prometheus's HTTP service discovery. */
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include "api/api.h"
#include "api/module.h"
#include "base/address.h"
#include "base/clock.h"
#include "base/offload.h"
#include "base/text.h"
#include "base/textfile.h"
#include "fleet/membership.h"
#include "http/parameter.h"
#include "monitor/partners.h"
#include "monitor/rail_members.h"

#define MAX_NAMED_RAILS 64
#define MAX_PROBES 262144
#define POLL_NS (10 * NS_PER_S)

/* Asking every host for its ports, once for all the callers who come meanwhile. */
struct fleet_poll {
    struct api *api;
    const struct members *fleet;
    struct port_poll *poll;
    LIST_HEAD(, target_list) waiting;
    size_t users;
};

struct target_list {
    struct job job;
    struct api *api;
    struct exchange *exchange;
    const struct config *config;
    const struct members *fleet;
    bool probes; /* else hosts */
    int64_t peers;
    const char *module;
    struct fleet_poll *poll; /* NULL when the caller named the rails */
    LIST_ENTRY(target_list) link;
    bool polling;
    struct rail_members members;

    struct problem problem; /* with a status when it is refused */
    FILE *stream;
    size_t groups;
    bool failed;
    char *text;
    size_t size;
};

/* One rail's hosts, in the order of the fleet's list. */
struct ring {
    struct partners plan;
    uint32_t *hosts;
    size_t written;
};

static bool read_rails(struct target_list *discovery, const char *list)
{
    for (size_t count = 1; list && *list; count++) {
        char rail[PORT_NAME_BYTES];
        size_t length = strcspn(list, ",");
        if (length >= sizeof rail || count > MAX_NAMED_RAILS)
            return parameter_refuse(&discovery->problem, "rails",
                                    "it takes at most %d names of %zu bytes, with commas between",
                                    MAX_NAMED_RAILS, sizeof rail - 1);
        text_format(rail, sizeof rail, "%.*s", (int)length, list);
        const char *name = textfile_trim(rail);
        if (*name && !rail_members_add_all(&discovery->members, name, &discovery->problem))
            return false;
        list += length + (list[length] == ',');
    }
    return true;
}

/* One group at a time, since a large fleet's would take hundreds of megabytes as one tree. Takes
 * `labels`. */
static void write_group(struct target_list *discovery, size_t member, json_t *labels)
{
    const char *host = members_address(discovery->fleet, member);
    struct address address;
    char target[HOSTLIST_NAME_BYTES + 16];
    if (address_parse(host, &address))
        text_format(target, sizeof target, strchr(address.host, ':') ? "[%s]:%d" : "%s:%d",
                    address.host,
                    address.port == ADDRESS_NO_PORT ? discovery->api->port : address.port);
    else
        text_copy(target, sizeof target, host);
    json_t *group = json_pack("{s:[s], s:o}", "targets", target, "labels", labels);
    fputs(discovery->groups++ ? ",\n" : "\n", discovery->stream);
    discovery->failed |= json_dumpf(group, discovery->stream, JSON_COMPACT) != 0;
    json_decref(group);
}

static void write_probes_of(struct target_list *discovery, struct ring *ring, size_t round)
{
    char *const *names = discovery->fleet->names.names;
    const char *name = discovery->members.rails[round].name;
    const char *rail = *name ? name : NULL;
    size_t place = ring->written++;
    const char *host = names[ring->hosts[place]];
    for (size_t nth = 0; nth < ring->plan.each; nth++) {
        const char *peer = names[ring->hosts[partners_pick(&ring->plan, place, round, nth)]];
        write_group(discovery, ring->hosts[place],
                    json_pack("{s:s, s:s, s:s*, s:s, s:s, s:s*, s:s}", "host", host, "peer", peer,
                              "rail", rail, "module", discovery->module, "__param_target", peer,
                              "__param_rail", rail, "__param_module", discovery->module));
    }
}

static bool make_ring(const struct target_list *discovery, size_t round, struct ring *ring)
{
    const struct rail_members *members = &discovery->members;
    const struct rail_hosts *rail = &members->rails[round];
    ring->plan = partners_plan(rail->count, (size_t)discovery->peers, members->rail_count);
    ring->hosts = calloc(rail->count + 1, sizeof *ring->hosts);
    for (size_t host = 0, place = 0; ring->hosts && host < members->host_count; host++)
        if (rail->has[host])
            ring->hosts[place++] = (uint32_t)host;
    return ring->hosts != NULL;
}

static void write_probes(struct target_list *discovery)
{
    const struct rail_members *members = &discovery->members;
    struct ring rings[RAIL_MEMBERS_MAX_RAILS] = {0};
    for (size_t round = 0; round < members->rail_count; round++)
        discovery->failed |= !make_ring(discovery, round, &rings[round]);
    for (size_t host = 0; !discovery->failed && host < members->host_count; host++)
        for (size_t round = 0; round < members->rail_count; round++)
            if (members->rails[round].has[host])
                write_probes_of(discovery, &rings[round], round);
    for (size_t round = 0; round < members->rail_count; round++)
        free(rings[round].hosts);
}

static void write_hosts(struct target_list *discovery)
{
    const struct hostlist *hosts = &discovery->fleet->names;
    for (size_t host = 0; host < hosts->count; host++)
        write_group(discovery, host, json_pack("{s:s}", "host", hosts->names[host]));
}

static bool plan_probes(struct target_list *discovery)
{
    struct rail_members *members = &discovery->members;
    struct problem *problem = &discovery->problem;
    if (discovery->poll &&
        !rail_members_add_polled(members, port_poll_hosts(discovery->poll->poll), problem))
        return false;
    /* Where no host tells of a rail, probes that name none still show what is wrong. */
    if (!members->rail_count && !rail_members_add_all(members, "", problem))
        return false;
    size_t probes = 0;
    for (size_t i = 0; i < members->rail_count; i++) {
        struct partners plan = partners_plan(members->rails[i].count, (size_t)discovery->peers, 1);
        probes += plan.hosts * plan.each;
    }
    return probes <= MAX_PROBES ||
           problem_set(problem, 400, "limit_exceeded",
                       "%zu hosts with %d peers on %zu rails are more than %d probes.",
                       members->host_count, (int)discovery->peers, members->rail_count, MAX_PROBES);
}

static void discover(struct job *job)
{
    struct target_list *discovery = CONTAINER_OF(job, struct target_list, job);
    if (discovery->probes && !plan_probes(discovery))
        return;
    discovery->stream = open_memstream(&discovery->text, &discovery->size);
    if (!discovery->stream)
        return;
    fputs("[", discovery->stream);
    (discovery->probes ? write_probes : write_hosts)(discovery);
    fputs("]\n", discovery->stream);
    discovery->failed |= ferror(discovery->stream) != 0;
    if (fclose(discovery->stream) != 0 || discovery->failed) {
        free(discovery->text);
        discovery->text = NULL;
    }
}

static void leave_poll(struct fleet_poll *poll)
{
    if (!poll || --poll->users)
        return;
    if (poll->api->fleet_poll == poll)
        poll->api->fleet_poll = NULL;
    port_poll_free(poll->poll);
    members_unref(poll->fleet);
    free(poll);
}

static void deliver(struct job *job)
{
    struct target_list *discovery = CONTAINER_OF(job, struct target_list, job);
    leave_poll(discovery->poll);
    if (discovery->problem.status)
        exchange_refuse(discovery->exchange, &discovery->problem);
    else
        exchange_reply_bytes(discovery->exchange, 200, "application/json", discovery->text,
                             discovery->size);
    rail_members_clear(&discovery->members);
    members_unref(discovery->fleet);
    free(discovery);
}

static void on_polled(void *arg)
{
    struct fleet_poll *poll = arg;
    struct target_list *discovery = NULL;
    if (poll->api->fleet_poll == poll)
        poll->api->fleet_poll = NULL;
    LIST_FOREACH (discovery, &poll->waiting, link) {
        discovery->polling = false;
        offload_submit(poll->api->discovery, &discovery->job, discover, deliver);
    }
}

/* Once the list is being written, its delivery is the reply that is owed. */
static void on_left(void *arg)
{
    struct target_list *discovery = arg;
    if (!discovery->polling)
        return;
    LIST_REMOVE(discovery, link);
    problem_set(&discovery->problem, 503, "unavailable", "The discovery was given up.");
    deliver(&discovery->job);
}

/* NULL when out of memory. */
static struct fleet_poll *find_or_start_poll(struct api *api, const struct members *fleet)
{
    if (api->fleet_poll && api->fleet_poll->fleet == fleet)
        return api->fleet_poll;
    struct fleet_poll *poll = calloc(1, sizeof *poll);
    if (poll)
        poll->poll = port_poll_start(&api->runs, (const char *const *)fleet->names.names,
                                     fleet->names.count, POLL_NS, on_polled, poll);
    if (!poll || !poll->poll) {
        free(poll);
        return NULL;
    }
    poll->api = api;
    poll->fleet = members_ref(fleet);
    return api->fleet_poll = poll;
}

static void poll_hosts(struct target_list *discovery)
{
    if (exchange_hold_reader(discovery->exchange, on_left, discovery, &discovery->problem))
        discovery->poll = find_or_start_poll(discovery->api, discovery->fleet);
    if (!discovery->poll) {
        deliver(&discovery->job);
        return;
    }
    discovery->polling = true;
    discovery->poll->users++;
    LIST_INSERT_HEAD(&discovery->poll->waiting, discovery, link);
}

static bool read_parameters(struct target_list *discovery)
{
    const struct exchange *exchange = discovery->exchange;
    discovery->module = module_name(exchange_parameter(exchange, "module"));
    discovery->peers = PARTNERS_DEFAULT;
    json_t *body = module_body(discovery->config, discovery->module, &discovery->problem);
    bool known = body != NULL;
    json_decref(body);
    return known &&
           parameter_count(exchange, "peers", 1, PARTNERS_MAX, &discovery->peers,
                           &discovery->problem) &&
           read_rails(discovery, exchange_parameter(exchange, "rails"));
}

/* Prometheus keeps its targets after a refusal, and would drop them all for an empty list. */
static bool check_known(struct target_list *discovery)
{
    return discovery->fleet->known || problem_set(&discovery->problem, 503, "unavailable",
                                                  "The fleet's hosts are not known yet.");
}

static void start(struct exchange *exchange, struct api *api, bool probes)
{
    struct target_list *discovery = calloc(1, sizeof *discovery);
    if (!discovery) {
        exchange_refuse_no_memory(exchange);
        return;
    }
    discovery->exchange = exchange;
    discovery->config = exchange_config(exchange);
    discovery->fleet = members_ref(membership_current(api->membership));
    discovery->api = api;
    discovery->probes = probes;
    discovery->members.host_count = discovery->fleet->names.count;
    if (!read_parameters(discovery) || !check_known(discovery))
        deliver(&discovery->job);
    else if (probes && !discovery->members.rail_count && discovery->members.host_count > 1)
        poll_hosts(discovery);
    else
        offload_submit(api->discovery, &discovery->job, discover, deliver);
}

static void handle_hosts(struct exchange *exchange, void *arg)
{
    start(exchange, arg, false);
}

static void handle_probes(struct exchange *exchange, void *arg)
{
    start(exchange, arg, true);
}

const struct route api_discovery_routes[] = {
    {"GET", "/v1/discovery/hosts", ACCESS_READ, handle_hosts, NULL},
    {"GET", "/v1/discovery/probes", ACCESS_READ, handle_probes, "module peers rails"},
    {0},
};
