/* Switches from the labels of Kubernetes nodes. A value is unique only among those under one
 * parent, since sites number the racks of each block from 1. */
#include <string.h>

#include "base/text.h"
#include "path/topology_reader_internal.h"

#define REPEATED TOPOLOGY_NONE

static int count_labels(const struct topology_labelled_host *host)
{
    int count = 0;
    while (count < TOPOLOGY_MAX_LABELS && *host->labels[count])
        count++;
    return count;
}

static const char *value_key(char key[TOPOLOGY_KEY_BYTES], const char *value)
{
    text_format(key, TOPOLOGY_KEY_BYTES, "value %s", value);
    return key;
}

/* Gives each value the first host that has it below another, or REPEATED where the hosts differ
 * above it. */
static bool note_values(struct topology_reader *reader, const struct topology_labelled_host *hosts,
                        uint32_t host)
{
    int count = count_labels(&hosts[host]);
    for (int tier = 0; tier + 1 < count; tier++) {
        char key[TOPOLOGY_KEY_BYTES];
        uint32_t *first =
            topology_index_add(reader->whole, value_key(key, hosts[host].labels[tier]), host);
        if (!first)
            return topology_out_of_memory(reader);
        for (int above = tier + 1; *first != REPEATED && above < count; above++)
            if (*hosts[*first].labels[above] &&
                strcmp(hosts[*first].labels[above], hosts[host].labels[above]) != 0)
                *first = REPEATED;
    }
    return true;
}

/* Named by its value where no other has that, else with its parent's name, else with a number. So
 * a name does not pass to another switch when nodes are added. */
static uint32_t add_switch(struct topology_reader *reader, const char *value, uint32_t parent)
{
    const struct topology *topology = &reader->whole->topology;
    uint32_t added = topology->switch_count;
    char name[TOPOLOGY_NAME_BYTES], key[TOPOLOGY_KEY_BYTES];
    const uint32_t *first = topology_index_find(reader->whole, value_key(key, value));
    bool repeated = parent != TOPOLOGY_NONE && first && *first == REPEATED;
    uint32_t index = repeated ? parent : topology_switch_named(reader, TOPOLOGY_LABELS, value);
    if (index < added && parent != TOPOLOGY_NONE) {
        text_format(name, sizeof name, "%.31s@%.31s", value, topology->switches[parent].name);
        index = topology_switch_named(reader, TOPOLOGY_LABELS, name);
    }
    for (uint32_t number = added; index < added; number++) {
        text_format(name, sizeof name, "%.50s@%u", value, number);
        index = topology_switch_named(reader, TOPOLOGY_LABELS, name);
    }
    if (index == TOPOLOGY_NONE)
        return index;
    topology_define_switch(reader, index);
    struct topology_cable cable = {.switches = {index, parent}};
    bool joined = parent == TOPOLOGY_NONE || topology_add_cable(reader, &cable) != TOPOLOGY_NONE;
    return joined ? index : TOPOLOGY_NONE;
}

static const char *switch_key(char key[TOPOLOGY_KEY_BYTES], int tier, const char *value,
                              uint32_t parent)
{
    text_format(key, TOPOLOGY_KEY_BYTES, "label %d %u %s", tier, parent, value);
    return key;
}

/* Without a parent, it is the first switch of that tier and value. */
static uint32_t find_switch(struct topology_reader *reader, int tier, const char *value,
                            uint32_t parent)
{
    char key[TOPOLOGY_KEY_BYTES];
    const uint32_t *found =
        topology_index_find(reader->whole, switch_key(key, tier, value, parent));
    if (found)
        return *found;
    uint32_t index = add_switch(reader, value, parent);
    if (index == TOPOLOGY_NONE ||
        (topology_index_add(reader->whole, key, index) &&
         topology_index_add(reader->whole, switch_key(key, tier, value, TOPOLOGY_NONE), index)))
        return index;
    topology_out_of_memory(reader);
    return TOPOLOGY_NONE;
}

static bool add_host(struct topology_reader *reader, const struct topology_labelled_host *host)
{
    uint32_t at = TOPOLOGY_NONE;
    for (int tier = count_labels(host) - 1; tier >= 0; tier--)
        if ((at = find_switch(reader, tier, host->labels[tier], at)) == TOPOLOGY_NONE)
            return false;
    if (!topology_index_add_host(reader->whole, TOPOLOGY_LABELS, host->name, "",
                                 reader->whole->host_port_count))
        return topology_out_of_memory(reader);
    return topology_add_host_port(reader, at, "") != TOPOLOGY_NONE;
}

bool topology_add_labelled_hosts(struct topology_reader *reader,
                                 const struct topology_labelled_host *hosts, size_t count)
{
    for (uint32_t i = 0; i < count; i++)
        if (!note_values(reader, hosts, i))
            return false;
    /* The fullest first, so that a host which lacks its upper labels joins its mates' leaf. */
    for (int labels = TOPOLOGY_MAX_LABELS; labels > 0; labels--)
        for (size_t i = 0; i < count; i++)
            if (count_labels(&hosts[i]) == labels && !add_host(reader, &hosts[i]))
                return false;
    return true;
}
