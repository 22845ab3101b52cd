/* Finds requests that name a port in two ways which disagree, such as a rail and a device that is
 * not on it. That takes the host's ports, since a rail can be given by name, index or subnet. */
#pragma once

#include "base/problem.h"
#include "host/port_list.h"
#include "request/request.h"

/* Whether the request says enough for contradiction_check to find something on that side. */
bool contradiction_is_possible(const struct request *request, enum role role);

/* False and a 400 when the host of `port_list` has both the side's rail and its device, but the
 * device is not on that rail; or when local.rail and remote.rail both override `rail`. A missing
 * rail or device is no contradiction, since it may have failed. */
bool contradiction_check(const struct port_list *port_list, const struct request *request,
                         enum role role, struct problem *problem);
