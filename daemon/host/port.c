#include "host/port.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/text.h"

const char *port_format_guid(uint64_t guid, char out[PORT_GUID_BYTES])
{
    out[0] = '\0';
    if (guid)
        text_format(out, PORT_GUID_BYTES, "0x%016" PRIx64, guid);
    return out;
}

const char *port_state_name(enum ibv_port_state state)
{
    static const char *const names[] = {"unknown", "down",   "init",
                                        "armed",   "active", "active_defer"};
    return names[(size_t)state < ARRAY_LENGTH(names) ? state : 0];
}

const char *port_fabric_name(enum fabric fabric)
{
    static const char *const names[] = {"infiniband", "roce", "iwarp", "efa"};
    return names[fabric];
}

static const struct {
    const char *name;
    const char *words;
} exclusions[EXCLUSION_COUNT] = {
    [EXCLUSION_CONFIG] = {"config", "excluded by the config"},
    [EXCLUSION_NO_ROCE] = {"no_roce", "RoCE is off, or it is a switchdev port"},
    [EXCLUSION_NVSWITCH_BRIDGE] = {"nvswitch_bridge", "a bridge to the board's NVSwitches"},
    [EXCLUSION_OTHER_NAMESPACE] = {"other_namespace", "its addresses are another namespace's"},
    [EXCLUSION_NO_VERBS] = {"no_verbs", "a management device"},
    [EXCLUSION_WITHHELD] = {"withheld", "its node in /dev/infiniband is missing or barred"},
};

const char *port_exclusion_name(enum exclusion exclusion)
{
    return exclusions[exclusion].name;
}

const char *port_exclusion_words(enum exclusion exclusion)
{
    return exclusions[exclusion].words;
}

const char *port_gid_type_name(enum ibv_gid_type type)
{
    static const char *const names[] = {"ib", "roce_v1", "roce_v2"};
    return names[(size_t)type < ARRAY_LENGTH(names) ? type : 0];
}

const char *port_interface(const struct port *port)
{
    for (size_t i = 0; i < port->address_count; i++)
        if (port->addresses[i].netdev[0])
            return port->addresses[i].netdev;
    return "";
}

bool port_has_ip(const struct port *port)
{
    for (size_t i = 0; i < port->address_count; i++)
        if (port->addresses[i].has_ip && !subnet_is_link_local(&port->addresses[i].ip))
            return true;
    return false;
}

bool port_add_address(struct port *port, const struct port_address *address)
{
    struct port_address *grown =
        reallocarray(port->addresses, port->address_count + 1, sizeof *grown);
    if (!grown)
        return false;
    port->addresses = grown;
    port->addresses[port->address_count++] = *address;
    return true;
}
