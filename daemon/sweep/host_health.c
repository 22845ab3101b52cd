#include "sweep/host_health.h"

#include <stdlib.h>

/* A host gets a strike each time that its daemon fails a test, and several when the fault is
 * clearly its own. A test that runs wipes them. */
#define MAX_STRIKES 12
#define CLEAR_STRIKES 4

struct host_state {
    enum fault_code gone;
    enum fault_code doubt;
    uint32_t accuser;
    unsigned strikes;
    bool proven; /* it has run a test with somebody */
};

struct host_health {
    uint32_t doubts;
    struct host_state hosts[];
};

struct host_health *host_health_new(uint32_t host_count)
{
    return calloc(1, sizeof(struct host_health) + host_count * sizeof(struct host_state));
}

void host_health_free(struct host_health *health)
{
    free(health);
}

void host_health_note_run(struct host_health *health, uint32_t host)
{
    health->hosts[host].strikes = 0;
    health->hosts[host].proven = true;
}

void host_health_doubt(struct host_health *health, uint32_t host, uint32_t accuser,
                       enum fault_code fault)
{
    struct host_state *state = &health->hosts[host];
    if (state->doubt || state->gone)
        return;
    state->doubt = fault;
    state->accuser = accuser;
    health->doubts++;
}

static void strike(struct host_state *host, const struct host_state *partner, enum fault_code fault)
{
    bool clear = host == partner || (partner->proven && !host->proven);
    host->strikes += clear ? CLEAR_STRIKES : 1;
    if (host->strikes >= MAX_STRIKES && !host->gone)
        host->gone = fault;
}

/* An end that keeps failing accounts for the failure alone. */
static void strike_ends(struct host_state *host, struct host_state *accuser)
{
    bool host_fails = host->strikes >= MAX_STRIKES;
    bool accuser_fails = accuser->strikes >= MAX_STRIKES;
    if (host_fails || !accuser_fails)
        strike(host, accuser, host->doubt);
    if (accuser != host && (accuser_fails || !host_fails))
        strike(accuser, host, host->doubt);
}

uint32_t host_health_settle(struct host_health *health, uint32_t host, enum fault_code fault,
                            bool has_tests_left)
{
    struct host_state *state = &health->hosts[host];
    /* With no test left to prove itself by, a host that kept failing its partners stays lost. */
    if (state->gone && !state->doubt && state->strikes >= MAX_STRIKES && !has_tests_left)
        return host;
    state->gone = fault;
    if (state->doubt && fault != FAULT_NONE)
        state->strikes++;
    else if (state->doubt)
        strike_ends(state, &health->hosts[state->accuser]);
    uint32_t partner = state->doubt ? state->accuser : host;
    health->doubts -= state->doubt != FAULT_NONE;
    state->doubt = FAULT_NONE;
    return partner;
}

bool host_health_in_doubt(const struct host_health *health, uint32_t host)
{
    return health->hosts[host].doubt != FAULT_NONE;
}

uint32_t host_health_doubt_count(const struct host_health *health)
{
    return health->doubts;
}

bool host_health_keeps_failing(const struct host_health *health, uint32_t host)
{
    return health->hosts[host].strikes >= MAX_STRIKES;
}

enum fault_code host_health_fault(const struct host_health *health, uint32_t host)
{
    return health->hosts[host].gone;
}
