/* The temporary daemons of one `rdmabench run`: the client's side of service/temporary.h. */
#pragma once

#include "base/members.h"
#include "run_launcher.h"

struct run_daemons;

/* Starts a daemon on each of `hosts`, and gives each `timeout_ns` for it. It prints why a host did
 * not start. Every later `struct http` calls these daemons and no others, and a thread keeps them
 * alive. The arguments are lent until the end. NULL, with the reason printed, when none started. */
struct run_daemons *run_daemons_start(const struct run_launcher *launcher,
                                      const struct hostlist *hosts, int64_t timeout_ns);

/* Ends them, waits a few seconds for that, and frees everything. */
void run_daemons_stop(struct run_daemons *daemons);
