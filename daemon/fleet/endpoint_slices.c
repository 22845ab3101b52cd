#include "fleet/endpoint_slices.h"

#include <stdlib.h>
#include <string.h>

#include "base/address.h"
#include "base/text.h"

#define PORT_NAME "api"
#define VERSION_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
#define HTTP_GONE 410
#define FAIL(why, ...) text_refuse(why, JSON_STREAM_WHY_BYTES, __VA_ARGS__)

struct node_endpoint {
    char *node;
    char address[ADDRESS_IP_PORT_BYTES];
    bool ipv6;
    bool ready;
};

struct endpoint_slice {
    char name[ADDRESS_HOST_BYTES];
    struct node_endpoint *endpoints;
    size_t count;
};

/* Empty where there is none. */
static const char *text_in(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

static int find_port(const json_t *slice)
{
    const json_t *ports = json_object_get(slice, "ports");
    const json_t *chosen = json_array_get(ports, 0);
    for (size_t i = 0; i < json_array_size(ports); i++)
        if (strcmp(text_in(json_array_get(ports, i), "name"), PORT_NAME) == 0)
            chosen = json_array_get(ports, i);
    json_int_t port = json_integer_value(json_object_get(chosen, "port"));
    return port > 0 && port <= UINT16_MAX ? (int)port : ADDRESS_NO_PORT;
}

/* One that is not ready still belongs, or a sick host would drop out of sight. */
static bool add_endpoint(struct endpoint_slice *slice, const json_t *endpoint, int port, char *why)
{
    const json_t *conditions = json_object_get(endpoint, "conditions");
    if (json_is_true(json_object_get(conditions, "terminating")))
        return true;
    const char *first =
        json_string_value(json_array_get(json_object_get(endpoint, "addresses"), 0));
    struct in6_addr ip;
    if (!first || !address_ip_from_text(first, &ip))
        return FAIL(why, "an endpoint of %.100s has no IP address", slice->name);
    const char *node = text_in(endpoint, "nodeName");
    if (*node && !address_is_name(node))
        return FAIL(why, "\"%.100s\" is not a node's name", node);
    struct node_endpoint *added = &slice->endpoints[slice->count++];
    address_ip_format_with_port(&ip, port, added->address);
    added->ipv6 = !IN6_IS_ADDR_V4MAPPED(&ip);
    added->ready = !json_is_false(json_object_get(conditions, "ready"));
    added->node = strdup(*node ? node : added->address);
    return added->node || FAIL(why, "out of memory");
}

static void free_slice(struct endpoint_slice *slice)
{
    for (size_t i = 0; i < slice->count; i++)
        free(slice->endpoints[i].node);
    free(slice->endpoints);
}

static bool read_slice(struct endpoint_slice *slice, const json_t *object, char *why)
{
    const json_t *endpoints = json_object_get(object, "endpoints");
    size_t count = json_array_size(endpoints);
    if (strcmp(text_in(object, "addressType"), "FQDN") == 0)
        count = 0;
    if (count > ENDPOINT_SLICES_MAX_ENDPOINTS)
        return FAIL(why, "a slice has more than %zu endpoints", ENDPOINT_SLICES_MAX_ENDPOINTS);
    if (!(slice->endpoints = calloc(count + 1, sizeof *slice->endpoints)))
        return FAIL(why, "out of memory");
    int port = find_port(object);
    for (size_t i = 0; i < count; i++)
        if (!add_endpoint(slice, json_array_get(endpoints, i), port, why))
            return false;
    return true;
}

static void remove_slice(struct endpoint_slices *slices, const char *name)
{
    for (size_t i = 0; i < slices->count; i++)
        if (strcmp(slices->slices[i].name, name) == 0) {
            slices->endpoint_count -= slices->slices[i].count;
            free_slice(&slices->slices[i]);
            slices->slices[i] = slices->slices[--slices->count];
            slices->changed = true;
            return;
        }
}

static bool make_room(struct endpoint_slices *slices, size_t endpoints, char *why)
{
    if (slices->count == ENDPOINT_SLICES_MAX ||
        slices->endpoint_count + endpoints > ENDPOINT_SLICES_MAX_ENDPOINTS)
        return FAIL(why, "there are more than %d slices or %zu endpoints", ENDPOINT_SLICES_MAX,
                    ENDPOINT_SLICES_MAX_ENDPOINTS);
    struct endpoint_slice *grown = reallocarray(slices->slices, slices->count + 1, sizeof *grown);
    if (grown)
        slices->slices = grown;
    return grown || FAIL(why, "out of memory");
}

static bool take_slice(const json_t *object, void *arg, char why[JSON_STREAM_WHY_BYTES])
{
    struct endpoint_slices *slices = arg;
    struct endpoint_slice slice = {0};
    text_copy(slice.name, sizeof slice.name, text_in(json_object_get(object, "metadata"), "name"));
    if (!*slice.name)
        return FAIL(why, "a slice has no name");
    if (!read_slice(&slice, object, why) || !make_room(slices, slice.count, why)) {
        free_slice(&slice);
        return false;
    }
    remove_slice(slices, slice.name);
    slices->slices[slices->count++] = slice;
    slices->endpoint_count += slice.count;
    slices->changed = true;
    return true;
}

static bool take_version(const json_t *object, void *arg, char why[JSON_STREAM_WHY_BYTES])
{
    struct endpoint_slices *slices = arg;
    const char *version = text_in(json_object_get(object, "metadata"), "resourceVersion");
    size_t length = strspn(version, VERSION_CHARACTERS);
    if (length == 0 || length >= sizeof slices->version || version[length])
        return FAIL(why, "it has no resourceVersion");
    text_copy(slices->version, sizeof slices->version, version);
    return true;
}

static bool take_event(const json_t *event, void *arg, char why[JSON_STREAM_WHY_BYTES])
{
    struct endpoint_slices *slices = arg;
    const char *type = text_in(event, "type");
    const json_t *object = json_object_get(event, "object");
    if (strcmp(type, "ERROR") == 0) {
        /* The server forgets old versions in the ordinary course. */
        *slices->version = '\0';
        return json_integer_value(json_object_get(object, "code")) == HTTP_GONE ||
               FAIL(why, "%s", *text_in(object, "message") ? text_in(object, "message") : type);
    }
    if (strcmp(type, "DELETED") == 0)
        remove_slice(slices, text_in(json_object_get(object, "metadata"), "name"));
    else if (strcmp(type, "BOOKMARK") != 0 && !take_slice(object, slices, why))
        return false;
    return take_version(object, slices, why);
}

struct json_stream endpoint_slices_list_stream(struct endpoint_slices *slices)
{
    return (struct json_stream){take_slice, take_version, .arg = slices};
}

struct json_stream endpoint_slices_watch_stream(struct endpoint_slices *slices)
{
    return (struct json_stream){.take_object = take_event, .arg = slices};
}

/* By node, and a node's best endpoint first. Every host must make the same choice. */
static int compare_endpoints(const void *left, const void *right, void *prefer_ipv6)
{
    const struct node_endpoint *a = *(const struct node_endpoint *const *)left;
    const struct node_endpoint *b = *(const struct node_endpoint *const *)right;
    int order = strverscmp(a->node, b->node);
    if (!order && a->ipv6 != b->ipv6)
        order = a->ipv6 == *(bool *)prefer_ipv6 ? -1 : 1;
    if (!order)
        order = b->ready - a->ready;
    return order ? order : strcmp(a->address, b->address);
}

static bool add_members(struct members *members, const struct node_endpoint *const *sorted,
                        size_t count, char *why)
{
    if (!(members->addresses = calloc(count + 1, sizeof *members->addresses)))
        return false;
    for (size_t i = 0; i < count; i++) {
        size_t host = members->names.count;
        if (!hostlist_add(&members->names, sorted[i]->node))
            return FAIL(why, "is refused: %s", members->names.error);
        if (members->names.count > host && !(members->addresses[host] = strdup(sorted[i]->address)))
            return false;
    }
    return true;
}

struct members *endpoint_slices_members(const struct endpoint_slices *slices, bool prefer_ipv6,
                                        char why[JSON_STREAM_WHY_BYTES])
{
    if (slices->endpoint_count == 0) {
        FAIL(why, slices->count ? "has no endpoints" : "has no EndpointSlice, so it may not exist");
        return NULL;
    }
    FAIL(why, "cannot be read: out of memory");
    const struct node_endpoint **sorted = calloc(slices->endpoint_count, sizeof(void *));
    if (!sorted)
        return NULL;
    size_t count = 0;
    for (size_t i = 0; i < slices->count; i++)
        for (size_t j = 0; j < slices->slices[i].count; j++)
            sorted[count++] = &slices->slices[i].endpoints[j];
    qsort_r(sorted, count, sizeof(void *), compare_endpoints, &prefer_ipv6);
    struct members *members = members_new();
    if (members && !add_members(members, sorted, count, why)) {
        members_unref(members);
        members = NULL;
    }
    free(sorted);
    return members;
}

void endpoint_slices_clear(struct endpoint_slices *slices)
{
    for (size_t i = 0; i < slices->count; i++)
        free_slice(&slices->slices[i]);
    free(slices->slices);
    *slices = (struct endpoint_slices){0};
}
