#include "coordinator.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/hostfile.h"
#include "base/number.h"
#include "base/textfile.h"
#include "base/units.h"
#include "output.h"
#include "reply.h"
#include "topology_files.h"

#define SEARCH_NS (30 * NS_PER_S)
#define PROBE_TIMEOUT_MS 3000
#define FLEET_TIMEOUT "5min"

static bool read_host_file(struct hostlist *hosts, const char *path)
{
    char error[256];
    char *text = textfile_read(strcmp(path, "-") == 0 ? "/dev/stdin" : path, error, sizeof error);
    bool read = text && hostfile_read(hosts, text);
    if (!read)
        output_error("%s: %s", path, text ? hosts->error : error);
    free(text);
    return read && (hosts->count > 0 || output_error("%s names no host", path));
}

static bool names_daemon(const struct invocation *invocation)
{
    const char *own = getenv("RDMABENCH_HOST");
    return invocation_flag(invocation, "via") || (own && *own);
}

/* A lone list goes to the daemon as it was written, so that the result shows it that way. */
bool coordinator_gather_hosts(struct invocation *invocation, bool needed, struct hostlist *hosts)
{
    const char *list = invocation->arguments[0];
    const char *file = invocation_flag(invocation, "hostfile");
    if (!list && !file && needed && !(list = getenv("SLURM_JOB_NODELIST")) &&
        !names_daemon(invocation))
        return output_error(
            "no hosts: give a list such as node[01-16], or --hostfile, or run this "
            "inside a Slurm job; or take a daemon's whole fleet, as with --via localhost");
    if (list && !hostlist_add(hosts, list))
        return output_error("the host list is refused: %s", hosts->error);
    if (file && !read_host_file(hosts, file))
        return false;
    if (list && !file)
        json_object_set_new(invocation->body, "hosts", json_string(list));
    if (file)
        json_object_set_new(invocation->body, "hosts", json_array());
    for (size_t i = 0; file && i < hosts->count; i++)
        json_array_append_new(reply_get(invocation->body, "hosts"), json_string(hosts->names[i]));
    return true;
}

static bool answers(struct http *http)
{
    struct http probe = *http;
    probe.timeout_ms = PROBE_TIMEOUT_MS;
    json_t *reply = http_get(&probe, "/healthz");
    json_decref(reply);
    return reply != NULL;
}

/* While pods come up, the name may not resolve yet, or stand for other daemons than before. Once
 * the time is up, the daemon's own answer to the request says what is missing. */
static bool await_fleet(struct http *http, const struct invocation *invocation, const char *host)
{
    const char *timeout = invocation_flag(invocation, "fleet-timeout");
    char text[FIELD_TEXT_BYTES];
    char why[FIELD_WHY_BYTES];
    double timeout_s;
    int64_t wanted;
    if (!units_parse(timeout ? timeout : FLEET_TIMEOUT, UNIT_SECONDS, &timeout_s, why)) {
        text_format(http->error, sizeof http->error, "--fleet-timeout: %s", why);
        http->status = STATUS_USAGE;
        return false;
    }
    if (!field_scalar(reply_get(invocation->body, "min_hosts"), text, why) ||
        !units_parse_integer(text, UNIT_COUNT, 1, HOSTLIST_MAX_HOSTS, &wanted, why))
        return true;
    int64_t began_ns = clock_now_ns();
    for (double said = -1;; sleep(1)) {
        json_t *fleet = http_get(http, "/v1/fleet");
        double answering = fleet ? reply_number(fleet, "hosts_answering") : 0;
        /* A pod is listed before it has started, and would leave the result inconclusive. */
        int64_t awaited = number_max(wanted, (int64_t)json_array_size(reply_get(fleet, "hosts")));
        json_decref(fleet);
        if (answering >= (double)awaited || (!fleet && http->status != STATUS_NO_ANSWER) ||
            clock_seconds(clock_now_ns() - began_ns) >= timeout_s)
            return fleet != NULL;
        if (answering != said)
            output_error("waiting for %d hosts, of which %.0f answer%s%s", (int)awaited, answering,
                         fleet ? "" : ": ", fleet ? "" : http->error);
        said = answering;
        if (!http_open_for(http, host, invocation))
            return false;
    }
}

/* Any host can coordinate, so dead ones at the start of the list need not stop it. */
bool coordinator_open(struct http *http, const struct invocation *invocation,
                      const struct hostlist *hosts)
{
    const char *named = invocation_flag(invocation, "via");
    const json_t *first_pair = json_array_get(reply_get(invocation->body, "pairs"), 0);
    if (!names_daemon(invocation)) {
        int64_t deadline_ns = clock_now_ns() + SEARCH_NS;
        for (size_t i = 0; i < hosts->count && clock_now_ns() < deadline_ns; i++)
            if (http_open_for(http, hosts->names[i], invocation) && answers(http))
                return true;
        named = hosts->count ? hosts->names[0] : json_string_value(json_array_get(first_pair, 0));
    }
    named = named ? named : http_own_host();
    return http_open_for(http, named, invocation) &&
           (hosts->count || !reply_get(invocation->body, "min_hosts") ||
            await_fleet(http, invocation, named));
}

int coordinator_detach(const struct invocation *invocation, struct http *http,
                       const char *collection)
{
    json_t *started = http_post(http, collection, invocation->body);
    if (!started)
        return topology_files_report(invocation, http);
    if (invocation_flag(invocation, "json"))
        output_json(started);
    else
        output_print(STYLE_PLAIN, "%s\n", reply_text(started, "id", ""));
    output_error("to follow it: rdmabench watch %s %s", http->origin,
                 reply_text(started, "id", ""));
    json_decref(started);
    return STATUS_OK;
}
