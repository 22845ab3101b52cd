/* libFuzzer's way in. FUZZ_TARGET names the target. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "targets.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct fuzz_target *target;
    if (!target) {
        const char *name = getenv("FUZZ_TARGET");
        target = fuzz_targets;
        while (name && target->name && strcmp(target->name, name) != 0)
            target++;
        FUZZ_CHECK(name && target->name);
    }
    fuzz_run(target, data, size);
    return 0;
}
