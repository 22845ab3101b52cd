/* [fleet] kubernetes_service: lists the Service's EndpointSlices, and then watches them. Every
 * daemon of a cluster does this, so lists come from the server's cache (resourceVersion=0). */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/number.h"
#include "base/text.h"
#include "fleet/endpoint_slices.h"
#include "fleet/kubernetes_request_internal.h"
#include "fleet/node_labels.h"

#define JSON_TYPE "application/json"
#define METADATA_TYPE JSON_TYPE ";as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
#define PATH_BYTES 1024
#define LIST_S 60
#define WATCH_S 600
#define MOST_DOUBLINGS 3 /* of the pause after a failure */

/* An endpoint that moves between slices is in neither for a moment. So changes are published once
 * they have paused, or have gone on for long. */
#define QUIET_NS NS_PER_S
#define LONGEST_UNPUBLISHED_NS (5 * NS_PER_S)

/* A watch of nodes would send each node's every heartbeat to each daemon. So labels are listed, at
 * a pace that holds all the daemons together to a number of nodes a second. */
#define NODES_PER_S 1000
#define NODES_PER_S_AFTER_JOIN 4000
#define NODES_PER_S_AT_START 20000
#define NODES_AT_ONCE 100000
#define LABEL_REFRESHES 6

struct follower {
    struct source *source;
    const struct config *config;
    char namespace[FLEET_KEYS_NAME_BYTES];
    char service[FLEET_KEYS_NAME_BYTES];

    struct endpoint_slices slices;
    int64_t first_change_ns; /* these two are of the unpublished changes; 0 without any */
    int64_t last_change_ns;
    const struct members *published;

    struct label_keys keys;
    struct node_labels labels;
    const struct topology *topology;
    int64_t labels_listed_ns;
    int64_t labels_due_ns; /* 0 until the fleet's size is known */
    int label_failures;

    char server_failure[SOURCE_WHY_BYTES]; /* each is empty while that part works */
    char service_failure[SOURCE_WHY_BYTES];
    char label_failure[SOURCE_WHY_BYTES];
};

static void report(const struct follower *follower)
{
    const char *of_hosts =
        *follower->server_failure ? follower->server_failure : follower->service_failure;
    source_report(follower->source, *of_hosts ? of_hosts : follower->label_failure, !*of_hosts);
}

static int64_t pause_ns(const struct follower *follower, int failures)
{
    return (follower->config->fleet.refresh_s * NS_PER_S)
           << number_clamp(failures - 1, 0, MOST_DOUBLINGS);
}

/* Labels. */

/* What one list by each daemon comes to. */
static int64_t nodes_sent(const struct follower *follower, const struct members *members)
{
    int64_t hosts = (int64_t)members->names.count;
    return hosts * number_max(hosts, (int64_t)follower->labels.count);
}

static int64_t label_pause_ns(const struct follower *follower, const struct members *members,
                              int64_t least_ns, int64_t nodes_per_s)
{
    return source_jitter(
        number_max(least_ns, nodes_sent(follower, members) * NS_PER_S / nodes_per_s));
}

static bool take_labels(struct follower *follower, struct node_labels *labels, char *why)
{
    if (!labels->whole)
        return text_refuse(why, SOURCE_WHY_BYTES, "the API server's list of nodes is empty text");
    if (labels->count == 0)
        return text_refuse(why, SOURCE_WHY_BYTES, "no node has the label %s",
                           follower->keys.keys[0]);
    if (node_labels_equal(labels, &follower->labels))
        return true;
    struct topology_error error;
    const struct topology *topology = topology_read_labels(labels->nodes, labels->count, &error);
    if (!topology)
        return text_refuse(why, SOURCE_WHY_BYTES, "the nodes' labels are refused: %s", error.why);
    topology_unref(follower->topology);
    follower->topology = topology;
    struct node_labels old = follower->labels;
    follower->labels = *labels;
    *labels = old;
    return true;
}

static void list_labels(struct follower *follower, const struct members *members)
{
    char path[PATH_BYTES];
    text_format(path, sizeof path, "/api/v1/nodes?resourceVersion=0&labelSelector=%s",
                follower->keys.keys[0]);
    struct node_labels labels = {.keys = &follower->keys};
    struct json_stream body = node_labels_list_stream(&labels);
    struct kubernetes_query query = {"list nodes", path, METADATA_TYPE, LIST_S, &body};
    *follower->label_failure = '\0';
    bool listed = kubernetes_request_run(follower->source, &query, follower->label_failure) &&
                  take_labels(follower, &labels, follower->label_failure);
    node_labels_clear(&labels);
    follower->label_failures = listed ? 0 : follower->label_failures + 1;
    follower->labels_listed_ns = clock_now_ns();
    follower->labels_due_ns =
        follower->labels_listed_ns +
        (listed ? label_pause_ns(follower, members, LABEL_REFRESHES * pause_ns(follower, 0),
                                 NODES_PER_S)
                : label_pause_ns(follower, members, pause_ns(follower, follower->label_failures),
                                 NODES_PER_S_AT_START));
}

static bool has_unlabelled_newcomer(const struct follower *follower, const struct members *members)
{
    for (size_t i = 0; i < members->names.count; i++) {
        const char *name = members->names.names[i];
        if (hostlist_find(&follower->published->names, name) < 0 &&
            (!follower->topology || topology_lacks_host(follower->topology, name)))
            return true;
    }
    return false;
}

static void plan_labels(struct follower *follower, const struct members *members)
{
    if (!follower->labels_due_ns) {
        int64_t spread_ns = number_max(nodes_sent(follower, members) - NODES_AT_ONCE, 0) *
                            NS_PER_S / NODES_PER_S_AT_START;
        follower->labels_due_ns = clock_now_ns() + source_jitter(spread_ns) - spread_ns / 2;
    } else if (follower->labels_listed_ns && has_unlabelled_newcomer(follower, members)) {
        /* From now, since every daemon hears of a newcomer at the same moment. */
        follower->labels_due_ns =
            number_min(follower->labels_due_ns,
                       clock_now_ns() + label_pause_ns(follower, members, pause_ns(follower, 0),
                                                       NODES_PER_S_AFTER_JOIN));
    }
}

static bool labels_are_due(const struct follower *follower)
{
    return follower->labels_due_ns && clock_now_ns() >= follower->labels_due_ns;
}

/* Members. */

static void publish(struct follower *follower)
{
    char why[JSON_STREAM_WHY_BYTES];
    struct members *members =
        endpoint_slices_members(&follower->slices, source_prefers_ipv6(follower->config), why);
    follower->first_change_ns = follower->last_change_ns = 0;
    *follower->service_failure = '\0';
    if (!members) {
        text_format(follower->service_failure, SOURCE_WHY_BYTES, "the Service %s/%s %s",
                    follower->namespace, follower->service, why);
        report(follower);
        return;
    }
    if (follower->keys.count > 0)
        plan_labels(follower, members);
    if (!follower->published && labels_are_due(follower))
        list_labels(follower, members);
    members->topology = topology_ref(follower->topology);
    members->release_topology = topology_unref;
    members_unref(follower->published);
    follower->published = members_ref(members);
    report(follower);
    source_publish(follower->source, members);
}

static void note_changes(struct follower *follower)
{
    if (!follower->slices.changed)
        return;
    follower->slices.changed = false;
    follower->last_change_ns = clock_now_ns();
    if (!follower->first_change_ns)
        follower->first_change_ns = follower->last_change_ns;
}

static void do_what_is_due(struct follower *follower)
{
    int64_t now_ns = clock_now_ns();
    if (follower->first_change_ns) {
        if (now_ns - follower->last_change_ns >= QUIET_NS ||
            now_ns - follower->first_change_ns >= LONGEST_UNPUBLISHED_NS)
            publish(follower);
    } else if (labels_are_due(follower)) {
        list_labels(follower, follower->published);
        follower->slices.changed = true;
    }
}

/* Slices. */

static bool find_namespace(struct follower *follower, char *why)
{
    const char *service = follower->config->fleet.kubernetes_service;
    fleet_keys_parse_service(service, follower->namespace, follower->service);
    if (*follower->namespace)
        return true;
    char *own = kubernetes_read_account(follower->config, "namespace", why);
    if (!own)
        return false;
    char both[PATH_BYTES];
    text_format(both, sizeof both, "%s/%s", own, service);
    free(own);
    return fleet_keys_parse_service(both, follower->namespace, follower->service) ||
           text_refuse(why, SOURCE_WHY_BYTES, "the service account's namespace is not a name");
}

static void write_slices_path(const struct follower *follower, const char *version, char *path)
{
    text_format(path, PATH_BYTES,
                "/apis/discovery.k8s.io/v1/namespaces/%s/endpointslices"
                "?labelSelector=kubernetes.io/service-name%%3D%s&resourceVersion=%s",
                follower->namespace, follower->service, version);
}

static bool list_slices(struct follower *follower, char *why)
{
    if (!find_namespace(follower, why))
        return false;
    char path[PATH_BYTES];
    write_slices_path(follower, "0", path);
    struct endpoint_slices slices = {.changed = true};
    struct json_stream body = endpoint_slices_list_stream(&slices);
    struct kubernetes_query query = {"list endpointslices", path, JSON_TYPE, LIST_S, &body};
    if (!kubernetes_request_run(follower->source, &query, why) || !*slices.version) {
        endpoint_slices_clear(&slices);
        return *why ? false
                    : text_refuse(why, SOURCE_WHY_BYTES,
                                  "the API server's list of endpointslices is empty text");
    }
    endpoint_slices_clear(&follower->slices);
    follower->slices = slices;
    /* A later list may come from a cache that lags, so the watch first gets time to catch up. */
    if (!follower->published) {
        follower->slices.changed = false;
        publish(follower);
    }
    return true;
}

/* Until the server ends the watch. */
static bool watch_slices(struct follower *follower, char *why)
{
    int64_t watch_s = source_jitter(WATCH_S * NS_PER_S) / NS_PER_S;
    char path[PATH_BYTES];
    write_slices_path(follower, follower->slices.version, path);
    text_append(path, sizeof path, "&watch=true&allowWatchBookmarks=true&timeoutSeconds=%" PRId64,
                watch_s);
    struct json_stream body = endpoint_slices_watch_stream(&follower->slices);
    struct kubernetes_query query = {"watch endpointslices", path, JSON_TYPE, watch_s + LIST_S,
                                     &body};
    struct kubernetes_request *request = kubernetes_request_start(follower->source, &query, why);
    if (!request)
        return false;
    enum kubernetes_progress progress;
    while ((progress = kubernetes_request_advance(request, why)) < KUBERNETES_DONE) {
        if (progress == KUBERNETES_RECEIVING && *follower->server_failure) {
            *follower->server_failure = '\0';
            report(follower);
        }
        note_changes(follower);
        do_what_is_due(follower);
    }
    kubernetes_request_free(request);
    if (progress == KUBERNETES_GONE)
        *follower->slices.version = '\0';
    return progress != KUBERNETES_FAILED;
}

void source_follow_kubernetes(struct source *source)
{
    struct follower follower = {.source = source, .config = source_config(source)};
    fleet_keys_parse_labels(follower.config->fleet.topology_labels, &follower.keys);
    int failures = 0;
    int64_t wait_ns;
    do {
        char why[SOURCE_WHY_BYTES] = "";
        int64_t began_ns = clock_now_ns();
        bool worked = (*follower.slices.version || list_slices(&follower, why)) &&
                      watch_slices(&follower, why);
        bool lasted = clock_now_ns() - began_ns > LIST_S * NS_PER_S;
        if (worked || lasted)
            failures = 0;
        if (!worked) {
            failures++;
            *follower.slices.version = '\0';
        }
        text_copy(follower.server_failure, SOURCE_WHY_BYTES, worked ? "" : why);
        note_changes(&follower);
        if (follower.first_change_ns)
            publish(&follower);
        report(&follower);
        /* A watch that ran its time is renewed at once, or changes would wait. */
        wait_ns = worked && lasted ? 0 : source_jitter(pause_ns(&follower, failures));
    } while (source_wait(source, wait_ns));
    endpoint_slices_clear(&follower.slices);
    node_labels_clear(&follower.labels);
    members_unref(follower.published);
    topology_unref(follower.topology);
}
