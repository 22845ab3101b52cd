#include "sweep/host_class.h"

struct host_class host_class_of_request(const struct request *request)
{
    return (struct host_class){(int)request->traffic_class, (int)request->service_level};
}

struct host_class host_class_of(const struct config *config)
{
    struct request request;
    /* A ping, since the host's limits may refuse more. */
    bool parsed = request_default_ping(config, &request);
    return parsed ? host_class_of_request(&request) : (struct host_class){0};
}

bool host_class_equal(struct host_class a, struct host_class b)
{
    return a.traffic_class == b.traffic_class && a.service_level == b.service_level;
}
