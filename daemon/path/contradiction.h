/* Requests that name one port in two ways which disagree. Only the host's ports can show that: a
 * rail has a name, an index and subnets. */
#pragma once

#include "base/problem.h"
#include "host/port_list.h"
#include "request/request.h"

/* Whether the request says enough for contradiction_check to find something on that side. */
bool contradiction_is_possible(const struct request *request, enum role role);

/* False and a 400 when the host of `port_list` has the side's rail and its device, but apart; or
 * when both sides name other rails than `rail`. A rail or device that is missing is no
 * contradiction: it may have failed. */
bool contradiction_check(const struct port_list *port_list, const struct request *request,
                         enum role role, struct problem *problem);
