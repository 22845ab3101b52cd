#include "localize/port_matrix.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "rdma/pci.h"

#define MAX_FIGURES 16

/* A rail while ports are being sorted into rails. */
struct draft {
    char name[PORT_MATRIX_NAME_BYTES];
    const struct port_facts *model; /* its first port */
    bool named;                     /* its hosts agree on its name */
    bool chosen;
    uint32_t present;
    uint32_t active;
};

struct matching {
    const struct port_matrix_host *hosts;
    uint32_t host_count;
    uint32_t equipped; /* hosts with any port */
    size_t usual_port_count;
    const char **names; /* of each host's rails, sorted: a name is there once for each host */
    size_t name_count;
    struct draft drafts[PORT_MATRIX_MAX_RAILS];
    uint32_t draft_count;
    const struct port_facts *(*grid)[PORT_MATRIX_MAX_RAILS];
};

/* What a port can have in common with a rail, the surest first. */
enum likeness {
    SAME_NAME,
    SAME_PCI,
    SAME_DEVICE,
    SAME_ORDER,
    SAME_LINK_LAYER,
    LIKENESS_COUNT,
};

static int compare_names(const void *left, const void *right)
{
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

static bool first_on_its_rail(const struct port_matrix_host *host, size_t index)
{
    for (size_t i = 0; i < index; i++)
        if (strcmp(host->ports[i].rail, host->ports[index].rail) == 0)
            return false;
    return true;
}

static void count_ports_and_names(struct matching *matching)
{
    uint32_t hosts_with[PORT_MATRIX_MAX_RAILS + 1] = {0};
    for (uint32_t h = 0; h < matching->host_count; h++) {
        const struct port_matrix_host *host = &matching->hosts[h];
        matching->equipped += host->port_count > 0;
        hosts_with[host->port_count] += host->port_count > 0;
        for (size_t i = 0; i < host->port_count; i++)
            if (host->ports[i].rail_source != RAIL_SOURCE_PCI_ORDER && first_on_its_rail(host, i))
                matching->names[matching->name_count++] = host->ports[i].rail;
    }
    qsort(matching->names, matching->name_count, sizeof *matching->names, compare_names);
    for (size_t count = 0; count <= PORT_MATRIX_MAX_RAILS; count++)
        if (hosts_with[count] > 0 && hosts_with[count] >= hosts_with[matching->usual_port_count])
            matching->usual_port_count = count;
}

/* How many of the sorted names come before `name`, and also equal it when `inclusive`. */
static size_t rank_of(const struct matching *matching, const char *name, bool inclusive)
{
    size_t low = 0;
    size_t high = matching->name_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (strcmp(matching->names[middle], name) < (int)inclusive)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* A subnet names a rail only when most hosts share it: a routed fabric has one for each port or
 * each leaf. */
static bool has_agreed_name(const struct matching *matching, const struct port_facts *port)
{
    if (port->rail_source == RAIL_SOURCE_PCI_ORDER)
        return false;
    size_t hosts = rank_of(matching, port->rail, true) - rank_of(matching, port->rail, false);
    return 2 * hosts > matching->equipped || (port->rail_source == RAIL_SOURCE_CONFIG && hosts > 1);
}

static bool is_like(const struct matching *matching, const struct port_matrix_host *host,
                    const struct port_facts *port, const struct draft *draft,
                    enum likeness likeness)
{
    const struct port_facts *model = draft->model;
    if (likeness == SAME_NAME)
        return port->rail_source != RAIL_SOURCE_PCI_ORDER && strcmp(port->rail, model->rail) == 0;
    if (port->fabric != model->fabric || (draft->named && has_agreed_name(matching, port)))
        return false;
    /* A port more or less shifts the order of those after it, but not their addresses. */
    bool usual = host->port_count == matching->usual_port_count;
    if (likeness == SAME_PCI)
        return !usual && port->pci[0] && strcmp(port->pci, model->pci) == 0 &&
               port->number == model->number;
    if (likeness == SAME_DEVICE)
        return !usual && strcmp(port->device, model->device) == 0 && port->number == model->number;
    return likeness == SAME_ORDER ? port->order == model->order : usual;
}

static bool name_is_taken(const struct matching *matching, const char *name)
{
    for (uint32_t d = 0; d < matching->draft_count; d++)
        if (strcmp(matching->drafts[d].name, name) == 0)
            return true;
    return false;
}

static void add_draft(struct matching *matching, uint32_t host, const struct port_facts *port)
{
    if (matching->draft_count == PORT_MATRIX_MAX_RAILS)
        return;
    struct draft draft = {.model = port, .named = has_agreed_name(matching, port)};
    char stem[PORT_MATRIX_NAME_BYTES];
    if (draft.named || port->rail_source != RAIL_SOURCE_SUBNET)
        text_copy(stem, sizeof stem, port->rail);
    else
        text_format(stem, sizeof stem, "%d", port->order);
    text_copy(draft.name, sizeof draft.name, stem);
    for (int nth = 2; name_is_taken(matching, draft.name); nth++)
        text_format(draft.name, sizeof draft.name, "%.56s#%d", stem, nth);
    matching->grid[host][matching->draft_count] = port;
    matching->drafts[matching->draft_count++] = draft;
}

static bool place_port(struct matching *matching, uint32_t host, const struct port_facts *port,
                       enum likeness likeness)
{
    for (uint32_t d = 0; d < matching->draft_count; d++) {
        if (!matching->grid[host][d] &&
            is_like(matching, &matching->hosts[host], port, &matching->drafts[d], likeness)) {
            matching->grid[host][d] = port;
            return true;
        }
    }
    return false;
}

static void place_host(struct matching *matching, uint32_t index)
{
    const struct port_matrix_host *host = &matching->hosts[index];
    bool placed[PORT_MATRIX_MAX_RAILS] = {false};
    for (enum likeness likeness = 0; likeness < LIKENESS_COUNT; likeness++)
        for (size_t i = 0; i < host->port_count; i++)
            placed[i] = placed[i] || place_port(matching, index, &host->ports[i], likeness);
    for (size_t i = 0; i < host->port_count; i++)
        if (!placed[i])
            add_draft(matching, index, &host->ports[i]);
    for (uint32_t d = 0; d < matching->draft_count; d++) {
        const struct port_facts *port = matching->grid[index][d];
        matching->drafts[d].present += port != NULL;
        matching->drafts[d].active += port && port->active;
    }
}

/* The first host placed is the model for the rest, so the most typical ones go first. */
static int oddness(const struct matching *matching, const struct port_matrix_host *host)
{
    if (host->port_count != matching->usual_port_count)
        return 2;
    for (size_t i = 0; i < host->port_count; i++)
        if (!has_agreed_name(matching, &host->ports[i]))
            return 1;
    return 0;
}

static void place_hosts(struct matching *matching)
{
    for (int turn = 0; turn <= 2; turn++)
        for (uint32_t h = 0; h < matching->host_count; h++)
            if (oddness(matching, &matching->hosts[h]) == turn)
                place_host(matching, h);
}

static struct draft *find_draft(struct matching *matching, const char *name)
{
    for (uint32_t d = 0; d < matching->draft_count; d++)
        if (strcmp(matching->drafts[d].name, name) == 0)
            return &matching->drafts[d];
    for (uint32_t d = 0; d < matching->draft_count; d++) {
        char order[16];
        text_format(order, sizeof order, "%d", matching->drafts[d].model->order);
        if (strcmp(order, name) == 0)
            return &matching->drafts[d];
    }
    return NULL;
}

static bool choose_rails(struct matching *matching, const struct rail_choice *choice, char *error,
                         size_t error_size)
{
    for (size_t i = 0; i < choice->count; i++) {
        struct draft *draft = find_draft(matching, choice->names[i]);
        if (!draft) {
            text_format(error, error_size, "No host has the rail \"%s\". They have:%s",
                        choice->names[i], matching->draft_count ? "" : " none");
            for (uint32_t d = 0; d < matching->draft_count; d++)
                text_append(error, error_size, "%s %s", d ? "," : "", matching->drafts[d].name);
            return false;
        }
        draft->chosen = true;
    }
    return true;
}

/* A port that few hosts have, such as a storage NIC, is not expected of the others. */
static enum slot_state state_of(const struct matching *matching, uint32_t host, uint32_t rail)
{
    const struct draft *draft = &matching->drafts[rail];
    const struct port_facts *port = matching->grid[host][rail];
    bool expected = draft->chosen || 2 * draft->present > matching->equipped;
    if (port)
        return port->active ? SLOT_ACTIVE : SLOT_DOWN;
    if (!expected || matching->hosts[host].duplicate)
        return SLOT_EMPTY;
    return matching->hosts[host].answered ? SLOT_MISSING : SLOT_UNKNOWN;
}

/* The commonest of a figure, by its offset in struct port_facts; of two equally common, the higher.
 */
static double usual_figure(const struct matching *matching, uint32_t rail, size_t offset)
{
    double figures[MAX_FIGURES] = {0};
    uint32_t counts[MAX_FIGURES] = {0};
    size_t best = 0;
    for (uint32_t h = 0; h < matching->host_count; h++) {
        const struct port_facts *port = matching->grid[h][rail];
        double figure = port && port->active ? *(const double *)((const char *)port + offset) : 0;
        if (figure <= 0)
            continue;
        size_t i = 0;
        while (i < MAX_FIGURES - 1 && counts[i] > 0 && figures[i] != figure)
            i++;
        figures[i] = figure;
        counts[i]++;
        if (counts[i] > counts[best] || (counts[i] == counts[best] && figures[i] > figures[best]))
            best = i;
    }
    return figures[best];
}

static struct rail describe_rail(const struct matching *matching, uint32_t index)
{
    struct rail rail = {
        .bits_per_s = usual_figure(matching, index, offsetof(struct port_facts, bits_per_s)),
        .usable_bits_per_s =
            usual_figure(matching, index, offsetof(struct port_facts, usable_bits_per_s)),
        .pcie_bits_per_s =
            usual_figure(matching, index, offsetof(struct port_facts, pcie_bits_per_s)),
        .mtu = usual_figure(matching, index, offsetof(struct port_facts, mtu)),
        .bond_members = usual_figure(matching, index, offsetof(struct port_facts, bond_members)),
    };
    text_copy(rail.name, sizeof rail.name, matching->drafts[index].name);
    return rail;
}

static void list_dead_rails(struct port_matrix *matrix, const struct matching *matching,
                            bool only_chosen)
{
    for (uint32_t d = 0; d < matching->draft_count; d++) {
        const struct draft *draft = &matching->drafts[d];
        if (draft->active > 0 || (only_chosen && !draft->chosen))
            continue;
        struct dead_rail *dead = &matrix->dead_rails[matrix->dead_rail_count++];
        text_copy(dead->name, sizeof dead->name, draft->name);
        dead->port = draft->model;
    }
}

static bool lay_out(struct port_matrix *matrix, const struct matching *matching, bool only_chosen)
{
    uint32_t kept[PORT_MATRIX_MAX_RAILS];
    uint32_t count = 0;
    for (uint32_t d = 0; d < matching->draft_count; d++)
        if (only_chosen ? matching->drafts[d].chosen : matching->drafts[d].active > 0)
            kept[count++] = d;
    matrix->slots = calloc((size_t)matrix->host_count * count + 1, sizeof *matrix->slots);
    if (!matrix->slots)
        return false;
    matrix->rail_count = count;
    list_dead_rails(matrix, matching, only_chosen);
    for (uint32_t r = 0; r < count; r++) {
        matrix->rails[r] = describe_rail(matching, kept[r]);
        for (uint32_t h = 0; h < matrix->host_count; h++)
            matrix->slots[port_matrix_port(matrix, h, r)] =
                (struct slot){state_of(matching, h, kept[r]), matching->grid[h][kept[r]]};
    }
    return true;
}

bool port_matrix_build(struct port_matrix *matrix, const struct port_matrix_host *hosts,
                       uint32_t host_count, const struct rail_choice *choice, char *error,
                       size_t error_size)
{
    *matrix = (struct port_matrix){.hosts = hosts, .host_count = host_count};
    struct matching matching = {
        .hosts = hosts,
        .host_count = host_count,
        .names = calloc((size_t)host_count * PORT_MATRIX_MAX_RAILS, sizeof(const char *)),
        .grid = calloc(host_count, sizeof *matching.grid),
    };
    text_copy(error, error_size, "Out of memory.");
    bool built = matching.names && matching.grid;
    if (built) {
        count_ports_and_names(&matching);
        place_hosts(&matching);
        built = choose_rails(&matching, choice, error, error_size) &&
                lay_out(matrix, &matching, choice->count > 0);
    }
    free(matching.names);
    free(matching.grid);
    return built;
}

void port_matrix_free(struct port_matrix *matrix)
{
    free(matrix->slots);
    *matrix = (struct port_matrix){0};
}

/* Which of `other`'s rails has the ports of this one, or -1. Its name may differ there. */
static int same_rail_in(const struct port_matrix *other, const struct port_matrix *matrix,
                        uint32_t rail)
{
    for (uint32_t host = 0; host < matrix->host_count; host++) {
        const struct port_facts *facts = matrix->slots[port_matrix_port(matrix, host, rail)].facts;
        for (uint32_t r = 0; facts && r < other->rail_count; r++)
            if (other->slots[port_matrix_port(other, host, r)].facts == facts)
                return (int)r;
    }
    return -1;
}

bool port_matrix_admit_late_hosts(struct port_matrix *matrix)
{
    struct port_matrix now;
    char error[32];
    bool built = port_matrix_build(&now, matrix->hosts, matrix->host_count,
                                   &(struct rail_choice){0}, error, sizeof error);
    for (uint32_t rail = 0; built && rail < matrix->rail_count; rail++) {
        int same = same_rail_in(&now, matrix, rail);
        for (uint32_t host = 0; same >= 0 && host < matrix->host_count; host++) {
            struct slot *slot = &matrix->slots[port_matrix_port(matrix, host, rail)];
            struct slot found = now.slots[port_matrix_port(&now, host, (uint32_t)same)];
            if (slot->state == SLOT_UNKNOWN && found.state != SLOT_EMPTY)
                *slot = found;
        }
    }
    port_matrix_free(&now);
    return built;
}

static bool shares_card(const struct port_matrix *matrix, uint32_t rail,
                        const struct port_facts *port)
{
    for (uint32_t host = 0; host < matrix->host_count; host++) {
        const struct port_facts *own = matrix->slots[port_matrix_port(matrix, host, rail)].facts;
        if (own && pci_same_slot(own->pci, port->pci))
            return true;
    }
    return false;
}

void port_matrix_drop_rail(struct port_matrix *matrix, uint32_t rail, bool whole_card)
{
    uint32_t kept = 0;
    for (uint32_t i = 0; i < matrix->dead_rail_count; i++)
        if (!whole_card || !shares_card(matrix, rail, matrix->dead_rails[i].port))
            matrix->dead_rails[kept++] = matrix->dead_rails[i];
    matrix->dead_rail_count = kept;

    kept = 0;
    for (uint32_t port = 0; port < port_matrix_size(matrix); port++)
        if (port_matrix_rail_of(matrix, port) != rail)
            matrix->slots[kept++] = matrix->slots[port];
    matrix->rail_count--;
    memmove(&matrix->rails[rail], &matrix->rails[rail + 1],
            (matrix->rail_count - rail) * sizeof *matrix->rails);
}

int port_matrix_find_rail(const struct port_matrix *matrix, const char *name)
{
    for (uint32_t r = 0; name && r < matrix->rail_count; r++)
        if (strcmp(matrix->rails[r].name, name) == 0)
            return (int)r;
    return -1;
}
