/* What the keys of [fleet] mean beyond their types. No I/O. */
#pragma once

#include "base/address.h"
#include "base/config.h"
#include "path/topology_read.h"

#define FLEET_KEYS_NAME_BYTES 64   /* of a namespace or a Service */
#define FLEET_KEYS_LABEL_BYTES 320 /* of a label's key */

struct label_keys {
    char keys[TOPOLOGY_MAX_LABELS][FLEET_KEYS_LABEL_BYTES];
    size_t count;
};

/* Whether the config has one source at most, and its keys are well formed. */
bool fleet_keys_check(const struct config *config, char error[CONFIG_ERROR_BYTES]);

/* What passes the next three holds nothing that has a meaning in a URL, but a label's slash. */

/* `[NAMESPACE/]NAME`; without one, `namespace` is empty. */
bool fleet_keys_parse_service(const char *text, char namespace[FLEET_KEYS_NAME_BYTES],
                              char name[FLEET_KEYS_NAME_BYTES]);

/* `https://HOST[:PORT]`. There is always a port. */
bool fleet_keys_parse_api(const char *text, struct address *address);

/* NULL has none. */
bool fleet_keys_parse_labels(const char *text, struct label_keys *labels);
