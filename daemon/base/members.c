#include "base/members.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/mailbox.h"

struct counted_members {
    struct members members;
    atomic_int references;
};

struct members *members_new(void)
{
    struct counted_members *counted = calloc(1, sizeof *counted);
    if (!counted)
        return NULL;
    counted->references = 1;
    counted->members.known = true;
    return &counted->members;
}

struct members *members_of(const struct hostlist *hosts)
{
    struct members *members = members_new();
    for (size_t i = 0; members && i < hosts->count; i++)
        if (!hostlist_add(&members->names, hosts->names[i])) {
            members_unref(members);
            return NULL;
        }
    return members;
}

const struct members *members_ref(const struct members *members)
{
    CONTAINER_OF(members, struct counted_members, members)->references++;
    return members;
}

void members_unref(const struct members *members)
{
    if (!members)
        return;
    struct counted_members *counted = CONTAINER_OF(members, struct counted_members, members);
    if (--counted->references > 0)
        return;
    for (size_t i = 0; members->addresses && i < members->names.count; i++)
        free(members->addresses[i]);
    free(members->addresses);
    for (size_t i = 0; members->failures && i < members->names.count; i++)
        free(members->failures[i]);
    free(members->failures);
    if (members->topology)
        members->release_topology(members->topology);
    hostlist_free(&counted->members.names);
    free(counted);
}

bool members_equal(const struct members *one, const struct members *other)
{
    if (one->known != other->known || one->topology != other->topology ||
        one->names.count != other->names.count)
        return false;
    for (size_t i = 0; i < one->names.count; i++)
        if (strcmp(one->names.names[i], other->names.names[i]) != 0 ||
            strcmp(members_address(one, i), members_address(other, i)) != 0)
            return false;
    return true;
}
