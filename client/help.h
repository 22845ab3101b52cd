/* What rdmabench says about itself, to people and to bash. */
#pragma once

#include "command.h"

void help_overview(void);
void help_command(const struct command *command);

/* Prints a candidate on each line for the last of `words`, which follow the program's name. */
void help_complete(int count, char **words);
