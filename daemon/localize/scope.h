/* The kinds of part that a suspect can be. */
#pragma once

enum scope {
    SCOPE_HOST,
    SCOPE_PORT,
    SCOPE_PATH,
    SCOPE_UNDECIDED,
    SCOPE_RAIL,
    SCOPE_SWITCH,
    SCOPE_UPLINK,
    SCOPE_GROUP,
    SCOPE_CABLING,
    SCOPE_COUNT,
};
