/* The traffic class and the service level that a host's [defaults] give its tests. */
#pragma once

#include "request/request.h"

struct host_class {
    int traffic_class;
    int service_level;
};

/* Any thread. */
struct host_class host_class_of(const struct config *config);
struct host_class host_class_of_request(const struct request *request);
bool host_class_equal(struct host_class a, struct host_class b);
