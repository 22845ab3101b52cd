/* The hosts' ports as the first reading found them, and finding one of them again. */
#include <stdlib.h>
#include <string.h>

#include "accept/internal.h"

bool ports_lay_out(struct acceptance *acceptance, char *error, size_t error_size)
{
    struct port_matrix *matrix = &acceptance->matrix;
    uint32_t count = (uint32_t)acceptance->request.hosts.count;
    if (!port_matrix_build(matrix, discovery_close(acceptance->first_reading), count,
                           &acceptance->request.rails, error, error_size)) {
        port_matrix_free(matrix);
        return false;
    }
    acceptance->hosts = calloc(count, sizeof *acceptance->hosts);
    acceptance->members = calloc(count, sizeof *acceptance->members);
    acceptance->ports = calloc(port_matrix_size(matrix) + 1, sizeof *acceptance->ports);
    if (!acceptance->hosts || !acceptance->members || !acceptance->ports) {
        port_matrix_free(matrix);
        return text_refuse(error, error_size, "Out of memory.");
    }
    for (uint32_t host = 0; host < count; host++) {
        const struct hello *hello = discovery_hello(acceptance->first_reading, host);
        struct accept_host *own = &acceptance->hosts[host];
        own->lost = !hello || !host_details_read(hello->details, &own->first);
        if (!hello)
            own->error = wire_fault_to_json(discovery_fault(acceptance->first_reading, host));
    }
    for (uint32_t port = 0; port < port_matrix_size(matrix); port++) {
        static const struct port_details unknown;
        const struct port_facts *facts = matrix->slots[port].facts;
        const struct host_details *host =
            &acceptance->hosts[port_matrix_host_of(matrix, port)].first;
        const struct port_details *details =
            facts ? host_details_port(host, facts->device, facts->number) : NULL;
        acceptance->ports[port].details = facts && !details ? &unknown : details;
    }
    return true;
}

void ports_free(struct acceptance *acceptance)
{
    for (uint32_t host = 0; host < acceptance->matrix.host_count; host++) {
        host_details_clear(&acceptance->hosts[host].first);
        host_details_clear(&acceptance->hosts[host].latest);
        json_decref(acceptance->hosts[host].error);
    }
    port_matrix_free(&acceptance->matrix);
    free(acceptance->hosts);
    free(acceptance->members);
    free(acceptance->ports);
}

bool ports_host_takes_part(const struct acceptance *acceptance, uint32_t host)
{
    return acceptance->matrix.hosts[host].answered && acceptance->hosts[host].first.kernel[0];
}

bool ports_limit_counts_all(const struct acceptance *acceptance, uint32_t host)
{
    int64_t limit = acceptance->request.fields.limits.active_ports;
    return limit > 0 && suspects_active_ports(&acceptance->matrix.hosts[host]) == limit;
}

/* A new rack's dead switch also leaves ports that have never been up. But nobody buys a card like
 * the ones in use and cables none of its ports, so such a port is no spare. */
bool ports_is_spare(const struct acceptance *acceptance, uint32_t host,
                    const struct port_facts *facts)
{
    const struct port_matrix_host *own = &acceptance->matrix.hosts[host];
    const struct host_details *all = &acceptance->hosts[host].first;
    const struct port_details *details = host_details_port(all, facts->device, facts->number);
    bool like_one_in_use = false;
    if (facts->active || !details)
        return false;
    if (details->use == PORT_ACCEPTED_DOWN || ports_limit_counts_all(acceptance, host))
        return true;
    if (details->use == PORT_HAS_BEEN_UP)
        return false;
    for (const struct port_facts *other = own->ports; other < own->ports + own->port_count;
         other++) {
        const struct port_details *its = host_details_port(all, other->device, other->number);
        if (!other->active || !its)
            continue;
        if (strcmp(other->device, facts->device) == 0 || pci_same_slot(other->pci, facts->pci))
            return true;
        like_one_in_use |= other->fabric == facts->fabric && its->vendor_id == details->vendor_id &&
                           its->part_id == details->part_id;
    }
    return !like_one_in_use && suspects_active_ports(own) > 0;
}

uint32_t ports_find(const struct acceptance *acceptance, uint32_t host, const char *device,
                    int number)
{
    const struct port_matrix *matrix = &acceptance->matrix;
    for (uint32_t rail = 0; rail < matrix->rail_count; rail++) {
        const struct port_facts *facts = matrix->slots[port_matrix_port(matrix, host, rail)].facts;
        if (facts && facts->number == number && strcmp(facts->device, device) == 0)
            return port_matrix_port(matrix, host, rail);
    }
    return PORT_MATRIX_NO_PORT;
}

static uint32_t find_on_rail(const struct acceptance *acceptance, uint32_t host, const char *name)
{
    int rail = port_matrix_find_rail(&acceptance->matrix, name);
    return rail < 0 ? PORT_MATRIX_NO_PORT
                    : port_matrix_port(&acceptance->matrix, host, (uint32_t)rail);
}

uint32_t ports_of_endpoint(const struct acceptance *acceptance, const json_t *endpoint)
{
    int host = hostlist_find(&acceptance->request.hosts, wire_text(endpoint, "host"));
    const char *device = wire_text(endpoint, "device");
    if (host < 0)
        return PORT_MATRIX_NO_PORT;
    return *device ? ports_find(acceptance, (uint32_t)host, device,
                                (int)json_integer_value(json_object_get(endpoint, "port")))
                   : find_on_rail(acceptance, (uint32_t)host, wire_text(endpoint, "rail"));
}

uint32_t ports_of_sweep(const struct acceptance *acceptance, const struct port_matrix *sweep,
                        uint32_t port)
{
    const struct port_facts *facts = sweep->slots[port].facts;
    uint32_t host = acceptance->members[port_matrix_host_of(sweep, port)];
    return facts ? ports_find(acceptance, host, facts->device, facts->number)
                 : find_on_rail(acceptance, host,
                                sweep->rails[port_matrix_rail_of(sweep, port)].name);
}

json_t *ports_endpoint(const struct acceptance *acceptance, uint32_t port)
{
    const struct port_matrix *matrix = &acceptance->matrix;
    const struct port_facts *facts = matrix->slots[port].facts;
    const char *leaf = acceptance->ports[port].leaf;
    // clang-format off
    return json_pack("{ss ss? so ss ss*}",
        "host", acceptance->request.hosts.names[port_matrix_host_of(matrix, port)],
        "device", facts ? facts->device : NULL,
        "port", facts ? json_integer(facts->number) : json_null(),
        "rail", matrix->rails[port_matrix_rail_of(matrix, port)].name,
        "switch", *leaf ? leaf : NULL);
    // clang-format on
}

void ports_name(char *sentence, const struct acceptance *acceptance, uint32_t port)
{
    const struct port_facts *facts = acceptance->matrix.slots[port].facts;
    text_append(sentence, ACCEPT_SENTENCE_BYTES, "%s",
                acceptance->request.hosts.names[port_matrix_host_of(&acceptance->matrix, port)]);
    if (facts)
        text_append(sentence, ACCEPT_SENTENCE_BYTES, " %s port %d", facts->device, facts->number);
}
