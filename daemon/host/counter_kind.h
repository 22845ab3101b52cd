/* What a rise of a port's counter means. Drivers name their counters as they please, so this goes
 * by the words in the name. */
#pragma once

#include <stdbool.h>

enum counter_kind {
    COUNTER_OTHER,  /* traffic, congestion, and whatever is not known */
    COUNTER_LOSS,   /* packets were lost or sent again, anywhere between the two ports */
    COUNTER_DAMAGE, /* what came over this port's own cable was damaged */
    COUNTER_FLAP,   /* the link went down */
    COUNTER_KIND_COUNT,
};

enum counter_kind counter_kind_of(const char *name);

/* Whether it is of loss or of damage. */
bool counter_means_errors(const char *name);
