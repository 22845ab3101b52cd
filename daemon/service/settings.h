/* A config that every layer has checked its own part of. */
#pragma once

#include "base/config.h"

/* config_load and those checks. It blocks; any thread. */
const struct config *settings_load(const struct config_flags *flags,
                                   char error[CONFIG_ERROR_BYTES]);

/* False and `error` when `next` changes something that takes a restart. */
bool settings_can_reload(const struct config *current, const struct config *next,
                         char error[CONFIG_ERROR_BYTES]);

/* Logs what is allowed but probably not meant. */
void settings_warn(const struct config *config);
