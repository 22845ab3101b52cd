/* What is wrong with this host's own set-up, before any test has run. */
#pragma once

#include "host/inventory.h"
#include "rdma/memlock.h"

enum finding_level {
    FINDING_WARNING,
    FINDING_ERROR,
    FINDING_PORT_INACTIVE, /* an error, but the node check may find that the port is a spare */
};

struct finding {
    const char *code; /* static, as is `hint` */
    enum finding_level level;
    const char *hint;
    char device[PORT_NAME_BYTES]; /* empty when it is about the whole host */
    int port;                     /* 0 when it is about no single port */
    char detail[512];
};

struct findings {
    struct finding *items; /* its owner frees them */
    size_t count;
    bool incomplete; /* memory ran out */
};

/* Adds to `list`. The devices must have their `narrowest`. Blocks. False when out of memory. */
bool findings_list(const struct inventory *inventory, const struct memlock *memlock,
                   const struct config *config, struct findings *list);

static inline const char *finding_severity(const struct finding *finding)
{
    return finding->level == FINDING_WARNING ? "warning" : "error";
}
