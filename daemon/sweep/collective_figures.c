#include "sweep/collective_figures.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

struct collective_row {
    uint32_t ranks; /* of a run, those that have reported; of the totals, the fewest */
    double iterations;
    double seconds;
    double algorithm_bytes;
    double bus_bytes;
    struct pair slowest;
    double slowest_bits_per_s; /* 0 for none */
};

bool collective_figures_init(struct collective_figures *figures, const struct request_list *sizes,
                             uint32_t rail_count)
{
    size_t count = rail_count * sizes->count + 1;
    *figures = (struct collective_figures){.sizes = sizes,
                                           .rail_count = rail_count,
                                           .run = calloc(count, sizeof *figures->run),
                                           .totals = calloc(count, sizeof *figures->totals)};
    for (size_t i = 0; i < sizes->count; i++)
        if (sizes->items[i] > sizes->items[figures->largest])
            figures->largest = i;
    return figures->run && figures->totals;
}

void collective_figures_free(struct collective_figures *figures)
{
    free(figures->run);
    free(figures->totals);
}

static void note_link(struct collective_row *row, struct pair ports, double bits_per_s)
{
    if (bits_per_s > 0 && (row->slowest_bits_per_s <= 0 || bits_per_s < row->slowest_bits_per_s)) {
        row->slowest = ports;
        row->slowest_bits_per_s = bits_per_s;
    }
}

/* The links of an all-to-all share their port. Each is given as the port's rate if all were like
 * it, so that it compares with a link that has the port to itself. */
static double rate_of(const struct rank_link *link, uint32_t links)
{
    return link->busy_s > 0 ? fmin(8 * (double)link->bytes * links / link->busy_s, FLT_MAX / 2) : 0;
}

static void note_ratios(struct collective_member *member, const struct rank_size *size,
                        uint64_t share)
{
    member->waited_ratio = size->waited_s / size->elapsed_s;
    if (share >= COLLECTIVE_RATE_SHARE_BYTES)
        member->sending_ratio = size->links[0].busy_s / size->elapsed_s - member->waited_ratio;
}

void collective_figures_note(struct collective_figures *figures, struct collective_members *members,
                             uint32_t port, const struct rank_port_status *status)
{
    struct collective_member *member = &members->ports[port];
    struct collective_group group = collective_members_group(members, port);
    uint32_t rail = port_matrix_rail_of(members->planner->matrix, port);
    uint32_t links = group.kind == COLLECTIVE_ALL_TO_ALL ? group.ranks - 1 : 1;
    if (group.ranks < 2)
        return;
    member->end = status->end;
    for (size_t i = 0; i < status->size_count && i < figures->sizes->count; i++) {
        const struct rank_size *size = &status->sizes[i];
        struct collective_row *row = &figures->run[rail * figures->sizes->count + i];
        if (size->link_count != links || size->iterations == 0 || !(size->elapsed_s > 0))
            return;
        row->ranks++;
        row->iterations = (double)size->iterations;
        row->seconds = fmax(row->seconds, size->elapsed_s);
        bool keeps = i == figures->largest && !member->figures;
        float *kept = keeps ? member->figures = calloc(links, sizeof *kept) : NULL;
        if (keeps)
            note_ratios(member, size,
                        collective_share(group.ranks, (uint64_t)figures->sizes->items[i]));
        for (uint32_t peer = 0; peer < links; peer++) {
            uint32_t other =
                collective_members_at(members, port, collective_peer_rank(group, peer));
            double rate = rate_of(&size->links[peer], links);
            note_link(row, (struct pair){{port, other}}, rate);
            if (kept)
                kept[peer] = (float)rate;
        }
    }
}

double collective_figures_close_run(struct collective_figures *figures,
                                    const struct collective_members *members)
{
    double bits_per_s = 0;
    for (size_t i = 0; i < figures->rail_count * figures->sizes->count; i++) {
        const struct collective_row run = figures->run[i];
        struct collective_row *total = &figures->totals[i];
        size_t size = i % figures->sizes->count;
        figures->run[i] = (struct collective_row){0};
        if (run.ranks < 2 || run.ranks != members->ranks[i / figures->sizes->count])
            continue;
        double bytes = run.iterations * run.ranks *
                       (double)collective_share(run.ranks, (uint64_t)figures->sizes->items[size]);
        double bus_bytes = bytes * collective_bus_factor(members->kind, run.ranks);
        total->ranks = total->ranks && total->ranks < run.ranks ? total->ranks : run.ranks;
        total->iterations += run.iterations;
        total->seconds += run.seconds;
        total->algorithm_bytes += bytes;
        total->bus_bytes += bus_bytes;
        note_link(total, run.slowest, run.slowest_bits_per_s);
        bits_per_s += size == figures->largest ? 8 * bus_bytes * run.ranks / run.seconds : 0;
    }
    return bits_per_s;
}

double collective_figures_bus_bits_per_s(const struct collective_figures *figures, uint32_t rail)
{
    const struct collective_row *row =
        &figures->totals[rail * figures->sizes->count + figures->largest];
    return row->ranks ? 8 * row->bus_bytes / row->seconds : 0;
}

static json_t *describe_slowest(const struct collective_row *row, const struct link_writer *writer)
{
    if (row->slowest_bits_per_s <= 0)
        return json_null();
    return json_pack("{sO sO sf}", "from", link_writer_endpoint(writer, row->slowest.ends[0]), "to",
                     link_writer_endpoint(writer, row->slowest.ends[1]), "bits_per_s",
                     row->slowest_bits_per_s);
}

json_t *collective_figures_to_json(const struct collective_figures *figures,
                                   const struct port_matrix *matrix,
                                   const struct link_writer *writer)
{
    json_t *rows = json_array();
    for (size_t i = 0; i < figures->rail_count * figures->sizes->count; i++) {
        const struct collective_row *row = &figures->totals[i];
        // clang-format off
        if (row->ranks > 0)
            json_array_append_new(rows, json_pack("{ss sI sI sI sf sf sf so}",
                "rail", matrix->rails[i / figures->sizes->count].name,
                "size_bytes", (json_int_t)figures->sizes->items[i % figures->sizes->count],
                "ranks", (json_int_t)row->ranks,
                "iterations", (json_int_t)fmin(row->iterations, 1e18),
                "time_s", row->seconds / row->iterations,
                "algorithm_bytes_per_s", row->algorithm_bytes / row->seconds,
                "bus_bytes_per_s", row->bus_bytes / row->seconds,
                "slowest", describe_slowest(row, writer)));
        // clang-format on
    }
    return rows;
}
