/* What a rank does over its links: the probe, and then each size, between barriers. Both block, and
 * leave the cause of a failure in the messenger. */
#pragma once

#include "collective/messenger.h"

struct rank_run {
    struct rank_size *sizes; /* one more than the request's; the caller frees it and their links */
    _Atomic size_t sizes_done;
    _Atomic uint64_t bytes_per_s; /* the most that the port has sent at; 0 until that is known */
};

/* Marks every link that does not pass a full packet on each of its queue pairs. */
bool rank_probe(struct messenger *messenger);

bool rank_run(struct messenger *messenger, const struct request *request, struct rank_run *run);
