#include "localize/link_samples.h"

/* Every link is equally likely to be kept, except that the first place is for one within the leaf,
 * which says the most about the port. */
static void keep(uint32_t *kept, uint32_t size, uint32_t *count, uint32_t index, bool within)
{
    uint64_t random = index;
    if (within && !kept[0]) {
        kept[0] = index + 1;
        return;
    }
    uint64_t place = ++*count < size ? *count : 1 + number_random(&random) % *count;
    if (place < size)
        kept[place] = index + 1;
}

void link_samples_add(struct link_samples (*samples)[2], const struct judge_rules *rules,
                      const struct link *link, uint32_t index, double ratio)
{
    bool within = !fabric_map_crosses(rules->map, link->ends);
    bool doubtful = link->near_miss || judge_may_be_crowded_out(rules, link);
    for (enum way way = 0; way < 2; way++) {
        struct link_samples *own = &samples[link->ends[way]][way];
        if (link->verdict == VERDICT_PASS) {
            keep(own->passed, SAMPLES_PASSED, &own->counts[0], index, within);
        } else if (!doubtful) {
            keep(own->failed, SAMPLES_FAILED, &own->counts[1], index, within);
        } else if (!link->excused && (!own->doubtful || ratio < own->doubtful_ratio)) {
            own->doubtful = index + 1;
            own->doubtful_ratio = (float)ratio;
        }
    }
}
