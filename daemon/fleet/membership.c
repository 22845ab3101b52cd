#include "fleet/membership.h"

#include <stdlib.h>

struct membership {
    const struct members *members;
};

static const struct members *copy_list(const struct hostlist *hosts)
{
    struct members *members = members_new();
    for (size_t i = 0; members && i < hosts->count; i++)
        if (!hostlist_add(&members->names, hosts->names[i])) {
            members_unref(members);
            return NULL;
        }
    return members;
}

struct membership *membership_new(struct event_base *base, const struct config *config,
                                  membership_changed_fn *changed, void *arg)
{
    (void)base, (void)changed, (void)arg;
    struct membership *membership = calloc(1, sizeof *membership);
    if (membership && (membership->members = copy_list(&config->hosts)))
        return membership;
    free(membership);
    return NULL;
}

void membership_set_config(struct membership *membership, const struct config *config)
{
    const struct members *members = copy_list(&config->hosts);
    if (!members)
        return;
    members_unref(membership->members);
    membership->members = members;
}

void membership_free(struct membership *membership)
{
    if (membership)
        members_unref(membership->members);
    free(membership);
}

const struct members *membership_current(const struct membership *membership)
{
    return membership->members;
}

const char *membership_failure(const struct membership *membership)
{
    (void)membership;
    return NULL;
}
