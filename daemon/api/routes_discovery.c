/* /v1/discovery: the fleet's scrape targets, for Prometheus's HTTP service discovery. */
#include <stdlib.h>
#include <string.h>

#include "api/api.h"
#include "api/module.h"
#include "api/parameter.h"
#include "base/address.h"
#include "base/offload.h"
#include "base/text.h"
#include "base/textfile.h"
#include "control/path.h"
#include "control/wire.h"
#include "health/partners.h"
#include "request/request.h"

#define MAX_RAILS 64
#define MAX_PROBES 262144

struct discovery {
    struct job job;
    struct exchange *exchange;
    const struct config *config;
    int default_port;
    bool probes; /* else hosts */
    int64_t peers;
    const char *module;
    char rails[MAX_RAILS][REQUEST_NAME_BYTES];
    size_t rail_count;

    struct problem problem; /* with a status when it is refused */
    FILE *stream;
    size_t groups;
    bool failed;
    char *text;
    size_t size;
};

static void add_rail(struct discovery *discovery, const char *rail)
{
    for (size_t i = 0; i < discovery->rail_count; i++)
        if (strcmp(discovery->rails[i], rail) == 0)
            return;
    if (*rail && discovery->rail_count < MAX_RAILS)
        text_copy(discovery->rails[discovery->rail_count++], REQUEST_NAME_BYTES, rail);
}

static bool read_rails(struct discovery *discovery, const char *list)
{
    for (size_t count = 1; list && *list; count++) {
        char rail[REQUEST_NAME_BYTES];
        size_t length = strcspn(list, ",");
        if (length >= sizeof rail || count > MAX_RAILS)
            return parameter_refuse(&discovery->problem, "rails",
                                    "it takes at most %d names of %zu bytes, with commas between",
                                    MAX_RAILS, sizeof rail - 1);
        text_format(rail, sizeof rail, "%.*s", (int)length, list);
        add_rail(discovery, textfile_trim(rail));
        list += length + (list[length] == ',');
    }
    return true;
}

/* On a port without an interface the subnet is a guess, and no route shows whether other hosts
 * share it. Every host knows the port's index. */
static void add_rail_of(struct discovery *discovery, const json_t *port)
{
    char index[24];
    text_format(index, sizeof index, "%d", (int)wire_integer(port, "rail_index"));
    bool guessed = strcmp(wire_text(port, "rail_source"), "subnet") == 0 &&
                   !json_is_array(json_object_get(port, "routes"));
    add_rail(discovery, guessed ? index : wire_text(port, "rail"));
}

static void take_own_rails(struct discovery *discovery)
{
    json_t *offer = path_offer(discovery->config);
    size_t i;
    const json_t *port;
    json_array_foreach (json_object_get(offer, "ports"), i, port)
        add_rail_of(discovery, port);
    json_decref(offer);
}

/* One group at a time, since a large fleet's would take hundreds of megabytes as one tree. Takes
 * `labels`. */
static void write_group(struct discovery *discovery, const char *host, json_t *labels)
{
    struct address address;
    char target[HOSTLIST_NAME_BYTES + 16];
    if (address_parse(host, &address))
        text_format(target, sizeof target, strchr(address.host, ':') ? "[%s]:%d" : "%s:%d",
                    address.host,
                    address.port == ADDRESS_NO_PORT ? discovery->default_port : address.port);
    else
        text_copy(target, sizeof target, host);
    json_t *group = json_pack("{s:[s], s:o}", "targets", target, "labels", labels);
    fputs(discovery->groups++ ? ",\n" : "\n", discovery->stream);
    discovery->failed |= json_dumpf(group, discovery->stream, JSON_COMPACT) != 0;
    json_decref(group);
}

static void write_probes(struct discovery *discovery, const struct partners *plan, size_t host)
{
    char *const *names = discovery->config->hosts.names;
    for (size_t round = 0; round < plan->rounds; round++) {
        const char *rail = discovery->rail_count ? discovery->rails[round] : NULL;
        for (size_t nth = 0; nth < plan->each; nth++) {
            const char *peer = names[partners_pick(plan, host, round, nth)];
            write_group(discovery, names[host],
                        json_pack("{s:s, s:s, s:s*, s:s, s:s, s:s*, s:s}", "host", names[host],
                                  "peer", peer, "rail", rail, "module", discovery->module,
                                  "__param_target", peer, "__param_rail", rail, "__param_module",
                                  discovery->module));
        }
    }
}

static void discover(struct job *job)
{
    struct discovery *discovery = CONTAINER_OF(job, struct discovery, job);
    const struct hostlist *hosts = &discovery->config->hosts;
    if (discovery->probes && !discovery->rail_count)
        take_own_rails(discovery);
    struct partners plan = partners_plan(hosts->count, (size_t)discovery->peers,
                                         discovery->rail_count ? discovery->rail_count : 1);
    if (discovery->probes && plan.hosts * plan.each * plan.rounds > MAX_PROBES) {
        problem_set(&discovery->problem, 400, "limit_exceeded",
                    "%zu hosts with %zu peers on %zu rails are more than %d probes.", plan.hosts,
                    plan.each, plan.rounds, MAX_PROBES);
        return;
    }
    discovery->stream = open_memstream(&discovery->text, &discovery->size);
    if (!discovery->stream)
        return;
    fputs("[", discovery->stream);
    for (size_t host = 0; host < hosts->count; host++)
        if (discovery->probes)
            write_probes(discovery, &plan, host);
        else
            write_group(discovery, hosts->names[host],
                        json_pack("{s:s}", "host", hosts->names[host]));
    fputs("]\n", discovery->stream);
    discovery->failed |= ferror(discovery->stream) != 0;
    if (fclose(discovery->stream) != 0 || discovery->failed) {
        free(discovery->text);
        discovery->text = NULL;
    }
}

static void deliver(struct job *job)
{
    struct discovery *discovery = CONTAINER_OF(job, struct discovery, job);
    if (discovery->problem.status)
        exchange_refuse(discovery->exchange, &discovery->problem);
    else
        exchange_reply_bytes(discovery->exchange, 200, "application/json", discovery->text,
                             discovery->size);
    free(discovery);
}

static bool read_parameters(struct discovery *discovery)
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

static void start(struct exchange *exchange, struct api *api, bool probes)
{
    struct discovery *discovery = calloc(1, sizeof *discovery);
    if (!discovery) {
        exchange_refuse_no_memory(exchange);
        return;
    }
    discovery->exchange = exchange;
    discovery->config = exchange_config(exchange);
    discovery->default_port = api->port;
    discovery->probes = probes;
    if (read_parameters(discovery))
        offload_submit(api->offload, &discovery->job, discover, deliver);
    else
        deliver(&discovery->job);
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
