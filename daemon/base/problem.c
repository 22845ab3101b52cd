#include "base/problem.h"

#include "base/text.h"

bool problem_set(struct problem *problem, unsigned status, const char *code, const char *format,
                 ...)
{
    struct problem fresh = {.status = status, .code = code};
    va_list args;
    va_start(args, format);
    text_vformat(fresh.detail, sizeof fresh.detail, format, args);
    va_end(args);
    *problem = fresh;
    return false;
}

bool problem_no_memory(struct problem *problem)
{
    return problem_set(problem, 503, "out_of_memory", "The daemon is out of memory.");
}
