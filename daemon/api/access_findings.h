/* What is wrong with how callers reach this daemon. These are for /v1/host and the log. They say
 * nothing about the fabric, so the node check does not count them. */
#pragma once

#include <jansson.h>

#include "base/config.h"

/* Appends findings as host/findings.h describes them. Blocks. */
void access_findings_add(json_t *findings, const struct config *config);
