/* What a side has reported of others' traffic on its port, and the refusal that follows. */
#pragma once

#include <jansson.h>

#include "base/fault.h"
#include "host/inventory.h"

struct port_load {
    double bits_per_s;
    char unseen[192]; /* why there may be more, which cannot be seen; else empty */
};

/* `reply` is from test/traffic_watch.h, on either host. `key` names its rate. */
struct port_load port_load_read(const json_t *reply, const char *key);

/* Sets port_in_use. */
void port_load_refuse(const struct port_load *load, const struct path_end *end,
                      struct fault *fault);
