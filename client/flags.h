/* Command lines. Flags come from the commands' own lists and from the tables of request fields. */
#pragma once

#include "command.h"

#define FLAG_NAME_BYTES 96

/* A flag from either source. */
struct flag_view {
    char name[FLAG_NAME_BYTES]; /* as typed, without its dashes: "local.gid-index" */
    char key[FLAG_NAME_BYTES];  /* as in its table: "local.gid_index" */
    const char *value;          /* NULL for a switch */
    const char *help;
    const struct field *field; /* this and `table` are NULL for a flag that is no field */
    const struct flag_table *table;
};

/* Calls `visit` for each flag of the command. */
void flags_each(const struct command *command,
                void (*visit)(const struct flag_view *flag, void *arg), void *arg);

/* Finds a flag by its name, in which "-", "_" and "." are alike, and the unit may be left out. */
bool flags_find(const struct command *command, const char *name, struct flag_view *found);

/* Reads what follows the command's name. False after printing what is wrong. Either way the caller
 * releases the invocation's `flags` and `body`. */
bool flags_parse(const struct command *command, int argc, char **argv,
                 struct invocation *invocation);
