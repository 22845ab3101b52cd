#include "perftest_server.h"

#include <netdb.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "base/units.h"
#include "http/listener.h"
#include "output.h"
#include "reply.h"
#include "request/request.h"

#define WAIT_VARIABLE "RDMABENCH_SERVER_WAIT"
/* Longer than starting a server half over ssh takes. */
#define WAIT_S 3

static bool put(json_t *body, const char *key, const char *value)
{
    return !value || fields_put(request_fields, body, key, value) || output_error("out of memory");
}

/* IPv4 comes first, as in perftest. NULL for a name without an address, which the daemon reports.
 */
static const char *find_address(const char *host, bool ipv6, char out[INET6_ADDRSTRLEN])
{
    struct addrinfo *found;
    if (getaddrinfo(host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found) != 0)
        return NULL;
    const struct addrinfo *best = found;
    while (best->ai_next && best->ai_family != (ipv6 ? AF_INET6 : AF_INET))
        best = best->ai_next;
    struct in6_addr ip;
    bool known = address_ip_from_socket(best->ai_addr, &ip);
    freeaddrinfo(found);
    return known ? address_ip_format(&ip, out) : NULL;
}

static bool put_server(const struct perftest *perftest)
{
    json_t *body = perftest->body;
    struct address server;
    char text[ADDRESS_HOST_BYTES + 2];
    if (!address_parse(perftest->server, &server))
        return put(body, "peer", perftest->server); /* for the daemon to refuse */
    bool bare_ipv6 = strchr(server.host, ':') && perftest->server[0] != '[';
    text_format(text, sizeof text, "[%s]", server.host);
    if (!put(body, "peer", bare_ipv6 ? text : perftest->server))
        return false;
    const char *source = perftest->source_ip;
    bool ipv6 = source ? strchr(source, ':') != NULL : reply_get(body, "prefer_ipv6") != NULL;
    return (!source && !perftest->given[PERFTEST_CM]) ||
           put(body, "remote.address", find_address(server.host, ipv6, text));
}

static json_t *write_terms(const struct perftest *perftest)
{
    return json_pack("{si ss}", "port", perftest->port, "tool", perftest->tool->name);
}

bool perftest_aim(struct perftest *perftest)
{
    const char *given = getenv(WAIT_VARIABLE);
    char why[UNITS_WHY_BYTES];
    double wait_s = WAIT_S;
    if (given && *given && !units_parse(given, UNIT_SECONDS, &wait_s, why))
        return output_error(WAIT_VARIABLE ": %s", why);
    json_t *terms = write_terms(perftest);
    json_object_set_new(terms, "wait_s", json_real(wait_s));
    json_object_set_new(terms, "strict", json_boolean(perftest->linked));
    if (json_object_set_new(perftest->body, "server_half", terms) != 0)
        return output_error("out of memory");
    return put(perftest->body, "share_port", "true") &&
           put(perftest->body, "local.address", perftest->source_ip) && put_server(perftest);
}

struct wait {
    struct perftest *perftest;
    int listener; /* or -1 */
    bool began;
    json_t *test; /* once the client has come */
};

static void on_event(const char *name, json_t *data, void *arg)
{
    struct wait *wait = arg;
    if (strcmp(name, "client") == 0 && !wait->test)
        wait->test = json_incref(data);
    if (strcmp(name, "waiting") != 0 || wait->began)
        return;
    /* Only for scripts that wait until `ss` or `nc` finds the server, so failing is no error. */
    wait->listener = listener_open_any(wait->perftest->port);
    wait->began = true;
    perftest_print_waiting(wait->perftest);
    (void)fflush(stdout);
}

static bool on_tick(void *arg)
{
    const struct wait *wait = arg;
    for (int caller; wait->listener >= 0 && (caller = accept(wait->listener, NULL, NULL)) >= 0;)
        close(caller);
    return !wait->test;
}

/* What is not about this host's side of the test is the client's to choose. */
static void warn_of_differences(json_t *body, const json_t *test)
{
    char names[512] = "";
    const char *name;
    json_t *value;
    json_object_foreach (body, name, value) {
        if (!json_is_object(value) &&
            !json_equal(value, json_object_get(reply_get(test, "asked"), name)))
            text_append(names, sizeof names, "%s%s", *names ? ", " : "", name);
    }
    if (*names)
        output_error("warning: the client's flags hold, and they differ from these in: %s", names);
}

int perftest_serve(struct perftest *perftest, struct http *http)
{
    struct wait wait = {.perftest = perftest, .listener = -1};
    json_t *own = perftest->body;
    if (!put(own, "local.address", perftest->source_ip) ||
        !put(own, "local.completion", reply_text(own, "completion", NULL)))
        return STATUS_USAGE;
    json_object_del(own, "completion");
    json_t *terms = write_terms(perftest);
    json_object_set(terms, "remote", json_object_get(own, "local"));
    char *body = json_dumps(terms, JSON_COMPACT);
    json_decref(terms);
    struct sse sse = {.event = on_event, .arg = &wait};
    http_stream(http, "/v1/server-halves", body ? body : "", &sse, on_tick);
    sse_free(&sse);
    free(body);
    if (wait.listener >= 0)
        close(wait.listener);

    int status = STATUS_NO_ANSWER;
    if (wait.test) {
        if (!perftest->linked || output_shows_progress())
            warn_of_differences(own, wait.test);
        status = perftest_follow(perftest, http, reply_text(wait.test, "id", ""));
    } else if (wait.began) {
        output_error("lost the daemon at %s while waiting for the client", http->origin);
    } else {
        status = http_report(http);
    }
    json_decref(wait.test);
    return status;
}
