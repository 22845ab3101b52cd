/* The hosts and rails of a sweep request, as the pattern needs them. */
#pragma once

#include "sweep/request.h"

/* Both read `request->fields`, and fill in their part of the rest. */
bool sweep_hosts_read(struct sweep_request *request, struct problem *problem);
bool sweep_rails_read(struct sweep_request *request, struct problem *problem);
