#include "localize/crossed_cables.h"

/* A host with more dead ports than this has another fault. */
#define MAX_CROSSED 4

static bool is_cut_off(const struct retest_context *context, uint32_t port)
{
    const struct record *record = evidence_record(context->evidence, port, WAY_SEND);
    return record->standing == STANDING_FAULTY && !record->has_passed &&
           record->reason == FAULT_RDMA_PATH_BLOCKED && context->can_use(port, context->arg);
}

static bool is_in_round(const struct round *round, uint32_t port)
{
    for (size_t i = 0; i < round->count; i++)
        if (round->trials[i].ports.ends[1] == port)
            return true;
    return false;
}

static void try_rail(const struct retest_context *context, uint32_t port, uint32_t rail,
                     struct round *round)
{
    const struct port_matrix *matrix = context->matrix;
    for (uint32_t i = 1; i < matrix->host_count; i++) {
        uint32_t host = (port_matrix_host_of(matrix, port) + i) % matrix->host_count;
        uint32_t partner = port_matrix_port(matrix, host, rail);
        if (!evidence_is_reference_port(context->evidence, partner, WAY_RECEIVE) ||
            !context->can_use(partner, context->arg) || is_in_round(round, partner))
            continue;
        round->trials[round->count++] = (struct link_trial){
            .ports = {{port, partner}}, .subject = port, .retest = true, .second_try = true};
        return;
    }
}

bool crossed_cables_plan(const struct retest_context *context, uint32_t step, struct round *round)
{
    const struct port_matrix *matrix = context->matrix;
    round->count = 0;
    for (uint32_t host = 0; host < matrix->host_count; host++) {
        uint32_t ports[PORT_MATRIX_MAX_RAILS];
        uint32_t count = 0;
        for (uint32_t rail = 0; rail < matrix->rail_count; rail++)
            if (is_cut_off(context, port_matrix_port(matrix, host, rail)))
                ports[count++] = port_matrix_port(matrix, host, rail);
        for (uint32_t i = 0; count <= MAX_CROSSED && step + 1 < count && i < count; i++)
            if (!context->evidence->records[ports[i]][WAY_SEND].miscabled &&
                (!context->max_concurrent || round->count < context->max_concurrent))
                try_rail(context, ports[i],
                         port_matrix_rail_of(matrix, ports[(i + step + 1) % count]), round);
    }
    return step + 1 < MAX_CROSSED;
}

bool crossed_cables_record(const struct port_matrix *matrix, struct evidence *evidence,
                           const struct link_trial *trial, const struct link *link,
                           struct miscabled_ports *found)
{
    uint32_t port = trial->subject;
    if (link->figure <= 0 || evidence->records[port][WAY_SEND].miscabled)
        return true;
    struct miscabled_port *items =
        link_grow(found->items, found->count, &found->capacity, sizeof *items);
    if (!items)
        return false;
    found->items = items;
    evidence->records[port][WAY_SEND].miscabled = true;
    struct miscabled_port *new = &items[found->count++];
    *new = (struct miscabled_port){.port = port,
                                   .reason = REASON_WRONG_RAIL,
                                   .found.rail = port_matrix_rail_of(matrix, trial->ports.ends[1]),
                                   .expected.rail = port_matrix_rail_of(matrix, port),
                                   .swapped_with = FABRIC_NONE};
    uint32_t owner = port_matrix_port(matrix, port_matrix_host_of(matrix, port), new->found.rail);
    for (struct miscabled_port *other = items; other < new; other++)
        if (other->port == owner && other->found.rail == new->expected.rail) {
            other->swapped_with = port;
            new->swapped_with = owner;
        }
    return true;
}
