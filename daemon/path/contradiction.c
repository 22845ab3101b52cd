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
static bool share_a_port(const json_t *offer, struct request_side a, struct request_side b)
{
    const struct request both = {.sides = {a, b}};
    struct choice choices[2];
    struct fault unused = {0};
    bool read = choice_read(&choices[0], offer, &both, ROLE_LOCAL, &unused);
    read &= choice_read(&choices[1], offer, &both, ROLE_REMOTE, &unused);
    bool found = false;
    for (size_t i = 0; read && i < choices[0].offer.port_count; i++) {
        const struct port *port = &choices[0].offer.ports[i];
        found |= choice_has_port(&choices[0], port) && choice_has_port(&choices[1], port);
    }
    choice_clear(&choices[0]);
    choice_clear(&choices[1]);
    return found;
}

static bool check_device(const json_t *offer, const struct request *request, enum role role,
                         struct problem *problem)
{
    const struct request_side *side = &request->sides[role];
    struct request_side rail = on_rail(side->rail);
    struct request_side device = *side;
    device.rail[0] = '\0';
    if (!names_rail_and_device(side) || share_a_port(offer, rail, device) ||
        !share_a_port(offer, rail, rail) || !share_a_port(offer, device, device))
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

static bool check_rails(const json_t *offer, const struct request *request, struct problem *problem)
{
    struct request_side rail = on_rail(request->rail);
    struct request_side local = on_rail(request->sides[ROLE_LOCAL].rail);
    struct request_side remote = on_rail(request->sides[ROLE_REMOTE].rail);
    return !overrides_rail(request) || share_a_port(offer, rail, local) ||
           share_a_port(offer, rail, remote) || !share_a_port(offer, local, local) ||
           field_refuse(problem, "invalid_combination", "/rail", request->rail, NULL,
                        "it would have no effect beside local.rail and remote.rail; leave out one "
                        "or the other");
}

bool contradiction_check(const json_t *offer, const struct request *request, enum role role,
                         struct problem *problem)
{
    return !contradiction_is_possible(request, role) ||
           (check_device(offer, request, role, problem) &&
            (role != ROLE_LOCAL || check_rails(offer, request, problem)));
}
