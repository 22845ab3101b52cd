#include "base/members_json.h"

#include <stdlib.h>
#include <string.h>

#include "base/address.h"

static bool add_member(struct members *members, json_t *host)
{
    size_t i = members->names.count;
    const char *name;
    const char *address = "";
    const char *failure = NULL;
    return json_unpack(host, "{ss s?s s?s}", "name", &name, "address", &address, "failure",
                       &failure) == 0 &&
           address_parse(name, &(struct address){0}) && hostlist_add(&members->names, name) &&
           members->names.count == i + 1 && (members->addresses[i] = strdup(address)) &&
           (!failure || (members->failures[i] = strdup(failure)));
}

const struct members *members_from_json(const json_t *hosts)
{
    size_t count = json_array_size(hosts);
    struct members *members = count > 0 ? members_new() : NULL;
    bool taken = members && (members->addresses = calloc(count, sizeof(char *))) &&
                 (members->failures = calloc(count, sizeof(char *)));
    for (size_t i = 0; taken && i < count; i++)
        taken = add_member(members, json_array_get(hosts, i));
    if (taken)
        return members;
    members_unref(members);
    return NULL;
}
