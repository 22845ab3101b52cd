/* A question is {"from": {"eth0 192.0.2.1": null}, "to": {"192.0.2.2": null}}, and an answer
 * {"eth0 192.0.2.1": {"192.0.2.2": [routed, mtu]}}. */
#include "path/peer_routes.h"

#include <stdlib.h>
#include <string.h>

#include "base/number.h"
#include "base/text.h"

#define SOURCE_BYTES (IF_NAMESIZE + 1 + INET6_ADDRSTRLEN)

static const char *name_source(const struct port_address *address, char out[SOURCE_BYTES])
{
    char ip[INET6_ADDRSTRLEN];
    subnet_format_address(&address->ip, ip);
    text_format(out, SOURCE_BYTES, "%s %s", address->netdev, ip);
    return out;
}

static json_t *list_addresses(const struct port_filter *filter, bool as_sources)
{
    json_t *set = json_object();
    const struct port_list *port_list = &filter->port_list;
    for (const struct port *port = port_list->ports;
         port < port_list->ports + port_list->port_count; port++)
        for (size_t i = 0; i < port->address_count && port_filter_has_port(filter, port); i++) {
            const struct port_address *address = &port->addresses[i];
            char key[SOURCE_BYTES];
            if (!address->has_ip || (as_sources && !address->netdev[0]) ||
                !port_filter_has_address(filter, port, address) ||
                json_object_size(set) == PEER_ROUTES_MAX_ADDRESSES)
                continue;
            if (as_sources)
                name_source(address, key);
            else
                subnet_format_address(&address->ip, key);
            json_object_set_new(set, key, json_null());
        }
    return set;
}

json_t *peer_routes_question(const struct port_filter *own, const struct port_filter *other)
{
    json_t *from = list_addresses(own, true);
    if (json_object_size(from) == 0)
        return from;
    return json_pack("{so so}", "from", from, "to", list_addresses(other, false));
}

static json_t *answer_source(const char *source, json_t *destinations, peer_routes_ask_fn *ask)
{
    const char *space = strchr(source, ' ');
    struct subnet from;
    if (!space || space - source >= IF_NAMESIZE || !subnet_parse(space + 1, &from))
        return json_null();
    char netdev[IF_NAMESIZE];
    text_format(netdev, sizeof netdev, "%.*s", (int)(space - source), source);

    struct peer_route routes[PEER_ROUTES_MAX_ADDRESSES];
    const char *names[PEER_ROUTES_MAX_ADDRESSES];
    size_t count = 0;
    const char *name;
    const json_t *unused;
    json_object_foreach (destinations, name, unused) {
        struct subnet to;
        if (count == PEER_ROUTES_MAX_ADDRESSES || !subnet_parse(name, &to) ||
            subnet_is_ipv4(&to) != subnet_is_ipv4(&from) ||
            subnet_is_link_local(&to) != subnet_is_link_local(&from))
            continue;
        names[count] = name;
        routes[count++] = (struct peer_route){.to = to.address};
    }
    if (count == 0 || !ask(&from, netdev, routes, count))
        return json_null();
    json_t *answers = json_object();
    for (size_t i = 0; i < count; i++)
        json_object_set_new(answers, names[i], json_pack("[bi]", routes[i].routed, routes[i].mtu));
    return answers;
}

json_t *peer_routes_answer(const json_t *question, peer_routes_ask_fn *ask)
{
    json_t *answer = json_object();
    const char *source;
    const json_t *unused;
    json_object_foreach (json_object_get(question, "from"), source, unused)
        if (json_object_size(answer) < PEER_ROUTES_MAX_ADDRESSES)
            json_object_set_new(answer, source,
                                answer_source(source, json_object_get(question, "to"), ask));
    return answer;
}

static void apply_to_address(struct port_address *address, json_t *answers)
{
    size_t count = json_object_size(answers);
    if (count == 0 || count > PEER_ROUTES_MAX_ADDRESSES ||
        !(address->peer_routes = calloc(count, sizeof *address->peer_routes)))
        return;
    const char *name;
    const json_t *pair;
    json_object_foreach (answers, name, pair) {
        struct subnet to;
        if (subnet_parse(name, &to))
            address->peer_routes[address->peer_route_count++] = (struct peer_route){
                .to = to.address,
                .routed = json_is_true(json_array_get(pair, 0)),
                .mtu = (int)number_clamp(json_integer_value(json_array_get(pair, 1)), 0, INT32_MAX),
            };
    }
}

void peer_routes_apply(struct port_list *port_list, const json_t *answer)
{
    char source[SOURCE_BYTES];
    for (size_t p = 0; p < port_list->port_count && json_object_size(answer) > 0; p++)
        for (size_t i = 0; i < port_list->ports[p].address_count; i++) {
            struct port_address *address = &port_list->ports[p].addresses[i];
            apply_to_address(address, json_object_get(answer, name_source(address, source)));
        }
}

const struct peer_route *peer_routes_find(const struct port_address *from,
                                          const struct port_address *to)
{
    for (size_t i = 0; i < from->peer_route_count; i++)
        if (IN6_ARE_ADDR_EQUAL(&from->peer_routes[i].to, &to->ip.address))
            return &from->peer_routes[i];
    return NULL;
}
