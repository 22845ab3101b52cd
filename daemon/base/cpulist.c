#include "base/cpulist.h"

#include <ctype.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

static bool take_cpu(const char **text, unsigned long *cpu)
{
    char *end;
    *text += strspn(*text, " ");
    if (!isdigit((unsigned char)**text))
        return false;
    *cpu = strtoul(*text, &end, 10);
    *text = end + strspn(end, " ");
    return *cpu < CPU_SETSIZE;
}

bool cpulist_take_range(const char **text, unsigned long *first, unsigned long *last)
{
    if (!take_cpu(text, first))
        return false;
    *last = *first;
    if (**text != '-')
        return true;
    ++*text;
    return take_cpu(text, last) && *last >= *first;
}
