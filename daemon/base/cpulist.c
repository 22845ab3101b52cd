#include "base/cpulist.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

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

void cpulist_format(const cpu_set_t *cpus, char *out, size_t size)
{
    out[0] = '\0';
    for (int cpu = 0; cpu < CPU_SETSIZE && strlen(out) + sizeof ",1022-1023" <= size; cpu++) {
        if (!CPU_ISSET(cpu, cpus))
            continue;
        int first = cpu;
        while (CPU_ISSET(cpu + 1, cpus))
            cpu++;
        text_append(out, size, "%s%d", out[0] ? "," : "", first);
        if (cpu > first)
            text_append(out, size, "-%d", cpu);
    }
}
