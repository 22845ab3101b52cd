/* Host files as MPI launchers, schedulers and spreadsheets write them; docs/sweeps.md has the
 * forms. A line that could be read in two ways is refused. */
#pragma once

#include "base/hostlist.h"

/* Appends the hosts that a file's contents name. The list's `error` names the line. */
bool hostfile_read(struct hostlist *list, const char *text);
