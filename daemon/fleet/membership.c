#include "fleet/membership.h"

#include <curl/curl.h>
#include <errno.h>
#include <event2/event.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "fleet/source_internal.h"

#define STUCK_NS (20 * NS_PER_S)
/* So that the thread is out of libcurl before the process ends. */
#define EXIT_WAIT_NS NS_PER_S

struct membership {
    struct event_base *base;
    membership_changed_fn *changed;
    void *arg;
    const struct members *members;
    const struct config *config;
    struct source *source; /* NULL for [fleet] hosts */
    struct event *news;
    struct source_failure failure;
};

static void set_failure(struct membership *membership, const struct source_failure *failure)
{
    const struct source_failure *last = &membership->failure;
    if (*failure->why && (!*last->why || last->only_of_leaves != failure->only_of_leaves))
        log_warning("the fleet's source fails, so its %s stay as they are: %s",
                    failure->only_of_leaves ? "leaves" : "hosts", failure->why);
    else if (!*failure->why && *last->why)
        log_info("the fleet's source works again");
    membership->failure = *failure;
}

static void set_members(struct membership *membership, const struct members *members)
{
    members_unref(membership->members);
    membership->members = members;
}

static size_t count_missing(const struct members *from, const struct members *in)
{
    size_t missing = 0;
    for (size_t i = 0; i < from->names.count; i++)
        missing += hostlist_find(&in->names, from->names.names[i]) < 0;
    return missing;
}

static void on_news(evutil_socket_t fd, short what, void *arg)
{
    (void)fd, (void)what;
    struct membership *membership = arg;
    struct source_failure failure;
    const struct members *members = source_take(membership->source, &failure);
    set_failure(membership, &failure);
    if (!members || members_equal(members, membership->members)) {
        members_unref(members);
        return;
    }
    log_info("the fleet has %zu hosts: %zu joined and %zu left", members->names.count,
             count_missing(members, membership->members),
             count_missing(membership->members, members));
    set_members(membership, members);
    membership->changed(members, membership->arg);
}

static void stop_source(struct membership *membership, int64_t wait_ns)
{
    if (membership->news)
        event_free(membership->news);
    source_stop(membership->source, wait_ns);
    membership->news = NULL;
    membership->source = NULL;
}

static bool start_source(struct membership *membership)
{
    const struct config_fleet *fleet = &membership->config->fleet;
    membership->source =
        source_start(membership->config, fleet->hosts_file ? source_follow_file
                                         : fleet->dns_name ? source_follow_dns
                                                           : source_follow_kubernetes);
    if (!membership->source)
        return false;
    membership->news = event_new(membership->base, source_news_fd(membership->source),
                                 EV_READ | EV_PERSIST, on_news, membership);
    return membership->news && event_add(membership->news, NULL) == 0;
}

static bool take_list(struct membership *membership)
{
    const struct members *members = members_of(&membership->config->hosts);
    if (members)
        set_members(membership, members);
    return members != NULL;
}

/* False and errno on failure. */
static bool follow(struct membership *membership, const struct config *config)
{
    stop_source(membership, 0);
    config_unref(membership->config);
    membership->config = config_ref(config);
    membership->failure = (struct source_failure){0};
    return config_discovers_fleet(config) ? start_source(membership) : take_list(membership);
}

struct membership *membership_new(struct event_base *base, const struct config *config,
                                  membership_changed_fn *changed, void *arg)
{
    struct membership *membership = malloc(sizeof *membership);
    /* Never undone, since a source's thread may outlive the membership. */
    if (!membership || curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK) {
        free(membership);
        return NULL;
    }
    struct members *none = members_new();
    *membership = (struct membership){base, changed, arg, .members = none};
    if (none)
        none->known = false;
    if (none && follow(membership, config))
        return membership;
    membership_free(membership);
    return NULL;
}

static bool same_cluster(const struct config_fleet *one, const struct config_fleet *other)
{
    return one->kubernetes_service && one->refresh_s == other->refresh_s &&
           text_same(one->kubernetes_service, other->kubernetes_service) &&
           text_same(one->kubernetes_api, other->kubernetes_api) &&
           text_same(one->kubernetes_account, other->kubernetes_account) &&
           text_same(one->topology_labels, other->topology_labels);
}

void membership_set_config(struct membership *membership, const struct config *config)
{
    /* A new token reloads every daemon, which must not make them all list the cluster again. */
    if (membership->source && same_cluster(&membership->config->fleet, &config->fleet))
        return;
    if (follow(membership, config))
        return;
    struct source_failure failure = {0};
    text_format(failure.why, sizeof failure.why, "it cannot be followed until the next reload: %s",
                strerror(errno));
    stop_source(membership, 0);
    set_failure(membership, &failure);
}

void membership_set_members(struct membership *membership, const struct members *members)
{
    set_members(membership, members_ref(members));
}

void membership_free(struct membership *membership)
{
    if (!membership)
        return;
    stop_source(membership, EXIT_WAIT_NS);
    members_unref(membership->members);
    config_unref(membership->config);
    free(membership);
}

const struct members *membership_current(const struct membership *membership)
{
    return membership->members;
}

const char *membership_failure(const struct membership *membership)
{
    const struct config_fleet *fleet = &membership->config->fleet;
    if (membership->source && source_reading_ns(membership->source) > STUCK_NS)
        return fleet->hosts_file ? "the file system of hosts_file does not answer"
                                 : "the name servers do not answer";
    return *membership->failure.why ? membership->failure.why : NULL;
}

bool membership_is_stale(const struct membership *membership)
{
    return membership_failure(membership) && !membership->failure.only_of_leaves;
}

json_t *membership_findings(const struct membership *membership)
{
    const char *failure = membership_failure(membership);
    if (!failure)
        return json_array();
    char detail[2 * SOURCE_WHY_BYTES];
    if (!membership_is_stale(membership))
        text_format(detail, sizeof detail,
                    "the fleet's hosts are up to date, but not their leaves, because %s", failure);
    else if (membership->members->known)
        text_format(detail, sizeof detail, "the fleet stays at its last %zu hosts, because %s",
                    membership->members->names.count, failure);
    else
        text_format(detail, sizeof detail, "the fleet is not known yet, because %s", failure);
    const struct config_fleet *fleet = &membership->config->fleet;
    const char *hint =
        fleet->hosts_file ? "Mend the file. The daemon reads it again by itself."
        : fleet->dns_name
            ? "Try `getent ahosts NAME` on this host. The daemon asks again by itself."
            : "Check the Service, and that the service account may list and watch endpointslices, "
              "and list nodes for topology_labels. The daemon asks again by itself.";
    return json_pack("[{ss ss sn sn ss ss}]", "code", "fleet_source_failing", "severity", "warning",
                     "device", "port", "detail", detail, "hint", hint);
}
