/* Inside the config module: the table of keys, and the file's syntax. */
#pragma once

#include "base/config.h"
#include "base/ini.h"

#define CONFIG_WHY_BYTES INI_WHY_BYTES

/* Each returns false and a clause in `why` on failure. */

bool config_keys_set_defaults(struct config *config, char why[CONFIG_WHY_BYTES]);
bool config_keys_open_section(struct config *config, const char *section, int line,
                              char why[CONFIG_WHY_BYTES]);

/* Takes a line of the section that was opened last. */
bool config_keys_set(struct config *config, const char *section, const struct config_entry *entry,
                     char why[CONFIG_WHY_BYTES]);

/* Frees every member that a line can set. */
void config_keys_free(struct config *config);

/* Applies a config file's contents. On failure `line` is the bad one's number. */
bool config_ini_apply(struct config *config, const char *text, int *line,
                      char why[CONFIG_WHY_BYTES]);
