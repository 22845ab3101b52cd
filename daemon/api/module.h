/* Probe modules: the config's named requests, and `ping`. */
#pragma once

#include <jansson.h>

#include "base/config.h"
#include "base/problem.h"

/* The module that a `module` parameter means, which may be NULL or empty. */
const char *module_name(const char *parameter);

/* Its request, without a peer. A new reference, or NULL and `problem`. */
json_t *module_body(const struct config *config, const char *name, struct problem *problem);
