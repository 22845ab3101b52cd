/* The files of --topology, whose text goes into a sweep's request. */
#pragma once

#include "http.h"

/* Puts them in the invocation's body. False after printing what is wrong. */
bool topology_files_read(struct invocation *invocation);

/* http_report, which names the file if that is what the daemon refused. */
int topology_files_report(const struct invocation *invocation, struct http *http);
