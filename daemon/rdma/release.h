/* Destroying verbs objects. */
#pragma once

#include "base/log.h"

/* A driver can refuse, as when a firmware command times out, and whatever the object uses then
 * cannot go either. So it is asked once more. The kernel frees the rest when the device is closed.
 * `object` is evaluated twice. */
#define RELEASE(destroy, object) release_note(#destroy, destroy(object) == 0 ? 0 : destroy(object))

static inline void release_note(const char *call, int error)
{
    if (error)
        log_debug("%s failed with error %d", call, error);
}
