#include "api/module.h"

#include <string.h>

#include "base/text.h"
#include "http/parameter.h"
#include "request/request.h"

#define BUILT_IN "ping"

const char *module_name(const char *parameter)
{
    return parameter && *parameter ? parameter : BUILT_IN;
}

static void refuse_unknown(const struct config *config, const char *name, struct problem *problem)
{
    char known[sizeof problem->allowed] = BUILT_IN;
    for (size_t i = 0; i < config->module_count; i++)
        if (strcmp(config->modules[i].name, BUILT_IN) != 0)
            text_append(known, sizeof known, ", %s", config->modules[i].name);
    parameter_refuse(problem, "module", "the config has no [module %.100s]; there is %s", name,
                     known);
}

json_t *module_body(const struct config *config, const char *name, struct problem *problem)
{
    const struct config_module *module = config_find_module(config, name);
    if (!module && strcmp(name, BUILT_IN) != 0) {
        refuse_unknown(config, name, problem);
        return NULL;
    }
    json_t *body =
        module ? request_body_from_entries(&module->entries) : json_pack("{s:s}", "kind", "ping");
    if (!body)
        problem_no_memory(problem);
    return body;
}
