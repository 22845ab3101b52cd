/* Files of the source tree, for a test that `make check` runs or that is run from the tree's root.
 */
#pragma once

#include <limits.h>
#include <stdlib.h>

#include "base/text.h"

/* Valid until the next call. */
static inline const char *source_path(const char *name)
{
    static char path[PATH_MAX];
    const char *root = getenv("srcdir");
    text_format(path, sizeof path, "%s/%s", root ? root : ".", name);
    return path;
}
