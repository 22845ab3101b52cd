/* The daemon's life: its parts wired together, reloaded on SIGHUP, and stopped on SIGTERM. */
#pragma once

#include "base/config.h"

struct temporary;

/* Runs the main loop until a signal ends it. `flags` serve for reloads. Returns the exit status. */
int service_run(const struct config *config, const struct config_flags *flags);

/* The same for a temporary daemon, whose listener it takes. SIGHUP then stops it too. */
int service_run_temporary(const struct config *config, const struct temporary *temporary);
