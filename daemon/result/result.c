#include "result/result.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/text.h"

bool result_init(struct test_result *result, const char *id, const struct request *request,
                 json_t *asked, const char *host_name)
{
    *result = (struct test_result){.asked = json_incref(asked),
                                   .request = *request,
                                   .created_ms = clock_wall_ms(),
                                   .shown_runs = json_array()};
    text_copy(result->id, sizeof result->id, id);
    text_copy(result->sides[ROLE_LOCAL].host, sizeof result->sides[ROLE_LOCAL].host, host_name);
    return result->shown_runs;
}

void result_clear(struct test_result *result)
{
    json_decref(result->asked);
    json_decref(result->shown_runs);
    free(result->measurement.runs);
    free(result->load.runs);
    free(result->checks);
    free(result->warnings);
}

const char *result_host(const struct test_result *result, enum role role)
{
    return result->sides[role].host[0] ? result->sides[role].host : result->request.peer;
}

const struct counters *result_counters(const struct test_result *result, enum role role)
{
    const struct side_readings *readings = result->sides[role].readings;
    return readings && readings->counted ? &readings->changes : NULL;
}

enum test_state result_state_after(enum fault_code code)
{
    if (code == FAULT_NONE)
        return TEST_COMPLETED;
    return code == FAULT_CANCELLED ? TEST_CANCELLED : TEST_FAILED;
}

enum verdict result_verdict_after(enum fault_code code)
{
    if (code == FAULT_NONE)
        return VERDICT_PASS;
    return fault_blames_rdma(code) ? VERDICT_FAIL : VERDICT_INCONCLUSIVE;
}

void result_end(struct test_result *result, const struct fault *fault)
{
    result->fault = *fault;
    result->state = result_state_after(fault->code);
    result->verdict = verdict_worse(result->verdict, result_verdict_after(fault->code));
    result->waits = false;
    result->ended_ms = clock_wall_ms();
}
