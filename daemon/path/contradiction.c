#include "path/contradiction.h"

#include <string.h>

#include "base/text.h"
#include "path/filter.h"

static bool names_rail_and_device(const struct request_side *side)
{
    return side->rail[0] && (side->device[0] || side->port != REQUEST_UNSET);
}

static bool overrides_rail(const struct request *request)
{
    return request->rail[0] && strcmp(request->rail, request->sides[ROLE_LOCAL].rail) != 0 &&
           strcmp(request->rail, request->sides[ROLE_REMOTE].rail) != 0;
}

bool contradiction_is_possible(const struct request *request, enum role role)
{
    return names_rail_and_device(&request->sides[role]) ||
           (role == ROLE_LOCAL && overrides_rail(request));
}

static struct request_side on_rail(const char *rail)
{
    struct request_side side = {.port = REQUEST_UNSET};
    text_copy(side.rail, sizeof side.rail, rail);
    return side;
}

/* Whether one of the host's ports suits both. */
static bool share_a_port(const struct port_list *port_list, struct request_side a,
                         struct request_side b)
{
    struct port_filter first = port_filter_make(port_list, &a, ROLE_LOCAL);
    struct port_filter second = port_filter_make(port_list, &b, ROLE_LOCAL);
    for (size_t i = 0; i < port_list->port_count; i++)
        if (port_filter_has_port(&first, &port_list->ports[i]) &&
            port_filter_has_port(&second, &port_list->ports[i]))
            return true;
    return false;
}

static bool check_device(const struct port_list *port_list, const struct request *request,
                         enum role role, struct problem *problem)
{
    const struct request_side *side = &request->sides[role];
    struct request_side rail = on_rail(side->rail);
    struct request_side device = *side;
    device.rail[0] = '\0';
    if (!names_rail_and_device(side) || share_a_port(port_list, rail, device) ||
        !share_a_port(port_list, rail, rail) || !share_a_port(port_list, device, device))
        return true;
    const char *name = fault_side_name((enum fault_side)role);
    char pointer[32] = "/rail";
    if (strcmp(side->rail, request->rail) != 0)
        text_format(pointer, sizeof pointer, "/%s/rail", name);
    return field_refuse(
        problem, "invalid_combination", pointer, side->rail, NULL,
        "the port that %s.%s names is not on rail \"%s\"; leave out one or the other", name,
        side->device[0] ? "device" : "port", side->rail);
}

static bool check_rails(const struct port_list *port_list, const struct request *request,
                        struct problem *problem)
{
    struct request_side rail = on_rail(request->rail);
    struct request_side local = on_rail(request->sides[ROLE_LOCAL].rail);
    struct request_side remote = on_rail(request->sides[ROLE_REMOTE].rail);
    return !overrides_rail(request) || share_a_port(port_list, rail, local) ||
           share_a_port(port_list, rail, remote) || !share_a_port(port_list, local, local) ||
           field_refuse(problem, "invalid_combination", "/rail", request->rail, NULL,
                        "it would have no effect beside local.rail and remote.rail; leave out one "
                        "or the other");
}

bool contradiction_check(const struct port_list *port_list, const struct request *request,
                         enum role role, struct problem *problem)
{
    return !contradiction_is_possible(request, role) ||
           (check_device(port_list, request, role, problem) &&
            (role != ROLE_LOCAL || check_rails(port_list, request, problem)));
}
