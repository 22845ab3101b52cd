#include "sweep/whole_fleet.h"

#include <strings.h>

#include "base/text.h"
#include "base/wire_values.h"
#include "request/field.h"

#define NAMED_HOSTS 4

static bool needs_hosts(const json_t *body)
{
    return json_is_object(body) && !field_is_given(body, "hosts") &&
           !field_is_given(body, "pairs") && !field_is_given(body, "resume") &&
           !field_is_given(body, "failed_links_of");
}

/* Less the known-good peers of a bipartite sweep. What is wrong with those is refused later. */
static json_t *list_hosts(const struct members *members, const json_t *given_peers)
{
    struct hostlist peers = {0};
    for (size_t i = 0; i == 0 || i < json_array_size(given_peers); i++) {
        const json_t *item =
            json_is_array(given_peers) ? json_array_get(given_peers, i) : given_peers;
        if (json_is_string(item))
            hostlist_add(&peers, json_string_value(item));
    }
    json_t *hosts = json_array();
    for (size_t i = 0; hosts && i < members->names.count; i++)
        if (hostlist_find(&peers, members->names.names[i]) < 0 &&
            json_array_append_new(hosts, json_string(members->names.names[i])) != 0) {
            json_decref(hosts);
            hosts = NULL;
        }
    hostlist_free(&peers);
    return hosts;
}

json_t *whole_fleet_fill(json_t *body, const struct members *members, const struct config *config,
                         struct problem *problem)
{
    if (!config_has_fleet(config) || !needs_hosts(body))
        return json_incref(body);
    size_t fewest = strcasecmp(wire_text(body, "pattern"), "loopback") == 0 ? 1 : 2;
    if (members->names.count < fewest) {
        problem_set(problem, 503, "unavailable", "The request names no hosts, and the fleet %s.",
                    !members->known        ? "is not known yet; GET /v1/fleet says why"
                    : members->names.count ? "has only one now"
                                           : "has none now");
        return NULL;
    }
    json_t *filled = json_copy(body);
    if (json_object_set_new(filled, "hosts", list_hosts(members, json_object_get(body, "peers"))) ==
        0)
        return filled;
    json_decref(filled);
    problem_no_memory(problem);
    return NULL;
}

struct fleet_doubt whole_fleet_doubt(const struct hostlist *tested, int64_t min_hosts,
                                     const struct membership *membership)
{
    const struct hostlist *now = &membership_current(membership)->names;
    struct fleet_doubt doubt = {
        "fleet_grew",
        "Hosts joined the fleet after it began, and were not tested: ", min_hosts < 0};
    size_t size = sizeof doubt.detail;
    size_t count = 0;
    for (size_t i = 0; i < now->count; i++)
        if (hostlist_find(tested, now->names[i]) < 0 && ++count <= NAMED_HOSTS)
            text_append(doubt.detail, size, "%s%.64s", count > 1 ? ", " : "", now->names[i]);
    if (count > NAMED_HOSTS)
        text_append(doubt.detail, size, " and %zu more", count - NAMED_HOSTS);
    text_append(doubt.detail, size, ".");
    if (count > 0)
        return doubt;
    doubt = (struct fleet_doubt){0};
    if (membership_is_stale(membership)) {
        doubt.code = "fleet_source_failing";
        text_format(doubt.detail, size,
                    "It took the last known fleet, which may be out of date: %s.",
                    membership_failure(membership));
    }
    return doubt;
}
