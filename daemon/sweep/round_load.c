#include "sweep/round_load.h"

#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

/* Bounds the summary of a long soak. Every sender still has its link. */
#define MAX_INCAST_MEMBERS 16384

struct span {
    size_t count;
    int64_t last_start_ns;
    int64_t first_end_ns;
    double total_ns;
};

static void span_add(struct span *span, const struct load_sample *sample)
{
    if (sample->end_ns == sample->start_ns)
        return;
    bool first = span->count++ == 0;
    span->last_start_ns = first ? sample->start_ns : MAX(span->last_start_ns, sample->start_ns);
    span->first_end_ns = first ? sample->end_ns : MIN(span->first_end_ns, sample->end_ns);
    span->total_ns += (double)(sample->end_ns - sample->start_ns);
}

/* The time in which all were measuring, as a share of the mean window. */
static double span_overlap(const struct span *span)
{
    double common_ns = (double)(span->first_end_ns - span->last_start_ns);
    return span->count ? fmax(common_ns, 0) * (double)span->count / span->total_ns : 0;
}

bool round_load_init(struct round_load *load, const struct planner *planner)
{
    bool shared =
        pattern_is_shared(planner->spec.schedule.pattern.kind) && !planner->spec.judging.round_trip;
    *load = (struct round_load){
        .samples = calloc(planner->round.capacity, sizeof *load->samples),
        .incast = shared ? json_array() : NULL,
    };
    return load->samples && (load->incast || !shared);
}

void round_load_free(struct round_load *load)
{
    free(load->samples);
    json_decref(load->incast);
    *load = (struct round_load){0};
}

void round_load_note(struct round_load *load, size_t trial, const struct report *report)
{
    const struct link_reading *readings = report->outcome.readings;
    bool streams =
        !isnan(report->summary.flows[0].bits_per_s) || !isnan(report->summary.flows[1].bits_per_s);
    struct load_sample *sample = &load->samples[trial];
    *sample = (struct load_sample){.got_nothing = fault_blames_rdma(report->outcome.fault)};
    if (report->outcome.fault != FAULT_NONE)
        return;
    *sample = (struct load_sample){.start_ns = report->start_ns,
                                   .end_ns = report->end_ns,
                                   .got_nothing = readings[0].held_up && readings[0].comparable};
    for (int i = 0; streams && i < 2; i++)
        sample->bits_per_s[i] = readings[i].figure;
}

static void describe_shared_port(struct round_load *load, const struct planner *planner,
                                 const struct link_writer *writer, uint32_t port)
{
    int shared_end = planner->spec.schedule.pattern.kind == PATTERN_INCAST;
    json_t *members = json_array();
    struct span span = {0};
    double total = 0;
    double squares = 0;
    double least = INFINITY;
    for (size_t i = 0; i < planner->round.count; i++) {
        const uint32_t *ends = planner->round.trials[i].ports.ends;
        const struct load_sample *sample = &load->samples[i];
        double rate = sample->got_nothing ? 0 : sample->bits_per_s[0];
        if (ends[shared_end] != port || (rate <= 0 && !sample->got_nothing))
            continue;
        json_t *member = json_copy(link_writer_endpoint(writer, ends[!shared_end]));
        json_object_set_new(member, "bits_per_s", json_real(rate));
        json_array_append_new(members, member);
        span_add(&span, &load->samples[i]);
        total += rate;
        squares += rate * rate;
        least = fmin(least, rate);
    }
    double count = (double)json_array_size(members);
    load->incast_members += json_array_size(members);
    // clang-format off
    if (count > 0)
        json_array_append_new(load->incast, json_pack("{sI sO sf sf sf sf sO}",
            "round", (json_int_t)planner->round_number,
            "target", link_writer_endpoint(writer, port),
            "total_bits_per_s", total,
            "min_bits_per_s", least,
            "fairness", total > 0 ? total * total / (count * squares) : 0, /* Jain's index */
            "overlap_ratio", span_overlap(&span),
            "members", members));
    // clang-format on
    json_decref(members);
}

void round_load_close_round(struct round_load *load, const struct planner *planner,
                            const struct link_writer *writer)
{
    struct span span = {0};
    double total = 0;
    if (planner->phase == PHASE_RETESTS || planner->round.trials[0].known_good)
        return;
    for (size_t i = 0; i < planner->round.count; i++) {
        span_add(&span, &load->samples[i]);
        total += load->samples[i].bits_per_s[0] + load->samples[i].bits_per_s[1];
    }
    load->peak_bits_per_s = fmax(load->peak_bits_per_s, total);
    if (span.count > 1) {
        double overlap = span_overlap(&span);
        load->least_overlap = load->rounds++ ? fmin(load->least_overlap, overlap) : overlap;
        load->overlap_sum += overlap;
    }
    for (uint32_t rail = 0; load->incast && rail < planner->matrix->rail_count; rail++)
        if (load->incast_members < MAX_INCAST_MEMBERS)
            describe_shared_port(
                load, planner, writer,
                port_matrix_port(planner->matrix, planner->spec.schedule.pattern.target, rail));
}
