/* Refuses a test whose request contradicts this host's ports, before anything is started. */
#pragma once

#include "api/api.h"

/* Refuses the exchange, or else calls `proceed`: at once, unless the ports have to be read. Any
 * other fault in the body is left for `proceed` to find. */
void port_screen(struct exchange *exchange, struct api *api,
                 void (*proceed)(struct exchange *exchange, void *arg), void *arg);
