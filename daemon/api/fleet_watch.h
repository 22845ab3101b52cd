/* The callers of /v1/fleet and of its events, who share each gathering. Main thread only. */
#pragma once

#include "api/api.h"

/* Replies to the exchange, or with `streams` sends it events until it leaves. */
void fleet_watch_add(struct api *api, struct exchange *exchange, bool streams);
