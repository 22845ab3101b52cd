/* How well a port, a host or the fleet is, for the mesh and the node check. */
#pragma once

/* The later outranks the earlier. */
enum mesh_status {
    MESH_OK,
    MESH_UNKNOWN,
    MESH_WARNING,
    MESH_CRITICAL,
    MESH_STATUS_COUNT,
};

static inline const char *mesh_status_name(enum mesh_status status)
{
    static const char *const names[] = {"ok", "unknown", "warning", "critical"};
    return names[status];
}
