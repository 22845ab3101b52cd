#include "sweep/host_details.h"

#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>

#include "host/port_list.h"
#include "rdma/sysfs.h"

#define MOST_COUNTERS 256
#define MOST_FINDINGS 64

static json_t *write_counters(const void *value)
{
    const struct counters *counters = value;
    json_t *json = json_object();
    for (size_t i = 0; i < counters->count && json_object_size(json) < MOST_COUNTERS; i++) {
        enum counter_kind kind = counter_kind_of(counters->items[i].name);
        if (kind != COUNTER_OTHER && kind < COUNTER_FAULT_KINDS)
            json_object_set_new(json, counters->items[i].name,
                                json_integer((json_int_t)counters->items[i].value));
    }
    return json;
}

static bool read_counters(const json_t *json, void *counters)
{
    const char *name = NULL;
    const json_t *value = NULL;
    if (json_object_size(json) > MOST_COUNTERS)
        return false;
    json_object_foreach ((json_t *)json, name, value) {
        struct counter counter = {.value = (uint64_t)json_integer_value(value)};
        text_copy(counter.name, sizeof counter.name, name);
        enum counter_kind kind = counter_kind_of(counter.name);
        if (counter.value <= INT64_MAX && kind != COUNTER_OTHER && kind < COUNTER_FAULT_KINDS)
            counters_add(counters, &counter);
    }
    return true;
}

// clang-format off
#define LINK(member) CODEC_VALUE(struct pci_link, member)
static const struct codec_member link_members[] = {
    LINK(gt_per_s), LINK(max_gt_per_s), LINK(width), LINK(max_width), {0},
};

#define HOP(member) CODEC_VALUE(struct pci_hop, member)
static const struct codec_member hop_members[] = {
    HOP(address), HOP(gt_per_s), HOP(width), HOP(bits_per_s), {0},
};

#define PORT(member) CODEC_VALUE(struct port_details, member)
static const struct codec_member port_members[] = {
    CODEC_BITS(struct port_details, guid),
    CODEC_ONE(struct port_details, pcie, CODEC_OF(link_members)),
    CODEC_ONE(struct port_details, narrowest, CODEC_OF(hop_members)),
    CODEC_ENUM(struct port_details, use, PORT_ACCEPTED_DOWN + 1),
    CODEC_ONE(struct port_details, counters, .form = CODEC_FORM_CUSTOM, .write = write_counters,
              .read = read_counters),
    PORT(device), PORT(number), PORT(firmware), PORT(vendor_id), PORT(part_id), {0},
};

#define FINDING(member) CODEC_VALUE(struct finding_details, member)
static const struct codec_member finding_members[] = {
    FINDING(code), FINDING(device), FINDING(detail), {0},
};

static const struct codec_member host_members[] = {
    CODEC_LIST(struct host_details, ports, port_count, CODEC_OF(port_members)),
    CODEC_LIST(struct host_details, findings, finding_count, CODEC_OF(finding_members)),
    CODEC_VALUE(struct host_details, kernel), CODEC_VALUE(struct host_details, boot_id), {0},
};
// clang-format on

/* It borrows the port's counters. */
static struct port_details describe_port(const struct device *device, const struct port *port)
{
    struct port_details details = {.number = port->number,
                                   .guid = port->port_guid ? port->port_guid : device->guid,
                                   .vendor_id = device->vendor_id,
                                   .part_id = device->part_id,
                                   .pcie = device->pcie,
                                   .narrowest = device->narrowest,
                                   .use = port->use,
                                   .counters = port->counters};
    text_copy(details.device, sizeof details.device, port->device);
    text_copy(details.firmware, sizeof details.firmware, device->firmware);
    return details;
}

static void describe_host(const struct host_reading *reading, struct host_details *details)
{
    struct utsname system;
    if (uname(&system) == 0)
        text_copy(details->kernel, sizeof details->kernel, system.release);
    sysfs_read_text("/proc/sys/kernel/random", "boot_id", details->boot_id,
                    sizeof details->boot_id);
    FOR_EACH_PORT (device, port, reading->inventory)
        if (!port->excluded)
            details->ports[details->port_count++] = describe_port(device, port);
    for (size_t i = 0; i < reading->findings.count && i < MOST_FINDINGS; i++) {
        const struct finding *finding = &reading->findings.items[i];
        if (finding->level == FINDING_PORT_INACTIVE)
            continue;
        struct finding_details *copy = &details->findings[details->finding_count++];
        text_copy(copy->code, sizeof copy->code, finding->code);
        text_copy(copy->device, sizeof copy->device, finding->device);
        text_format(copy->detail, sizeof copy->detail, "%s. %s", finding->detail, finding->hint);
    }
}

json_t *host_details_write(struct known_ports *known, const struct config *config)
{
    struct host_reading reading;
    json_t *json = NULL;
    if (!known_ports_read(known, config, HOST_COUNTERS | HOST_FINDINGS | HOST_NEIGHBOURS, &reading))
        return NULL;
    struct host_details details = {.ports = calloc(reading.port_count + 1, sizeof *details.ports),
                                   .findings = calloc(MOST_FINDINGS, sizeof *details.findings)};
    if (details.ports && details.findings) {
        describe_host(&reading, &details);
        json = codec_write(host_members, &details);
    }
    free(details.ports);
    free(details.findings);
    host_reading_clear(&reading);
    return json;
}

bool host_details_read(const json_t *json, struct host_details *details)
{
    return json_is_object(json) && codec_read(host_members, json, details) &&
           details->port_count <= PORT_LIST_MAX_PORTS && details->finding_count <= MOST_FINDINGS;
}

void host_details_clear(struct host_details *details)
{
    for (size_t i = 0; i < details->port_count; i++)
        counters_free(&details->ports[i].counters);
    codec_clear(host_members, details);
    *details = (struct host_details){0};
}

const struct port_details *host_details_port(const struct host_details *details, const char *device,
                                             int number)
{
    for (size_t i = 0; i < details->port_count; i++)
        if (details->ports[i].number == number && strcmp(details->ports[i].device, device) == 0)
            return &details->ports[i];
    return NULL;
}
