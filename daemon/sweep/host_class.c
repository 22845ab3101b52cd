#include "sweep/host_class.h"

#include "base/wire_values.h"

struct host_class host_class_of_request(const struct request *request)
{
    return (struct host_class){(int)request->traffic_class, (int)request->service_level};
}

struct host_class host_class_of(const struct config *config)
{
    struct request request;
    struct problem problem;
    /* A ping, since the host's limits may refuse more. */
    json_t *body = json_pack("{ss ss}", "peer", "localhost", "kind", "ping");
    bool parsed = request_parse(body, config, &request, &problem);
    json_decref(body);
    return parsed ? host_class_of_request(&request) : (struct host_class){0};
}

bool host_class_equal(struct host_class a, struct host_class b)
{
    return a.traffic_class == b.traffic_class && a.service_level == b.service_level;
}

json_t *host_class_to_json(struct host_class class)
{
    return json_pack("{si si}", "traffic_class", class.traffic_class, "service_level",
                     class.service_level);
}

struct host_class host_class_from_json(const json_t *json)
{
    return (struct host_class){(uint8_t)wire_integer(json, "traffic_class"),
                               (uint8_t)wire_integer(json, "service_level")};
}
