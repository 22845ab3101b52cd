#include "peer/destination.h"

#include <string.h>

#include "base/text.h"

enum {
    ENTRY_BYTES = ADDRESS_HOST_BYTES + 16 + LOOKUP_MAX_ADDRESSES * (INET6_ADDRSTRLEN + 3),
};

static int refuse_lookup(void *resolver, void *reserved, void *arg)
{
    (void)resolver, (void)reserved, (void)arg;
    return 1;
}

static void describe(struct destination *destination, const struct address *name,
                     const struct lookup_answer *found)
{
    /* Versions of libcurl differ on whether a final dot is part of a name. */
    int length = (int)strlen(name->host);
    length -= name->host[length - 1] == '.';
    char entry[ENTRY_BYTES];
    text_format(entry, sizeof entry, "::%.*s:%d", length, name->host, name->port);
    destination->connect_to = curl_slist_append(NULL, entry);

    text_format(entry, sizeof entry, "%.*s:%d", length, name->host, name->port);
    for (size_t i = 0; i < found->count; i++) {
        char ip[INET6_ADDRSTRLEN];
        address_ip_format(&found->addresses[i], ip);
        text_append(entry, sizeof entry, strchr(ip, ':') ? "%c[%s]" : "%c%s", i ? ',' : ':', ip);
    }
    destination->resolve = curl_slist_append(NULL, entry);
}

bool destination_apply(struct destination *destination, CURL *handle, const struct address *name,
                       const struct lookup_answer *found)
{
    if (!destination->names && (destination->names = curl_share_init())) {
        curl_share_setopt(destination->names, CURLSHOPT_SHARE, CURL_LOCK_DATA_DNS);
        curl_easy_setopt(handle, CURLOPT_SHARE, destination->names);
        describe(destination, name, found);
    }
    curl_easy_setopt(handle, CURLOPT_CONNECT_TO, destination->connect_to);
    curl_easy_setopt(handle, CURLOPT_RESOLVE, destination->resolve);
    curl_easy_setopt(handle, CURLOPT_RESOLVER_START_FUNCTION, refuse_lookup);
    return destination->connect_to && destination->resolve;
}

bool destination_pin(struct destination *destination, CURL *handle, const char *authority)
{
    char entry[ENTRY_BYTES];
    text_format(entry, sizeof entry, "::%s", authority);
    destination->connect_to = curl_slist_append(NULL, entry);
    curl_easy_setopt(handle, CURLOPT_CONNECT_TO, destination->connect_to);
    return destination->connect_to != NULL;
}

void destination_release(struct destination *destination)
{
    if (destination->names)
        curl_share_cleanup(destination->names);
    curl_slist_free_all(destination->connect_to);
    curl_slist_free_all(destination->resolve);
}
