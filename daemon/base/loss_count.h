/* How many of the mesh's probes went one way, and how many of them were lost. */
#pragma once

#include <stdint.h>

struct loss_count {
    uint32_t probes;
    uint32_t lost;
    uint32_t scattered; /* of the lost, those from bursts that otherwise arrived */
};

static inline void loss_count_add(struct loss_count *sum, struct loss_count more)
{
    sum->probes += more.probes;
    sum->lost += more.lost;
    sum->scattered += more.scattered;
}

/* Running totals may wrap. */
static inline struct loss_count loss_count_since(struct loss_count now, struct loss_count before)
{
    return (struct loss_count){now.probes - before.probes, now.lost - before.lost,
                               now.scattered - before.scattered};
}
