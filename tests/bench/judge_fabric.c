/* judge_fabric PATTERN KNOWLEDGE prints the planner's seconds and rounds for a modelled sweep of
 * 1,024 hosts with 8 rails. With `traces` there are three faults, and with `nothing` a plain fleet.
 */
#include <stdio.h>
#include <string.h>

#include "../unit/fabric_cases.h"

int main(int argc, char **argv)
{
    static const enum scope scopes[] = {SCOPE_PORT, SCOPE_UPLINK, SCOPE_SWITCH};
    struct clos clos = {.hosts_per_leaf = 32, .leaves_per_pod = 32, .spines = 32};
    if (argc != 3)
        return 2;
    model_init(&clos.model, 1024, 8, 1);
    if (strcmp(argv[1], "topology") == 0)
        clos.model.spec.schedule.pattern.kind = PATTERN_TOPOLOGY;
    if (strcmp(argv[2], "traces") == 0) {
        clos_init(&clos);
        for (size_t i = 0; i < 3; i++)
            cases_add_fault(&clos, scopes[i]);
    }
    model_run(&clos.model);
    bool exact = cases_named_exactly(&clos);
    printf("%f %u\n", (double)clos.model.planner_ns / 1e9, clos.model.planner->round_number);
    if (!exact)
        cases_print(&clos);
    clos_free(&clos);
    return !exact;
}
