#include "monitor/rail_members.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"

static struct rail_hosts *find_or_add(struct rail_members *members, const char *name,
                                      struct problem *problem)
{
    struct rail_hosts *rail = members->rails;
    for (; rail < members->rails + members->rail_count; rail++)
        if (strcmp(rail->name, name) == 0)
            return rail;
    if (members->rail_count == RAIL_MEMBERS_MAX_RAILS) {
        problem_set(problem, 400, "limit_exceeded",
                    "The hosts have more than %d different rails. Name them under [rails] in the "
                    "config, or give the parameter rails.",
                    RAIL_MEMBERS_MAX_RAILS);
        return NULL;
    }
    *rail = (struct rail_hosts){.has = calloc(members->host_count + 1, sizeof *rail->has)};
    if (!rail->has) {
        problem_no_memory(problem);
        return NULL;
    }
    text_copy(rail->name, sizeof rail->name, name);
    members->rail_count++;
    return rail;
}

static void join(struct rail_hosts *rail, size_t host)
{
    rail->count += !rail->has[host];
    rail->has[host] = true;
}

bool rail_members_add_all(struct rail_members *members, const char *name, struct problem *problem)
{
    struct rail_hosts *rail = find_or_add(members, name, problem);
    for (size_t host = 0; rail && host < members->host_count; host++)
        join(rail, host);
    return rail != NULL;
}

static bool add_port(struct rail_members *members, size_t host, const struct polled_port *port,
                     struct problem *problem)
{
    char index[16];
    text_format(index, sizeof index, "%d", port->rail_index);
    struct rail_hosts *rail = find_or_add(members, port->by_index ? index : port->rail, problem);
    if (rail)
        join(rail, host);
    return rail != NULL;
}

bool rail_members_add_polled(struct rail_members *members, const struct polled_host *hosts,
                             struct problem *problem)
{
    size_t answers = 0;
    for (size_t host = 0; host < members->host_count; host++) {
        answers += hosts[host].answered;
        for (size_t i = 0; i < hosts[host].port_count; i++)
            if (hosts[host].ports[i].in_use &&
                !add_port(members, host, &hosts[host].ports[i], problem))
                return false;
    }
    for (size_t i = 0; i < members->rail_count; i++) {
        bool is_usual = 2 * members->rails[i].count > answers;
        for (size_t host = 0; is_usual && host < members->host_count; host++)
            if (!hosts[host].answered)
                join(&members->rails[i], host);
    }
    return true;
}

void rail_members_clear(struct rail_members *members)
{
    for (size_t i = 0; i < members->rail_count; i++)
        free(members->rails[i].has);
    members->rail_count = 0;
}
