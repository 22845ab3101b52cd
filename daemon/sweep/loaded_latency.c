#include "sweep/loaded_latency.h"

#include <math.h>
#include <stdlib.h>

#include "engine/histogram.h"
#include "store/sweeps.h"

enum figure {
    IDLE_P50,
    IDLE_P99,
    LOADED_P50,
    LOADED_P99,
    LOAD_RATE,
    FIGURE_COUNT
};

/* Histograms, so that millions of links take no more memory than ten. */
struct loaded_rail_pair {
    struct loaded_rail_pair *next; /* by rising `rails` */
    uint32_t rails[2];
    struct histogram figures[FIGURE_COUNT];
};

static struct loaded_rail_pair *find_or_add(struct loaded_latency *loaded, uint32_t rail,
                                            uint32_t to_rail)
{
    struct loaded_rail_pair **place = &loaded->first;
    for (; *place && (*place)->rails[0] <= rail; place = &(*place)->next) {
        if ((*place)->rails[0] == rail && (*place)->rails[1] == to_rail)
            return *place;
        if ((*place)->rails[0] == rail && (*place)->rails[1] > to_rail)
            break;
    }
    struct loaded_rail_pair *added = calloc(1, sizeof *added);
    if (!added)
        return NULL;
    added->rails[0] = rail;
    added->rails[1] = to_rail;
    for (int figure = 0; figure < FIGURE_COUNT; figure++)
        histogram_clear(&added->figures[figure]);
    added->next = *place;
    return *place = added;
}

bool loaded_latency_add(struct loaded_latency *loaded, const struct port_matrix *matrix,
                        const struct link_row *row)
{
    if (row->retest || row->idle_p50_ns <= 0)
        return true;
    struct loaded_rail_pair *rail_pair =
        find_or_add(loaded, port_matrix_rail_of(matrix, row->ends[0]),
                    port_matrix_rail_of(matrix, row->ends[1]));
    const double values[FIGURE_COUNT] = {row->idle_p50_ns, row->idle_p99_ns, row->p50_ns,
                                         row->p99_ns, row->load_bits_per_s};
    for (int figure = 0; rail_pair && figure < FIGURE_COUNT; figure++)
        if (values[figure] > 0)
            histogram_add(&rail_pair->figures[figure],
                          (uint64_t)llround(fmin(values[figure], 1e18)));
    return rail_pair;
}

static json_t *percentile(const struct histogram *histogram, double share)
{
    return histogram->count ? json_real(histogram_percentile(histogram, share)) : json_null();
}

json_t *loaded_latency_to_json(const struct loaded_latency *loaded,
                               const struct port_matrix *matrix)
{
    json_t *rows = json_array();
    for (const struct loaded_rail_pair *each = loaded->first; each; each = each->next) {
        const struct histogram *figures = each->figures;
        // clang-format off
        json_array_append_new(rows, json_pack("{ss ss sI so so so so so so}",
            "rail", matrix->rails[each->rails[0]].name,
            "to_rail", matrix->rails[each->rails[1]].name,
            "links", (json_int_t)figures[IDLE_P50].count,
            "idle_p50_ns", percentile(&figures[IDLE_P50], 0.5),
            "idle_p99_ns", percentile(&figures[IDLE_P99], 0.5),
            "p50_ns", percentile(&figures[LOADED_P50], 0.5),
            "p99_ns", percentile(&figures[LOADED_P99], 0.5),
            "load_bits_per_s", percentile(&figures[LOAD_RATE], 0.5),
            "worst_p99_ns", percentile(&figures[LOADED_P99], 1)));
        // clang-format on
    }
    return rows;
}

void loaded_latency_clear(struct loaded_latency *loaded)
{
    for (struct loaded_rail_pair *each; (each = loaded->first); free(each))
        loaded->first = each->next;
}
