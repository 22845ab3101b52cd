#include "sweep/leaf_load.h"

#include <math.h>
#include <stdlib.h>

/* ECMP alone makes healthy leaves differ by a tenth. */
#define UNEVEN_RATIO 0.8
/* Ports that together get less than this share of their rate are held back by the uplinks. */
#define SATURATED_RATIO 0.9

struct mean {
    double sum;
    uint32_t count;
};

struct leaf_sums {
    struct mean within;
    double carried[2]; /* these two are of the present round */
    uint32_t loaded_ports;
    uint32_t rail_lead; /* of its rail, in the vote among its ports */
};

struct leaf_load {
    const struct planner *planner;
    uint32_t count;
    struct leaf_figures *figures;
    struct leaf_sums *sums;
    struct mean within_rails[PORT_MATRIX_MAX_RAILS];
};

static void add_port(struct leaf_figures *leaf, struct leaf_sums *sums, uint32_t rail)
{
    leaf->ports++;
    if (sums->rail_lead == 0)
        leaf->rail = rail;
    if (leaf->rail == rail)
        sums->rail_lead++;
    else
        sums->rail_lead--;
}

struct leaf_load *leaf_load_new(const struct planner *planner)
{
    const struct fabric_map *map = planner->spec.map;
    struct leaf_load *load = malloc(sizeof *load);
    if (!load)
        return NULL;
    *load = (struct leaf_load){planner, map->switch_count,
                               .figures = calloc(map->switch_count + 1, sizeof *load->figures),
                               .sums = calloc(map->switch_count + 1, sizeof *load->sums)};
    if (!load->figures || !load->sums) {
        leaf_load_free(load);
        return NULL;
    }
    for (uint32_t port = 0; port < map->port_count; port++) {
        uint32_t leaf = map->ports[port].leaf;
        if (leaf != FABRIC_NONE && planner->matrix->slots[port].state == SLOT_ACTIVE)
            add_port(&load->figures[leaf], &load->sums[leaf],
                     port_matrix_rail_of(planner->matrix, port));
    }
    return load;
}

void leaf_load_free(struct leaf_load *load)
{
    if (!load)
        return;
    free(load->figures);
    free(load->sums);
    free(load);
}

static void add_to_mean(struct mean *mean, double figure)
{
    mean->sum += figure;
    mean->count++;
}

/* A test that started late did not share the uplinks with the others. */
void leaf_load_note(struct leaf_load *load, const struct link_trial *trial,
                    const struct report *report)
{
    if (!load || load->planner->phase != PHASE_PATTERN || trial->retest || report->late ||
        report->outcome.fault != FAULT_NONE)
        return;
    const struct fabric_port *ports = load->planner->spec.map->ports;
    const uint32_t *ends = trial->ports.ends;
    for (int end = 0; end < 2; end++) {
        uint32_t leaf = ports[ends[end]].leaf;
        double sent = report->outcome.readings[end].figure;
        if (leaf >= load->count)
            continue;
        struct leaf_sums *sums = &load->sums[leaf];
        if (leaf == ports[ends[!end]].leaf) {
            add_to_mean(&sums->within, sent);
            add_to_mean(&load->within_rails[load->figures[leaf].rail], sent);
            continue;
        }
        sums->carried[WAY_SEND] += sent;
        sums->carried[WAY_RECEIVE] += report->outcome.readings[!end].figure;
        sums->loaded_ports++;
    }
}

static double least_carried(const struct leaf_figures *leaf)
{
    return fmin(leaf->carried[WAY_SEND], leaf->carried[WAY_RECEIVE]);
}

/* A leaf with one port takes the rate of its rail's other ports. */
static void find_oversubscription(const struct leaf_load *load, uint32_t index)
{
    struct leaf_figures *leaf = &load->figures[index];
    struct mean mean = load->sums[index].within;
    if (mean.count == 0)
        mean = load->within_rails[leaf->rail];
    double each = mean.count ? mean.sum / mean.count : 0;
    double carried = least_carried(leaf);
    bool shown =
        leaf->loaded_ports >= leaf->ports || carried < SATURATED_RATIO * each * leaf->loaded_ports;
    leaf->within = each * leaf->ports;
    leaf->oversubscription = shown && carried > 0 ? leaf->within / carried : 0;
}

static bool is_uneven(const struct leaf_load *load, const struct leaf_figures *leaf)
{
    const struct rail *rails = load->planner->matrix->rails;
    uint32_t alike = 0;
    uint32_t better = 0;
    for (const struct leaf_figures *other = load->figures;
         leaf->loaded_ports > 0 && other < load->figures + load->count; other++) {
        if (other == leaf || other->loaded_ports != leaf->loaded_ports ||
            rails[other->rail].bits_per_s != rails[leaf->rail].bits_per_s)
            continue;
        alike++;
        better += least_carried(leaf) < UNEVEN_RATIO * least_carried(other);
    }
    return 2 * better > alike;
}

void leaf_load_close_round(struct leaf_load *load)
{
    if (!load || load->planner->phase != PHASE_PATTERN)
        return;
    for (uint32_t i = 0; i < load->count; i++) {
        struct leaf_figures *leaf = &load->figures[i];
        struct leaf_sums *sums = &load->sums[i];
        for (int way = WAY_SEND; way <= WAY_RECEIVE; way++)
            leaf->carried[way] = fmax(leaf->carried[way], sums->carried[way]);
        leaf->loaded_ports = (uint32_t)number_max(leaf->loaded_ports, sums->loaded_ports);
        *sums = (struct leaf_sums){.within = sums->within};
        find_oversubscription(load, i);
    }
    for (uint32_t i = 0; i < load->count; i++)
        load->figures[i].uneven = is_uneven(load, &load->figures[i]);
}

const struct leaf_figures *leaf_load_figures(const struct leaf_load *load, uint32_t *count)
{
    *count = load->count;
    return load->figures;
}
