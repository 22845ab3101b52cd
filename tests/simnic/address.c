/* GID and P_Key tables, and finding the port that an address names. */
#include "nic.h"

#include <endian.h>

#define FLOW_LABEL_MASK 0xfffff

static const struct gid *gid_at(struct ibv_context *context, uint32_t port_num, uint32_t index)
{
    if (port_num != 1 || index >= MAX_GIDS)
        return nic_null(EINVAL);
    return &context_of(context)->port->gids[index];
}

static int fill_entry(struct ibv_context *context, uint32_t port_num, uint32_t index,
                      struct ibv_gid_entry *entry)
{
    const struct gid *gid = gid_at(context, port_num, index);
    if (!gid)
        return EINVAL;
    if (!fabric_gid_is_set(gid))
        return ENODATA;
    *entry = (struct ibv_gid_entry){.gid_index = index, .port_num = 1, .gid_type = gid->type};
    entry->ndev_ifindex = (uint32_t)context_of(context)->port->interface.index;
    memcpy(entry->gid.raw, gid->raw, sizeof(gid->raw));
    return 0;
}

EXPORT int ibv_query_gid(struct ibv_context *context, uint8_t port_num, int index,
                         union ibv_gid *gid)
{
    const struct gid *found = gid_at(context, port_num, (uint32_t)index);
    if (device_call(context, CALL_ibv_query_gid) || !found)
        return -1;
    memcpy(gid->raw, found->raw, sizeof(gid->raw));
    return 0;
}

/* Private to rdma-core, whose ibv_devinfo calls it. */
int ibv_query_gid_type(struct ibv_context *context, uint8_t port_num, unsigned index, int *type);
EXPORT int ibv_query_gid_type(struct ibv_context *context, uint8_t port_num, unsigned index,
                              int *type)
{
    const struct gid *gid = gid_at(context, port_num, index);
    if (!gid)
        return -1;
    *type = gid->type == IBV_GID_TYPE_ROCE_V2;
    return 0;
}

EXPORT int _ibv_query_gid_ex(struct ibv_context *context, uint32_t port_num, uint32_t gid_index,
                             struct ibv_gid_entry *entry, uint32_t flags, size_t entry_size)
{
    if (device_call(context, CALL_ibv_query_gid_ex))
        return errno;
    if (flags || entry_size != sizeof(*entry))
        return EINVAL;
    return fill_entry(context, port_num, gid_index, entry);
}

EXPORT ssize_t _ibv_query_gid_table(struct ibv_context *context, struct ibv_gid_entry *entries,
                                    size_t max_entries, uint32_t flags, size_t entry_size)
{
    if (device_call(context, CALL_ibv_query_gid_table))
        return -errno;
    if (flags || entry_size != sizeof(*entries))
        return -EINVAL;
    size_t count = 0;
    for (uint32_t index = 0; index < MAX_GIDS; index++) {
        struct ibv_gid_entry entry;
        if (fill_entry(context, 1, index, &entry))
            continue;
        if (count == max_entries)
            return -EINVAL;
        entries[count++] = entry;
    }
    return (ssize_t)count;
}

EXPORT int ibv_query_pkey(struct ibv_context *context, uint8_t port_num, int index, __be16 *pkey)
{
    if (device_call(context, CALL_ibv_query_pkey) ||
        nic_error(port_num != 1 || index < 0 || index >= MAX_PKEYS ? EINVAL : 0))
        return -1;
    *pkey = htobe16((uint16_t)context_of(context)->port->pkeys[index]);
    return 0;
}

EXPORT int ibv_get_pkey_index(struct ibv_context *context, uint8_t port_num, __be16 pkey)
{
    if (device_call(context, CALL_ibv_get_pkey_index))
        return -1;
    for (int index = 0; port_num == 1 && index < MAX_PKEYS; index++)
        if (context_of(context)->port->pkeys[index] == be16toh(pkey))
            return index;
    errno = ENOENT;
    return -1;
}

static bool has_gid(const struct port *port, const uint8_t *raw, uint64_t type)
{
    for (const struct gid *gid = port->gids; gid < port->gids + MAX_GIDS; gid++)
        if (gid->type == type && memcmp(gid->raw, raw, sizeof(gid->raw)) == 0)
            return true;
    return false;
}

static struct port *find_by_gid(const struct port *from, const uint8_t *raw, uint64_t type)
{
    for (unsigned lid = 1; lid <= here.fabric->host_count * MAX_PORTS; lid++) {
        struct port *port = fabric_port(lid);
        if (port && port->network == from->network && has_gid(port, raw, type))
            return port;
    }
    return NULL;
}

uint32_t address_label_of_connection(uint32_t qpn, uint32_t remote_qpn)
{
    uint64_t product = (uint64_t)qpn * remote_qpn;
    product ^= product >> 20;
    return (uint32_t)(product ^ product >> 40);
}

static uint16_t source_port_of(uint32_t label)
{
    label &= FLOW_LABEL_MASK;
    return (uint16_t)(0xc000 | ((label & 0x3fff) ^ (label >> 14)));
}

int address_resolve(const struct port *from, const struct ibv_ah_attr *attr, uint32_t own_label,
                    struct route *route)
{
    bool infiniband = from->link_layer == IBV_LINK_LAYER_INFINIBAND;
    if (attr->port_num != 1 || attr->sl > 15 || (!infiniband && !attr->is_global))
        return EINVAL;
    *route = (struct route){.to = fabric_port(attr->dlid), .global = attr->is_global};
    if (!attr->is_global)
        return 0;
    if (attr->grh.sgid_index >= MAX_GIDS)
        return EINVAL;
    const struct gid *source = &from->gids[attr->grh.sgid_index];
    if (!fabric_gid_is_set(source))
        return ENODATA;
    route->traffic_class = attr->grh.traffic_class;
    memcpy(route->source_gid, source->raw, sizeof(source->raw));
    memcpy(route->destination_gid, attr->grh.dgid.raw, sizeof(source->raw));
    if (source->type == IBV_GID_TYPE_ROCE_V2) {
        route->source_port =
            source_port_of(attr->grh.flow_label ? attr->grh.flow_label : own_label);
        route->routable = source->raw[0] != 0xfe;
    }
    if (!infiniband)
        route->to = find_by_gid(from, attr->grh.dgid.raw, source->type);
    else if (route->to && !has_gid(route->to, attr->grh.dgid.raw, source->type))
        route->to = NULL;
    return 0;
}

EXPORT struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
    struct route route;
    if (device_call(pd->context, CALL_ibv_create_ah) ||
        nic_error(address_resolve(context_of(pd->context)->port, attr, (uint32_t)switches_random(),
                                  &route)))
        return NULL;
    struct ah *ah = malloc(sizeof(*ah));
    if (!ah)
        return NULL;
    *ah = (struct ah){.ibv = {.context = pd->context, .pd = pd}, .route = route};
    NIC_LOCK();
    ((struct pd *)pd)->users++;
    fabric_count(OBJ_AH, 1);
    return &ah->ibv;
}

EXPORT int ibv_destroy_ah(struct ibv_ah *ah)
{
    if (fabric_call(CALL_ibv_destroy_ah))
        return errno;
    NIC_LOCK();
    ((struct pd *)ah->pd)->users--;
    free(ah);
    fabric_count(OBJ_AH, -1);
    return 0;
}
